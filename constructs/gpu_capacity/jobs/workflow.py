"""The two state machines of a sweep.

A run is one execution of the outer one. It follows its job in legs, each a child execution of a bounded
number of steps, so that no wait and no job is too long for an execution's history.
"""

from typing import cast

from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from gpu_capacity.core.permissions import allow
from gpu_capacity.core.place import Place, place_of
from gpu_capacity.core.workflow import ANY_ERROR, SUCCEED, States, by_next, state_machine, step, wait

_STATE = {"run_id.$": "$.run_id", "steps.$": "$.steps"}
# Step Functions makes this rule, to learn that a child execution has ended.
_MANAGED_RULE = "rule/StepFunctionsGetEventsForStepFunctionsExecutionRule"


def executions_of(scope: Construct, machine_name: str) -> str:
    return place_of(scope).arn("states", f"execution:{machine_name}")


def sweep_machine(scope: Construct, name: str, *, begin: str, advance: str, wake: str) -> sfn.StateMachine:
    """The last three are the ARNs of those functions."""
    place, leg_name = place_of(scope), f"{name}-leg"
    leg_arn = place.arn("states", f"stateMachine:{leg_name}")
    leg = state_machine(
        scope,
        "Leg",
        _leg(place, advance=advance, wake=wake),
        invokes=[advance, wake],
        comment="Part of a run. Stop its parent, not this.",
    )
    run = state_machine(
        scope,
        "Run",
        _run(place, begin=begin, leg=leg_arn),
        invokes=[begin],
        comment="Runs a job on the first capacity that exists.",
    )
    _name(leg, leg_name)
    _name(run, name)
    run.node.add_dependency(leg)
    allow(run, ["states:StartExecution"], [leg_arn])
    allow(
        run,
        ["states:DescribeExecution", "states:StopExecution"],
        [executions_of(scope, f"{leg_name}*")],
        wildcard_reason="The executions of its own legs.",
    )
    allow(
        run,
        ["events:PutTargets", "events:PutRule", "events:DescribeRule"],
        [place.arn("events", _MANAGED_RULE)],
    )
    return run


def _name(machine: sfn.StateMachine, name: str) -> None:
    cast(sfn.CfnStateMachine, machine.node.default_child).state_machine_name = name


def _integration(place: Place, action: str) -> str:
    return place.arn("states", action, region="", account="")


def _leg(place: Place, *, advance: str, wake: str) -> States:
    look = "Advance"
    decided = "What next"
    idle = "Wait"
    listen = "Wait for news"
    pause = "Wait without news"
    done = "Hand back"
    news = {"FunctionName": wake, "Payload": {"run_id.$": "$.run_id", "token.$": "$$.Task.Token"}}
    return {
        # Hours of retries: when an execution fails, the reaper stops its job, however long that has trained.
        look: step(advance, _STATE, retries=100, then=decided),
        decided: by_next(wait=idle, listen=listen, otherwise=done),
        idle: wait("$.seconds", then=look),
        listen: {
            **step(_integration(place, "lambda:invoke.waitForTaskToken"), news, retries=0, then=look),
            "TimeoutSecondsPath": "$.seconds",
            "ResultPath": None,
            "Catch": [
                {"ErrorEquals": ["States.Timeout"], "ResultPath": None, "Next": look},
                {"ErrorEquals": [ANY_ERROR], "ResultPath": None, "Next": pause},
            ],
        },
        pause: {"Type": "Wait", "Seconds": 60, "Next": look},
        done: SUCCEED,
    }


def _run(place: Place, *, begin: str, leg: str) -> States:
    decided = "What next"
    follow = "Follow"
    done = "Done"
    failed = "Not completed"
    context = {"input.$": "$", "execution.$": "$$.Execution.Id", "started.$": "$$.Execution.StartTime"}
    parent = {"AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID.$": "$$.Execution.Id"}
    child = {"StateMachineArn": leg, "Input": _STATE | parent}
    return {
        "Begin": step(begin, context, retries=20, then=decided),
        decided: by_next(follow=follow, succeed=done, otherwise=failed),
        follow: {
            **step(_integration(place, "states:startExecution.sync:2"), child, retries=20, then=decided),
            "OutputPath": "$.Output",
        },
        done: {**SUCCEED, "OutputPath": "$.result"},
        failed: {"Type": "Fail", "ErrorPath": "$.error", "CausePath": "$.cause"},
    }
