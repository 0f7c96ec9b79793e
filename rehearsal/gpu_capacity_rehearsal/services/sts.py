"""Who is calling."""

from typing import TYPE_CHECKING

from gpu_capacity_rehearsal.cloud import Call, Reply

if TYPE_CHECKING:
    from gpu_capacity_rehearsal.world import World


def install(world: "World") -> None:
    def identity(call: Call) -> Reply:
        session = call.caller.arn.rpartition("/")[2]
        return {"Account": call.caller.account, "Arn": call.caller.arn, "UserId": f"AROAREHEARSAL:{session}"}

    world.cloud.add("sts", "GetCallerIdentity", identity)
