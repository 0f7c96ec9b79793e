"""Our workflows' states are plain ASL, so CDK does not work out their rights. These tests do."""

import pytest

from tests.support.clean import definitions
from tests.support.files import EVERYTHING
from tests.support.iam import role_policies
from tests.support.synth import synth_config, synth_stack


def tasks_in(graph):
    for state in graph["States"].values():
        if state["Type"] == "Task":
            yield state
        elif state["Type"] == "Map":
            yield from tasks_in(state["ItemProcessor"])


def rights(template, machine):
    def listed(value):
        return value if isinstance(value, list) else [value]

    role, _ = template["Resources"][machine]["Properties"]["RoleArn"]["Fn::GetAtt"]
    return {
        (statement["Effect"], action, resource)
        for policy in role_policies(template, role)
        for statement in policy["Statement"]
        for action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    }


def rights_that_cdk_gives(tasks):
    """To a machine made of its own task classes, which call the same functions and workflows."""
    from aws_cdk import aws_lambda as lambda_
    from aws_cdk import aws_logs as logs
    from aws_cdk import aws_stepfunctions as sfn
    from aws_cdk import aws_stepfunctions_tasks as cdk_tasks

    def twin(stack, id, task):
        if task["Resource"].endswith(":states:startExecution.sync:2"):
            child = sfn.StateMachine.from_state_machine_arn(
                stack, f"Child{id}", task["Parameters"]["StateMachineArn"]
            )
            return cdk_tasks.StepFunctionsStartExecution(
                stack, id, state_machine=child, integration_pattern=sfn.IntegrationPattern.RUN_JOB
            )
        arn = task["Parameters"].get("FunctionName", task["Resource"])
        function = lambda_.Function.from_function_arn(stack, f"Function{id}", arn)
        return cdk_tasks.LambdaInvoke(stack, id, lambda_function=function)

    def build(stack):
        together = sfn.Parallel(stack, "All").branch(*(twin(stack, str(n), t) for n, t in enumerate(tasks)))
        sfn.StateMachine(
            stack,
            "Twin",
            definition_body=sfn.DefinitionBody.from_chainable(together),
            logs=sfn.LogOptions(destination=logs.LogGroup(stack, "Logs")),
            tracing_enabled=True,
        )

    template = synth_stack(build).template
    (machine,) = definitions(template)
    return rights(template, machine)


def opting_in(stack):
    from gpu_capacity import RegionCheck

    RegionCheck(stack, "Regions", regions=["ap-south-2"], enable_opt_in_regions=True)


@pytest.mark.parametrize(
    ("app", "count"), [(lambda: synth_config(EVERYTHING), 3), (lambda: synth_stack(opting_in), 1)]
)
def test_each_has_the_rights_that_cdk_would_give_it_except_to_versions_of_functions(app, count):
    machines = [
        (stack.template, *each) for stack in app().stacks for each in definitions(stack.template).items()
    ]

    assert len(machines) == count
    for template, machine, definition in machines:
        expected = rights_that_cdk_gives(list(tasks_in(definition)))
        versions = {
            each for each in expected if each[1] == "lambda:InvokeFunction" and each[2].endswith(":*")
        }
        assert rights(template, machine) == expected - versions
