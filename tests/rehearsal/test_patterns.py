"""Event patterns."""

import pytest

from gpu_capacity_rehearsal.services.patterns import matches

EVENT = {"source": "aws.ec2", "resources": ["a", "b"], "detail": {"count": 1, "name": "job-7", "none": None}}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ({"source": ["aws.sagemaker", "aws.ec2"], "resources": ["b"]}, True),
        ({"source": ["aws.ec2"], "resources": ["c"]}, False),
        ({"detail": {"count": ["1"]}}, False),
        ({"detail": {"count": [True]}}, False),
        ({"detail": {"count": [{"numeric": [">", 0, "<=", 1]}]}}, True),
        ({"detail": {"name": [{"prefix": "job-"}], "none": [None]}}, True),
        ({"detail": {"name": [{"wildcard": "j*8"}]}}, False),
        ({"detail": {"name": [{"anything-but": {"prefix": "job"}}]}}, False),
        ({"detail": {"missing": [{"anything-but": "x"}]}}, False),
        ({"detail": {"missing": [{"exists": False}]}}, True),
        ({"$or": [{"source": ["other"]}, {"resources": ["a"]}]}, True),
    ],
)
def test_event_patterns(pattern, expected):
    assert matches(pattern, EVENT) is expected
