"""Schedules beside APScheduler: once each, on time, many at once, and ten times as many."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.api import Api
from benchmarks.harness import print_table
from benchmarks.postgres import Postgres
from benchmarks.schedules import ours, theirs

SCALE = float(os.environ.get("BENCHMARK_SCALE", 1))
SHARED, SHARED_S = 100, round(30 * SCALE)
STEADY_S = round(140 * SCALE)
"""Long enough for two changes from one cron request to the next."""
CROWD = round(10_000 * SCALE)
SPREAD = ("", "runs", "median", "p99", "latest")


def once_each(name: str, fired: Counter[tuple[str, int]]) -> tuple[object, ...]:
    doubled = sum(count > 1 for count in fired.values())
    return name, f"{SHARED * SHARED_S:,}", doubled, SHARED * SHARED_S - len(fired)


def spread(name: str, late_s: list[float], expected: int) -> tuple[object, ...]:
    ordered = sorted(late_s) or [float("nan")]
    shares = (ordered[round(share * (len(ordered) - 1))] for share in (0.5, 0.99, 1))
    return name, f"{len(late_s):,} of {expected:,}", *(f"{late * 1000:,.0f} ms" for late in shares)


def compare(name: str, small: ours.Growth, large: ours.Growth) -> tuple[object, ...]:
    changes = zip(small, large, ("s", "s", "MB"), (1, 1, 0), strict=True)
    return name, *(
        f"{before:.{digits}f} to {after:.{digits}f} {unit} ({after / before:.2f} times)"
        for before, after, unit, digits in changes
    )


def print_shared(postgres: Postgres) -> None:
    print(f"{SHARED} every-second schedules on one PostgreSQL, for {SHARED_S} s:\n")
    with ThreadPoolExecutor() as pool:
        peer = pool.submit(theirs.shared, postgres.new_database(), SHARED, SHARED_S)
        fired, kills = ours.shared(postgres.new_database(), SHARED, SHARED_S)
    print_table(
        ("", "due", "doubled", "lost"),
        [
            once_each(f"Paceline, three dispatchers, {kills} kills", fired),
            once_each("APScheduler, two instances, no kills", peer.result()),
        ],
    )


def print_steady() -> None:
    print("\nAn every-second schedule, from each second to the call reaching its API:\n")
    with Api() as api, Api() as peers_api, ThreadPoolExecutor() as pool:
        peer = pool.submit(theirs.steady, peers_api, STEADY_S)
        late_s = ours.steady(api, STEADY_S)
    rows = spread("`paceline up`", late_s, STEADY_S), spread("APScheduler", peer.result(), STEADY_S)
    print_table(SPREAD, rows)


def print_crowds(postgres: Postgres, peer_late_s: list[float]) -> None:
    with Api() as api:
        _, small = ours.crowd(api.url, CROWD // 10, None)
        late_s, large = ours.crowd(api.url, CROWD, None)
        postgres_late_s, _ = ours.crowd(api.url, CROWD, postgres.new_database())
    print(f"\n{CROWD:,} schedules due in the same second, from that second:\n")
    print_table(
        SPREAD,
        [
            spread("`paceline up`, to a stored job", late_s, CROWD),
            spread("the same on PostgreSQL", postgres_late_s, CROWD),
            spread("APScheduler, to an empty function's start", peer_late_s, CROWD),
        ],
    )
    print(f"\nFrom {CROWD // 10:,} to {CROWD:,} schedules, all due in the same second:\n")
    print_table(
        ("", "start-up and loading", "running them all", "largest process"),
        [
            compare("`paceline up`", small, large),
            compare("`Scheduler`", ours.embedded(CROWD // 10), ours.embedded(CROWD)),
        ],
    )


def main() -> None:
    theirs.python()
    with Postgres(durable=True) as postgres:
        # The peer adds its crowd during the one run that is counted and not timed.
        with theirs.crowd(CROWD) as run_peers_crowd:
            print_shared(postgres)
            peer_late_s = run_peers_crowd()
        print_steady()
        print_crowds(postgres, peer_late_s)
