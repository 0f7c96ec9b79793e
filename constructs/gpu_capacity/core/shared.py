"""What is made, or asked of CDK, only once. Each call into CDK is a round trip to Node."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from aws_cdk import Duration
from constructs import Construct, IConstruct, Node

C = TypeVar("C", bound=Construct)
F = TypeVar("F", bound=Callable[..., Any])


def found_or_made(scope: Construct, id: str, kind: type[C], make: Callable[[], C]) -> C:
    """The child `id` of `scope`, which `make` adds if it is not there yet."""
    found = node_of(scope).try_find_child(id)
    return found if isinstance(found, kind) else make()


def remembered(function: F) -> F:
    """For answers that never change. It holds on to constructs, but so does jsii."""
    return cast(F, functools.cache(function))


@remembered
def node_of(scope: IConstruct) -> Node:
    return scope.node


seconds, minutes, hours = map(remembered, (Duration.seconds, Duration.minutes, Duration.hours))
