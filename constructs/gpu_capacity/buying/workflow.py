"""The buyer's state machine. It orders, waits and branches; every decision is the handlers'."""

from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from gpu_capacity.core.shared import seconds
from gpu_capacity.core.workflow import acknowledge_invoking, next_is, state_machine, step, wait
from gpu_capacity_runtime.buying.limits import RUN_TIMEOUT

_RETRIES = 4


def buying_workflow(
    scope: Construct, planner: lambda_.IFunction, purchaser: lambda_.IFunction
) -> sfn.StateMachine:
    states = Construct(scope, "States")
    look = step(states, "Look at the ledger and at AWS", planner, {"step": "look"}, retries=_RETRIES)
    rebuild = step(
        states,
        "Rebuild the ledger from AWS",
        planner,
        {"step": "look", "waited_for.$": "$.ledger"},
        retries=_RETRIES,
    )
    slots = sfn.Map(states, "For each open slot, nearest first", items_path="$.tickets", max_concurrency=1)
    slots.item_processor(_one_slot(states, planner, purchaser))

    found = sfn.Choice(states, "Is a slot open?")
    found.when(
        next_is("wait"),
        wait(states, "New ledger: wait until AWS lists everything").next(rebuild).next(found),
    )
    found.when(next_is("search"), slots.next(_afterwards(states, planner)))
    found.otherwise(sfn.Succeed(states, "Nothing to buy"))

    machine = state_machine(
        scope,
        "Workflow",
        start=look.next(found),
        comment="Buys each slot once, within budget. Safe to start at any time; it ignores its input.",
        timeout=seconds(RUN_TIMEOUT.total_seconds()),
    )
    acknowledge_invoking(machine, planner, purchaser)
    return machine


def _one_slot(scope: Construct, planner: lambda_.IFunction, purchaser: lambda_.IFunction) -> sfn.IChainable:
    pace = wait(scope, "Keep to AWS's search rate")
    search = step(scope, "Search and choose", planner, {"step": "search", "ticket.$": "$"}, retries=_RETRIES)
    claim = step(scope, "Claim the money", planner, {"step": "claim", "ticket.$": "$"}, retries=_RETRIES)
    purchase = step(scope, "Purchase, once", purchaser, {"claim.$": "$.claim"}, retries=0)
    failed = sfn.Pass(
        scope, "Leave this slot to the next run", result=sfn.Result.from_object({"next": "failed"})
    )
    for task in (search, claim, purchase):
        task.add_catch(failed)

    decided = sfn.Choice(scope, "What next for this slot?")
    decided.when(next_is("search"), pace)
    decided.when(next_is("claim"), claim.next(decided))
    decided.when(next_is("purchase"), purchase)
    decided.otherwise(sfn.Succeed(scope, "Nothing to buy for it now"))
    return pace.next(search).next(decided)


def _afterwards(scope: Construct, planner: lambda_.IFunction) -> sfn.IChainable:
    report = step(
        scope, "Warn of uncovered slots", planner, {"step": "report", "results.$": "$"}, retries=_RETRIES
    )
    settle = step(scope, "Settle", planner, {"step": "settle"}, retries=_RETRIES, result_path="$.settled")

    ended = sfn.Choice(scope, "Did every step work?")
    cause = "A step failed for some slot. See the function's log. The next run tries again."
    ended.when(
        sfn.Condition.boolean_equals("$.failed", True),
        sfn.Fail(scope, "A slot failed", error="SlotFailed", cause=cause),
    )
    ended.otherwise(sfn.Succeed(scope, "Up to date"))

    unsettled = sfn.Choice(scope, "Is a purchase unsettled?")
    listed = wait(scope, "Wait until AWS lists it")
    unsettled.when(sfn.Condition.boolean_equals("$.unsettled", True), listed.next(settle).next(ended))
    unsettled.otherwise(ended)
    return report.next(unsettled)
