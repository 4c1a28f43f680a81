"""Frees the space of runs that have ended. Their rows' ids stay, so none is sent a second time."""

from typing import Any, Final

from sqlalchemy import delete, func, select, text, update

from paceline.base.chunking import BATCH
from paceline.jobs import lifecycle
from paceline.jobs.runs import Run
from paceline.jobs.state import State
from paceline.store.jobs.emptying import empty
from paceline.store.jobs.replacing import OUTDATED
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.runs.budgets import delete_budget
from paceline.store.runs.matching import RUN_CANCELLED
from paceline.store.runs.ownership import attended_runs, get_run
from paceline.store.runs.views import has_work
from paceline.store.schema.jobs import OWES_CALLBACK, jobs, queues
from paceline.store.schema.runs import run_rows, runs
from paceline.store.transaction import Transaction

_REVISIT_S: Final = 86400
"""How often to look again at a pruned run whose dead letters may yet be replayed or dismissed."""


def prune_runs(tx: Transaction, keep_s: float) -> int:
    """Takes one step with one run. Returns 0 once there is nothing left to do.

    A run is pruned as a whole, `keep_s` after its last job, so that a long one keeps its results.
    """
    due = select(runs.c.id, runs.c.pruned).where(runs.c.active_at < tx.now - keep_s)
    if not (found := tx.execute(due.limit(1).with_for_update(skip_locked=True)).first()):
        return 0
    run, start = get_run(tx, found.id), found.pruned
    values: dict[str, Any]
    if run.id in attended_runs(tx) or has_work(tx, run):
        values = {"active_at": tx.now, "pruned": 0}
    elif not start and (ended_at := _last_finish(tx, run)) >= tx.now - keep_s:
        values = {"active_at": ended_at}
    else:
        empty_rows(tx, run, start)
        values = {"pruned": start + BATCH}
        if start + BATCH >= run.recorded:
            values = {"pruned": 0, "active_at": tx.now + _REVISIT_S if run.counts.dead else None}
    tx.execute(update(runs).where(runs.c.id == run.id).values(values))
    return 1


def dismiss_dead(tx: Transaction, run: Run) -> int:
    """Cancels a batch of a run's dead letters. Those held as uncertain stay held."""
    with UnitOfWork(tx) as work:
        dead = work.lock_jobs(_is_own(run), jobs.c.state == State.DEAD.value, limit=BATCH)
        for job in dead:
            held = job.progress.cause == lifecycle.UNCERTAIN
            cause = lifecycle.UNCERTAIN if held else RUN_CANCELLED
            work.move(job, lifecycle.cancel(job.progress, tx.now, cause))
    return len(dead)


def delete_run(tx: Transaction, run: Run) -> None:
    """Deletes a run. A hidden row stays in `runs`, so that its jobs can still be recognised."""
    tx.execute(delete(run_rows).where(run_rows.c.run == run.id))
    delete_budget(tx, run.id)
    blank = {"source": "", "command": "", "columns": (), "active_at": None}
    tx.execute(update(runs).where(runs.c.id == run.id).values(deleted=True, **blank))


def empty_rows(tx: Transaction, run: Run, start: int) -> None:
    """Drops payloads and replies of the run's own ended jobs, in BATCH rows from `start`."""
    # `+ ""` and `+ 0` keep SQLite from reading every finished job through another index.
    ended = (jobs.c.state + "").in_((State.SUCCEEDED.value, State.CANCELLED.value))
    batch = run_rows.c.run == run.id, run_rows.c.position.between(start, start + BATCH - 1)
    listed = jobs.c.seq.in_(select(run_rows.c.job).where(*batch))
    own = (jobs.c.queue_id + 0).in_(select(queues.c.id).where(queues.c.run == run.id))
    settled = ended, text(f"({OWES_CALLBACK}) IS NOT TRUE"), ~jobs.c.pruned
    empty(tx, listed, own, *settled)
    if run.earlier_versions and not start:  # They are its jobs, and none of its rows.
        while empty(tx, _is_own(run), jobs.c.origin == "file", OUTDATED, *settled):
            pass


def _last_finish(tx: Transaction, run: Run) -> float:
    last = tx.execute(select(func.max(jobs.c.finished_at)).where(_is_own(run))).scalar()
    return max(last or 0, run.created_at)


def _is_own(run: Run) -> Any:
    return jobs.c.queue_id.in_(select(queues.c.id).where(queues.c.run == run.id))
