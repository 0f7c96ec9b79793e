import threading
from datetime import UTC, datetime, timedelta

import pytest

from gpu_capacity_rehearsal.buying.services import PURCHASES
from gpu_capacity_rehearsal.errors import LostReply, Refusal
from gpu_capacity_rehearsal.scenario import Scenario
from gpu_capacity_rehearsal.world import World
from gpu_capacity_runtime import aws
from tests.support.cli import run

SEARCH = "DescribeCapacityBlockOfferings"
TWO_REGIONS = ("--region", "us-east-2", "--region", "us-west-2")
JAN_11 = datetime(2027, 1, 11, 11, 30, tzinfo=UTC)
_AT_ONCE = aws.at_once


@pytest.fixture
def world():
    with World(None, Scenario(start=datetime(2027, 1, 1, 15, tzinfo=UTC))) as world:
        yield world
    assert not [call for call in world.cloud.log if call.operation in PURCHASES]


def find(*more, instance_type="p4d.24xlarge", count=1, days=1):
    return run("find", "--instance-type", instance_type, "--count", count, "--days", days, *more)


def sell_only(world, is_sold):
    def keep(call, proceed):
        reply = proceed()
        return {"CapacityBlockOfferings": list(filter(is_sold, reply["CapacityBlockOfferings"]))}

    world.cloud.wrap(keep)


def fail_in(world, region, error):
    def fail(call, proceed):
        if call.region == region:
            raise error
        return proceed()

    world.cloud.wrap(fail)


def test_offerings_are_ranked_by_fee_and_the_cheaper_short_ones_come_last(world):
    found = find(*TWO_REGIONS, "--json").json

    fees = [(each["usd"], each["fits"]) for each in found["offerings"]]
    assert fees == [("325.68", True)] * 8 + [("596.85", True)] * 2 + [("271.17", False)] * 2
    assert found["offerings"][0]["region"] == "us-east-2"
    assert found["offerings"][-1]["note"] == "too short: 19.98 of 24 hours"
    assert (found["unknown_regions"], found["nearest"]) == ([], [])


def test_the_table_gives_zone_dates_fee_and_the_regions_with_nothing(world):
    sell_only(world, lambda each: each["AvailabilityZone"] == "us-east-2a")
    result = find(*TWO_REGIONS, "--start", "11 Jan 2027", instance_type="P5.48xlarge", count=4, days=7)

    first = next(line for line in result.out.splitlines() if line.startswith("us-east-2a"))
    assert all(part in first for part in ("2027-01-11 11:30", "2027-01-18 11:30", "$32,092.70", "$47.757"))
    assert "Nothing is on offer in us-west-2." in result.out
    assert "Searching 2 regions" in result.err


def test_with_no_region_it_looks_at_home_and_wherever_the_catalogue_lists_the_type(world):
    find(instance_type="trn2.48xlarge")

    assert [call.region for call in world.cloud.calls(SEARCH)] == [world.region, "us-east-2", "ap-south-2"]


def test_regions_are_searched_side_by_side(world, monkeypatch):
    both_are_asking = threading.Barrier(2, timeout=10)
    world.cloud.wrap(lambda call, proceed: both_are_asking.wait() * 0 or proceed())
    for region in ("us-east-2", "us-west-2"):
        aws.client("ec2", region)
    monkeypatch.setattr(aws, "at_once", _AT_ONCE)

    assert find(*TWO_REGIONS, "--json").json["unknown_regions"] == []


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Refusal("CapacityBlockDescribeLimitExceeded"), "quota is 0"),
        (Refusal("RequestLimitExceeded", status=503), "RequestLimitExceeded"),
        (Refusal("AuthFailure", status=401), "aws account enable-region --region-name ap-south-2"),
        (LostReply(), "ReadTimeoutError"),
    ],
)
def test_a_region_that_does_not_answer_is_unknown_and_not_sold_out(world, error, reason):
    fail_in(world, "ap-south-2", error)
    result = find("--region", "us-east-2,ap-south-2")
    found = find("--region", "us-east-2,ap-south-2", "--json").json

    assert (result.code, found["unknown_regions"]) == (0, ["ap-south-2"])
    assert reason in found["unknown_reasons"]["ap-south-2"]
    assert "ap-south-2 is unknown" in result.err
    assert "ap-south-2" not in result.out


def test_when_no_region_answers_it_fails_and_claims_nothing(world):
    fail_in(world, "us-east-2", Refusal("UnauthorizedOperation", status=403))
    result = find("--region", "us-east-2")

    assert (result.code, result.out) == (1, "")
    assert len(world.cloud.calls(SEARCH)) == 1


