"""The two state machines of a sweep.

A run is one execution of the outer one. It follows its job in legs, each a child execution of a bounded
number of steps, so that no wait and no job is too long for an execution's history.
"""

from typing import cast

from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_stepfunctions as sfn
from aws_cdk import aws_stepfunctions_tasks as tasks
from constructs import Construct

from gpu_capacity.core.findings import acknowledge_wildcards
from gpu_capacity.core.place import place_of
from gpu_capacity.core.shared import minutes
from gpu_capacity.core.workflow import acknowledge_invoking, next_is, retry, state_machine, step, wait

_STATE = {"run_id.$": "$.run_id", "steps.$": "$.steps"}


def executions_of(scope: Construct, machine_name: str) -> str:
    return place_of(scope).arn("states", f"execution:{machine_name}")


def _named(machine: sfn.StateMachine, name: str) -> sfn.StateMachine:
    cast(sfn.CfnStateMachine, machine.node.default_child).state_machine_name = name
    return machine


def sweep_machine(
    scope: Construct,
    name: str,
    *,
    begin: lambda_.IFunction,
    advance: lambda_.IFunction,
    wake: lambda_.IFunction,
) -> sfn.StateMachine:
    leg_name = f"{name}-leg"
    leg = _named(_leg_machine(scope, advance=advance, wake=wake), leg_name)
    # By name, so that the policy spells out whose executions may be stopped.
    by_name = sfn.StateMachine.from_state_machine_name(scope, "LegByName", leg_name)
    machine = _named(_run_machine(scope, begin=begin, leg=by_name), name)
    machine.node.add_dependency(leg)
    acknowledge_wildcards(machine, [executions_of(scope, f"{leg_name}*")], "The executions of its own legs.")
    return machine


def _leg_machine(
    scope: Construct, *, advance: lambda_.IFunction, wake: lambda_.IFunction
) -> sfn.StateMachine:
    states = Construct(scope, "LegStates")
    # Hours of retries: when an execution fails, the reaper stops its job, however long that has trained.
    look = step(states, "Advance", advance, _STATE, retries=100)
    idle = wait(states, "Wait", "$.seconds")
    listen = tasks.LambdaInvoke(
        states,
        "Wait for news",
        lambda_function=wake,
        integration_pattern=sfn.IntegrationPattern.WAIT_FOR_TASK_TOKEN,
        payload=sfn.TaskInput.from_object({"run_id.$": "$.run_id", "token": sfn.JsonPath.task_token}),
        task_timeout=sfn.Timeout.at("$.seconds"),
        result_path=sfn.JsonPath.DISCARD,
        retry_on_service_exceptions=False,
    )
    pause = sfn.Wait(states, "Wait without news", time=sfn.WaitTime.duration(minutes(1)))
    listen.add_catch(look, errors=[sfn.Errors.TIMEOUT], result_path=sfn.JsonPath.DISCARD)
    listen.add_catch(pause.next(look), errors=[sfn.Errors.ALL], result_path=sfn.JsonPath.DISCARD)
    look.next(
        sfn.Choice(states, "What next")
        .when(next_is("wait"), idle.next(look))
        .when(next_is("listen"), listen.next(look))
        .otherwise(sfn.Succeed(states, "Hand back"))
    )
    machine = state_machine(scope, "Leg", start=look, comment="Part of a run. Stop its parent, not this.")
    acknowledge_invoking(machine, advance, wake)
    return machine


def _run_machine(scope: Construct, *, begin: lambda_.IFunction, leg: sfn.IStateMachine) -> sfn.StateMachine:
    states = Construct(scope, "RunStates")
    context = {"input.$": "$", "execution.$": "$$.Execution.Id", "started.$": "$$.Execution.StartTime"}
    follow = tasks.StepFunctionsStartExecution(
        states,
        "Follow",
        state_machine=leg,
        integration_pattern=sfn.IntegrationPattern.RUN_JOB,
        input=sfn.TaskInput.from_object(_STATE),
        associate_with_parent=True,
        output_path="$.Output",
    )
    retry(follow, 20)
    choice = sfn.Choice(states, "What next")
    choice.when(next_is("follow"), follow.next(choice))
    choice.when(next_is("succeed"), sfn.Succeed(states, "Done", output_path="$.result"))
    choice.otherwise(sfn.Fail(states, "Not completed", error_path="$.error", cause_path="$.cause"))
    start = step(states, "Begin", begin, context, retries=20).next(choice)
    machine = state_machine(
        scope, "Run", start=start, comment="Runs a job on the first capacity that exists."
    )
    acknowledge_invoking(machine, begin)
    return machine
