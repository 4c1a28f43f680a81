"""Deletes a key's jobs, and the callbacks that carry their payloads and replies to other lanes."""

from collections.abc import Collection, Sequence
from typing import Any, Final

from sqlalchemy import ColumnElement, Text, and_, bindparam, delete, func, select, text

from paceline.base.chunking import BATCH, chunks
from paceline.jobs import lifecycle
from paceline.jobs.erasure import CALLBACK, ERASED, is_callback_of
from paceline.store.database import Database
from paceline.store.erasure.tables import ByJob, delete_rows
from paceline.store.jobs.pruning import REDELIVERY_HORIZON_S
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.schema.fetches import pages
from paceline.store.schema.jobs import jobs, queues
from paceline.store.schema.schedules import WATCHED, firings, schedules
from paceline.store.transaction import Transaction

_STRETCH: Final = 50_000


def id_starts_with(prefix: Any, lowest: str, highest: str) -> ColumnElement[bool]:
    """Matches the ids that go on from `prefix` with a character from `lowest` to `highest`.

    The range lets the index by id be used. A collation that ignores hyphens makes it too wide.
    """
    in_range = jobs.c.id.between(prefix + lowest, prefix + highest * 40)
    return and_(in_range, func.substr(jobs.c.id, 1, func.length(prefix)) == prefix)


_source = jobs.alias()
_CALLBACKS: Final = select(jobs.c.seq).where(
    _source.c.seq.in_(bindparam("seqs", expanding=True)),
    id_starts_with(CALLBACK + _source.c.seq.cast(Text) + "-", "0", "9"),
    jobs.c.origin == "generated",
)


def delete_some(tx: Transaction, lanes: Collection[str]) -> int:
    """Deletes a batch of the lanes' jobs. Returns how many, with their callbacks."""
    own = jobs.c.queue_id.in_(select(queues.c.id).where(queues.c.lane.in_(lanes)))
    return delete_by_seq(tx, tx.execute(select(jobs.c.seq).where(own).limit(BATCH)).scalars().all())


def delete_by_seq(tx: Transaction, seqs: Sequence[int]) -> int:
    """Deletes jobs with their callbacks, which could not be found afterwards. Returns how many."""
    count = 0
    for some in chunks(seqs, BATCH):
        with UnitOfWork(tx) as work:
            found = work.lock_jobs(jobs.c.seq.in_(some), limit=len(some))
            callbacks = tx.execute(_CALLBACKS, {"seqs": some}).scalars().all()
            _delete(work, found)
        count += len(found) + delete_by_seq(tx, callbacks)
    return count


def stray_callbacks(db: Database, key: str) -> list[int]:
    """Finds the key's callbacks that are so old that pruning may have deleted their own jobs."""
    found: list[int] = []
    start: int | None = 0
    while start is not None:
        seqs, start = db.read(_strays_from, key, start)
        found += seqs
    return found


def _strays_from(tx: Transaction, key: str, start: int) -> tuple[list[int], int | None]:
    oldest = select(*jobs.c["seq", "created_at"]).where(jobs.c.seq >= start).order_by(jobs.c.seq)
    first = tx.execute(oldest.limit(1)).first()
    if first is None or first.created_at > tx.now - REDELIVERY_HORIZON_S + 86400:
        return [], None
    query = select(*jobs.c["seq", "payload"]).where(
        jobs.c.seq.between(first.seq, first.seq + _STRETCH - 1),
        jobs.c.id.startswith(CALLBACK),
        ~jobs.c.pruned,
    )
    with tx.execute(query.execution_options(yield_per=20)) as rows:
        return [seq for seq, payload in rows if is_callback_of(payload, key)], first.seq + _STRETCH


def _delete(work: UnitOfWork, found: Sequence[StoredJob]) -> None:
    tx, seqs = work.tx, [job.seq for job in found]
    for job in found:
        if job.order_group and job.progress.finished_at is None:  # Lets the next in order start.
            work.move(job, lifecycle.discard(job.progress, ERASED, None, tx.now))
    work.write_jobs()
    for job in found:
        work.queue(job.queue_id).count(job.progress.state, -1)
    _stop_watching(tx, seqs)
    _leave_fetches(work, seqs)
    delete_rows(tx, ByJob, seqs)


def _leave_fetches(work: UnitOfWork, seqs: Sequence[int]) -> None:
    """Deletes these jobs' records from other keys' fetches, and fails those that wait for one."""
    gone = delete(pages).where(pages.c.job.in_(seqs)).returning(pages.c.root, pages.c.unsettled)
    if waiting := {root for root, unsettled in work.tx.execute(gone) if unsettled} - set(seqs):
        why = "the key of one of its jobs was erased", "a replay goes on without that job"
        for root in work.lock_jobs(jobs.c.seq.in_(waiting), limit=len(waiting)):
            if root.progress.awaits_pages:
                work.move(root, lifecycle.end_pages(root.progress, work.tx.now, *why))


def _stop_watching(tx: Transaction, seqs: Sequence[int]) -> None:
    """Deletes the firings that wait for these jobs, or a schedule would wait for ever."""
    its_job = select(jobs.c.seq).where(
        jobs.c.id == firings.c.job_id, jobs.c.target == firings.c.target, (jobs.c.seq + 0).in_(seqs)
    )
    gone = delete(firings).where(text(WATCHED), its_job.exists()).returning(firings.c.schedule)
    if names := tx.execute(gone).scalars().all():
        tx.execute(schedules.update().where(schedules.c.name.in_(names)).values(wake_at=tx.now))
