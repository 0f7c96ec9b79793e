"""From `account_setup` and `organization` to constructs."""

from gpu_capacity.account.section import AccountSection
from gpu_capacity.account.setup import add_setup
from gpu_capacity.config.deployment import Deployment
from gpu_capacity_runtime.settings import keywords


def build(config: AccountSection, deployment: Deployment) -> None:
    if config.account_setup:
        policies = add_setup(deployment.stack, config.name, config.account_setup, lambda: deployment.topic)
        if config.account_setup.purchase_guard:
            deployment.purchase_guard = policies
    if config.organization:
        from gpu_capacity.account.organization import OrganizationSetup

        # A stack of its own: a rollout takes long, and a failed check of this account should not undo it.
        # So is its topic, which every member may publish to, unlike the one that asks people for approvals.
        stack = deployment.new_stack("organization", f"GPU capacity for {config.name}: the organization")
        arguments = keywords(config.organization)
        OrganizationSetup(stack, "Organization", name=config.name, notify=config.notify, **arguments)
