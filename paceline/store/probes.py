"""Notes of how far each of a deploy's probes has come. They are kept for an hour."""

from typing import Final

from sqlalchemy import delete, select

from paceline.store.schema.jobs import heartbeats
from paceline.store.transaction import Transaction

_PREFIX: Final = "probe/"
_KEEP_S: Final = 3600


def note(tx: Transaction, probe_id: str, topic: str) -> None:
    old = heartbeats.c.name.startswith(_PREFIX), heartbeats.c.at < tx.now - _KEEP_S
    tx.execute(delete(heartbeats).where(*old))
    tx.insert_missing(heartbeats, [{"name": f"{_PREFIX}{probe_id}/{topic}", "at": tx.now}])


def arrivals(tx: Transaction, probe_id: str) -> set[str]:
    """The topics from which the probe has arrived."""
    prefix = f"{_PREFIX}{probe_id}/"
    names = tx.execute(select(heartbeats.c.name).where(heartbeats.c.name.startswith(prefix)))
    return {name.removeprefix(prefix) for name in names.scalars()}
