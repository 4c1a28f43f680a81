"""Replace keys: of the jobs that share one, only the newest is worth calling.

Those jobs share a slot, and an order group, so that none runs beside another. "Newest" goes by
when a job was submitted, since Pub/Sub and applications' transactions deliver jobs out of order.
"""

from collections.abc import Collection, Sequence
from typing import Final

from msgspec.structs import replace
from sqlalchemy import Boolean, Double, bindparam, func, insert, select, text, tuple_, update

from paceline.jobs import lifecycle
from paceline.jobs.state import READY
from paceline.jobs.steps import read_step
from paceline.jobs.submission import REPLACED, NewJob
from paceline.store.jobs.order_groups import under_each_quota
from paceline.store.jobs.unit_of_work import JOB_COLUMNS, Queue, StoredJob, UnitOfWork
from paceline.store.schema.jobs import IN_ORDER_GROUP, jobs
from paceline.store.schema.submitting import replaceable
from paceline.store.transaction import Transaction

PATIENCE_S: Final = 60.0
"""Under an order key a replacement joins the back, so a job that has waited this long stays."""

_other = replaceable.alias()
_SAME_SLOT: Final = _other.c.slot == replaceable.c.slot
_AGE: Final = _other.c["submitted_at", "tiebreak", "job"]
_IS_NEWER: Final = tuple_(*_AGE) > tuple_(*replaceable.c["submitted_at", "tiebreak", "job"])
_LAST: Final = 2**63 - 1
OUTDATED: Final = (
    select(replaceable.c.job)
    .where(replaceable.c.job == jobs.c.seq, _SAME_SLOT, _IS_NEWER)
    .correlate(jobs)
    .exists()
)
"""True of a job for whose replace key a newer one has been submitted."""
_namesake = jobs.alias()
BARS_A_REPLAY: Final = ~OUTDATED & (
    select(replaceable.c.job)
    .where(replaceable.c.job == jobs.c.seq, _SAME_SLOT, _other.c.job != jobs.c.seq)
    .where(_namesake.c.seq == _other.c.job, ~_namesake.c.pruned)
    .correlate(jobs)
    .exists()
)
"""True of a slot's newest job while an older one could be replayed, were this one forgotten."""

_AT: Final = bindparam("at", type_=Double)
_LATER_STAMP: Final = select(func.max(_other.c.submitted_at)).where(
    _other.c.slot == bindparam("its_slot"),
    _other.c.submitted_at > _AT,
    bindparam("direct", type_=Boolean),
)
# A job that is submitted straight to the store is the newest, whatever other clocks have said.
_ENTER: Final = insert(replaceable).values(
    job=bindparam("seq"),
    slot=bindparam("its_slot"),
    submitted_at=func.coalesce(_LATER_STAMP.scalar_subquery(), _AT),
    tiebreak=bindparam("number"),
)
_NEWEST: Final = select(_other.c.job).where(_SAME_SLOT).order_by(*(c.desc() for c in _AGE)).limit(1)
_UNFINISHED: Final = (
    select(*JOB_COLUMNS, jobs.c.run_at, _NEWEST.scalar_subquery().label("newest"))
    .join_from(jobs, replaceable, replaceable.c.job == jobs.c.seq)
    .where(text(IN_ORDER_GROUP), jobs.c.order_group.in_(bindparam("groups", expanding=True)))
    .order_by(jobs.c.seq)
)
_BETWEEN: Final = select(func.count()).where(
    text(IN_ORDER_GROUP),
    jobs.c.order_group == bindparam("group"),
    jobs.c.seq.between(bindparam("first"), bindparam("last")),
)
_SLOTS_IN_USE: Final = (
    select(_other.c.slot).where(_other.c.slot.in_(bindparam("slots", expanding=True))).distinct()
)
_RENAME: Final = update(replaceable).where(replaceable.c.slot == bindparam("old"))
_SET_RUN_AT: Final = update(jobs).where(jobs.c.seq == bindparam("heir"))


