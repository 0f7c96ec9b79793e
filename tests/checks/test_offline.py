import os
import subprocess

from tests.support.cli import PROGRAM
from tests.support.files import EVERYTHING


def test_check_needs_no_aws_profile():
    environment = os.environ | {"AWS_PROFILE": "no-such-profile"}

    done = subprocess.run([*PROGRAM, "check", EVERYTHING], env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
