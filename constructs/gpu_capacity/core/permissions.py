"""Policy statements, and the reasons that cdk-nag is given for them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from aws_cdk import Acknowledgment, Validations
from aws_cdk import aws_iam as iam
from constructs import IConstruct

from gpu_capacity.core.place import place_of
from gpu_capacity.core.shared import remembered

TOKEN = re.compile(r"\$\{Token\[[^]]*\]\}")
_spellings: dict[str, str] = {}


@remembered
def service_principal(service: str) -> iam.ServicePrincipal:
    return iam.ServicePrincipal(f"{service}.amazonaws.com")


def role_arn_of(role: iam.IRole | str) -> str:
    return role if isinstance(role, str) else role.role_arn


def allow(
    grantee: iam.IGrantable,
    actions: Sequence[str],
    resources: Sequence[str],
    *,
    conditions: Mapping[str, Any] | None = None,
    wildcard_reason: str | None = None,
) -> iam.Grant:
    """Add one statement. A `*` in a resource needs a reason, which cdk-nag is given."""
    if wildcard_reason and (holder := _policy_holder(grantee)):
        acknowledge_wildcards(holder, resources, wildcard_reason)
    return iam.Grant.add_to_principal(
        grantee=grantee, actions=list(actions), resource_arns=list(resources), conditions=conditions
    )


def allow_listing(grantee: iam.IGrantable, *actions: str) -> iam.Grant:
    return allow(grantee, actions, ["*"], wildcard_reason="These reads have no resource-level permissions.")


def attach_aws_policy(role: iam.IRole, name: str, reason: str) -> None:
    role.add_managed_policy(iam.ManagedPolicy.from_aws_managed_policy_name(name))
    acknowledge(role, aws_policy_rule(name), reason)


def aws_policy_rule(name: str) -> str:
    return f"AwsSolutions-IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/{name}]"


def acknowledge(scope: IConstruct, rule: str, reason: str) -> None:
    _acknowledged(scope).add([rule], reason)


def acknowledge_wildcards(scope: IConstruct, resources: Sequence[str], reason: str) -> None:
    def spelled(token: re.Match[str]) -> str:
        if token[0] not in _spellings:
            _spellings[token[0]] = _as_nag_spells(place_of(scope).stack.resolve(token[0]))
        return _spellings[token[0]]

    wild = (TOKEN.sub(spelled, resource) for resource in resources if "*" in resource)
    wild = (each.replace("${", "<").replace("}", ">") for each in wild)  # variables, of IAM or of Fn::Sub
    _acknowledged(scope).add((f"AwsSolutions-IAM5[Resource::{each}]" for each in wild), reason)


def _policy_holder(grantee: iam.IGrantable) -> Any:
    """Not by `isinstance`: an imported role is a construct only on Node's side."""
    if isinstance(grantee, iam.Role):
        return grantee
    return next((each for each in (grantee.grant_principal, grantee) if hasattr(each, "node")), None)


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
