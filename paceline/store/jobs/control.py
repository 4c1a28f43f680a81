"""Cancelling and replaying jobs, whether an operator, a run or a schedule asks for it."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Final

from msgspec import Raw
from msgspec.structs import replace
from sqlalchemy import Executable, case, func, select, text

from paceline.base.chunking import BATCH, chunks
from paceline.jobs import lifecycle
from paceline.jobs.records import UNSURE_STATUSES, JobFilter
from paceline.jobs.rules import Targets
from paceline.jobs.state import State
from paceline.jobs.submission import NewJob, Submission, was_refused
from paceline.store.database import Database
from paceline.store.jobs import refitting
from paceline.store.jobs.insert import TOMBSTONE, new_idempotency_key, record
from paceline.store.jobs.replacing import OUTDATED
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.jobs.views import conditions
from paceline.store.schema.jobs import IN_ORDER_GROUP, jobs
from paceline.store.transaction import Transaction

_newer = jobs.alias()
SUPERSEDED: Final = (
    select(_newer.c.seq)
    .where(_newer.c.id == jobs.c.id, _newer.c.target == jobs.c.target)
    .where(_newer.c.revision > jobs.c.revision)
    .correlate(jobs)
    .exists()
)
"""True of a job whose row was sent again later."""
_REUSED_ID: Final = jobs.c.id.endswith("~" + jobs.c.digest)
"""True of a job that came under another job's id, and was renamed to keep it as a dead letter."""
_OBSTACLES: Final = {
    "it was cancelled before it arrived": jobs.c.digest == TOMBSTONE,
    "it has no target": jobs.c.target == "",
    "its payload is no longer kept": jobs.c.pruned,
    "its row has been sent again since": SUPERSEDED,
    "a newer job has its replace key, or is a later version of it": OUTDATED,
    "it came under another job's id": _REUSED_ID,
}
SENDABLE: Final = tuple(~obstacle for obstacle in _OBSTACLES.values())
"""True of a dead or cancelled job that may be replayed."""


def obstacle_to_replay(tx: Transaction, seq: int) -> str | None:
    """Why a job is not SENDABLE, in words."""
    first = case(*((obstacle, words) for words, obstacle in _OBSTACLES.items()))
    return tx.execute(select(first).where(jobs.c.seq == seq)).scalar()


def cancel(db: Database, wanted: JobFilter) -> int:
    """Cancels waiting jobs, tells running ones to stop, and dismisses dead ones if asked for."""
    states = [State.DEAD] if wanted.state is State.DEAD else [State.WAITING, State.RUNNING]
    total, last = 0, db.read(lambda tx: tx.execute(select(func.max(jobs.c.seq))).scalar() or 0)
    for part in _in_parts(db, wanted):
        where = *conditions(part), jobs.c.seq <= last, ~jobs.c.cancelling
        any_left = select(select(jobs.c.seq).where(*where, jobs.c.state.in_(states)).exists())
        # A job can change state between the passes, so they repeat until one look finds none.
        while db.read(_holds, any_left):
            total += sum(_each(db, cancel_jobs, *where, jobs.c.state == each) for each in states)
    return total


def leave_tombstones(
    tx: Transaction, ids: Sequence[str], targets: Sequence[str] | None = None
) -> None:
    """Leaves a tombstone for each id, so that a job still in Pub/Sub is cancelled on arrival.

    Without `targets`, it cancels the first job to arrive with each id, whatever its target.
    """
    known = _seqs_of(tx, ids) if targets is None else {}
    unknown = [job_id for job_id in dict.fromkeys(ids) if job_id not in known]
    for target in (TOMBSTONE,) if targets is None else dict.fromkeys(targets):
        for some in chunks(unknown, BATCH):
            given = (Submission(target, Raw(b"null"), id, origin="generated") for id in some)
            record(tx, [NewJob(job, TOMBSTONE, "(not arrived)") for job in given])


def replay(db: Database, wanted: JobFilter, targets: Targets, new_key: bool = False) -> int:
    """Puts dead jobs back in line; cancelled ones too, if asked for by state or by id."""
    states = [wanted.state] if wanted.state else [State.DEAD]
    if wanted.names_jobs and not wanted.state:
        states.append(State.CANCELLED)
    if states[0] not in (State.DEAD, State.CANCELLED):
        return 0
    change = partial(replay_jobs, targets=targets, new_key=new_key)
    # Both states go in one pass, so that the jobs of an order key come back oldest first.
    where = jobs.c.state.in_([state.value for state in states]), *SENDABLE
    return sum(_each(db, change, *conditions(part), *where) for part in _in_parts(db, wanted))


def cancel_jobs(work: UnitOfWork, found: Sequence[StoredJob], cause: str | None = None) -> None:
    """Cancels locked jobs. Without `cause`, each keeps that of its last failure."""
    for job in found:
        after = lifecycle.cancel(job.progress, work.tx.now, cause or job.progress.cause)
        work.move(job, after)


