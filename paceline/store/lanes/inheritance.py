"""A new key's lane starts with what an operator has set for its whole quota, or for the key.

If the key was erased, the lane also starts with the quota that it had spent.
"""

from collections.abc import Sequence
from typing import Final

from msgspec import json
from sqlalchemy import case, delete, func, select

from paceline.jobs.submission import split_lane
from paceline.pacing import Pace
from paceline.store.jobs.erased import hash_of
from paceline.store.lanes import paused_keys
from paceline.store.schema.jobs import lanes
from paceline.store.schema.submitting import erased_lanes
from paceline.store.transaction import Transaction

INHERITED_PAUSE: Final = func.coalesce(lanes.c.keys_paused, lanes.c.paused)
INHERITED_LIMITS: Final = case(
    (lanes.c.keys_paused.is_(None), lanes.c.limits), else_=lanes.c.keys_limits
)
KEPT_FOR_KEYS: Final = {"keys_paused": INHERITED_PAUSE, "keys_limits": INHERITED_LIMITS}
"""Set before a change to the lane with no key, which must not reach the keys yet to come."""
_SPENT: Final = ("ledger", "reported", "learned", "paused_until", "serial")
"""The parts of a lane's pace that say how much of its quota is left."""


def create_lanes(tx: Transaction, names: Sequence[str]) -> None:
    """Creates the missing lanes, copying the settings of their quota's lane that has no key."""
    quota_of = {name: split_lane(name)[0] for name in names}
    key_of = {name: key for name in names if (key := split_lane(name)[1])}
    stopped = paused_keys.among(tx, set(key_of.values()))
    # The shared lock keeps a pause from passing over a lane that is being created.
    query = select(lanes.c.name, INHERITED_PAUSE, INHERITED_LIMITS).with_for_update(read=True)
    rows = tx.execute(query.where(lanes.c.name.in_(set(quota_of.values()))))
    settings = {name: {"paused": paused, "limits": limits} for name, paused, limits in rows}
    unset = {"paused": False, "limits": None}
    spent = _take_spent_quota(tx, list(key_of))
    new = [{"name": n, "pace": spent.get(n), **settings.get(quota_of[n], unset)} for n in names]
    for lane in new:
        lane["paused"] |= key_of.get(lane["name"]) in stopped
    tx.insert_missing(lanes, new)


def keep_spent_quota(tx: Transaction, names: Sequence[str]) -> None:
    """For locked lanes that are about to be erased. It keeps numbers, and none of their words."""
    for name, stored in tx.execute(
        select(*lanes.c["name", "pace"]).where(lanes.c.name.in_(names))
    ).all():
        pace = json.decode(stored or "{}", type=Pace)
        kept = Pace(**{field: getattr(pace, field) for field in _SPENT})
        tx.execute(delete(erased_lanes).where(erased_lanes.c.hash == hash_of(name)))
        tx.insert_missing(
            erased_lanes, [{"hash": hash_of(name), "pace": json.encode(kept).decode()}]
        )


def _take_spent_quota(tx: Transaction, names: Sequence[str]) -> dict[str, str]:
    if not (by_hash := {hash_of(name): name for name in names}):
        return {}
    taken = delete(erased_lanes).where(erased_lanes.c.hash.in_(by_hash)).returning(*erased_lanes.c)
    return {by_hash[row.hash]: row.pace for row in tx.execute(taken)}
