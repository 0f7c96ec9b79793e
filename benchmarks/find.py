"""`gpu-capacity find` over 12 regions against one, when each call takes 1 s. Target: at most 1.5 times."""

import statistics
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.measure import COMMAND, python
from gpu_capacity_runtime.regions import KNOWN_REGIONS, OPT_IN_REGIONS, partition_of

ROUNDS = 5
REGIONS = [region for region in sorted(KNOWN_REGIONS - OPT_IN_REGIONS) if partition_of(region) == "aws"][:12]
FIND = (*COMMAND, "find", "--json")
NEED = ("--instance-type", "p4d.24xlarge", "--count", "1", "--days", "1")


class SlowEc2(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(1)
        start = datetime.now(UTC) + timedelta(days=2)
        body = (
            "<Response><capacityBlockOfferingSet><item><capacityBlockOfferingId>cb-1</capacityBlockOfferingId>"
            f"<startDate>{start:%Y-%m-%d}T11:30:00Z</startDate><upfrontFee>283</upfrontFee>"
            "<capacityBlockDurationHours>24</capacityBlockDurationHours><currencyCode>USD</currencyCode>"
            "</item></capacityBlockOfferingSet></Response>"
        ).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def seconds_to_search(regions: list[str], endpoint: str) -> float:
    started = time.perf_counter()
    printed = python([*FIND, *NEED, "--region", ",".join(regions)], AWS_ENDPOINT_URL=endpoint)
    assert printed.count('"fits": true') == len(regions), printed
    return time.perf_counter() - started


def main() -> None:
    with Server(("127.0.0.1", 0), SlowEc2) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        rounds = [
            [seconds_to_search(REGIONS[:count], endpoint) for count in (1, 12)] for _ in range(ROUNDS + 1)
        ]
        server.shutdown()
    one, twelve = (statistics.median(taken[1:]) for taken in zip(*rounds, strict=True))
    print(f"The whole command, against a local server that takes 1 s a call; median of {ROUNDS}")
    print(f"  1 region    {one:.2f} s\n  12 regions  {twelve:.2f} s")
    print(f"  ratio       {twelve / one:.2f} (at most 1.5)")


if __name__ == "__main__":
    main()
