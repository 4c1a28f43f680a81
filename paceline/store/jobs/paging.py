"""Finds the newest jobs of some queues without reading the other queues' jobs."""

from collections.abc import Sequence
from typing import Final

from sqlalchemy import BigInteger, ColumnElement, bindparam, select

from paceline.jobs.lifecycle import State
from paceline.store.database import Transaction
from paceline.store.schema.jobs import jobs, queues

END: Final = 2**63 - 1
"""A seq higher than any job's, for the first page."""
_GLANCE: Final = 5000

_OLDER: Final = select(jobs.c.seq).where(
    jobs.c.state == bindparam("state"), jobs.c.seq < bindparam("before", type_=BigInteger)
)


def newest_in_queues(
    tx: Transaction,
    in_queues: Sequence[ColumnElement[bool]],
    state: State | None,
    limit: int,
    before: int,
) -> list[int]:
    """Returns a page of seqs, newest first. The cost grows with the queues, not with the jobs."""
    found = _among_the_latest(tx, in_queues, state, limit, before)
    if len(found) == limit:
        return found
    heads = sorted(
        (
            (head, queue, each.value)
            for each in ([state] if state else State)
            for head, queue in _heads(tx, in_queues, each, limit, before)
        ),
        reverse=True,
    )[:limit]
    behind_head = (
        _OLDER.where(jobs.c.queue_id == bindparam("queue"), jobs.c.seq > bindparam("floor"))
        .order_by(jobs.c.seq.desc())
        .limit(limit)
    )
    found = [head for head, _, _ in heads]
    for head, queue, name in heads:
        floor = found[-1] if len(found) == limit else 0
        if head <= floor:
            break
        values = {"queue": queue, "state": name, "before": head, "floor": floor}
        found = sorted([*found, *tx.execute(behind_head, values).scalars()], reverse=True)[:limit]
    return found


def _among_the_latest(
    tx: Transaction,
    in_queues: Sequence[ColumnElement[bool]],
    state: State | None,
    limit: int,
    before: int,
) -> list[int]:
    """Searches only the latest jobs, which fills a page unless those wanted are rare or old."""
    latest = select(jobs.c.seq, jobs.c.queue_id).where(jobs.c.seq < before)
    if state:
        latest = latest.where(jobs.c.state == state.value)
    glance = latest.order_by(jobs.c.seq.desc()).limit(_GLANCE).subquery()
    page = select(glance.c.seq).where(glance.c.queue_id.in_(select(queues.c.id).where(*in_queues)))
    return list(tx.execute(page.order_by(glance.c.seq.desc()).limit(limit)).scalars())


def _heads(
    tx: Transaction, in_queues: Sequence[ColumnElement[bool]], state: State, limit: int, before: int
) -> list[tuple[int, int]]:
    """The queues whose newest job in a state is newest, each with that job's seq."""
    newest = _OLDER.where(jobs.c.queue_id == queues.c.id).order_by(jobs.c.seq.desc()).limit(1)
    head = newest.scalar_subquery().label("head")
    query = select(head, queues.c.id).where(*in_queues, queues.c[state.value] > 0)
    query = query.order_by(head.desc().nulls_last()).limit(limit)
    rows = tx.execute(query, {"state": state.value, "before": before})
    return [(seq, queue) for seq, queue in rows if seq is not None]
