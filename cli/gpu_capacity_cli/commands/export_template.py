import io
import json
import sys
from typing import Annotated, Any

import typer
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import walk_tree

import gpu_capacity
from gpu_capacity_cli import options, output
from gpu_capacity_runtime.settings import InputError

YamlOption = Annotated[
    bool, typer.Option("--yaml", help="Print YAML, in which the inlined code is readable.")
]

MOST_BODY_BYTES = 51_200


def command(
    config: options.ConfigArgument = None,
    app: options.AppOption = None,
    name: Annotated[str | None, typer.Option("--name", help="Which one, when the app has several.")] = None,
    as_yaml: YamlOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Print the template that member accounts get, as JSON, for Control Tower or Terraform."""
    if as_yaml and as_json:
        raise InputError("Both --yaml and --json were given. Pass one of them.")
    found = {
        each.name: (each, each.organization) for each in options.configs(config, app) if each.organization
    }
    if not found:
        raise InputError(f"{options.source(config, app)}: has no 'organization' section. Add one.")
    if name not in found and (name or len(found) > 1):
        raise InputError(f"--name: say which organization to export. Use one of: {', '.join(found)}.")
    settings, organization = found[name or next(iter(found))]

    gpu_capacity.add_stacks  # noqa: B018 - says so clearly when Node.js is missing
    from gpu_capacity.account.member import member_template

    template = member_template(settings.name, organization, settings.full_catalogue)
    text = _yaml(template) if as_yaml else json.dumps(template, indent=1) + "\n"
    sys.stdout.write(text)
    if len(text) > MOST_BODY_BYTES:
        output.note(f"This is over {MOST_BODY_BYTES:,} bytes, so put it in S3 and deploy it by its URL.")


def _yaml(template: dict[str, Any]) -> str:
    plain, text, writer = json.loads(json.dumps(template)), io.StringIO(), YAML()
    walk_tree(plain)  # text with line breaks becomes a block
    writer.version = (1, 1)  # as CloudFormation reads it, so that an id like 012345670123 is quoted
    writer.width = 4096
    writer.dump(plain, text)
    return text.getvalue().partition("---\n")[2]
