"""Synthesize a config or an app in this process, and read the result."""

import functools
import re
import tempfile
from pathlib import Path

import gpu_capacity
from gpu_capacity.config.assembly import read_stacks

ACCOUNT, REGION = "111122223333", "us-east-1"


class Synthesized:
    """`folder` is the cdk.out, which lasts as long as this object. Tests share it: only read it."""

    def __init__(self, build):
        from aws_cdk import App  # not above: collecting the tests should not start CDK

        self._temporary = tempfile.TemporaryDirectory(prefix="cdk.out-")
        self.folder = Path(self._temporary.name)
        self.app = App(outdir=str(self.folder))
        self.built = build(self.app)
        self.app.synth()
        self.stacks = read_stacks(self.folder)

    @property
    def template(self):
        (stack,) = self.stacks
        return stack.template

    def resources(self, kind):
        """Every stack's resources of one type, by logical id."""
        everything = (item for stack in self.stacks for item in stack.template.get("Resources", {}).items())
        return {id: resource for id, resource in everything if resource["Type"] == kind}


def synth_app(build):
    """`build(app)` adds the stacks. What it returns is kept as `.built`."""
    return Synthesized(build)


def synth_stack(build, *, region=REGION, account=None):
    """`build(stack)` adds constructs to one stack. With `region=None` the stack fits any region."""
    from aws_cdk import Environment, Stack

    return Synthesized(lambda app: build(Stack(app, "Test", env=Environment(account=account, region=region))))


def synth_config(path):
    """A config's stacks, synthesized once for as long as the file's text stays the same."""
    return _synth_config(Path(path).resolve(), Path(path).read_bytes())


@functools.cache
def _synth_config(path, _content):
    return Synthesized(lambda app: gpu_capacity.add_stacks(app, path))


def flatten(value, template=None, *, region=REGION):
    """`value` with CloudFormation's references spelled out. A resource's name is its logical id."""
    resources = (template or {}).get("Resources", {})
    pseudo = {
        "AWS::AccountId": ACCOUNT,
        "AWS::Partition": "aws",
        "AWS::Region": region,
        "AWS::URLSuffix": "amazonaws.com",
    }

    def name_of(id, attribute=None):
        kind = resources.get(id, {}).get("Type")
        if kind in _ARNS and (attribute == "Arn" or (not attribute and kind in _REF_IS_ARN)):
            return f"arn:aws:{_ARNS[kind]}".format(region=region, account=ACCOUNT, id=id)
        return pseudo.get(id, id)

    def plain(value):
        match value:
            case {"Ref": id}:
                return name_of(id)
            case {"Fn::GetAtt": [id, attribute]}:
                return name_of(id, attribute)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(plain(parts))
            case {"Fn::Split": [separator, text]}:
                return plain(text).split(separator)
            case {"Fn::Select": [index, items]}:
                return plain(items)[int(index)]
            case {"Fn::Sub": str(text)}:
                return re.sub(r"\$\{([\w:.]+)\}", lambda found: name_of(*found[1].split(".", 1)), text)
            case {"Fn::ImportValue": name}:
                return plain(name)
            case dict():
                return {key: plain(item) for key, item in value.items()}
            case list():
                return [plain(item) for item in value]
        return value

    return plain(value)


_ARNS = {
    "AWS::DynamoDB::GlobalTable": "dynamodb:{region}:{account}:table/{id}",
    "AWS::DynamoDB::Table": "dynamodb:{region}:{account}:table/{id}",
    "AWS::IAM::InstanceProfile": "iam::{account}:instance-profile/{id}",
    "AWS::IAM::ManagedPolicy": "iam::{account}:policy/{id}",
    "AWS::IAM::Role": "iam::{account}:role/{id}",
    "AWS::KMS::Key": "kms:{region}:{account}:key/{id}",
    "AWS::Lambda::Function": "lambda:{region}:{account}:function:{id}",
    "AWS::Logs::LogGroup": "logs:{region}:{account}:log-group:{id}:*",
    "AWS::S3::Bucket": "s3:::{id}",
    "AWS::SNS::Topic": "sns:{region}:{account}:{id}",
    "AWS::SQS::Queue": "sqs:{region}:{account}:{id}",
    "AWS::StepFunctions::StateMachine": "states:{region}:{account}:stateMachine:{id}",
}
_REF_IS_ARN = ("AWS::IAM::ManagedPolicy", "AWS::SNS::Topic", "AWS::StepFunctions::StateMachine")
