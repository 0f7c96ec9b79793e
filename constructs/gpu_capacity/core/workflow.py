"""State machines, with their states as Amazon States Language.

CDK's state classes would add a tenth of a second to a synth. The tests validate and run each definition.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from aws_cdk import Aws
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from gpu_capacity.core.findings import acknowledge_wildcards
from gpu_capacity.core.function import log_group
from gpu_capacity.core.permissions import allow

State = Mapping[str, Any]
States = Mapping[str, State]
"""By title. The first is where they start."""

ANY_ERROR = "States.ALL"
SUCCEED: State = {"Type": "Succeed"}


def step(resource: str, parameters: Mapping[str, Any], *, retries: int, then: str | None) -> dict[str, Any]:
    """A task that is retried `retries` times on any error, and no more. `then=None` ends its branch.

    With a function's ARN as `resource`, the parameters are its event and its result is the task's.
    """
    retry = {
        "ErrorEquals": [ANY_ERROR],
        "MaxAttempts": retries,
        "IntervalSeconds": 5,
        "BackoffRate": 2,
        "MaxDelaySeconds": 300,
        "JitterStrategy": "FULL",
    }
    return {
        "Type": "Task",
        "Resource": resource,
        "Parameters": parameters,
        **({"Retry": [retry]} if retries else {}),
        **({"Next": then} if then else {"End": True}),
    }


def wait(path: str = "$.wait_seconds", *, then: str) -> State:
    """For as many seconds as the handler before it has said."""
    return {"Type": "Wait", "SecondsPath": path, "Next": then}


def by_next(*, otherwise: str, **titles: str) -> State:
    """Go where the handler before it has said: each keyword is a value of its `next`."""
    choices = [{"Variable": "$.next", "StringEquals": word, "Next": title} for word, title in titles.items()]
    return {"Type": "Choice", "Choices": choices, "Default": otherwise}


def if_true(path: str, *, then: str, otherwise: str) -> State:
    choice = {"Variable": path, "BooleanEquals": True, "Next": then}
    return {"Type": "Choice", "Choices": [choice], "Default": otherwise}


def graph(states: States) -> dict[str, Any]:
    return {"StartAt": next(iter(states)), "States": states}


def state_machine(
    scope: Construct,
    id: str,
    states: States,
    *,
    invokes: Sequence[str],
    comment: str,
    timeout: timedelta | None = None,
) -> sfn.StateMachine:
    """A logged and traced workflow that may invoke the functions whose ARNs are in `invokes`."""
    limit = {"TimeoutSeconds": int(timeout.total_seconds())} if timeout else {}
    definition = json.dumps({"Comment": comment, **limit, **graph(states)}, separators=(",", ":"))
    # Under this prefix a log group takes no room in the account's small log delivery policy.
    logs_name = f"/aws/vendedlogs/states/{Aws.STACK_NAME}-{id}-{scope.node.addr[-8:]}"
    machine = sfn.StateMachine(
        scope,
        id,
        definition_body=sfn.DefinitionBody.from_string(definition),
        logs=sfn.LogOptions(destination=log_group(scope, f"{id}Logs", logs_name), level=sfn.LogLevel.ALL),
        tracing_enabled=True,
    )
    allow(machine, ["lambda:InvokeFunction"], invokes)
    acknowledge_wildcards(machine, ["*"], "Log delivery and X-Ray have no resource-level permissions.")
    return machine