def enter(tx: Transaction, added: Sequence[tuple[int, NewJob, Queue]]) -> None:
    """Puts jobs, given with their seqs and locked queues, into their slots.

    A slot's name depends on the quota, so jobs from a queue's former quotas are brought in first.
    """
    versions = [under_each_quota(job, queue) for _, job, queue in added]
    if renamed := {old.slot: job.slot for job, *former in versions for old in former}:
        for old in tx.execute(_SLOTS_IN_USE, {"slots": list(renamed)}).scalars().all():
            tx.execute(_RENAME, {"old": old, "slot": renamed[old]})
    rows = [
        {
            "seq": seq,
            "its_slot": job.slot,
            "at": job.submitted_at or tx.now,
            "number": _LAST if job.submitted_at is None else job.message_number,
            "direct": job.submitted_at is None,
        }
        for (seq, _, _), (job, *_) in zip(added, versions, strict=True)
    ]
    tx.execute(_ENTER, rows)


def drop_outdated(work: UnitOfWork, order_groups: Collection[str]) -> None:
    """Cancels the waiting jobs of these locked order groups that a newer job replaces."""
    if not order_groups:
        return
    work.write_jobs()
    by_newest: dict[int, list[StoredJob]] = {}
    run_at: dict[int, float] = {}
    wanted = {"groups": list(order_groups)}
    rows = work.tx.execute(_UNFINISHED, wanted).all()
    # A target that shared the group may have moved to another lane.
    while work.lock_queues({read_step(row.step).home or row.queue_id for row in rows}):
        rows = work.tx.execute(_UNFINISHED, wanted).all()
    for row in rows:
        by_newest.setdefault(row.newest, []).append(StoredJob.from_row(row))
        run_at[row.seq] = row.run_at or READY
    for newest, slot in by_newest.items():
        heir = next((job for job in slot if job.seq == newest), None)
        outdated = [job for job in slot if job is not heir and not job.progress.under_way]
        if heir and outdated and _keeps_its_turn(work.tx, outdated[0], heir, slot):
            del outdated[0]
        if heir and (ahead := [job for job in outdated if job.seq < heir.seq]):
            _inherit(work, heir, ahead, run_at)
        for job in outdated:
            work.move(job, lifecycle.cancel(job.progress, work.tx.now, REPLACED))


def replacement(tx: Transaction, seq: int) -> int | None:
    """The seq of the job that stands in for a replaced one, through any number of replacements."""
    stands = jobs.c.cause.is_distinct_from(REPLACED)
    query = select(_other.c.job).where(replaceable.c.job == seq, _SAME_SLOT, _IS_NEWER)
    query = query.where(jobs.c.seq == _other.c.job, stands).order_by(*_AGE).limit(1)
    return tx.execute(query).scalar()


def _keeps_its_turn(
    tx: Transaction, job: StoredJob, heir: StoredJob, slot: Sequence[StoredJob]
) -> bool:
    """Whether the job has waited too long to go behind other jobs of its order key once more."""
    if job.progress.queued_at > tx.now - PATIENCE_S:
        return False
    span = {"group": job.order_group, "first": job.seq, "last": heir.seq}
    own = sum(job.seq <= each.seq <= heir.seq for each in slot)
    return bool(tx.execute(_BETWEEN, span).scalar_one() > own)


def _inherit(
    work: UnitOfWork, heir: StoredJob, ahead: Sequence[StoredJob], run_at: dict[int, float]
) -> None:
    """Gives a job the earliest start and place of those it replaces, so that it is not put off."""
    both = [heir, *ahead]
    if (soonest := min(run_at[job.seq] for job in both)) < run_at[heir.seq]:
        work.tx.execute(_SET_RUN_AT, {"heir": heir.seq, "run_at": soonest or None})
    work.move(heir, replace(heir.progress, queued_at=min(job.progress.queued_at for job in both)))
