"""Whether regions and Local Zone groups are on, and turning them on. Nothing here turns one off."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from gpu_capacity_runtime import aws
from gpu_capacity_runtime.account.findings import Finding, Status
from gpu_capacity_runtime.regions import (
    enable_command,
    looks_disabled,
    may_be_off,
    region_of_zone,
)

State = Literal[
    "on", "off", "enabling", "disabling", "behind-region", "queued", "refused", "absent", "unknown"
]

REGION_STATES: dict[str, State] = {
    "ENABLED": "on",
    "ENABLED_BY_DEFAULT": "on",
    "ENABLING": "enabling",
    "DISABLING": "disabling",
    "DISABLED": "off",
}
# Another change is under way, or a region that has just come on does not know the credentials yet.
_TOO_EARLY = ("AuthFailure", "ConflictException")
_WORDS: dict[State, str] = {
    "on": "is on",
    "off": "is off in this account",
    "enabling": "is being enabled, which takes minutes to hours",
    "disabling": "is being disabled",
    "behind-region": "cannot be used until its region is on",
    "queued": "is off, and will be enabled when AWS takes the request",
    "refused": "is off, and AWS refused to enable it",
    "absent": "is not offered to this account",
    "unknown": "could not be checked",
}


@dataclass(frozen=True)
class Place:
    """A region or a Local Zone group, as last seen."""

    name: str
    state: State
    reason: str | None = None

    @property
    def region(self) -> str:
        return region_of_zone(self.name)

    @property
    def is_region(self) -> bool:
        return self.name == self.region


def look(names: Iterable[str]) -> list[Place]:
    """Each region and zone group, and each group's region: regions first."""
    names = list(dict.fromkeys(names))
    regions = aws.at_once(_look_at_region, dict.fromkeys(map(region_of_zone, names)))
    off = {place.name for place in regions if place.state not in ("on", "unknown")}

    def look_at_group(group: str) -> Place:
        return Place(group, "behind-region") if region_of_zone(group) in off else _look_at_group(group)

    return regions + aws.at_once(look_at_group, [name for name in names if name != region_of_zone(name)])


def enable(place: Place) -> Place:
    """Ask for a place that is off. Any other is left as it is."""
    if place.state != "off":
        return place
    try:
        if place.is_region:
            aws.client("account", attempts=1).enable_region(RegionName=place.name)
        else:
            ec2 = aws.client("ec2", place.region)
            ec2.modify_availability_zone_group(GroupName=place.name, OptInStatus="opted-in")
    except aws.AWS_ERRORS as error:
        # AWS's limit of 6 requests at once an account, and 50 an organization, shows as throttling.
        passes = aws.may_pass(error) or aws.error_code(error) in _TOO_EARLY
        return Place(place.name, "queued" if passes else "refused", _why(error))
    return Place(place.name, "enabling")


def once_answering(place: Place) -> Place:
    """Services lag behind a region's ENABLED, so it is on only once EC2 takes calls there."""
    if place.is_region and place.state == "on" and _probe(place.name).state == "off":
        return replace(place, state="enabling")
    return place


def finding(place: Place, *, enabling: bool = False, account: str | None = None) -> Finding:
    """With `enabling`, whatever will come right by itself is `pending`. `account` is another's id."""
    kind = "Region" if place.is_region else "Local Zone group"
    status: Status = "failed"
    if place.state == "on":
        status = "ok"
    elif enabling and place.state not in ("refused", "absent", "unknown"):
        status = "pending"
    elif place.state == "unknown":
        status = "unknown"
    reason = f" ({place.reason})" if place.reason else ""
    return Finding(
        status=status,
        check="region" if place.is_region else "local-zone",
        region=place.region,
        subject=place.name,
        detail=f"{kind} {place.name} {_WORDS[place.state]}{reason}.",
        fix=None if status in ("ok", "pending") else _fix(place, account),
    )


def _fix(place: Place, account: str | None) -> str:
    name = place.name
    command = (
        enable_command(name) + (f" --account-id {account}" if account else "")
        if place.is_region
        else f"aws ec2 modify-availability-zone-group --region {place.region} --group-name {name} "
        "--opt-in-status opted-in"
    )
    action = "account:GetRegionOptStatus" if place.is_region else "ec2:DescribeAvailabilityZones"
    return {
        "enabling": f"wait for ENABLED from `aws account get-region-opt-status --region-name {name}`.",
        "disabling": f"wait until it is off, then run `{command}`.",
        "behind-region": f"once {place.region} is on, run `{command}`.",
        "refused": f"as an administrator whom no service control policy forbids it, run `{command}`.",
        "absent": "check its name. AWS Support gives access to some Local Zones on request.",
        "unknown": f"check its name and that {action} is allowed, then try again.",
    }.get(place.state, f"run `{command}`, or deploy with enable_opt_in_regions.")


def _look_at_region(region: str) -> Place:
    if not may_be_off(region):
        return Place(region, "on")
    try:
        status = aws.client("account").get_region_opt_status(RegionName=region)["RegionOptStatus"]
    except aws.AWS_ERRORS as error:
        # Service control policies often deny the Account API. The region itself can still tell.
        probed = _probe(region)
        return replace(probed, reason=_why(error)) if probed.state == "unknown" else probed
    return (
        Place(region, REGION_STATES[status]) if status in REGION_STATES else Place(region, "unknown", status)
    )


def _probe(region: str) -> Place:
    try:
        aws.client("ec2", region, attempts=2).describe_availability_zones()
    except aws.AWS_ERRORS as error:
        return Place(region, "off" if looks_disabled(region, aws.error_code(error)) else "unknown")
    return Place(region, "on")


def _look_at_group(group: str) -> Place:
    region = region_of_zone(group)
    try:
        zones = aws.client("ec2", region).describe_availability_zones(AllAvailabilityZones=True)
    except aws.AWS_ERRORS as error:
        if looks_disabled(region, aws.error_code(error)):
            return Place(group, "behind-region")
        return Place(group, "unknown", _why(error))
    statuses = [zone["OptInStatus"] for zone in zones["AvailabilityZones"] if zone.get("GroupName") == group]
    if not statuses:
        return Place(group, "absent")
    return Place(group, "off" if "not-opted-in" in statuses else "on")


def _why(error: BaseException) -> str:
    return aws.error_text(error)[:300].rstrip(".")
