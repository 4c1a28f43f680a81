"""The ledger of all a quota's lanes together, which `overall_limits` are checked against.

Its lock makes the quota's lanes take turns, so it exists only while some process has overall
limits. While it exists, every process charges it, whatever its own configuration says.
"""

from typing import Final

import msgspec
from msgspec import Struct, field
from sqlalchemy import ColumnElement, bindparam, delete, func, or_, select, update

from paceline.pacing import Ledger, Policy
from paceline.store.database import Transaction
from paceline.store.schema.jobs import lanes, quotas

_NAMED: Final = quotas.c.name == bindparam("quota")
_LOCK: Final = select(quotas.c.ledger).where(_NAMED).with_for_update()
_SAVE: Final = update(quotas).where(_NAMED)


class _LedgerOfPace(Struct):
    ledger: Ledger = field(default_factory=Ledger)


_decode_ledger = msgspec.json.Decoder(Ledger).decode
_decode_pace = msgspec.json.Decoder(_LedgerOfPace).decode


def lock(tx: Transaction, quota: str, policy: Policy) -> Ledger | None:
    """Locks and returns the quota's ledger, if there is one.

    If `policy` has limits and there is none, it is created with what the lanes have spent.
    """
    if (row := tx.execute(_LOCK, {"quota": quota}).first()) is None:
        if not policy.limits:
            return None
        tx.insert_missing(quotas, [{"name": quota}])
        row = tx.execute(_LOCK, {"quota": quota}).one()
    tx.tick()
    if row.ledger:
        ledger = _decode_ledger(row.ledger)
    else:
        paces = tx.execute(select(lanes.c.pace).where(covered(lanes.c.name, quota))).scalars()
        ledger = Ledger.combine(_decode_pace(pace).ledger for pace in paces if pace)
    ledger.open_windows(policy)
    return ledger


def save(tx: Transaction, quota: str, ledger: Ledger) -> None:
    """Deletes a ledger whose windows have all been dropped, since no process has a use for it."""
    if ledger.windows:
        tx.execute(_SAVE, {"quota": quota, "ledger": msgspec.json.encode(ledger).decode()})
    else:
        tx.execute(delete(quotas).where(_NAMED), {"quota": quota})


def covered(column: ColumnElement[str], lane: str) -> ColumnElement[bool]:
    """Matches the lanes that a name stands for. A name with no key covers its whole quota."""
    if "/" in lane:
        return column == lane
    return or_(column == lane, func.substr(column, 1, len(lane) + 1) == f"{lane}/")