def test_when_nothing_fits_it_offers_the_nearest_smaller_shorter_and_later_block(world):
    sell_only(
        world,
        lambda each: (
            each["InstanceCount"] <= 11
            or each["CapacityBlockDurationHours"] <= 4 * 24
            or each["StartDate"] >= JAN_11 + timedelta(days=3)
        ),
    )
    found = find("--region", "us-east-2", "--start", "2027-01-11", "--json", count=16, days=14).json

    nearest = {
        each["change"]: (each["instance_count"], each["start"][:10], each["end"][:10])
        for each in found["nearest"]
    }
    assert nearest == {
        "smaller": (11, "2027-01-11", "2027-01-25"),
        "shorter": (16, "2027-01-11", "2027-01-15"),
        "later": (16, "2027-01-14", "2027-01-28"),
    }


def test_the_largest_need_is_narrowed_down_within_the_search_rate_limit(world):
    sell_only(world, lambda each: each["InstanceCount"] == 1)
    result = find("--region", "us-east-2", "--start", "2027-01-11", count=64, days=182)

    assert "Nothing fits 64 x p4d.24xlarge for 182 days from 2027-01-11 in us-east-2." in result.out
    assert "smaller" in result.out
    assert not any(call.error for call in world.cloud.calls(SEARCH))


def test_a_failed_search_for_the_nearest_is_not_taken_for_sold_out(world):
    def only_once(call, proceed):
        if len(world.cloud.calls(SEARCH)) > 1:
            raise Refusal("CapacityBlockDescribeLimitExceeded")
        return {"CapacityBlockOfferings": []}

    world.cloud.wrap(only_once)
    result = find("--region", "us-east-2", count=2)

    assert "Nor does" not in result.out
    assert "did not answer every search for a smaller one" in result.err


@pytest.mark.parametrize("currency", [{"CurrencyCode": "CNY"}, {}], ids=["another", "none"])
def test_a_fee_that_is_not_in_dollars_neither_fits_nor_is_shown_as_dollars(world, currency):
    def priced(_call, proceed):
        offerings = proceed()["CapacityBlockOfferings"]
        bare = ({key: value for key, value in each.items() if key != "CurrencyCode"} for each in offerings)
        return {"CapacityBlockOfferings": [each | currency for each in bare]}

    world.cloud.wrap(priced)
    found = find("--region", "us-east-2", "--json").json["offerings"]

    assert {(each["fits"], each["usd"]) for each in found} == {(False, None)}


def test_an_offering_in_segments_comes_after_dearer_whole_ones(world):
    world.plugin("buying").market.conditions.offers_segments = lambda: True
    found = find("--region", "us-east-2", "--start", "2027-01-11", "--json", days=4).json["offerings"]

    assert [each["note"] for each in found] == ["", "in 2 segments", "starts later"]


@pytest.mark.parametrize(
    ("instance_type", "kind", "zone"),
    [("ml.p5.48xlarge", "training-plan", "us-east-1a"), ("u-p6e-gb200x72", "block", "us-east-1-dfw-2a")],
)
def test_it_finds_training_plans_and_ultraservers(world, instance_type, kind, zone):
    best = find("--region", "us-east-1", "--json", instance_type=instance_type, count=2).json["offerings"][0]

    assert (best["kind"], best["availability_zone"], best["instance_count"], best["fits"]) == (
        kind,
        zone,
        2,
        True,
    )


def test_spot_needs_no_days_and_takes_several_types(world, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "gpu_capacity_cli.commands.find.show_spot", lambda *arguments: asked.append(arguments)
    )
    run(
        "find",
        "--spot",
        "--instance-type",
        "G5.xlarge",
        "--instance-type",
        "g6.xlarge",
        "--count",
        100,
        "--json",
    )

    assert asked == [(["g5.xlarge", "g6.xlarge"], 100, [], True)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("p5.48xlarge --count 1", "--days is missing"),
        ("p5.48xlarge --count 1 --days 15", "Use 14 or 21"),
        ("p5.48xlarge --count 65 --days 1", "The nearest is 64"),
        ("p5.48xlarge,p4d.24xlarge --count 1 --days 1", "one type at a time"),
        ("H100 --count 1 --days 1", "an instance type like"),
        ("ml.p5.48xlarge --count 3 --days 1", "Use 2 or 4"),
        ("p5.48xlarge --count 1 --days 1 --training-plan-for training-job", "Write ml.p5.48xlarge"),
        ("p5.48xlarge --count 1 --days 1 --region Ohio", "a region like"),
        ("p5.48xlarge --count 1 --days 1 --start 01/02/2027", "could be"),
        ("p5.48xlarge --count 1 --days 1 --start 2026-12-31", "from 2027-01-01 to 2027-02-26"),
        ("p5.48xlarge --count 1 --days 1 --start 2027-03-01", "from 2027-01-01 to 2027-02-26"),
    ],
)
def test_bad_input_is_refused_before_any_call(world, arguments, message):
    result = run("find", "--instance-type", *arguments.split())

    assert (result.code, world.cloud.log) == (2, [])
    assert message in result.err
