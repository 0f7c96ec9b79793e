"""Each handler's cold start, from the Lambda asset itself: import time and peak memory.

Most of the memory is botocore's API models, so the peak is taken with a client for every service that the
function's role may call. No request is sent. It needs Linux, as Lambda has.
"""

import json
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import botocore.session

from benchmarks.measure import APP, EVERYTHING, python
from gpu_capacity.config.assembly import read_stacks

ROUNDS = 3
_CLIENT_NAMES = {"servicequotas": "service-quotas", "states": "stepfunctions"}
_COLD_START = """
import importlib, json, sys, time
started = time.perf_counter()
importlib.import_module(sys.argv[1])
imported = time.perf_counter()
from gpu_capacity_runtime import aws
for service in sys.argv[2:]:
    aws.client(service)
# Not getrusage, whose peak starts at that of the parent process.
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print(json.dumps([imported - started, time.perf_counter() - imported, peak]))
"""


def cold_start(asset: Path, module: str, services: list[str]) -> list[float]:
    # -B: Lambda cannot write bytecode beside the asset either.
    runs = [json.loads(python(["-B", "-c", _COLD_START, module, *services], asset)) for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def services_of(role: str, resources: dict[str, Any]) -> Iterator[str]:
    for resource in resources.values():
        if {"Ref": role} in resource.get("Properties", {}).get("Roles", ()):
            for statement in resource["Properties"]["PolicyDocument"]["Statement"]:
                actions = statement["Action"]
                for action in [actions] if isinstance(actions, str) else actions:
                    prefix = action.split(":")[0]
                    yield _CLIENT_NAMES.get(prefix, prefix)


def main() -> None:
    clients = set(botocore.session.get_session().get_available_services()) - {"iam", "kms", "logs"}
    with tempfile.TemporaryDirectory() as cdk_out:
        python(APP, EVERYTHING, CDK_OUTDIR=cdk_out)
        handlers = {}
        for stack in read_stacks(Path(cdk_out)):
            resources = stack.template["Resources"]
            for properties in (resource.get("Properties", {}) for resource in resources.values()):
                if properties.get("Handler", "").startswith("gpu_capacity_runtime."):
                    services = clients & set(services_of(properties["Role"]["Fn::GetAtt"][0], resources))
                    archive = stack.assets[properties["Code"]["S3Key"]]  # the same for them all
                    handlers[properties["Handler"]] = (sorted(services), properties["MemorySize"])
        asset = Path(cdk_out, "task")
        shutil.unpack_archive(archive, asset)

        boto3_seconds = cold_start(asset, "boto3", [])[0]
        print(f"Median of {ROUNDS} fresh processes. `import boto3` takes {boto3_seconds * 1000:.0f} ms.")
        print(f"{'handler':44} {'import':>8} {'/ boto3':>8} {'clients':>8} {'peak':>8} {'given':>9}")
        for handler, (services, given) in sorted(handlers.items()):
            importing, connecting, peak = cold_start(asset, handler.rpartition(".")[0], services)
            name = handler.partition(".")[2]
            print(
                f"{name:44} {importing * 1000:5.0f} ms {importing / boto3_seconds:7.2f}x "
                f"{connecting * 1000:5.0f} ms {peak:4.0f} MiB {given:5} MiB"
            )


if __name__ == "__main__":
    main()
