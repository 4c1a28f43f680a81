"""One fault run of `paceline serve`: replicas behind nginx, remote workers and a schedule."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Final

from benchmarks.api import Api, Call
from benchmarks.faults.api import TIMEOUT_S, Misbehaviour
from benchmarks.faults.feed import Feed, in_a_transaction
from benchmarks.faults.havoc import ReplicaHavoc
from benchmarks.faults.judge import Findings
from benchmarks.faults.run import Plan, configuration, database, endure
from benchmarks.postgres import Postgres
from benchmarks.replicas import Replicas
from benchmarks.workers.fleet import wait_for
from paceline import Client
from paceline.base.errors import Unavailable
from paceline.store.database import Database

_TARGETS: Final = ("limited", "batched", "metered", "remote", "throttled", "batched", "limited")


def run(plan: Plan, folder: Path, postgres: Postgres) -> Findings:
    """The plan's `functions` is the number of replicas, and its `dispatchers` that of workers."""
    with Api() as api, Api() as clock, database(plan, postgres) as url:
        assert url
        api.respond = misbehaviour = Misbehaviour(plan.seed, plan.per_window // 10 + 5)
        remote = _remote_target(api.url)
        own = configuration(plan, api.url) + remote + _schedule(clock.url)
        (folder / "paceline.toml").write_text(own)
        (elsewhere := folder / "workers").mkdir()
        (elsewhere / "paceline.toml").write_text(remote)
        with (
            Replicas(folder, url, plan.functions) as service,
            service.client() as client,
            closing(Database(url)) as db,
        ):
            for _ in range(plan.dispatchers):
                service.add_worker(elsewhere, "--group", "remote")
            havoc = ReplicaHavoc(service, db, postgres, plan.seed)
            feed = Feed(client, in_a_transaction(client, url), plan.seed, _TARGETS)
            wait_for(lambda: clock.calls, "the first firing")
            stop = partial(_stop_the_schedule, client, clock)
            findings = endure(plan, client, feed, havoc, api, misbehaviour, stop)
    _judge_firings(clock.calls, findings)
    findings.breaches += [f"a drained replica exited {code}" for code in havoc.exit_codes if code]
    findings.figures["submits refused"] = len(feed.refused_at)
    findings.figures["submits refused in a rolling restart"] = sum(
        start < at < end for at in feed.refused_at for start, end in havoc.restarts
    )
    return findings


def _remote_target(url: str) -> str:
    """Workers and replicas share one limit, and the API cannot tell their calls apart."""
    return (
        f'[targets.remote]\nurl = "{url}/limited"\ntimeout = {TIMEOUT_S}\n'
        'group = "remote"\nquota = "limited"\n'
    )


def _schedule(url: str) -> str:
    return (
        f'[targets.tick]\nurl = "{url}"\n'
        '[schedules.tick]\ntarget = "tick"\nevery = "1 second"\noverlap = "allow"\nmissed = "all"\n'
    )


def _due(call: Call) -> int:
    return int(datetime.fromisoformat(call.headers["Paceline-Due"]).timestamp())


def _stop_the_schedule(client: Client, clock: Api) -> None:
    """First lets it fire past the last fault, so that every instant under fire is judged."""

    def paused() -> bool:
        try:
            client.schedules.pause("tick")
        except Unavailable:  # nginx stays away from a failed replica for a moment.
            return False
        return True

    now = time.time()
    wait_for(lambda: max(map(_due, list(clock.calls))) > now, "the schedule to catch up")
    wait_for(paused, "the service")


def _judge_firings(calls: Sequence[Call], findings: Findings) -> None:
    """Each second must have one job. A call that a kill made it repeat has the same key."""
    keys = defaultdict(set)
    for call in calls:
        keys[_due(call)].add(call.key)
    doubled = [due for due, its in keys.items() if len(its) > 1]
    missed = [due for due in range(min(keys), max(keys)) if due not in keys]
    findings.figures |= {
        "firings": len(keys),
        "firings doubled": len(doubled),
        "firings missed": len(missed),
    }
    findings.breaches += [f"the instant {due} fired twice" for due in doubled]
    findings.breaches += [f"the instant {due} never fired" for due in missed]
