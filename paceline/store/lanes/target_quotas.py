"""The quota that each target has in the store, which binds processes whose files disagree.

It is kept as a heartbeat named `quota/QUOTA/TARGET`, which the processes that agree with it renew.
A target has at most one. Neither name can hold a slash.
"""

from collections.abc import Collection, Mapping
from typing import Final, NamedTuple

from sqlalchemy import bindparam, delete, func, select, update

from paceline.base.chunking import BATCH, chunks
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import heartbeats
from paceline.store.schema.keys import KeyOf
from paceline.store.together import Query, Rows
from paceline.store.transaction import Transaction

_PREFIX: Final = "quota/"
_LOCK_NAME: Final = "quota lock"
_TARGET: Final = KeyOf(func.substr(heartbeats.c.name, len(_PREFIX) + 1))
_ALL: Final = select(heartbeats).where(func.substr(heartbeats.c.name, 1, len(_PREFIX)) == _PREFIX)
_OF_TARGETS: Final = Lookup(lambda among: _ALL.where(among(_TARGET, "targets")))
_NAMED: Final = heartbeats.c.name.in_(bindparam("names", expanding=True))


class Recorded(NamedTuple):
    quota: str
    confirmed_at: float


def query(targets: Collection[str]) -> Query:
    """`quotas_in` takes its result."""
    return _OF_TARGETS.query({"targets": targets})


def quotas_in(rows: Rows) -> dict[str, str]:
    return {target: recorded.quota for target, recorded in _by_target(rows).items()}


def of(tx: Transaction, targets: Collection[str]) -> dict[str, str]:
    """By target. One that no maintenance loop has served yet is left out."""
    return quotas_in(*tx.together(query(targets))) if targets else {}


def lock(tx: Transaction) -> dict[str, Recorded]:
    """Returns every target's record, and keeps other transactions from changing any."""
    tx.insert_missing(heartbeats, [{"name": _LOCK_NAME, "at": tx.now}])
    tx.execute(update(heartbeats).where(heartbeats.c.name == _LOCK_NAME).values(at=tx.now))
    return _by_target(tx.execute(_ALL).all())


def confirm(tx: Transaction, quotas: Mapping[str, str], recorded: Mapping[str, Recorded]) -> None:
    """Gives targets these quotas as of now. `recorded` is what `lock` returned."""
    former = [_name(target, recorded[target].quota) for target in quotas if target in recorded]
    for names in chunks(former, BATCH):
        tx.execute(delete(heartbeats).where(_NAMED), {"names": names})
    tx.insert_missing(heartbeats, [{"name": _name(*each), "at": tx.now} for each in quotas.items()])


def _name(target: str, quota: str) -> str:
    return f"{_PREFIX}{quota}/{target}"


def _by_target(rows: Rows) -> dict[str, Recorded]:
    parts = ((name.split("/"), at) for name, at in rows)
    return {target: Recorded(quota, at) for (_, quota, target), at in parts}
