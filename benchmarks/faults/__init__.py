"""Sends jobs through a stack that keeps breaking, and judges by the API's own log."""

import argparse
import multiprocessing
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from benchmarks.faults.judge import Verdict
from benchmarks.faults.run import Plan, run
from benchmarks.harness import print_table
from benchmarks.postgres import Postgres

_DATABASES = ("sqlite", "postgres")
_MAY_LOSE_S = 0.1


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--database", choices=_DATABASES, help="default: both at once")
    options = parser.parse_args(arguments)

    databases = [options.database] if options.database else _DATABASES
    # Most of a run is spent waiting, for the next fault or for a limit.
    with ProcessPoolExecutor(len(databases), multiprocessing.get_context("spawn")) as processes:
        runs = processes.map(partial(_run_on, options=options), databases)
        verdicts = dict(zip(databases, runs, strict=True))
    names = dict.fromkeys(name for verdict in verdicts.values() for name in verdict.figures)
    print_table(
        ("", *verdicts),
        ((name, *(v.figures.get(name, 0) for v in verdicts.values())) for name in names),
    )
    if broken := [breach for verdict in verdicts.values() for breach in verdict.breaches]:
        raise SystemExit("\n".join([f"{len(broken)} breaches:", *broken[:20]]))
    if max(verdict.oldest_lost_answer_s for verdict in verdicts.values()) > _MAY_LOSE_S:
        raise SystemExit(f"a kill lost an answer that was over {1000 * _MAY_LOSE_S:.0f} ms old")


def _run_on(database: str, options: argparse.Namespace) -> Verdict:
    shared = database == "postgres"
    plan = Plan(options.jobs, options.faults, options.seed, *((4, 2) if shared else (1, 1)))
    with (
        tempfile.TemporaryDirectory() as scratch,
        Postgres(durable=True) if shared else nullcontext() as postgres,
    ):
        return run(plan, Path(scratch), postgres)
