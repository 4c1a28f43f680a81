"""The run behind one `paceline fetch`. Its only row is the fetch's root."""

from msgspec.structs import replace
from sqlalchemy import select, update

from paceline.jobs.rows import Comparison, Row
from paceline.jobs.runs import Run, RunPlan
from paceline.jobs.state import State
from paceline.jobs.submission import NewJob
from paceline.store.fetches.dead_ends import must_start_over
from paceline.store.fetches.roots import remember_mark
from paceline.store.jobs.control import cancel_jobs, replay_jobs
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.runs import ownership, rows
from paceline.store.runs.matching import RUN_CANCELLED
from paceline.store.schema.fetches import fetches
from paceline.store.schema.jobs import jobs
from paceline.store.schema.runs import run_rows, runs
from paceline.store.transaction import Transaction


def open_fetch(
    tx: Transaction, plan: RunPlan, root: NewJob, private: bool, again: bool
) -> tuple[Run, int, bool]:
    """Continues the last run of the same fetch if its records were never written, or starts one.

    One that would fail the same way for ever starts over.
    Returns the run, its root, and whether it is continued.
    """
    ownership.lock_target(tx, plan.target)
    same = runs.c.target == plan.target, runs.c.content_digest == plan.content_digest
    last = select(runs.c.id).where(*same).order_by(runs.c.number.desc()).limit(1)
    unwritten = (
        select(runs.c.id, fetches.c.job)
        .join(run_rows, run_rows.c.run == runs.c.id)
        .join(fetches, fetches.c.job == run_rows.c.job)
        .where(runs.c.id == last.scalar_subquery(), fetches.c.unwritten, ~runs.c.cancelled)
    )
    if earlier := tx.execute(unwritten).first():
        with UnitOfWork(tx) as work:
            found = work.lock_jobs(jobs.c.seq == earlier.job, limit=1)
            state = State(found[0].progress.state)
            again = again or must_start_over(tx, earlier.job)
            if again and state is not State.SUCCEEDED:
                cancel_jobs(work, found, RUN_CANCELLED)
            elif state in (State.DEAD, State.CANCELLED):
                replay_jobs(work, found, {})
        if not again:
            return ownership.get_run(tx, earlier.id), earlier.job, True
        run = ownership.change(tx, earlier.id, cancelled=True)
        while rows.cancel_some(tx, run):
            pass
    run = ownership.change(tx, ownership.add_run(tx, plan, 0).id, private=private)
    given = replace(root.submission, id=f"fetch-{run.id}")
    run = rows.record_rows(tx, run.id, 0, [Row(replace(root, submission=given))], Comparison())
    seq = tx.execute(select(run_rows.c.job).where(run_rows.c.run == run.id)).scalar_one()
    tx.insert_missing(fetches, [{"job": seq, "unwritten": True}])
    return run, seq, False


def note_written(tx: Transaction, root: int) -> None:
    """The records of a complete fetch are in their file, so the next fetch starts from its mark."""
    tx.execute(update(fetches).where(fetches.c.job == root).values(unwritten=False))
    remember_mark(tx, root)
