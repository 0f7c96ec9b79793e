"""A Lambda function that runs one of the runtime's handlers."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from aws_cdk import Aws, CustomResource, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from constructs import Construct

from gpu_capacity.core.asset import runtime_asset
from gpu_capacity.core.permissions import allow, service_principal
from gpu_capacity.core.place import parameter_arn, place_of
from gpu_capacity.core.shared import remembered, seconds
from gpu_capacity_runtime import announce, custom_resource, parameters, verifying
from gpu_capacity_runtime.settings import to_json

LOG_RETENTION = logs.RetentionDays.ONE_YEAR
MEMORY_MIB = 512  # see docs/benchmarks.md


def log_group(scope: Construct, id: str, name: str | None = None) -> logs.LogGroup:
    return logs.LogGroup(
        scope, id, log_group_name=name, retention=LOG_RETENTION, removal_policy=RemovalPolicy.DESTROY
    )


class RuntimeFunction(Construct):
    """The function, its log group, and a role that can at first only write to that log group."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        handler: str,
        description: str,
        timeout_seconds: int = 120,
        environment: Mapping[str, str] | None = None,
        fixed_name: str | None = None,
    ) -> None:
        """`name` is the deployment's; `handler` is `topic.module.function` in the runtime package."""
        super().__init__(scope, id)
        self._name, self._scope = name, scope
        self.role = iam.Role(self, "Role", assumed_by=service_principal("lambda"), role_name=fixed_name)
        logs_ = log_group(self, "Logs")
        logs_.grant_write(self.role)
        self.function = lambda_.Function(
            self,
            "Default",
            function_name=fixed_name,
            description=description,
            handler=f"gpu_capacity_runtime.{handler}",
            role=self.role,
            log_group=logs_,
            logging_format=lambda_.LoggingFormat.JSON,
            memory_size=MEMORY_MIB,
            timeout=seconds(timeout_seconds),
            environment={
                parameters.NAME_VARIABLE: name,
                "AWS_STS_REGIONAL_ENDPOINTS": "regional",
                **({verifying.ANSWERS_VARIABLE: "true"} if handler in verifying.ROLES else {}),
                **(environment or {}),
            },
            **_common_to_functions(place_of(scope).stack),
        )

    @cached_property
    def arn(self) -> str:
        return self.function.function_arn

    def custom_resource(
        self,
        scope: Construct,
        id: str,
        kind: str,
        *,
        settings: object = None,
        properties: Mapping[str, str] | None = None,
        timeout_seconds: int = 600,
    ) -> CustomResource:
        """A `Custom::kind` that this function serves."""
        given = {} if settings is None else {custom_resource.SETTINGS_PROPERTY: to_json(settings)}
        return CustomResource(
            scope,
            id,
            resource_type=f"Custom::{kind}",
            service_token=self.arn,
            service_timeout=seconds(timeout_seconds),
            properties={**given, **(properties or {})},
        )

    def may_recognize_rollbacks(self) -> None:
        """A check needs this, so that it never blocks one."""
        allow(self.role, custom_resource.CHECK_ACTIONS, [Aws.STACK_ID])

    def may_read_parameters(self, *parts: str) -> None:
        """Let the handler `parameters.load` and `load_all` at and under this path of the deployment."""
        arn = parameter_arn(self._scope, self._name, *parts)
        allow(
            self.role,
            ["ssm:GetParameter", "ssm:GetParametersByPath"],
            [arn, f"{arn}/*"],
            wildcard_reason="The deployment's own settings, one parameter for each booking, job or the like.",
        )

    def may_put_metrics(self) -> None:
        allow(
            self.role,
            ["cloudwatch:PutMetricData"],
            ["*"],
            conditions={"StringEquals": {"cloudwatch:namespace": announce.METRIC_NAMESPACE}},
            wildcard_reason="Metrics have no ARN; the condition holds it to our namespace.",
        )

    def may_announce(self, topic: sns.ITopic | None) -> None:
        """Let the handler `announce` events, and alerts on `topic`."""
        bus = place_of(self._scope).arn("events", "event-bus/default")
        only_ours = {
            "ForAllValues:StringEquals": {"events:source": announce.SOURCE},
            "Null": {"events:source": "false"},
        }
        allow(self.role, ["events:PutEvents"], [bus], conditions=only_ours)
        if topic:
            topic.grant_publish(self.role)
            self.function.add_environment(announce.TOPIC_VARIABLE, _arn_of(topic))


@remembered
def _arn_of(topic: sns.ITopic) -> str:
    return topic.topic_arn


@remembered
def _common_to_functions(stack: Stack) -> dict[str, Any]:
    """CDK binds a `Code` to one stack."""
    asset = runtime_asset()
    return {
        "code": lambda_.Code.from_asset(str(asset.path), asset_hash=asset.hash),
        "runtime": lambda_.Runtime.PYTHON_3_14,
        "architecture": lambda_.Architecture.ARM_64,
    }
