"""The ledger of all a quota's lanes together, which `overall_limits` are checked against.

Its lock makes the quota's lanes take turns, so it exists only while some process has overall
limits. While it exists, every process charges it, whatever its own configuration says.
"""

from collections.abc import Mapping
from typing import Final

import msgspec
from msgspec import Struct, field
from sqlalchemy import ColumnElement, func, or_, select

from paceline.pacing import Ledger, Policy
from paceline.store.bulk import BulkDelete, BulkUpdate
from paceline.store.lanes.lane import as_json
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import lanes, quotas
from paceline.store.transaction import Transaction

_LOCK: Final = Lookup(
    lambda among: (
        select(quotas)
        .where(among(quotas.c.name, "names"))
        .order_by(quotas.c.name)
        .with_for_update()
    )
)
_SAVE: Final = BulkUpdate(quotas, ("ledger", "name"))
_DROP: Final = BulkDelete(quotas, "name")


class _LedgerOfPace(Struct):
    ledger: Ledger = field(default_factory=Ledger)


_decode_ledger = msgspec.json.Decoder(Ledger).decode
_decode_pace = msgspec.json.Decoder(_LedgerOfPace).decode


class OverallLedgers:
    """Locks the ledgers that some quotas have, and creates those that their policies call for."""

    def __init__(self, tx: Transaction, policies: Mapping[str, Policy], any_stored: bool) -> None:
        self._tx = tx
        rows = _LOCK(tx, {"names": policies}) if any_stored else ()
        limited = {quota for quota, policy in policies.items() if policy.limits}
        if missing := sorted(limited - {row.name for row in rows}):
            tx.insert_missing(quotas, [{"name": quota} for quota in missing])
            rows = _LOCK(tx, {"names": policies})
        if rows:
            tx.tick()
        self.ledgers = {row.name: self._open(*row) for row in rows}
        for quota, ledger in self.ledgers.items():
            ledger.open_windows(policies[quota])

    def save(self) -> None:
        """Deletes a ledger whose windows have all been dropped, since no process uses it."""
        ledgers = self.ledgers.items()
        _SAVE(self._tx, [(as_json(each), quota) for quota, each in ledgers if each.windows])
        _DROP(self._tx, [(quota,) for quota, each in ledgers if not each.windows])

    def _open(self, quota: str, stored: str | None) -> Ledger:
        """A new ledger starts with what the quota's lanes have spent."""
        if stored:
            return _decode_ledger(stored)
        paces = self._tx.execute(select(lanes.c.pace).where(covered(lanes.c.name, quota)))
        return Ledger.combine(_decode_pace(pace).ledger for pace in paces.scalars() if pace)


def covered(column: ColumnElement[str], lane: str) -> ColumnElement[bool]:
    """Matches the lanes that a name stands for. A name with no key covers its whole quota."""
    if "/" in lane:
        return column == lane
    return or_(column == lane, func.substr(column, 1, len(lane) + 1) == f"{lane}/")
