"""The keys that are paused in every quota, including those in which they have no lane yet."""

from collections.abc import Collection
from typing import Final

from sqlalchemy import delete, select, text

from paceline.store.schema.jobs import lanes
from paceline.store.schema.keys import KeyOf, paused_keys
from paceline.store.transaction import Transaction

OF_PAUSED_KEY: Final = KeyOf(lanes.c.name).in_(select(paused_keys.c.key))
_LOCK: Final = text(f"LOCK TABLE {paused_keys.name} IN EXCLUSIVE MODE")


def among(tx: Transaction, keys: Collection[str]) -> set[str]:
    """For lanes that are being created. FOR SHARE makes `mark` wait until they exist."""
    query = select(paused_keys).where(paused_keys.c.key.in_(keys)).with_for_update(read=True)
    return set(tx.execute(query).scalars()) if keys else set()


def mark(tx: Transaction, key: str, paused: bool) -> bool:
    """Decides how the key's future lanes start. Returns whether it had been paused."""
    if tx.on_postgres:
        tx.execute(_LOCK)
    was_paused = tx.execute(delete(paused_keys).where(paused_keys.c.key == key)).rowcount
    if paused:
        tx.insert_missing(paused_keys, [{"key": key}])
    return bool(was_paused)
