"""What the lanes of many keys share: a hold for each credential and host, and a ramp for each host.

These are read without a lock, so that the keys' claims need not take turns. Two instances can
therefore each send the same probe, or fill the same room in a ramp. The calls in flight are
counted from their permits, so such an excess does not add up.
"""

from collections.abc import Collection
from typing import Final

import msgspec
from sqlalchemy import Text, bindparam, cast, func, select, update

from paceline.pacing.shared_hold import SharedHold
from paceline.pacing.shared_ramp import Host, SharedRamp
from paceline.store.bulk import BulkUpdateUnlessLocked
from paceline.store.lanes.lane import as_json
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import permits, shared_holds
from paceline.store.transaction import Transaction

_STARTS: Final = select(func.aggregate_strings(cast(permits.c.started_ms, Text), ",")).where(
    permits.c.host == shared_holds.c.name
)
_READ_HOLDS: Final = Lookup(
    lambda among: select(*shared_holds.c["name", "state"]).where(
        among(shared_holds.c.name, "names")
    )
)
_READ_WITH_RAMPS: Final = Lookup(
    lambda among: select(
        *shared_holds.c["name", "state", "ramp"], _STARTS.scalar_subquery().label("starts")
    ).where(among(shared_holds.c.name, "names"))
)
_SAVE_HOLD: Final = update(shared_holds).where(shared_holds.c.name == bindparam("hold"))
_SAVE_RAMPS: Final = BulkUpdateUnlessLocked(shared_holds, ("ramp", "name"))

_decode_hold = msgspec.json.Decoder(SharedHold).decode
_decode_ramp = msgspec.json.Decoder(SharedRamp).decode


class Sharing:
    """Reads the state of some credentials and hosts, by the names that `JobRules.shared` gives."""

    def __init__(self, tx: Transaction, names: Collection[str], *, ramps: bool) -> None:
        self._tx, self._ramps = tx, ramps
        read = _READ_WITH_RAMPS if ramps else _READ_HOLDS
        rows = read(tx, {"names": names}) if names else ()
        if missing := sorted(set(names) - {row.name for row in rows}):
            tx.insert_missing(shared_holds, [{"name": name, "state": "{}"} for name in missing])
            rows = read(tx, {"names": names})
        self._stored = {row.name: row for row in rows}
        self.holds = {row.name: _decode_hold(row.state) for row in rows}
        self._hosts: dict[str, Host] = {}

    def host(self, name: str) -> Host | None:
        """None if the ramps were not read."""
        if not self._ramps:
            return None
        if name not in self._hosts:
            row = self._stored[name]
            starts = msgspec.json.decode(f"[{row.starts or ''}]")
            self._hosts[name] = Host(name, _decode_ramp(row.ramp or "{}"), starts)
        return self._hosts[name]

    def save(self) -> None:
        for name, hold in self.holds.items():
            if (state := as_json(hold)) != self._stored[name].state:
                self._tx.execute(_SAVE_HOLD, {"hold": name, "state": state})
        ramps = ((as_json(host.ramp), name) for name, host in self._hosts.items())
        changed = [(ramp, name) for ramp, name in ramps if ramp != self._stored[name].ramp]
        _SAVE_RAMPS(self._tx, changed)
