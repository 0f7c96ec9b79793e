"""What shares, launchers and the monitor need of an account, for `doctor`."""

from collections.abc import Iterator

from gpu_capacity.blocks.section import BlocksSection
from gpu_capacity.config.needs import Need, OrganizationSharing, RegionOn, SubnetIn


def needs(config: BlocksSection, home_region: str) -> Iterator[Need]:
    for name, share in config.shares.items():
        for region in share.regions or (home_region,):
            yield OrganizationSharing(needed_by=f"shares.{name}", region=region)
    for name, launcher in config.launchers.items():
        for subnet_id in launcher.subnet_ids:
            yield SubnetIn(needed_by=f"launchers.{name}", region=home_region, subnet_id=subnet_id)
    for region in config.monitor.regions if config.monitor else ():
        yield RegionOn(needed_by="monitor", region=region)