def replay_jobs(
    work: UnitOfWork, found: Sequence[StoredJob], targets: Targets, new_key: bool = False
) -> None:
    """Puts locked jobs, oldest first, back in line and ahead of later ones with their order key."""
    now, refitted = work.tx.now, []
    query = select(*jobs.c["seq", "run_at", "original"])
    rows = work.tx.execute(query.where(jobs.c.seq.in_([job.seq for job in found])))
    stored = {row.seq: row for row in rows}
    for job in found:
        row, before = stored[job.seq], job.progress
        run_at = row.run_at if (row.run_at or now) > now else None
        if before.calls or not (row.original or was_refused(before.cause, before.calls)):
            put_back(work, job, new_key, run_at)
        elif (new := refitting.prepare_again(work, job, targets)).refusal:
            put_back(work, job, new_key, run_at)
            refitting.note_refusal(work, job, new.refusal)  # So its claim makes no call.
        else:
            refitting.place(work, job, new)
            refitting.apply_settings(work, job, new)
            put_back(work, job, new_key, run_at)
            work.move(job, replace(job.progress, deadline_at=new.deadline_from(run_at or now)))
            refitted.append((job, new))
    _make_way(work, found)
    refitting.enter_slots(work, refitted)


def replay_if_fitting(tx: Transaction, seqs: Collection[int], targets: Targets) -> None:
    """Checks jobs that a claim has just ended as refused, against the runner's own targets.

    Whoever replayed them may have had an older configuration, or none.
    """
    with UnitOfWork(tx) as work:
        fitting = []
        for job in work.lock_jobs(jobs.c.seq.in_(seqs), limit=len(seqs)):
            if refusal := refitting.prepare_again(work, job, targets).refusal:
                refitting.note_refusal(work, job, refusal)
            else:
                fitting.append(job)
        replay_jobs(work, fitting, targets)


def put_back(
    work: UnitOfWork, job: StoredJob, new_key: bool = False, run_at: float | None = None
) -> None:
    """Makes a job wait again. Unless `new_key`, one that may have run keeps its idempotency key."""
    before, fresh = job.progress, new_idempotency_key()
    # Stored jobs that died of these statuses are not all marked as uncertain.
    key = before.idempotency_key if before.status in UNSURE_STATUSES else fresh
    after = lifecycle.replay(before, key, job.order_group is not None, work.tx.now, run_at)
    work.move(job, replace(after, idempotency_key=fresh) if new_key else after)


def _make_way(work: UnitOfWork, replayed: Sequence[StoredJob]) -> None:
    """Puts a later head of an order group behind the replayed jobs, unless it is under way."""
    if not (first := {job.order_group: job.seq for job in reversed(replayed) if job.order_group}):
        return
    heads = text(IN_ORDER_GROUP), jobs.c.order_group.in_(first), ~jobs.c.order_blocked
    for head in work.lock_jobs(*heads, limit=len(first)):
        if head.seq > first[head.order_group or ""] and not head.progress.under_way:
            work.move(head, lifecycle.block(head.progress))


def _holds(tx: Transaction, query: Executable) -> bool:
    return bool(tx.execute(query).scalar())


def _in_parts(db: Database, wanted: JobFilter) -> list[JobFilter]:
    """Splits a filter with too many ids for one statement. Oldest first, for order keys' sake."""
    if not wanted.ids or len(wanted.ids) <= BATCH:
        return [wanted]
    seqs = db.read(_seqs_of, wanted.ids)
    oldest_first = sorted(seqs, key=seqs.__getitem__)
    return [replace(wanted, ids=tuple(ids)) for ids in chunks(oldest_first, BATCH)]


def _seqs_of(tx: Transaction, ids: Sequence[str]) -> dict[str, int]:
    """Maps each recorded id to the seq of its latest job."""
    latest = select(jobs.c.id, func.max(jobs.c.seq)).group_by(jobs.c.id)
    return {
        job_id: seq
        for some in chunks(ids, BATCH)
        for job_id, seq in tx.execute(latest.where(jobs.c.id.in_(some)))
    }


def _each(db: Database, change: Callable[[UnitOfWork, list[StoredJob]], None], *where: Any) -> int:
    """Applies `change` in batches by seq, so that a job which fails again is not met twice."""

    def batch(tx: Transaction, after: int) -> list[int]:
        with UnitOfWork(tx) as work:
            found = work.lock_jobs(*where, jobs.c.seq > after, limit=BATCH, oldest=True)
            change(work, found)
        return [job.seq for job in found]

    total, after = 0, 0
    while seqs := db.write(batch, after):
        total, after = total + len(seqs), seqs[-1]
    return total
