"""What jobs need of an account, for `doctor`."""

import json
import re
from collections.abc import Iterator

from gpu_capacity.config.load import Config
from gpu_capacity.config.needs import BucketIn, Need, QuotaRoom, RegionOn, Reserved, SubnetIn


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
            inputs = json.dumps(request.get("InputDataConfig") or request.get("ProcessingInputs"))
            for bucket in re.findall(r's3://([a-z0-9.-]+)[/"]', inputs.replace("{{region}}", region)):
                yield BucketIn(needed_by=needed_by, region=region, bucket=bucket)
            for subnet in request.get("NetworkConfig", request).get("VpcConfig", {}).get("Subnets", ()):
                if subnet.startswith("subnet-"):
                    yield SubnetIn(needed_by=needed_by, region=region, subnet_id=subnet)
