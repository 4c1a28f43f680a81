"""Named leases, by which instances take turns. A row's time is when its turn ends."""

from typing import Final

from sqlalchemy import delete, update

from paceline.store.database import Database
from paceline.store.schema.jobs import heartbeats
from paceline.store.transaction import Transaction

_PREFIX: Final = "turn/"


class StoreTurns:
    """The `Turns` of `calls.credentials`. The time at which a turn ends identifies its holder."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def take(self, name: str, for_s: float) -> float | None:
        return self._db.write(_take, _PREFIX + name, for_s)

    def give_back(self, name: str, ends_at: float) -> None:
        own = heartbeats.c.name == _PREFIX + name, heartbeats.c.at == ends_at
        self._db.write(lambda tx: tx.execute(delete(heartbeats).where(*own)))


def delete_ended(tx: Transaction) -> None:
    """Deletes the turns that were never given back."""
    ended = heartbeats.c.name.startswith(_PREFIX), heartbeats.c.at <= tx.now
    tx.execute(delete(heartbeats).where(*ended))


def _take(tx: Transaction, name: str, for_s: float) -> float | None:
    tx.insert_missing(heartbeats, [{"name": name, "at": 0.0}])
    free = update(heartbeats).where(heartbeats.c.name == name, heartbeats.c.at <= tx.now)
    ends_at = tx.now + for_s
    return ends_at if tx.execute(free.values(at=ends_at)).rowcount else None
