"""Gives a dead job a corrected payload, and puts it back in line.

The job keeps its digest. So a redelivery of its message, or its row in the same file, is still
recognised as this job, and causes no call with the old payload.
"""

from collections.abc import Container

from msgspec import Raw
from msgspec.structs import replace
from sqlalchemy import select, update

from paceline.base.errors import InputError
from paceline.jobs.corrections import prepare_correction
from paceline.jobs.records import Job
from paceline.jobs.rules import TargetRules
from paceline.jobs.state import State
from paceline.jobs.steps import read_step
from paceline.store.jobs.control import SENDABLE, obstacle_to_replay, replay_jobs
from paceline.store.jobs.refitting import apply_settings, place
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.schema.jobs import jobs
from paceline.store.transaction import Transaction


def correct(
    tx: Transaction, job: Job, payload: Raw, target: TargetRules, restartable: Container[str | None]
) -> None:
    """`job` is as the caller saw it. Raises InputError if it has changed since.

    A job at one of the `restartable` steps starts over, since its lookups were the old payload's.
    """
    this = jobs.c.seq == job.seq
    cost = tx.execute(select(jobs.c.cost).where(this)).scalar() or 1.0
    new = prepare_correction(job, cost, payload, target)
    with UnitOfWork(tx) as work:
        work.lock_lanes({job.lane, new.lane})
        as_seen = jobs.c.state == State.DEAD.value, jobs.c.finished_at == job.finished_at
        if not (found := work.lock_jobs(this, *as_seen, *SENDABLE, limit=1)):
            why = obstacle_to_replay(tx, job.seq) or "it has just changed"
            raise InputError(f"the job {job.id!r} cannot be corrected: {why}")
        [locked] = found
        if locked.progress.polling:
            raise InputError(
                f"the API has already taken the job {job.id!r}; replay it as it is to learn how "
                "that ended, or submit a new job"
            )
        step = read_step(locked.progress.step)
        if step.target in restartable and not step.rekeyed:
            work.move(locked, replace(locked.progress, step=None))
            place(work, locked, new)
        apply_settings(work, locked, new)
        # A batch that it was bound to would be repeated under its old key, with another body.
        work.move(locked, replace(locked.progress, batch=None))
        # Its reply no longer answers the lookups that equalled it.
        values = {"payload": bytes(payload), "corrected_after": job.calls, "lookup": None}
        tx.execute(update(jobs).where(this).values(values))
        replay_jobs(work, found, {target.name: target}, new_key=True)
