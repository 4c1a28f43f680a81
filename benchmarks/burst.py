"""Overload, on stand-ins as harsh as GCP: `python -m benchmarks.burst [MESSAGES [SECONDS]]`.

First, how late other work is during a burst of bare messages. Then the same with a queue so short
that even a fast machine sends 429s. Last, how much memory the cron service takes to list large
jobs. It exits 1 if any misses its aim.

SECONDS is how long the first burst gets. After 429s Pub/Sub pauses for a minute, so a slow machine
needs many minutes.
"""

import json
import math
import os
import re
import resource
import shlex
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

import paceline
from benchmarks.api import Api
from benchmarks.cluster import Cluster
from benchmarks.front_end import QUEUE_S, FrontEnd
from benchmarks.harness import free_port, print_table, server
from benchmarks.postgres import Postgres
from benchmarks.processes import total_peak_mb
from paceline.base.chunking import chunks
from paceline.broker import topology
from paceline.broker.messages import Message
from paceline.broker.pubsub import Broker
from paceline.config.settings import LOCAL_PROJECT
from paceline.local.cron_clock import CronClock

MOST_LATE_S: Final = 2.0
MOST_MB: Final = 300
_CONCURRENCY: Final = 40  # As in deploy/steps/function.sh.
_AFTERMATH_S: Final = 10
_SHORT_QUEUE_S: Final = 1.0
_TWO_PAUSES_S: Final = 150
_CONFIG: Final = """
[targets.bulk]
url = "{url}/bulk"
limits = ["50/second"]

[targets.second]
url = "{url}/second"

[targets.tick]
url = "{url}/tick"

[schedules.tick]
cron = "@every 1s"
target = "tick"
"""


def burst(database_url: str, messages: int, most_s: int, queue_s: float = QUEUE_S) -> bool:
    """With a shorter queue than Cloud Run's, it has to meet 429s and need not finish."""
    with tempfile.TemporaryDirectory() as scratch, Api() as api:
        Path(scratch, "paceline.toml").write_text(_CONFIG.format(url=api.url))
        harsh = {
            "PACELINE_EMULATOR_FAULTS": '{"harsh_push": true}',
            "K_SERVICE": "paceline-function",
            "NO_GCE_CHECK": "True",
        }
        with Cluster(Path(scratch), database_url, env=harsh) as cluster, cluster.client() as client:
            port = urlsplit(cluster.url(*cluster.parts("function"))).port or 0
            with FrontEnd(port, _CONCURRENCY) as cloud_run:
                cloud_run.queue_s = queue_s
                broker = Broker(LOCAL_PROJECT, cluster.emulator_host)
                broker.provision(cloud_run.url)
                client.submit("second", {"at": 0}).result(60)
                started = time.time()
                for some in chunks([Message(b"{}", {"target": "bulk"})] * messages, 1000):
                    broker.publish(topology.JOBS, *some)
                submitted, recorded = _keep_submitting(client, messages, started + most_s)
                ended = time.time()
                time.sleep(2 * MOST_LATE_S)

    second = {call.json["at"]: call.at for call in api.calls if call.path == "/second"}
    ticks = {
        datetime.fromisoformat(call.headers["Paceline-Due"]).timestamp(): call.at
        for call in api.calls
        if call.path == "/tick"
    }
    first = min(due for due in ticks if due >= started)
    # What was never called, as a run that the schedule skipped, counts as late for ever.
    lateness = {
        "Every-second schedule": [
            ticks.get(first + n, math.inf) - (first + n) for n in range(int(ended - first))
        ],
        "Other lanes": [second.get(at, math.inf) - at for at in submitted],
    }
    print(
        f"\n{recorded:,} of {messages:,} messages were in the store after {ended - started:.0f} s. "
        f"Requests queued for up to {cloud_run.longest_wait_s:.1f} s, and {cloud_run.refused} got "
        "a 429.\n"
    )
    print_table(
        ("Meanwhile", "Jobs", "Median lateness", "Worst", f"Over {MOST_LATE_S:g} s", "Never"),
        (
            (
                name,
                len(late),
                f"{sorted(late)[len(late) // 2]:.2f} s",
                f"{max(filter(math.isfinite, late), default=0):.2f} s",
                sum(MOST_LATE_S < each < math.inf for each in late),
                late.count(math.inf),
            )
            for name, late in lateness.items()
        ),
    )
    counts = recorded == messages if queue_s == QUEUE_S else cloud_run.refused > 0
    return counts and all(max(late) <= MOST_LATE_S for late in lateness.values())


def _keep_submitting(
    client: paceline.Client, messages: int, ends_at: float
) -> tuple[list[float], int]:
    """Submits to other lanes until well after the burst is in the store.

    Returns the times at which it did, and how many of the burst's jobs the store has.
    """
    submitted: list[float] = []
    recorded = 0
    while (now := time.time()) < ends_at:
        # Each has a lane of its own, or an earlier job's late wake-up would serve it in time.
        client.submit("second", {"at": now}, key=str(len(submitted)))
        submitted.append(now)
        counts = client.status(target="bulk").counts
        if (recorded := counts.unfinished + counts.succeeded) >= messages:
            ends_at = min(ends_at, now + _AFTERMATH_S)
        time.sleep(max(0.0, now + 0.9 - time.time()))  # Out of step with the schedule.
    return submitted, recorded


def listing(database_url: str, jobs: int = 200, reply_bytes: int = 4_000_000) -> bool:
    """Runs the cron service by app.yaml's own command, with its dispatcher going."""
    with tempfile.TemporaryDirectory() as scratch, Api() as api:
        reply = json.dumps({"text": "x" * reply_bytes}).encode()
        api.respond = lambda call: (200, reply)
        Path(scratch, "paceline.toml").write_text(f'[targets.api]\nurl = "{api.url}"')
        with Cluster(Path(scratch), database_url) as cluster:
            with cluster.client() as client:
                for some in chunks(range(jobs), 5):
                    for handle in [client.submit("api", {"n": n}) for n in some]:
                        handle.wait(120)
            app_yaml = (Path(__file__).parents[1] / "app.yaml").read_text()
            [entrypoint], port = re.findall("^entrypoint: (.*)", app_yaml, re.M), free_port()
            command = shlex.split(entrypoint.replace(":$PORT", f"127.0.0.1:{port}"))
            command.append("--graceful-timeout=1")  # A cron request would hold up the exit.
            env = {**os.environ, **cluster.env, "GAE_ENV": "standard", "NO_GCE_CHECK": "True"}
            with (
                server([sys.executable, "-m", *command], port, env=env) as service,
                FrontEnd(port, concurrency=32) as app_engine,
                paceline.Client(app_engine.url, cluster.env["PACELINE_TOKEN"]) as client,
            ):
                clock = CronClock(port, cluster.env["PACELINE_TOKEN"])
                listed = sum(len(job.response["text"]) == reply_bytes for job in client.jobs())
                peak_mb = total_peak_mb(service.pid)
                clock.stop()
    print(
        f"\nListing {listed} jobs with 4 MB replies, the cron service peaked at {peak_mb:.0f} MB."
    )
    return listed == jobs and peak_mb < MOST_MB


def main(messages: int = 20_000, most_s: int = 1800) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # For 3,000 pushes.
    with Postgres() as postgres:
        met = [
            burst(postgres.new_database(), messages, most_s),
            burst(postgres.new_database(), messages, _TWO_PAUSES_S, _SHORT_QUEUE_S),
            listing(postgres.new_database()),
        ]
    if not all(met):
        sys.exit(f"The aims are at most {MOST_LATE_S:g} s late, and under {MOST_MB} MB.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
