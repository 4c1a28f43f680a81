"""Feeds jobs through each stage of the upgrade, and holds the API's log against the promises."""

import argparse
import itertools
import json
import re
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final

from benchmarks import upgrade
from benchmarks.api import Api, Call
from benchmarks.harness import print_table
from benchmarks.postgres import Postgres
from benchmarks.upgrade.deployment import PARTS, Deployment
from paceline import Client
from paceline.broker import topology
from paceline.broker.messages import Message
from paceline.broker.pubsub import Broker

WINDOW_S: Final = 3
PER_WINDOW: Final = {"limited": 6, "shops": 6, "invoice": 6}
IN_FLIGHT: Final = 3
TARGETS: Final = (*PER_WINDOW, "narrow", "delayed", "ordered")
WAVE: Final = 11
WAVE_EVERY_S: Final = 8
"""Each target gets its jobs in waves. A wave presses on every limit, and the gap after it lets the
old function run out of work, which it must do before its last request ends."""
CALL_S: Final = {"narrow": 1.5}
"""The others answer in 50 ms. Only quick replies show Paceline when a call that a busy machine held
up reached the API, and without that it could pass a limit whatever its version."""
STUCK_S: Final = 60

CONFIG: Final = f"""
[targets.limited]
url = "API/limited"
limits = ["{PER_WINDOW["limited"]}/{WINDOW_S}s"]
SIGNED
[targets.shops]
url = "API/shops"
key = "shop"
overall_limits = ["{PER_WINDOW["shops"]}/{WINDOW_S}s"]
SIGNED
[targets.narrow]
url = "API/narrow"
concurrency = {IN_FLIGHT}
SIGNED
[targets.delayed]
url = "API/delayed"
SIGNED
[targets.ordered]
url = "API/ordered"
order_by = "shop"
SIGNED
[targets.invoice]
group = "billing"
limits = ["{PER_WINDOW["invoice"]}/{WINDOW_S}s"]
""".replace("SIGNED", 'headers = { Version = "${VERSION}" }')
TASKS: Final = """
import os
import paceline
import requests

@paceline.task(group="billing")
def invoice(payload):
    requests.post("API/invoice", json=payload, headers={"Version": os.environ["VERSION"]})
"""


def respond(call: Call) -> tuple[int, object]:
    time.sleep(CALL_S.get(call.path[1:], 0.05))
    return 200, {}


def feed(broker: Broker, stopped: threading.Event) -> int:
    """Publishes numbered jobs, each once, and returns how many."""
    for n in itertools.count():
        if n and n % (WAVE * len(TARGETS)) == 0 and stopped.wait(WAVE_EVERY_S):
            break
        attributes = {"target": TARGETS[n % len(TARGETS)]}
        if attributes["target"] == "delayed":
            attributes["run_at"] = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
        data = json.dumps({"n": n, "shop": f"shop-{n % 5}"}).encode()
        broker.publish(topology.JOBS, Message(data, attributes))
    return n


def roll_out(deployment: Deployment, stage_s: float) -> Iterator[tuple[str, float]]:
    """Yields each stage's name and the time at which it began."""
    yield "all old", time.time()
    for change, version, verb in (
        (deployment.start, "new", "starts"),
        (deployment.stop, "old", "stops"),
    ):
        for part in PARTS:
            time.sleep(stage_s)
            yield f"{version} {part} {verb}", time.time()
            change(version, part)
    time.sleep(stage_s)


def wait_until_done(client: Client, published: int) -> None:
    counts, changed_at = client.status().counts, time.monotonic()
    while counts.succeeded < published and time.monotonic() < changed_at + STUCK_S:
        time.sleep(0.5)
        if (current := client.status().counts) != counts:
            counts, changed_at = current, time.monotonic()


