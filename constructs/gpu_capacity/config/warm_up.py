"""Make a whole app's synth quick. Nothing here changes a template.

CDK runs in Node, and Python waits for each call. Both sides have much to load, so they do it at once.
"""

import collections
import contextlib
import importlib
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import jsii

_EVERY_TOPIC = ("aws_iam.Role", "aws_sns.Topic", "aws_s3.Bucket", "aws_lambda.Function", "aws_logs.LogGroup")
_WORKFLOW = ("aws_dynamodb.Table", "aws_stepfunctions.StateMachine")
_ALARMED = ("aws_cloudwatch.Alarm", "aws_events.Rule", "aws_ssm.StringParameter")
# Hints only: whatever is left out is loaded when it is needed.
_SLOW_TO_LOAD = {
    "buying": (*_WORKFLOW, *_ALARMED, "aws_scheduler.Schedule"),
    "blocks": (*_ALARMED, "aws_dynamodb.Table"),
    "jobs": (*_WORKFLOW, *_ALARMED),
    "hyperpod": (*_ALARMED, "aws_ec2.CfnVPC", "aws_sagemaker.CfnCluster", "aws_fsx.CfnFileSystem"),
    "fleet": (*_ALARMED, "aws_ec2.CfnVPC", "aws_autoscaling.AutoScalingGroup"),
}
_OURS_WITHOUT_CDK = {
    "account": ("gpu_capacity.account.review",),
    "buying": ("gpu_capacity.buying.forecast",),
    "blocks": ("gpu_capacity_runtime.blocks.handoff",),
    "jobs": ("gpu_capacity_runtime.jobs.store",),
    "hyperpod": ("gpu_capacity_runtime.hyperpod.chart", "gpu_capacity_runtime.hyperpod.watch"),
    "fleet": ("gpu_capacity_runtime.fleet.roster",),
}
_HEAD_START_SECONDS = 0.02
_TURN_SECONDS = 0.0005


@contextlib.contextmanager
def second_thread() -> Iterator[Executor]:
    """It lets the main thread start Node first, and gives way quickly whenever Node has answered."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_TURN_SECONDS)
    try:
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(time.sleep, _HEAD_START_SECONDS)
            yield meanwhile
    finally:
        sys.setswitchinterval(usual)


def skip_type_checks() -> None:
    """Of the arguments to CDK, as `python -O` would. Call it before CDK is imported.

    Here only our own code calls CDK, the tests run that code with the checks on, and Node checks again.
    """
    with contextlib.suppress(ImportError):
        checking: Any = importlib.import_module("jsii._type_checking")
        anything: dict[str, object] = collections.defaultdict(lambda: Any)
        checking.cached_type_hints = lambda stub: anything
        checking.check_type = lambda *arguments, **keywords: None


def load_ours(topics: Iterable[str]) -> None:
    """It needs no CDK, so a second thread may run it while Node starts."""
    for topic in topics:
        for module in _OURS_WITHOUT_CDK.get(topic, ()):
            importlib.import_module(module)


def load_in_python(topics: Iterable[str]) -> None:
    """It never calls Node, so a second thread may run it."""
    for construct in _constructs(topics):
        importlib.import_module(f"aws_cdk.{construct.partition('.')[0]}")


def load_in_node(topics: Iterable[str], app: object) -> None:
    """Ask each class something, by its name, so that its Python module need not be there yet."""
    jsii.sget(_by_name("region_info.Fact"), "regions")  # the first asset needs it
    for construct in _constructs(topics):
        jsii.sinvoke(_by_name(construct), "isConstruct", [app])


def _constructs(topics: Iterable[str]) -> Iterable[str]:
    return dict.fromkeys(
        [*_EVERY_TOPIC, *(each for topic in topics for each in _SLOW_TO_LOAD.get(topic, ()))]
    )


def _by_name(name: str) -> Any:
    return SimpleNamespace(__jsii_type__=f"aws-cdk-lib.{name}")
