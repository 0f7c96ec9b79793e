"""The zones of a simulated region. As in a real account, a zone's letter says nothing about its id."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from gpu_capacity_rehearsal.buying.ec2_options import filtered, refuse_dry_run
from gpu_capacity_rehearsal.cloud import Call, Reply
from gpu_capacity_rehearsal.errors import Refusal
from gpu_capacity_runtime.regions import local_zone_group, region_of_zone, zone_id_prefix, zone_numbers

_LOCAL_ZONES = ("us-east-1-atl-2a", "us-east-1-dfw-2a", "us-west-2-phx-2a")
_FILTERS = {
    "group-name": "GroupName",
    "opt-in-status": "OptInStatus",
    "region-name": "RegionName",
    "state": "State",
    "zone-id": "ZoneId",
    "zone-name": "ZoneName",
    "zone-type": "ZoneType",
}


@dataclass(frozen=True)
class Zone:
    name: str
    id: str

    @property
    def region(self) -> str:
        return region_of_zone(self.name)

    @property
    def local_group(self) -> str | None:
        return local_zone_group(self.name)

    @property
    def type(self) -> str:
        return "local-zone" if self.local_group else "availability-zone"


def zone_named(name: str) -> Zone:
    region = region_of_zone(name)
    prefix = zone_id_prefix(region)
    if group := local_zone_group(name):
        return Zone(name, f"{prefix}-{group.removeprefix(region).replace('-', '')}-az1")
    position, numbers = ord(name[-1]) - ord("a"), zone_numbers(region)
    # A saved reply may name a zone that only older accounts have.
    number = numbers[position - 1] if position < len(numbers) else numbers[-1] + position
    return Zone(name, f"{prefix}-az{number}")


@functools.cache
def zones_of(region: str) -> tuple[Zone, ...]:
    """The regular zones, then the Local Zones."""
    regular = [region + letter for letter in "abcdef"[: len(zone_numbers(region))]]
    local = [name for name in _LOCAL_ZONES if region_of_zone(name) == region]
    return tuple(map(zone_named, regular + local))


class ZonesApi:
    def __init__(self, is_opted_in: Callable[[str], bool]) -> None:
        self._is_opted_in = is_opted_in

    def describe_availability_zones(self, call: Call) -> Reply:
        refuse_dry_run(call)
        records = [self._record(zone) for zone in zones_of(call.region)]
        if not call.params.get("AllAvailabilityZones"):
            records = [record for record in records if record["OptInStatus"] != "not-opted-in"]
        for key in ("ZoneName", "ZoneId"):
            if wanted := call.params.get(f"{key}s"):
                records = [record for record in records if record[key] in wanted]
                if missing := set(wanted) - {record[key] for record in records}:
                    raise Refusal("InvalidParameterValue", f"Invalid availability zone: {sorted(missing)}")
        return {"AvailabilityZones": filtered(call, records, _FILTERS)}

    def _record(self, zone: Zone) -> Reply:
        status = "opt-in-not-required"
        if zone.local_group:
            status = "opted-in" if self._is_opted_in(zone.local_group) else "not-opted-in"
        return {
            "RegionName": zone.region,
            "ZoneName": zone.name,
            "ZoneId": zone.id,
            "ZoneType": zone.type,
            "GroupName": zone.local_group or f"{zone.region}-zg-1",
            "NetworkBorderGroup": zone.local_group or zone.region,
            "OptInStatus": status,
            "State": "available",
        }
