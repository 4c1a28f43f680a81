"""One fault run, from an empty folder to its findings."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks.api import Api
from benchmarks.cluster import Cluster
from benchmarks.delay import delayed
from benchmarks.faults.api import TIMEOUT_S, Misbehaviour
from benchmarks.faults.feed import TARGETS, Feed, as_bare_messages
from benchmarks.faults.havoc import Havoc, PipelineHavoc
from benchmarks.faults.judge import Findings, Judge, most_in_any
from benchmarks.postgres import Postgres
from paceline import Client
from paceline.emulator.faults import ENV_NAME
from paceline.operations.local_backend import LocalBackend

WINDOW_S: Final = 5
_PUBSUB_FAULTS: Final = {
    "duplicate": 1,
    "delay_s": [0, 0.3],
    "fail_publish": 0.05,
    "fail_ack": 0.05,
    "empty_pull": 0.2,
}
_BATCHES_PER_S: Final = 8
_BATCH: Final = """
[targets.batched.batch]
size = 10
items = "items"
results = "results"
match = "n"
"""
_POOLED_SESSIONS: Final = 8
"""Fewer than the stack has connections, so that they share."""
_QUIET_S: Final = 2.0
_STUCK_S: Final = 60.0


class Plan(NamedTuple):
    jobs: int
    faults: int
    seed: int
    functions: int
    dispatchers: int
    delay_ms: float = 0
    """Added to each round trip to PostgreSQL."""
    pgbouncer: bool = False
    """Whether PostgreSQL is reached through PgBouncer, in transaction mode."""

    @property
    def per_window(self) -> int:
        """Tight enough that a backlog presses on it."""
        return max(10, self.jobs // self.faults)

    @property
    def per_hour(self) -> int:
        return self.jobs // 10


def run(plan: Plan, folder: Path, postgres: Postgres | None = None) -> Findings:
    with Api() as api, database(plan, postgres) as database_url:
        api.respond = misbehaviour = Misbehaviour(plan.seed, plan.per_window // 10 + 5)
        (folder / "paceline.toml").write_text(configuration(plan, api.url))
        with (
            pipeline(plan, folder, database_url, postgres) as (cluster, client, havoc),
            as_bare_messages(cluster.emulator_host) as way,
        ):
            feed = Feed(client, way, plan.seed, TARGETS)
            return endure(plan, client, feed, havoc, api, misbehaviour)


@contextmanager
def pipeline(
    plan: Plan, folder: Path, database_url: str | None, postgres: Postgres | None
) -> Iterator[tuple[Cluster, Client, Havoc]]:
    """Runs the folder's configuration over a faulty Pub/Sub, with the means to break the rest."""
    cluster = Cluster(
        folder,
        database_url,
        functions=plan.functions,
        dispatchers=plan.dispatchers,
        env={ENV_NAME: json.dumps({"seed": plan.seed, **_PUBSUB_FAULTS})},
    )
    with cluster, cluster.client() as client:
        assert isinstance(client.backend, LocalBackend)
        yield cluster, client, PipelineHavoc(cluster, client.backend.db, postgres, plan.seed)


def endure(
    plan: Plan,
    client: Client,
    feed: Feed,
    havoc: Havoc,
    api: Api,
    misbehaviour: Misbehaviour,
    after_faults: Callable[[], None] = lambda: None,
) -> Findings:
    """Feeds a deployment under fire, lets it finish, and judges what the API saw."""
    started = time.monotonic()
    _feed_under_fire(plan, feed, havoc)
    after_faults()
    metered = sum(call.path == "/metered" for call in list(api.calls))
    client.limit("metered", "1000/second", replace_all=True)
    _drain(client, misbehaviour, feed.accepted)
    findings = Judge(client, havoc).judge(feed.accepted, misbehaviour.log)
    limited = [call.at - call.unread_s for call in api.calls if call.path == "/limited"]
    for span, most, limit in (
        (f"{WINDOW_S} s", most_in_any(limited, WINDOW_S), plan.per_window),
        ("an hour", metered, plan.per_hour),
    ):
        findings.figures[f"most calls in {span} / limit"] = f"{most} / {limit}"
        if most > limit:
            findings.breaches.append(f"{most} calls in {span}, where the limit is {limit}")
    findings.figures["seconds"] = round(time.monotonic() - started)
    return findings


@contextmanager
def database(plan: Plan, postgres: Postgres | None) -> Iterator[str | None]:
    """Yields the store's URL, or None for SQLite. The delay lies in front of the pooler."""
    if postgres is None:
        yield None
        return
    direct = postgres.new_database()
    pooled = postgres.pgbouncer(direct, _POOLED_SESSIONS) if plan.pgbouncer else nullcontext(direct)
    with pooled as near, delayed(near, plan.delay_ms) as far:
        yield far


def configuration(plan: Plan, url: str) -> str:
    limits = {
        "limited": [f"{plan.per_window}/{WINDOW_S}s"],
        "metered": [f"{plan.per_hour}/hour"],
        "throttled": [],
        "batched": [f"{_BATCHES_PER_S}/second"],
    }
    targets = (
        f'[targets.{name}]\nurl = "{url}/{name}"\ntimeout = {TIMEOUT_S}\nlimits = {its}\n'
        for name, its in limits.items()
    )
    return "".join(targets) + _BATCH


def _feed_under_fire(plan: Plan, feed: Feed, havoc: Havoc) -> None:
    struck = 0
    with ThreadPoolExecutor(1) as thread:
        feeding = thread.submit(
            feed.run, lambda: plan.jobs * (struck + 1) // plan.faults, plan.jobs
        )
        try:
            while struck < plan.faults:
                havoc.strike()
                struck += 1
            fed = -1  # On a busy machine the feed lags, so only a lack of progress ends the wait.
            while fed < (fed := len(feed.accepted)) and wait([feeding], _STUCK_S).not_done:
                pass
            feeding.result(0)
        finally:
            feed.stopped = True


def _drain(client: Client, api: Misbehaviour, accepted: list[int]) -> None:
    """Until all is done and late copies have had time to show, or nothing moves any more."""
    counts, changed_at = None, 0.0
    while True:
        time.sleep(0.25)
        if (current := client.status().counts) != counts:
            counts, changed_at = current, time.monotonic()
        done = not current.unfinished and all(number in api.log for number in accepted)
        if time.monotonic() - changed_at > (_QUIET_S if done else _STUCK_S):
            return
