"""What an operator can do to jobs: cancel and replay them."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Raw
from msgspec.structs import replace
from sqlalchemy import func, select

from paceline.jobs import lifecycle
from paceline.jobs.lifecycle import State
from paceline.jobs.submission import NewJob, Submission
from paceline.store.database import Database, Transaction
from paceline.store.jobs.changes import Changes, StoredJob
from paceline.store.jobs.intake import BATCH, TOMBSTONE, Intake, new_idempotency_key
from paceline.store.jobs.views import JobFilter, conditions
from paceline.store.schema.jobs import jobs


def cancel(db: Database, wanted: JobFilter) -> int:
    """Cancels waiting jobs, tells running ones to stop, and dismisses dead ones if asked for."""
    states = [wanted.state] if wanted.state is State.DEAD else [State.WAITING, State.RUNNING]

    def change(changes: Changes, job: StoredJob) -> None:
        changes.move(job, lifecycle.cancel(job.progress, changes.tx.now, job.progress.cause))

    return sum(
        _each(db, change, *conditions(part), jobs.c.state == state.value, ~jobs.c.cancelling)
        for part in _in_parts(db, wanted)
        for state in states
    )


def leave_tombstones(tx: Transaction, ids: Sequence[str]) -> None:
    """Ids that are not recorded may still be in Pub/Sub. They are cancelled as they arrive."""
    known = _seqs_of(tx, ids)
    for unknown in _batches([job_id for job_id in dict.fromkeys(ids) if job_id not in known]):
        given = (Submission(TOMBSTONE, Raw(b"null"), id, origin="generated") for id in unknown)
        stones = [NewJob(job, TOMBSTONE, "(not arrived)") for job in given]
        with Changes(tx) as changes:
            intake = Intake(changes, stones)
            for stone in stones:
                intake.add(stone)
            intake.write()


def replay(db: Database, wanted: JobFilter) -> int:
    """Puts dead jobs back in line; cancelled ones too, if asked for by state or by id."""
    states = [wanted.state] if wanted.state else [State.DEAD]
    if wanted.ids and not wanted.state:
        states.append(State.CANCELLED)
    newer = jobs.alias()
    replaced = select(newer.c.seq).where(
        newer.c.id == jobs.c.id, newer.c.target == jobs.c.target, newer.c.revision > jobs.c.revision
    )
    sendable = (~jobs.c.pruned, jobs.c.target != "", ~replaced.exists())

    def change(changes: Changes, job: StoredJob) -> None:
        key, now = new_idempotency_key(), changes.tx.now
        changes.move(job, lifecycle.replay(job.progress, key, job.chain is not None, now))

    return sum(
        _each(db, change, *conditions(part), jobs.c.state == state.value, *sendable)
        for part in _in_parts(db, wanted)
        for state in states
        if state in (State.DEAD, State.CANCELLED)
    )


def _in_parts(db: Database, wanted: JobFilter) -> list[JobFilter]:
    """A statement can name only so many ids. The oldest come first, to keep order keys' order."""
    if not wanted.ids or len(wanted.ids) <= BATCH:
        return [wanted]
    seqs = db.read(_seqs_of, wanted.ids)
    return [replace(wanted, ids=ids) for ids in _batches(sorted(seqs, key=seqs.__getitem__))]


def _seqs_of(tx: Transaction, ids: Sequence[str]) -> dict[str, int]:
    """Of those that are recorded, each with its latest job's."""
    latest = select(jobs.c.id, func.max(jobs.c.seq)).group_by(jobs.c.id)
    return {
        job_id: seq
        for some in _batches(ids)
        for job_id, seq in tx.execute(latest.where(jobs.c.id.in_(some)))
    }


def _batches(ids: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(ids[start : start + BATCH]) for start in range(0, len(ids), BATCH)]


def _each(db: Database, change: Callable[[Changes, StoredJob], None], *where: Any) -> int:
    """A batch per transaction, in order, so that a job which fails again is not met twice."""

    def batch(tx: Transaction, after: int) -> list[int]:
        with Changes(tx) as changes:
            found = changes.lock_jobs(*where, jobs.c.seq > after, limit=BATCH, oldest=True)
            for job in found:
                change(changes, job)
        return [job.seq for job in found]

    total, after = 0, 0
    while seqs := db.write(batch, after):
        total, after = total + len(seqs), seqs[-1]
    return total
