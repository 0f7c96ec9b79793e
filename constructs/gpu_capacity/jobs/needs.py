"""What jobs need of an account, for `doctor`."""

import re
from collections.abc import Iterator

from gpu_capacity.config.load import Config
from gpu_capacity.config.needs import BucketIn, Need, QuotaRoom, RegionOn, Reserved, SubnetIn
from gpu_capacity.jobs.settle import inputs_of, vpc_of


def needs(config: Config, home_region: str) -> Iterator[Need]:
    for name, job in config.settled_jobs(home_region).items():
        needed_by = f"jobs.{name}"
        for entry in job.entries:
            if entry.reserved:
                yield Reserved(needed_by=needed_by, region=entry.region or home_region)
            else:
                yield QuotaRoom(
                    needed_by=needed_by,
                    region=entry.region or home_region,
                    instance_type=entry.instance_type,
                    instance_count=entry.instance_count,
                    use=job.kind.quota_use(entry.spot),
                    optional=len(job.entries) > 1,
                )
        for region in dict.fromkeys(entry.region or home_region for entry in job.entries):
            yield RegionOn(needed_by=needed_by, region=region)
            request = job.request_in(region)
            inputs = inputs_of(request).replace("{{region}}", region)
            for bucket in re.findall(r's3://([a-z0-9.-]+)[/"]', inputs):
                yield BucketIn(needed_by=needed_by, region=region, bucket=bucket)
            for subnet in vpc_of(request).get("Subnets", ()):
                if subnet.startswith("subnet-"):
                    yield SubnetIn(needed_by=needed_by, region=region, subnet_id=subnet)
