"""The reasons that cdk-nag and CDK's own validation are given for what they would find."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from aws_cdk import Acknowledgment, Validations
from constructs import IConstruct

from gpu_capacity.core.place import place_of
from gpu_capacity.core.shared import remembered

TOKEN = re.compile(r"\$\{Token\[[^]]*\]\}")

_NAG_PACK = "AwsSolutions-"
_nag_may_run = ContextVar("nag_may_run", default=True)
_spellings: dict[str, str] = {}


@contextlib.contextmanager
def without_nag() -> Iterator[None]:
    """For building in an app that no user holds, and so cannot add cdk-nag to. It changes no template."""
    before = _nag_may_run.set(False)
    try:
        yield
    finally:
        _nag_may_run.reset(before)


def acknowledge(scope: IConstruct, rule: str, reason: str) -> None:
    if _nag_may_run.get() or not rule.startswith(_NAG_PACK):
        _acknowledged(scope).add([rule], reason)


def acknowledge_aws_policy(scope: IConstruct, name: str, reason: str) -> None:
    acknowledge(scope, f"{_NAG_PACK}IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/{name}]", reason)


def acknowledge_wildcards(scope: IConstruct, resources: Iterable[str], reason: str) -> None:
    def spelled(token: re.Match[str]) -> str:
        if token[0] not in _spellings:
            _spellings[token[0]] = _as_nag_spells(place_of(scope).stack.resolve(token[0]))
        return _spellings[token[0]]

    if not _nag_may_run.get():
        return
    wild = (TOKEN.sub(spelled, resource) for resource in resources if "*" in resource)
    wild = (each.replace("${", "<").replace("}", ">") for each in wild)  # variables, of IAM or of Fn::Sub
    _acknowledged(scope).add((f"{_NAG_PACK}IAM5[Resource::{each}]" for each in wild), reason)


class _Acknowledged:
    """What one construct has been told, so that nothing is repeated."""

    def __init__(self, scope: IConstruct) -> None:
        self._validations = Validations.of(scope)
        self._rules: set[str] = set()

    def add(self, rules: Iterable[str], reason: str) -> None:
        if new := [rule for rule in dict.fromkeys(rules) if rule not in self._rules]:
            self._rules.update(new)
            self._validations.acknowledge(*(Acknowledgment(id=rule, reason=reason) for rule in new))


_acknowledged = remembered(_Acknowledged)


def _as_nag_spells(value: Any) -> str:
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator.join(map(_as_nag_spells, parts)))
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::GetAtt": [name, attribute]}:
            return f"<{name}.{attribute}>"
        case {"Fn::Sub": str(text)}:
            return text
        case {"Fn::ImportValue": name}:
            return _as_nag_spells(name)
    return str(value)
