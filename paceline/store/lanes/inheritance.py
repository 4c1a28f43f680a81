"""A new key's lane starts with what an operator has set for its whole quota."""

from collections.abc import Sequence
from typing import Final

from sqlalchemy import case, func, select

from paceline.jobs.submission import split_lane
from paceline.store.database import Transaction
from paceline.store.schema.jobs import lanes

INHERITED_PAUSE: Final = func.coalesce(lanes.c.keys_paused, lanes.c.paused)
INHERITED_LIMITS: Final = case(
    (lanes.c.keys_paused.is_(None), lanes.c.limits), else_=lanes.c.keys_limits
)


def create_lanes(tx: Transaction, names: Sequence[str]) -> None:
    """Creates the missing lanes, copying the settings of their quota's lane that has no key."""
    quota_of = {name: split_lane(name)[0] for name in names}
    # The shared lock keeps a pause from passing over a lane that is being created.
    query = select(lanes.c.name, INHERITED_PAUSE, INHERITED_LIMITS).with_for_update(read=True)
    rows = tx.execute(query.where(lanes.c.name.in_(set(quota_of.values()))))
    settings = {name: {"paused": paused, "limits": limits} for name, paused, limits in rows}
    unset = {"paused": False, "limits": None}
    tx.insert_missing(lanes, [{"name": n, **settings.get(quota_of[n], unset)} for n in names])
