"""On-Demand reservations, which EC2 lists beside the blocks."""

from datetime import UTC, datetime, timedelta

import pytest

from gpu_capacity_rehearsal.scenario import Scenario
from gpu_capacity_rehearsal.world import World

START = datetime(2027, 1, 1, tzinfo=UTC)
TYPE = "g6.2xlarge"
FUTURE_DATED = {
    "StartDate": START + timedelta(days=5),
    "CommitmentDuration": 14 * 86_400,
    "InstanceMatchCriteria": "targeted",
}


@pytest.mark.parametrize(
    ("state", "dates"),
    [
        ("active", {}),
        ("cancelled", {}),
        ("expired", {"EndDate": START + timedelta(days=1)}),
        ("unsupported", FUTURE_DATED),
    ],
)
def test_filters_and_counts_follow_a_reservations_state(state, dates):
    world = World(None, Scenario(start=START, no_capacity=(TYPE,) if state == "unsupported" else ()))

    def ec2(operation, **params):
        return world.cloud.call("ec2", "us-east-1", operation, params)

    def counts(wanted):
        found = ec2("DescribeCapacityReservations", Filters=[{"Name": "state", "Values": [wanted]}])
        return [each["TotalInstanceCount"] for each in found["CapacityReservations"]]

    request = {"InstanceType": TYPE, "InstanceCount": 2, "InstancePlatform": "Linux/UNIX"}
    made = ec2("CreateCapacityReservation", **request, **dates)["CapacityReservation"]
    if state == "cancelled":
        ec2("CancelCapacityReservation", **made)
    world.run_for(days=6)

    assert (counts("active"), counts(state)) == (([2], [2]) if state == "active" else ([], [0]))
