"""The processes of `paceline serve` that share this store."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import delete, insert, select

from paceline.base.timings import STALLED_AFTER_S
from paceline.store.schema.workers import replicas
from paceline.store.transaction import Transaction


class ReplicaState(StrEnum):
    SERVING = "serving"
    PAUSED = "paused"
    DRAINING = "draining"


class Replica(Struct, frozen=True, kw_only=True):
    """One process of `paceline serve`. Times are epoch seconds."""

    name: str
    """Also the `runner` of each call that it made."""
    state: ReplicaState
    version: str
    """Paceline's."""
    in_flight: int
    started_at: float
    seen_at: float


def announce(tx: Transaction, replica: Replica) -> None:
    """Records that a replica is alive, as of now, and forgets those that have gone silent."""
    silent = select(replicas.c.name).where(replicas.c.seen_at < tx.now - STALLED_AFTER_S)
    tx.execute(
        delete(replicas).where(replicas.c.name.in_(silent.with_for_update(skip_locked=True)))
    )
    withdraw(tx, replica.name)
    tx.execute(insert(replicas), asdict(replica) | {"seen_at": tx.now})


def withdraw(tx: Transaction, name: str) -> None:
    tx.execute(delete(replicas).where(replicas.c.name == name))


def live(tx: Transaction) -> list[Replica]:
    fresh = select(replicas).where(replicas.c.seen_at >= tx.now - STALLED_AFTER_S)
    rows = tx.execute(fresh.order_by(replicas.c.started_at, replicas.c.name)).mappings()
    return [Replica(**{**row, "state": ReplicaState(row["state"])}) for row in rows]
