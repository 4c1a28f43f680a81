"""A new key's lane starts with what an operator has set for its whole quota."""

from collections.abc import Sequence

from sqlalchemy import select

from paceline.jobs.submission import split_lane
from paceline.store.database import Transaction
from paceline.store.schema.jobs import lanes


def create_lanes(tx: Transaction, names: Sequence[str]) -> None:
    """Creates the missing lanes, copying the settings of their quota's lane that has no key."""
    quota_of = {name: split_lane(name)[0] for name in names}
    # The shared lock keeps a pause from passing over a lane that is being created.
    query = select(*lanes.c["name", "paused", "limits"]).with_for_update(read=True)
    rows = tx.execute(query.where(lanes.c.name.in_(set(quota_of.values()))))
    settings = {row.name: {"paused": row.paused, "limits": row.limits} for row in rows}
    unset = {"paused": False, "limits": None}
    tx.insert_missing(lanes, [{"name": n, **settings.get(quota_of[n], unset)} for n in names])
