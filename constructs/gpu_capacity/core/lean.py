"""A CDK app that holds no user's code."""

from typing import Any

from aws_cdk import App


def lean_app(**arguments: Any) -> App:
    """It is quicker for writing no stack traces and no tree.json."""
    context = {"aws:cdk:disable-creation-stack-traces": True}
    return App(stack_traces=False, tree_metadata=False, context=context, **arguments)
