"""What a worker group loses and repeats under faults."""

import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.postgres import Postgres
from benchmarks.workers.run import fault_run


def main(jobs: int = 5000) -> None:
    with Postgres(durable=True) as server, tempfile.TemporaryDirectory() as scratch:
        found = fault_run(Path(scratch), server.new_database(), jobs)
    print_table(
        ("Measure", "Result"),
        (
            ("Jobs of 0.5 s", f"{found.jobs:,}"),
            ("Lost", found.lost),
            ("Run again", found.repeated),
            ("…though not in flight on a lost worker", found.repeated_without_cause),
            ("Firings, one a second", found.firings),
            ("…doubled", found.doubled_firings),
            ("…missed", found.missed_firings),
            ("From kill -9 until its jobs all ran elsewhere", f"{found.failover_s:.1f} s"),
            ("From kill -9 until the alert", f"{found.alert_s:.1f} s"),
            ("Notices about the killed worker", ", ".join(found.alerts)),
            ("Jobs done by each process", ", ".join(map(str, found.jobs_by_worker))),
        ),
    )
