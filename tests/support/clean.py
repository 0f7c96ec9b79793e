"""What cfn-lint, cdk-nag and an ASL validator find in a synthesized app."""

import functools
import json

from tests.support.synth import REGION, flatten
from tests.support.tools import ask_node

IGNORED_LINT_RULES = {
    "W3005": "CDK writes a DependsOn even where a Ref or GetAtt implies it.",
}


def assert_clean(synthesized):
    findings = nag_findings(synthesized.app)
    for stack in synthesized.stacks:
        findings += lint_findings(stack.template, stack.region)
        findings += definition_findings(stack.template)
    assert not findings, "\n".join(findings)


def lint_findings(template, region=None):
    import cfnlint.api

    matches = cfnlint.api.lint(json.dumps(template, indent=1), _lint_rules(), [region or REGION])
    return [
        f"cfn-lint {match.rule.id} at {'/'.join(map(str, getattr(match, 'path', ())))}: {match.message}"
        for match in matches
        if match.rule.id not in IGNORED_LINT_RULES
    ]


@functools.cache
def _lint_rules():
    from cfnlint.config import _DEFAULT_RULESDIR
    from cfnlint.rules import Rules

    return Rules.create_from_directory(_DEFAULT_RULESDIR)


def nag_findings(scope):
    from cdk_nag import AwsSolutionsChecks

    return [
        f"cdk-nag {violation.rule_name} at {resource.construct_path}: {violation.description}"
        for violation in AwsSolutionsChecks().validate_scope(scope).violations
        for resource in violation.violating_resources
    ]


def definitions(template):
    """Each state machine's definition, by logical id. cfn-lint cannot see into the form that CDK writes."""
    return {
        id: json.loads(flatten(resource["Properties"]["DefinitionString"], template))
        for id, resource in template.get("Resources", {}).items()
        if resource["Type"] == "AWS::StepFunctions::StateMachine"
    }


def definition_findings(template):
    return [
        f"asl-validator at {id}: {error}"
        for id, definition in definitions(template).items()
        for error in ask_node("definitionErrors", definition)
    ]
