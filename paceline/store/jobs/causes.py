"""Groups failed jobs by target, cause and message.

A call's message is read from its reply when it is first needed, and then kept. So delivery does
not pay for it, and SQL can group and filter by it.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from msgspec.structs import replace
from sqlalchemy import ColumnElement, bindparam, func, select, update

from paceline.base.chunking import BATCH, chunks
from paceline.jobs.lifecycle import State
from paceline.jobs.records import JobFilter
from paceline.replies.message import MOST_BYTES, read_message
from paceline.store.database import Database, Transaction
from paceline.store.jobs.views import LAST_CALL, MESSAGE, conditions
from paceline.store.schema.jobs import calls, jobs, queues

_WITH_CALL: Final = jobs.outerjoin(calls, LAST_CALL)
_SAVE: Final = update(calls).where(
    calls.c.job == bindparam("seq"), calls.c.number == bindparam("call")
)
_GLANCE: Final = 200


class Group(NamedTuple):
    target: str
    cause: str | None
    message: str
    size: int
    example: int


def groups(db: Database, wanted: JobFilter, limit: int, offset: int) -> list[Group]:
    """Lists the groups among some jobs, largest first."""
    dead = wanted.state is State.DEAD
    message = MESSAGE.label("words")
    unread = func.sum(func.count() - func.count(MESSAGE)).over().label("unread")
    query = (
        select(jobs.c.target, jobs.c.cause, message, func.count(), func.min(jobs.c.seq), unread)
        .select_from(_WITH_CALL)
        .where(*conditions(wanted, dead), *([jobs.c.cause.is_not(None)] if dead else []))
        .group_by(jobs.c.target, jobs.c.cause, message)
        .order_by(func.count().desc(), func.min(jobs.c.seq))
        .limit(limit)
        .offset(offset)
    )

    def read(tx: Transaction) -> Sequence[Any]:
        return tx.execute(query).all()

    if wanted.message is not None:
        keep_messages(db, wanted)
    rows = db.read(read)
    if any(row.unread for row in rows):
        keep_messages(db, wanted)
        rows = db.read(read)
    # Jobs that have failed meanwhile are left for the next look.
    return [Group(*row[:-1]) for row in rows if row.words is not None]


def keep_messages(db: Database, wanted: JobFilter) -> None:
    """Stores the message of each job that the rest of the filter matches, if it has none yet."""
    where = conditions(replace(wanted, message=None), wanted.state is State.DEAD)
    unread = select(jobs.c.seq).select_from(_WITH_CALL)
    unread = unread.where(*where, jobs.c.cause.is_not(None), MESSAGE.is_(None))
    for seqs in chunks(db.read(lambda tx: tx.execute(unread).scalars().all()), BATCH):
        if found := db.read(_to_save, seqs):
            db.write(_save, found)


def messages(tx: Transaction, seqs: Sequence[int]) -> Iterator[tuple[int, int, str]]:
    """Yields each job's seq, the number of its last call, and that call's message."""
    heads = (func.substr(each, 1, MOST_BYTES) for each in (calls.c.body, jobs.c.payload))
    query = select(*jobs.c["seq", "calls", "id"], MESSAGE, *heads).select_from(_WITH_CALL)
    for some in chunks(seqs, BATCH):
        for seq, call, job_id, kept, body, payload in tx.execute(query.where(jobs.c.seq.in_(some))):
            if kept is None:
                kept = read_message(bytes(body or b""), bytes(payload or b""), job_id)
            yield seq, call, kept


def waiting_failure(tx: Transaction, in_queues: Sequence[ColumnElement[bool]]) -> str | None:
    """The cause and message of the latest failure among some queues' oldest waiting jobs."""
    busiest = select(queues.c.id).where(*in_queues).order_by(queues.c.waiting.desc()).limit(1)
    oldest = (
        select(jobs.c.seq)
        .where(jobs.c.queue_id == busiest.scalar_subquery(), jobs.c.state == State.WAITING.value)
        .order_by(jobs.c.seq)
        .limit(_GLANCE)
    )
    failed = select(*jobs.c["seq", "cause"]).join(calls, LAST_CALL)
    failed = failed.where(jobs.c.seq.in_(oldest.correlate(None)), jobs.c.cause.is_not(None))
    if not (row := tx.execute(failed.order_by(calls.c.answered_at.desc()).limit(1)).first()):
        return None
    words = [message for _, _, message in messages(tx, [row.seq]) if message]
    return ": ".join([row.cause, *words])


def _to_save(tx: Transaction, seqs: Sequence[int]) -> list[dict[str, Any]]:
    return [{"seq": seq, "call": call, "message": words} for seq, call, words in messages(tx, seqs)]


def _save(tx: Transaction, rows: list[dict[str, Any]]) -> None:
    tx.execute(_SAVE, rows)
