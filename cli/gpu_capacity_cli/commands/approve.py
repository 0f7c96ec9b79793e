from gpu_capacity_cli import options, requests


def command(
    ids: requests.IdsArgument = None,
    every: requests.AllOption = False,
    yes: options.YesOption = False,
    name: options.NameOption = None,
    region: options.RegionOption = None,
    profile: options.ProfileOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Let the buyer make the purchases that it asked about. With no id, list them."""
    buyer = options.deployment(name, region, profile)
    requests.answer(buyer, {"action": "approve"}, ids or (), every=every, yes=yes, as_json=as_json)
