"""Keeps an old version of a fetched record from being delivered after a newer one.

The jobs that deliver one record share a slot, as jobs with a replace key do, so only the newest can
be replayed. They do not replace each other while they wait, since a receiver may want every
version. Those that are unfinished at the same time get an order key instead.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace
from sqlalchemy import bindparam, delete, select, update

from paceline.jobs.fetches import NewPage
from paceline.jobs.state import State
from paceline.jobs.submission import REPLACED
from paceline.store.bulk import BulkInsert, BulkUpdate
from paceline.store.jobs.adoption import adopt
from paceline.store.jobs.control import cancel_jobs
from paceline.store.jobs.replacing import OUTDATED
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.schema.fetches import pages
from paceline.store.schema.jobs import jobs
from paceline.store.schema.submitting import replaceable
from paceline.store.transaction import Transaction

_EARLIER: Final = select(
    *replaceable.c["job", "slot"],
    select(jobs.c.state).where(jobs.c.seq == replaceable.c.job).scalar_subquery(),
).where(replaceable.c.slot.in_(bindparam("slots", expanding=True)))
_ENTER: Final = BulkInsert(replaceable, ("job", "slot", "submitted_at", "tiebreak"))
_SET_GROUP: Final = BulkUpdate(jobs, ("order_group", "seq"))


def line_up(work: UnitOfWork, new: Sequence[NewPage], run: str, private: bool) -> Sequence[NewPage]:
    """Gives an order key to each job whose record has another version on its way.

    The rest get none, since a job with one costs a further statement when it ends.
    """
    if not (by_record := {each.record: each.job for each in new if each.record}):
        return new
    work.lock_lanes({job.lane for job in by_record.values()})
    earlier = work.tx.execute(_EARLIER, {"slots": list(by_record)}).all()
    if done := [seq for seq, _, state in earlier if state == State.SUCCEEDED]:
        work.tx.execute(delete(replaceable).where(replaceable.c.job.in_(done)))
    unfinished = {seq: slot for seq, slot, state in earlier if not State(state).finished}
    versions, groups = Counter(each.record for each in new), []
    for job in _lock_unfinished(work, list(unfinished)):
        queue, record = work.queue(job.queue_id), unfinished[job.seq]
        if queue.private and queue.run != run:  # Its run may never be resumed.
            if not job.progress.under_way:
                cancel_jobs(work, [job], REPLACED)
                continue
            adopt(work, [job], run, private)
        versions[record] += 1
        if job.order_group is None:
            groups.append((replace(by_record[record], order_key=record).order_group, job.seq))
    work.write_jobs()
    _SET_GROUP(work.tx, groups)
    return [
        replace(each, job=replace(each.job, order_key=each.job.order_key or each.record))
        if each.record and versions[each.record] > 1
        else each
        for each in new
    ]


def enter(tx: Transaction, records: dict[int, str]) -> None:
    """Makes new jobs, given by seq, the newest versions of their records."""
    _ENTER(tx, [(seq, record, 0.0, 0) for seq, record in records.items()])


def drop_old_versions(work: UnitOfWork, found: Sequence[StoredJob]) -> list[StoredJob]:
    """Cancels those of a fetch's locked jobs that a newer version replaces. Returns the others."""
    among = jobs.c.seq.in_([job.seq for job in found])
    if outdated := set(work.tx.execute(select(jobs.c.seq).where(among, OUTDATED)).scalars()):
        cancel_jobs(work, [job for job in found if job.seq in outdated], REPLACED)
        work.tx.execute(update(pages).where(pages.c.job.in_(outdated)).values(unsettled=False))
    return [job for job in found if job.seq not in outdated]


def _lock_unfinished(work: UnitOfWork, seqs: list[int]) -> list[StoredJob]:
    among = jobs.c.seq.in_(seqs), jobs.c.finished_at.is_(None)
    return work.lock_jobs(*among, limit=len(seqs)) if seqs else []
