"""What it costs that PostgreSQL is some milliseconds away, for one lane and for many."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from pathlib import Path
from typing import Final, NamedTuple

import psycopg

from benchmarks.api import Api, Call
from benchmarks.delay import delayed
from benchmarks.harness import print_table
from benchmarks.postgres import Postgres
from paceline.base import open_files

HERE: Final = Path(__file__).parents[2]
_CASES: Final = ("one", "many", "long")
_CONFIG: Final = """
[targets.api]
url = "{url}/api"
key = "tenant"
timeout = {timeout}

[targets.warm-up]
url = "{url}/warm-up"
"""


class Workload(NamedTuple):
    jobs: int
    lanes: int
    call_s: float
    seconds: float
    """When to give up."""


class Measured(NamedTuple):
    calls: list[Call]
    """The API's log."""
    submitted_at: float
    expired_leases: int

    @property
    def jobs_called(self) -> int:
        return len({call.json["n"] for call in self.calls})

    @property
    def repeats(self) -> int:
        return len(self.calls) - self.jobs_called

    @property
    def rate(self) -> float:
        """Jobs a second, from the start of `submit_many` to the last call."""
        return self.jobs_called / (self.calls[-1].at - self.submitted_at) if self.calls else 0.0

    @property
    def most_in_flight(self) -> int:
        starts = [(call.at, 1) for call in self.calls]
        ends = [(call.answered_at, -1) for call in self.calls if call.answered_at]
        return max(accumulate(step for _, step in sorted(starts + ends)), default=0)


def measure(postgres: Postgres, delay_ms: float, load: Workload, checkout: Path = HERE) -> Measured:
    """Runs the workload on a new database, with the code of `checkout`."""

    def respond(call: Call) -> tuple[int, object]:
        if load.call_s and call.path == "/api":
            time.sleep(load.call_s)
        return 200, {}

    near_url = postgres.new_database()
    with Api() as api, delayed(near_url, delay_ms) as url, tempfile.TemporaryDirectory() as folder:
        api.respond = respond
        config = _CONFIG.format(url=api.url, timeout=load.call_s + 30)
        Path(folder, "paceline.toml").write_text(config)
        orders = {"folder": folder, "far_url": url, "near_url": near_url}
        sizes = {"jobs": load.jobs, "lanes": load.lanes, "seconds": load.seconds}
        python = sys.executable if checkout == HERE else checkout / ".venv/bin/python"
        printed = subprocess.check_output(
            [python, "-P", Path(__file__).with_name("deliver.py"), json.dumps(orders | sizes)],
            env={**os.environ, "PYTHONPATH": str(checkout)},
        )
    said = json.loads(printed)
    calls = [call for call in api.calls if call.path == "/api"]
    return Measured(calls, said["submitted_at"], said["expired"])


def _round_trip(postgres: Postgres, delay_ms: float) -> str:
    """The median time of a trivial statement, which shows how true the delay is."""
    times = []
    with (
        delayed(postgres.new_database(), delay_ms) as url,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        for _ in range(50):
            started = time.perf_counter()
            connection.execute("SELECT 1")
            times.append(time.perf_counter() - started)
    return f"{1000 * statistics.median(times):.2f} ms"


def _rates(postgres: Postgres, options: argparse.Namespace) -> Iterator[list[object]]:
    jobs = options.jobs or 3000
    for delay_ms, checkout in product(options.delay or (0, 2, 10), options.checkouts):
        row: list[object] = [_name(checkout), f"{delay_ms:g} ms", _round_trip(postgres, delay_ms)]
        rates, repeats = [], 0
        for case, lanes in (("one", 1), ("many", jobs)):
            if case not in options.case:
                row.append("")
                continue
            seen = measure(postgres, delay_ms, Workload(jobs, lanes, 0, options.seconds), checkout)
            left = jobs - seen.jobs_called
            row.append(f"{seen.rate:,.0f}" + (f" ({left:,} unfinished)" if left else ""))
            rates.append(seen.rate)
            repeats += seen.repeats
        yield [*row, f"{rates[1] / rates[0]:.2f}" if len(rates) == 2 and rates[0] else "", repeats]


def _long_calls(postgres: Postgres, options: argparse.Namespace) -> Iterator[list[object]]:
    lanes = options.jobs or 1000
    load = Workload(lanes, lanes, options.call_seconds, options.seconds + options.call_seconds)
    for delay_ms, checkout in product(options.delay or (10,), options.checkouts):
        seen = measure(postgres, delay_ms, load, checkout)
        last_s = max((call.at - seen.submitted_at for call in seen.calls), default=0)
        yield [
            *(_name(checkout), f"{delay_ms:g} ms", f"{seen.jobs_called:,} of {lanes:,}"),
            *(f"{last_s:.1f} s", seen.most_in_flight, seen.expired_leases, seen.repeats),
        ]


def _name(checkout: Path) -> str:
    return "this checkout" if checkout == HERE else checkout.name


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distance", description=__doc__)
    add = parser.add_argument
    add("--case", nargs="+", choices=_CASES, default=_CASES, help="one lane, many, or long calls")
    add("--delay", nargs="+", type=float, metavar="MS", help="default: 0 2 10; for long calls, 10")
    add("--jobs", type=int, help="default: 3000; for long calls, 1000")
    add("--call-seconds", type=float, default=30, help="the length of a long call")
    add("--seconds", type=float, default=60, help="give up on each run after this long")
    add("--against", type=Path, metavar="CHECKOUT", help="also measure this one, with its .venv")
    options = parser.parse_args(arguments)
    options.checkouts = [options.against.resolve(), HERE] if options.against else [HERE]

    open_files.most_calls()  # Raises the limit on open files: the API has one for each call.
    with Postgres() as postgres:
        if {"one", "many"} & set(options.case):
            header = ("code", "delay", "round trip", "one lane, jobs/s", "a lane per job, jobs/s")
            print_table((*header, "ratio", "repeated calls"), _rates(postgres, options))
            print()
        if "long" in options.case:
            header = ("code", "delay", "lanes called", "last call began after", "most in flight")
            print_table(
                (*header, "expired leases", "repeated calls"), _long_calls(postgres, options)
            )
