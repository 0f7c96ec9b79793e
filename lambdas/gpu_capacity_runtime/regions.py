"""What is known about regions and zones without asking AWS."""

import re

_OPT_IN = """
    af-south-1 ap-east-1 ap-east-2 ap-south-2 ap-southeast-3 ap-southeast-4 ap-southeast-5 ap-southeast-6
    ap-southeast-7 ca-west-1 eu-central-2 eu-south-1 eu-south-2 il-central-1 me-central-1 me-south-1
    mx-central-1
"""
_ALWAYS_ON = """
    ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-southeast-1 ap-southeast-2 ca-central-1
    eu-central-1 eu-north-1 eu-west-1 eu-west-2 eu-west-3 sa-east-1 us-east-1 us-east-2 us-west-1 us-west-2
    us-gov-east-1 us-gov-west-1 cn-north-1 cn-northwest-1
"""
OPT_IN_REGIONS = frozenset(_OPT_IN.split())
KNOWN_REGIONS = OPT_IN_REGIONS | frozenset(_ALWAYS_ON.split())

# The zones that a new account gets, where they are not az1 to az3. Ids, as letters differ between accounts.
_ZONE_NUMBERS = {
    "ap-northeast-1": (1, 2, 4),
    "ap-northeast-2": (1, 2, 3, 4),
    "ca-central-1": (1, 2, 4),
    "cn-north-1": (1, 2, 4),
    "us-east-1": (1, 2, 3, 4, 5, 6),
    "us-west-1": (1, 3),
    "us-west-2": (1, 2, 3, 4),
}
_BAD_CREDENTIALS = ("AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException")
_SHORT_WORDS = {"northeast": "ne", "northwest": "nw", "southeast": "se", "southwest": "sw"}


def partition_of(region: str) -> str:
    return "aws-us-gov" if region.startswith("us-gov-") else "aws-cn" if region.startswith("cn-") else "aws"


def region_of_zone(zone: str) -> str:
    """us-east-1 for us-east-1a and for us-east-1-dfw-2a."""
    return re.split(r"(?<=\d)(?=\D)", zone, maxsplit=1)[0]


def local_zone_group(zone: str) -> str | None:
    """us-east-1-dfw-2 for us-east-1-dfw-2a; nothing for a regular zone."""
    return zone[:-1] if zone[:-1] != region_of_zone(zone) else None


def is_local_zone_id(zone_id: str) -> bool:
    """use1-dfw2-az1, unlike use1-az1."""
    return zone_id.count("-") > 1


def zone_id_prefix(region: str) -> str:
    """use2 for us-east-2: how the ids of a region's zones begin."""
    area, *words, number = region.split("-")
    return area + "".join(_SHORT_WORDS.get(word, word[0]) for word in words) + number


def zone_numbers(region: str) -> tuple[int, ...]:
    return _ZONE_NUMBERS.get(region, (1, 2, 3))


def may_be_off(region: str) -> bool:
    """A region that we do not know is new, and new regions are opt-in."""
    return region in OPT_IN_REGIONS or region not in KNOWN_REGIONS


def enable_command(region: str) -> str:
    return f"aws account enable-region --region-name {region}"


def looks_disabled(region: str, error_code: str) -> bool:
    """A region that is switched off answers as if the credentials were bad."""
    return region in OPT_IN_REGIONS and error_code in _BAD_CREDENTIALS
