"""The parts that run against nginx, HAProxy, Django REST framework and gunicorn."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

from benchmarks.harness import print_table
from benchmarks.pacing.apis import Api, Seen, django, haproxy, nginx, with_rival
from benchmarks.pacing.cases import users
from benchmarks.pacing.limited import PEERS
from benchmarks.pacing.senders import Run, Sender, paceline_fleet, paceline_send, play_together
from benchmarks.peers.environment import python_peers

PENALTY_S, RIVAL_S = 30, 4
SENDERS = {"Paceline": paceline_send, "BullMQ": PEERS["BullMQ"], "Celery": PEERS["Celery"]}


def _refusals(seen: Seen) -> str:
    return f"{len(seen.rejected):,} refused"


def _beside_rival(seen: Seen) -> str:
    passed = sum(at < RIVAL_S for at in seen.accepted)
    return f"{_refusals(seen)}, {passed} passed in the rival's time"


def _timeouts(seen: Seen) -> str:
    return f"{len(seen.rejected):,} timed out"


def _lockouts(seen: Seen) -> str:
    silences = pairwise([*seen.accepted, seen.answered_s])
    return f"{sum(round((end - start) / PENALTY_S) for start, end in silences)} lockouts"


class Row(NamedTuple):
    name: str
    api: Callable[[], AbstractContextManager[Api]]
    jobs: int
    least_s: float
    harm: Callable[[Seen], str] = _refusals

    def score(self, seen: Seen) -> str:
        left = self.jobs - len(seen.accepted)
        time = f"{left} unfinished" if left > 0 else f"{seen.answered_s:.1f} s"
        return f"{time}, {self.harm(seen)}"


def unfriendly(only: str) -> None:
    """A lockout, a queue and a rival. Time from the first call to the last reply, up to 180 s."""
    rows = [
        Row(
            "HAProxy: 5 a second, or 30 s shut",
            partial(haproxy, 5, 1, PENALTY_S),
            200,
            40,
            _lockouts,
        ),
        Row(
            "gunicorn: 4 workers of 200 ms, 504 after 5 s",
            partial(django, workers=4, work_s=0.2, rules="proxy_read_timeout 5s;"),
            600,
            30,
            _timeouts,
        ),
        Row(
            "nginx: 20 a second, which a rival takes for 4 s",
            partial(with_rival, partial(nginx, 20 * 60, 19, 429), RIVAL_S),
            300,
            19,
            _beside_rival,
        ),
    ]
    _compare([row for row in rows if only in row.name], 180)


def many_keys(only: str) -> None:
    """Jobs of many keys, for workers of 200 ms behind a gateway that answers 504 after 5 s."""
    python_peers()
    senders: dict[str, Sender] = {
        "send": partial(paceline_send, options=["--key", "key"]),
        "four functions": partial(paceline_fleet, settings='key = "key"'),
    }
    rows, runs = [], []
    for keys, workers in ((40, 3), (600, 3), (40, 1), (200, 16)):
        api = partial(django, workers=workers, work_s=0.2, rules="proxy_read_timeout 5s;")
        row = Row(f"{keys} keys, {workers} workers", api, 200 * workers, 40, _timeouts)
        jobs = [job | {"key": str(job["id"] % keys)} for job in users(row.jobs)]
        if only in row.name:
            rows.append(row)
            runs += [Run(sender, api, jobs, 120) for sender in senders.values()]
    seen = iter(play_together(runs, 4))
    print_table(
        ["API", "jobs", "least", *senders],
        (
            [row.name, row.jobs, f"{row.least_s} s", *(row.score(next(seen)) for _ in senders)]
            for row in rows
        ),
    )


def small_limits(only: str) -> None:
    """Thirty seconds' worth of jobs. Time from the first call to the last reply, up to 75 s."""
    rows = []
    for limit in (2, 5, 10):
        silent = partial(django, f"{limit}/s", rules="proxy_hide_header Retry-After;")
        rows += [
            Row(f"{server}: {limit} a second", api, 30 * limit, least_s)
            for server, api, least_s in (
                ("nginx, with that burst", partial(nginx, 60 * limit, limit - 1), 29),
                ("Django REST framework, silent", silent, 29),
                # Its counter spreads each later second's calls over the whole of it.
                ("HAProxy", partial(haproxy, limit, 1), 30 - 1 / limit),
            )
        ]
    _compare(sorted((row for row in rows if only in row.name), key=lambda row: row.name[0]), 75)


def _compare(rows: Sequence[Row], most_s: float) -> None:
    python_peers()
    pairs = list(product(SENDERS, rows))
    runs = [Run(SENDERS[name], row.api, users(row.jobs), most_s) for name, row in pairs]
    seen = dict(zip(pairs, play_together(runs, 9), strict=True))
    print_table(
        ["API", "jobs", "least", *SENDERS],
        (
            [row.name, row.jobs, f"{row.least_s} s", *(row.score(seen[s, row]) for s in SENDERS)]
            for row in rows
        ),
    )
