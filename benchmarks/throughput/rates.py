"""Jobs per second against an API with no limit, by every way in, beside Celery and Dramatiq."""

import os

from benchmarks.harness import print_table
from benchmarks.postgres import Postgres
from benchmarks.throughput import ours, peers
from benchmarks.throughput.measure import Rate, median_of

SCALE = float(os.environ.get("BENCHMARK_SCALE", "1"))
BULK, SINGLY = round(30_000 * SCALE), round(5_000 * SCALE)


def main() -> None:
    with Postgres(durable=True) as postgres:
        rates = median_of(
            {
                "Dramatiq": lambda: peers.run("dramatiq", BULK),
                "Celery": lambda: peers.run("celery", SINGLY),
                "`paceline send`, start-up included": lambda: ours.send(BULK),
                "the same on PostgreSQL": lambda: ours.send(BULK, postgres.new_database()),
                "`Client.submit_many`": lambda: ours.through_up("submit_many", BULK),
                "`Client.submit`, one at a time": lambda: ours.through_up("submit", SINGLY),
                "bare messages": lambda: ours.through_up("publish", SINGLY),
                "REST, one job a request": lambda: ours.through_up("rest", SINGLY),
            }
        )

    def row(name: str, rate: Rate) -> tuple[object, ...]:
        versus = (f"{rate.per_s / rates[peer].per_s:.2f}" for peer in ("Dramatiq", "Celery"))
        cpu = "" if "PostgreSQL" in name else f"{rate.cpu_ms_per_job:.2f}"
        return name, f"{rate.jobs:,}", f"{rate.per_s:,.0f}", *versus, cpu

    header = ("path", "jobs", "jobs/s", "times Dramatiq", "times Celery", "CPU ms per job")
    print_table(header, (row(name, rate) for name, rate in rates.items()))
