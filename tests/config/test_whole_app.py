"""`synth_config`, which loads CDK on two threads. test_templates.py holds it to the plain way's templates."""

import json
import os
import subprocess
import sys

import pytest

from gpu_capacity.config.assembly import read_stacks
from tests.support.files import EVERYTHING, EXAMPLE

WATCHED_APP = """
import threading
from jsii._kernel.providers.process import _NodeProcess

callers, send = set(), _NodeProcess.send
_NodeProcess.send = lambda *arguments: callers.add(threading.current_thread().name) or send(*arguments)

import gpu_capacity, sys
gpu_capacity.synth_config()
print(*callers, "typeguard" in sys.modules)
"""


def synth(folder, then="", **variables):
    environment = os.environ | {"CDK_OUTDIR": str(folder / "cdk.out")} | variables
    command = [sys.executable, "-c", WATCHED_APP + then]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


def test_only_one_thread_calls_node_and_no_type_is_checked(tmp_path):
    context = json.dumps({"config": str(EVERYTHING)})

    done = synth(tmp_path, CDK_CONTEXT_JSON=context)

    assert done.stdout.split() == ["MainThread", "False"], done.stderr


def test_what_is_loaded_while_node_starts_exists_and_needs_no_cdk():
    program = f"""
import sys
from gpu_capacity.config import load, warm_up
warm_up.load_ours(load.load_config(load.config_named({str(EVERYTHING)!r})).topics())
assert "aws_cdk" not in sys.modules
"""

    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_it_leaves_python_and_the_apps_after_it_as_they_were(tmp_path):
    later = """
import aws_cdk, gc
print(gc.isenabled(), sys.getswitchinterval())
app = aws_cdk.App(outdir="later")
gpu_capacity.add_stacks(app)
app.synth()
"""
    (tmp_path / "capacity.yaml").write_bytes(EXAMPLE.read_bytes())

    done = synth(tmp_path, then=later)

    assert done.stdout.split()[-2:] == ["True", "0.005"], done.stderr
    for folder, is_full in (("cdk.out", False), ("later", True)):
        written = "".join(path.read_text() for path in (tmp_path / folder).glob("*.json"))
        extras = ("AwsSolutions-IAM5", "aws:cdk:creationStack", "tree.json")
        assert [extra in written for extra in extras] == [is_full] * 3


@pytest.mark.parametrize("default", [None, "name: [broken"])
def test_a_config_named_in_a_very_large_context_is_the_one_that_is_built(tmp_path, default):
    if default:
        (tmp_path / "capacity.yaml").write_text(default)
    overflow = tmp_path / "context.json"
    overflow.write_text(json.dumps({"config": str(EXAMPLE)}))

    done = synth(tmp_path, CONTEXT_OVERFLOW_LOCATION_ENV=str(overflow))

    assert done.returncode == 0, done.stderr
    assert [stack.name for stack in read_stacks(tmp_path / "cdk.out")] == ["gpu-capacity-example"]


@pytest.mark.parametrize("named", ["", " ", True, ["a.yaml"]])
def test_a_config_key_that_names_no_file_does_not_mean_the_default(tmp_path, named):
    (tmp_path / "capacity.yaml").write_bytes(EXAMPLE.read_bytes())

    done = synth(tmp_path, CDK_CONTEXT_JSON=json.dumps({"config": named}))

    assert (done.returncode, "context key 'config'" in done.stderr) == (2, True), done.stderr
