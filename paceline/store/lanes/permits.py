"""The rows of the calls in flight.

A permit has a row from when it is granted until it is settled or expires, so the calls in flight
can be counted whatever they carry.
"""

import secrets
from collections.abc import Collection, Sequence
from typing import Final, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import bindparam, select, update

from paceline.base.timings import LEASE_S
from paceline.pacing import Permit
from paceline.pacing.shared_ramp import Host, in_ms
from paceline.store.bulk import BulkDelete, BulkInsert
from paceline.store.lanes.lane import as_json
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import permits
from paceline.store.transaction import Transaction


class PermitRow(NamedTuple):
    lane: str
    token: str
    jobs: int
    """How many jobs the call carries. 0 for a live call."""
    expires_at: float
    permit: str
    host: str | None


OF_LANES: Final = Lookup(
    lambda among: select(*permits.c[PermitRow._fields]).where(among(permits.c.lane, "lanes"))
)
_ADD: Final = BulkInsert(permits, (*PermitRow._fields, "started_ms"))
_DROP: Final = BulkDelete(permits, "token")
_RENEWABLE: Final = select(permits.c.token).where(
    permits.c.token.in_(bindparam("tokens", expanding=True))
)
_RENEW: Final = (
    update(permits)
    .where(permits.c.token.in_(_RENEWABLE.with_for_update(skip_locked=True)))
    .values(expires_at=bindparam("until"))
)

decode_permit = msgspec.json.Decoder(Permit).decode


def renew(tx: Transaction, tokens: Collection[str]) -> None:
    """Takes no lane's lock. A permit that is locked is being settled, and is passed over."""
    tx.execute(_RENEW, {"tokens": list(tokens), "until": tx.now + LEASE_S})


class PermitChanges:
    """The permits that one transaction grants and ends."""

    def __init__(self) -> None:
        self._added: list[tuple[str, str, int, Permit, Host | None]] = []
        self._dropped: list[tuple[str]] = []

    def add(self, lane: str, granted: Sequence[Permit], jobs: int, host: Host | None) -> list[str]:
        """Returns their tokens. Each call carries `jobs` jobs, and counts in the `host`'s ramp."""
        prefix = secrets.token_hex(8)
        tokens = [f"{prefix}{index:x}" for index in range(len(granted))]
        for token, permit in zip(tokens, granted, strict=True):
            self._added.append((lane, token, jobs, permit, host))
            if host:
                host.start(permit.at)
        return tokens

    def drop(self, token: str) -> None:
        self._dropped.append((token,))

    def save(self, tx: Transaction) -> None:
        rows = []
        for lane, token, jobs, permit, host in self._added:
            stored = as_json(replace(permit, at_host=host.in_flight) if host else permit)
            at_host = (host.name, in_ms(permit.at)) if host else (None, None)
            rows.append((lane, token, jobs, permit.at + LEASE_S, stored, *at_host))
        _DROP(tx, self._dropped)
        _ADD(tx, rows)