def breaches(calls: list[Call], published: int, client: Client) -> Iterator[str]:
    by_target = defaultdict(list)
    for call in calls:
        by_target[call.path[1:]].append(call)
    times_called = Counter(call.json["n"] for call in calls)
    for n in range(published):
        if times_called[n] != 1:
            yield f"job {n} of {TARGETS[n % len(TARGETS)]} was called {times_called[n]} times"
    if (counts := client.status().counts).succeeded != published or counts.unfinished:
        yield f"{published} jobs were published, and the store has {counts}"
    for target, limit in PER_WINDOW.items():
        ordered = sorted(by_target[target], key=lambda call: call.at)
        for first, last in zip(ordered, ordered[limit:], strict=False):
            if (span_s := last.at - first.at) < WINDOW_S:
                yield (
                    f"{target} got {limit + 1} calls in {span_s:.2f} s, from job {first.json['n']} "
                    f"({first.headers['Version']}) to {last.json['n']} ({last.headers['Version']})"
                )
    if (most := most_at_once(by_target["narrow"])) > IN_FLIGHT:
        yield f"narrow had {most} calls in flight, where the limit is {IN_FLIGHT}"
    for shop in {call.json["shop"] for call in by_target["ordered"]}:
        if most_at_once([call for call in by_target["ordered"] if call.json["shop"] == shop]) > 1:
            yield f"two ordered jobs of {shop} ran at once"


def most_at_once(calls: list[Call]) -> int:
    spans = [(call.at, call.answered_at or time.time()) for call in calls]
    return max((sum(start <= at < end for start, end in spans) for at, _ in spans), default=0)


def print_stages(stages: list[tuple[str, float]], calls: list[Call]) -> None:
    """Calls by the old and the new version, so that a stage in which a target stood still shows."""
    rows = []
    for (name, start), (_, end) in itertools.pairwise([*stages, ("", time.time())]):
        made = Counter((c.path[1:], c.headers["Version"]) for c in calls if start <= c.at < end)
        cells = [f"{made[t, 'made-by-old']} + {made[t, 'made-by-new']}" for t in TARGETS]
        rows.append([name, round(end - start), *cells])
    print_table(["Stage (calls by old + new)", "Seconds", *TARGETS], rows)


def print_complaints(folder: Path) -> None:
    for log in sorted(folder.glob("*.log")):
        lines = re.findall(r"(?:warning|error) +(.*)", log.read_text())
        for line, count in Counter(re.sub(r"\d+", "N", line) for line in lines).items():
            print(f"{log.stem} logged {count} times: {line[:200]}")


def run(old: Path, folder: Path, stage_s: float) -> list[str]:
    checkouts = {"old": old.resolve(), "new": Path(__file__).resolve().parents[2]}
    with Api() as api, Postgres() as postgres:
        api.respond = respond
        (folder / "paceline.toml").write_text(CONFIG.replace("API", api.url))
        (folder / "tasks.py").write_text(TASKS.replace("API", api.url))
        with Deployment(folder, postgres.new_database(), checkouts) as deployment:
            for part in PARTS:
                deployment.start("old", part)
            stopped = threading.Event()
            with ThreadPoolExecutor(1) as thread:
                feeding = thread.submit(feed, deployment.broker, stopped)
                try:
                    stages = list(roll_out(deployment, stage_s))
                finally:
                    stopped.set()
            stages.append(("the backlog drains", time.time()))
            with Client(deployment.service_url, deployment.token) as client:
                wait_until_done(client, feeding.result())
                found = list(breaches(api.calls, feeding.result(), client))
            print_stages(stages, api.calls)
            print(f"\n{feeding.result()} jobs, {len(api.calls)} calls")
            print_complaints(folder)
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.upgrade", description=upgrade.__doc__)
    parser.add_argument("old", type=Path, help="the checkout to upgrade from")
    parser.add_argument("--stage", type=float, default=8, help="seconds between steps")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the logs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = run(given.old, (given.keep or Path(scratch)).resolve(), given.stage)
    print("\n".join(found) or "Every job was called once, and no limit was passed.")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
