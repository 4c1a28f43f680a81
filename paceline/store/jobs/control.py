"""What an operator can do to jobs: cancel and replay them."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from msgspec import Raw
from msgspec.structs import replace
from sqlalchemy import func, select

from paceline.jobs import lifecycle
from paceline.jobs.lifecycle import State
from paceline.jobs.submission import NewJob, Submission
from paceline.store.database import Database, Transaction
from paceline.store.jobs.insert import BATCH, TOMBSTONE, Inserter, new_idempotency_key
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.jobs.views import JobFilter, conditions
from paceline.store.schema.jobs import jobs

_newer = jobs.alias()
SUPERSEDED: Final = (
    select(_newer.c.seq)
    .where(_newer.c.id == jobs.c.id, _newer.c.target == jobs.c.target)
    .where(_newer.c.revision > jobs.c.revision)
    .correlate(jobs)
    .exists()
)
"""Holds for a job whose row was sent again later."""
_REUSED_ID: Final = jobs.c.id.endswith("~" + jobs.c.digest)
"""Holds for a job that came under another job's id, and was renamed to keep it as a dead letter."""
_UNSURE_STATUSES: Final = (500, 502, 504)


def cancel(db: Database, wanted: JobFilter) -> int:
    """Cancels waiting jobs, tells running ones to stop, and dismisses dead ones if asked for."""
    states = [wanted.state] if wanted.state is State.DEAD else [State.WAITING, State.RUNNING]

    def change(changes: UnitOfWork, job: StoredJob) -> None:
        changes.move(job, lifecycle.cancel(job.progress, changes.tx.now, job.progress.cause))

    return sum(
        _each(db, change, *conditions(part), jobs.c.state == state.value, ~jobs.c.cancelling)
        for part in _in_parts(db, wanted)
        for state in states
    )


def leave_tombstones(
    tx: Transaction, ids: Sequence[str], targets: Sequence[str] | None = None
) -> None:
    """Ids that are not recorded may still be in Pub/Sub. They are cancelled as they arrive.

    Without `targets`, that holds for the first job to arrive with each id, whatever its target.
    """
    known = _seqs_of(tx, ids) if targets is None else {}
    for target in (TOMBSTONE,) if targets is None else dict.fromkeys(targets):
        for unknown in _batches([job_id for job_id in dict.fromkeys(ids) if job_id not in known]):
            given = (Submission(target, Raw(b"null"), id, origin="generated") for id in unknown)
            stones = [NewJob(job, TOMBSTONE, "(not arrived)") for job in given]
            with UnitOfWork(tx) as changes:
                intake = Inserter(changes, stones)
                for stone in stones:
                    intake.add(stone)
                intake.write()


def replay(db: Database, wanted: JobFilter, new_key: bool = False) -> int:
    """Puts dead jobs back in line; cancelled ones too, if asked for by state or by id."""
    states = [wanted.state] if wanted.state else [State.DEAD]
    if wanted.ids and not wanted.state:
        states.append(State.CANCELLED)
    is_job = jobs.c.target != "", jobs.c.digest != TOMBSTONE
    sendable = (*is_job, ~jobs.c.pruned, ~SUPERSEDED, ~_REUSED_ID)

    def change(changes: UnitOfWork, job: StoredJob) -> None:
        put_back(changes, job, new_key)

    return sum(
        _each(db, change, *conditions(part), jobs.c.state == state.value, *sendable)
        for part in _in_parts(db, wanted)
        for state in states
        if state in (State.DEAD, State.CANCELLED)
    )


def put_back(changes: UnitOfWork, job: StoredJob, new_key: bool = False) -> None:
    """Replays a job. Unless `new_key`, one that may have run keeps its idempotency key."""
    before, fresh = job.progress, new_idempotency_key()
    # Stored jobs that died of these statuses are not all marked as uncertain.
    key = before.idempotency_key if before.status in _UNSURE_STATUSES else fresh
    after = lifecycle.replay(before, key, job.order_group is not None, changes.tx.now)
    changes.move(job, replace(after, idempotency_key=fresh) if new_key else after)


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


def _each(db: Database, change: Callable[[UnitOfWork, StoredJob], None], *where: Any) -> int:
    """A batch per transaction, in order, so that a job which fails again is not met twice."""

    def batch(tx: Transaction, after: int) -> list[int]:
        with UnitOfWork(tx) as changes:
            found = changes.lock_jobs(*where, jobs.c.seq > after, limit=BATCH, oldest=True)
            for job in found:
                change(changes, job)
        return [job.seq for job in found]

    total, after = 0, 0
    while seqs := db.write(batch, after):
        total, after = total + len(seqs), seqs[-1]
    return total
