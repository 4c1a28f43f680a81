"""Messages that wait for a deployment which knows their target or their version."""

from collections.abc import Collection, Sequence
from typing import Final

import msgspec
from msgspec import Struct
from sqlalchemy import delete, func, or_, select

from paceline.store.bulk import within_budget
from paceline.store.schema.jobs import parked
from paceline.store.transaction import Transaction

PARKING_S: Final = 15 * 60
_BATCH: Final = 100


class Parked(Struct, frozen=True):
    id: str
    needs: str
    reason: str
    attributes: dict[str, str]
    data: bytes


def park(tx: Transaction, messages: Sequence[Parked]) -> None:
    rows = [
        {
            "id": message.id,
            "needs": message.needs,
            "reason": message.reason,
            "parked_at": tx.now,
            "attributes": msgspec.json.encode(message.attributes).decode(),
            "data": message.data,
        }
        for message in messages
    ]
    tx.insert_missing(parked, rows)


def ready(tx: Transaction, have: Collection[str]) -> list[Parked]:
    """Returns a batch of the messages that can be read now, or have waited PARKING_S."""
    expired = parked.c.parked_at < tx.now - PARKING_S
    sizes = select(parked.c.id, func.length(parked.c.data))
    found = dict(
        tx.execute(sizes.where(or_(parked.c.needs.in_(have), expired)).limit(_BATCH)).all()
    )
    if not found:
        return []
    ids = list(found)[: within_budget(list(found.values()))]
    return [
        Parked(row.id, row.needs, row.reason, msgspec.json.decode(row.attributes), row.data)
        for row in tx.execute(select(parked).where(parked.c.id.in_(ids)))
    ]


def remove(tx: Transaction, ids: Collection[str]) -> None:
    tx.execute(delete(parked).where(parked.c.id.in_(ids)))


def count_by_reason(tx: Transaction) -> dict[str, int]:
    rows = tx.execute(select(parked.c.reason, func.count()).group_by(parked.c.reason).limit(20))
    return dict(rows.all())
