"""Delivers numbered jobs through a function and a cron service, and prints what the store says.

Another checkout's Python may run this file, so it uses only `Cluster` and the public `Client`.
"""

import json
import sys
import time
from pathlib import Path
from unittest import mock

from benchmarks.cluster import Cluster
from paceline import Client


def deliver(
    folder: str, far_url: str, near_url: str, jobs: int, lanes: int, seconds: float
) -> dict[str, float]:
    """Gives up after `seconds`. Only the watching is done without the delay, at `near_url`."""
    with Cluster(Path(folder), far_url) as cluster, cluster.client() as client:
        with mock.patch.dict("os.environ", cluster.env, PACELINE_DATABASE_URL=near_url):
            watcher = Client(folder=Path(folder))
        with watcher:
            client.submit("warm-up", {}).result(timeout=60)  # The first call waits for imports.
            submitted_at = time.time()
            client.submit_many("api", ({"n": n, "tenant": f"t{n % lanes}"} for n in range(jobs)))
            while watcher.status().counts.succeeded <= jobs:
                if time.time() > submitted_at + seconds:
                    break
                time.sleep(1)
            return {"submitted_at": submitted_at, "expired": _expired_leases(watcher)}


def _expired_leases(client: Client) -> int:
    """An expired lease marks its job as uncertain, and leaves a lost call in its history."""
    marked = [job for job in client.jobs(target="api") if job.uncertain]
    calls = (client.show(job.id, job.target).calls for job in marked)
    return sum(max(1, sum(call.outcome == "lost" for call in some)) for some in calls)


if __name__ == "__main__":
    print(json.dumps(deliver(**json.loads(sys.argv[1]))))
