"""Sends jobs through the pipeline and through replicas of `serve`, while they keep breaking, and
then a file with bad rows to an unreliable API.

Each part is judged by the API's own log.
"""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Final

from benchmarks.faults import bad_rows, sequels, serve
from benchmarks.faults.judge import Findings
from benchmarks.faults.run import Plan, run
from benchmarks.harness import print_table
from benchmarks.postgres import Postgres

_PARTS: Final = ("crashes", "serve", "sequels", "bad-rows")
_DATABASES: Final = ("sqlite", "postgres", "pgbouncer")
_MODES: Final = ("send", "send-hold", "up", "up-hold")
_MAY_LOSE_S: Final = 0.1


def main(arguments: Sequence[str] = ()) -> None:
    options, breaches = _parse(arguments), []
    if "crashes" in options.part:
        runs = {name: partial(_crash_on, name, options) for name in options.database}
        breaches += _run_together(runs)
    if "serve" in options.part:
        shared = [name for name in options.database if name != "sqlite"] or ["postgres"]
        breaches += _run_together({name: partial(_serve_on, name, options) for name in shared})
    if "sequels" in options.part:
        runs = {name: partial(_crash_on, name, options, sequels.run) for name in options.database}
        breaches += _run_together(runs)
    if "bad-rows" in options.part:
        breaches += _run_together({mode: partial(_send, mode, options) for mode in options.mode})
    if breaches:
        raise SystemExit("\n".join([f"{len(breaches)} breaches:", *breaches[:20]]))


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep each run's files in it")
    add = parser.add_argument_group("crashes, serve and sequels").add_argument
    add("--jobs", type=int, default=20_000)
    add("--faults", type=int, default=100)
    add("--database", nargs="+", choices=_DATABASES, default=_DATABASES, help="default: all")
    add("--delay", type=float, default=2, metavar="MS", help="round trip to PostgreSQL; default: 2")
    add = parser.add_argument_group("bad-rows").add_argument
    add("--rows", type=int, default=5000)
    add("--mode", nargs="+", choices=_MODES, default=_MODES, help="default: all")
    options = parser.parse_args(arguments)
    if options.rows < bad_rows.FEWEST_ROWS:
        parser.error(f"--rows must be at least {bad_rows.FEWEST_ROWS}")
    return options


def _run_together(runs: Mapping[str, Callable[[], Findings]]) -> list[str]:
    """Prints the runs' figures side by side, and returns their breaches."""
    # Most of a run is spent waiting, for the next fault or for a limit.
    with ProcessPoolExecutor(len(runs), multiprocessing.get_context("spawn")) as processes:
        started = {name: processes.submit(one) for name, one in runs.items()}
        found = {name: future.result() for name, future in started.items()}
    labels = dict.fromkeys(label for one in found.values() for label in one.figures)
    rows = ((label, *(one.figures.get(label, 0) for one in found.values())) for label in labels)
    print_table(("", *found), [*rows, ("breaches", *(len(one.breaches) for one in found.values()))])
    print()
    return [f"{name}: {breach}" for name, one in found.items() for breach in one.breaches]


def _crash_on(
    database: str,
    options: argparse.Namespace,
    scenario: Callable[[Plan, Path, Postgres | None], Findings] = run,
) -> Findings:
    shared = database != "sqlite"
    functions, dispatchers = (4, 2) if shared else (1, 1)
    plan = Plan(options.jobs, options.faults, options.seed, functions, dispatchers)
    plan = plan._replace(delay_ms=options.delay, pgbouncer=database == "pgbouncer")
    with (
        _folder(database, options) as folder,
        Postgres(durable=True) if shared else nullcontext() as postgres,
    ):
        found = scenario(plan, folder, postgres)
    return _with_lost_answers(found, found.oldest_lost_answer_s)


def _serve_on(database: str, options: argparse.Namespace) -> Findings:
    pooled = database == "pgbouncer"
    plan = Plan(options.jobs, options.faults, options.seed, 3, 2, options.delay, pooled)
    with _folder(f"serve-{database}", options) as folder, Postgres(durable=True) as postgres:
        found = serve.run(plan, folder, postgres)
    # With no broker, an outcome has nowhere to go while the store is down.
    return _with_lost_answers(found, found.oldest_lost_with_store_up_s)


def _with_lost_answers(found: Findings, oldest_s: float) -> Findings:
    if oldest_s > _MAY_LOSE_S:
        found.breaches.append(f"a kill lost an answer over {1000 * _MAY_LOSE_S:.0f} ms old")
    return found


def _send(mode: str, options: argparse.Namespace) -> Findings:
    through_up, hold = mode.startswith("up"), mode.endswith("hold")
    with _folder(mode, options) as folder:
        return bad_rows.run(bad_rows.Scenario(options.seed, through_up, hold, options.rows), folder)


@contextmanager
def _folder(name: str, options: argparse.Namespace) -> Iterator[Path]:
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
        yield Path(tempfile.mkdtemp(prefix=f"{name}-{options.seed}-", dir=options.keep)).resolve()
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
