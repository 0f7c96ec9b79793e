"""State machines and their Lambda steps."""

from collections.abc import Mapping
from typing import Any

from aws_cdk import Aws, Duration
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_stepfunctions as sfn
from aws_cdk import aws_stepfunctions_tasks as tasks
from constructs import Construct

from gpu_capacity.core.findings import acknowledge_wildcards
from gpu_capacity.core.function import log_group
from gpu_capacity.core.shared import minutes, remembered, seconds

_ANY_ERROR = "States.ALL"


def step(
    scope: Construct,
    title: str,
    function: lambda_.IFunction,
    payload: Mapping[str, Any],
    *,
    retries: int,
    result_path: str | None = None,
) -> tasks.LambdaInvoke:
    """A task whose result is the handler's. It is retried `retries` times on any error, and no more."""
    task = tasks.LambdaInvoke(
        scope,
        title,
        lambda_function=function,
        payload=sfn.TaskInput.from_object(dict(payload)),
        payload_response_only=True,
        result_path=result_path,
        retry_on_service_exceptions=False,
    )
    if retries:
        retry(task, retries)
    return task


def retry(task: sfn.TaskStateBase, times: int) -> None:
    """On any error, after 5 seconds at first and 5 minutes at most."""
    task.add_retry(
        errors=[_ANY_ERROR],
        max_attempts=times,
        interval=seconds(5),
        backoff_rate=2,
        max_delay=minutes(5),
        jitter_strategy=sfn.JitterType.FULL,
    )


@remembered
def next_is(word: str) -> sfn.Condition:
    return sfn.Condition.string_equals("$.next", word)


def wait(scope: Construct, title: str, path: str = "$.wait_seconds") -> sfn.Wait:
    """For as many seconds as the handler before it has said."""
    return sfn.Wait(scope, title, time=sfn.WaitTime.seconds_path(path))


def state_machine(
    scope: Construct, id: str, *, start: sfn.IChainable, comment: str, timeout: Duration | None = None
) -> sfn.StateMachine:
    """A logged and traced workflow."""
    # Under this prefix a log group takes no room in the account's small log delivery policy.
    logs_name = f"/aws/vendedlogs/states/{Aws.STACK_NAME}-{id}-{scope.node.addr[-8:]}"
    machine = sfn.StateMachine(
        scope,
        id,
        definition_body=sfn.DefinitionBody.from_chainable(start),
        comment=comment,
        timeout=timeout,
        logs=sfn.LogOptions(destination=log_group(scope, f"{id}Logs", logs_name), level=sfn.LogLevel.ALL),
        tracing_enabled=True,
    )
    acknowledge_wildcards(machine, ["*"], "Log delivery and X-Ray have no resource-level permissions.")
    return machine


def acknowledge_invoking(scope: Construct, *functions: lambda_.IFunction) -> None:
    """CDK grants the right to invoke a function together with its versions."""
    versions = [f"{function.function_arn}:*" for function in functions]
    acknowledge_wildcards(scope, versions, "The versions of one of this construct's own functions.")
