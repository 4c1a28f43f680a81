"""When keys were erased, which keeps out the jobs that were on their way to the store just then."""

from collections.abc import Sequence
from typing import Final

from sqlalchemy import bindparam, delete, insert, select, text

from paceline.jobs.payloads import short_hash
from paceline.jobs.submission import NewJob
from paceline.store.schema.submitting import erased_keys
from paceline.store.transaction import Transaction

# FOR SHARE takes a lock on the table that `lock` waits for, even where no row matches.
_ERASED: Final = (
    select(erased_keys)
    .where(erased_keys.c.hash.in_(bindparam("hashes", expanding=True)))
    .with_for_update(read=True)
)
_SINCE: Final = select(erased_keys).where(erased_keys.c.erased_at > bindparam("since"))
_LOCK: Final = text(f"LOCK TABLE {erased_keys.name} IN EXCLUSIVE MODE")


def hash_of(name: str) -> str:
    """What is kept in place of an erased key, or of its lane's name."""
    return short_hash(name.encode())


def too_late(tx: Transaction, batch: Sequence[NewJob]) -> set[int]:
    """The positions of the jobs that were submitted before their key was last erased."""
    return erased_after(tx, [(job.key, job.submitted_at) for job in batch])


def erased_after(tx: Transaction, keys: Sequence[tuple[str, float | None]]) -> set[int]:
    """The positions of the keys that were last erased after the times beside them."""
    travelled = {
        position: (hash_of(key), at) for position, (key, at) in enumerate(keys) if key and at
    }
    if not travelled:
        return set()
    hashes = list({key for key, _ in travelled.values()})
    erased_at = dict(tx.execute(_ERASED, {"hashes": hashes}).all())
    return {position for position, (key, at) in travelled.items() if at <= erased_at.get(key, 0)}


def lock(tx: Transaction) -> None:
    """Waits for the jobs that have passed `too_late` to be recorded, and holds up any others."""
    if tx.on_postgres:
        tx.execute(_LOCK)


def note(tx: Transaction, key: str) -> None:
    tx.tick()
    tx.execute(delete(erased_keys).where(erased_keys.c.hash == hash_of(key)))
    tx.execute(insert(erased_keys).values(hash=hash_of(key), erased_at=tx.now))


def since(tx: Transaction, time: float) -> dict[str, float]:
    """When each key that was erased after `time` was erased, by its hash."""
    return dict(tx.execute(_SINCE, {"since": time}).all())
