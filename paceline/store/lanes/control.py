"""What an operator can do to lanes: pause and resume them, and change their limits."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, func, or_, select, update

from paceline.jobs import lifecycle
from paceline.pacing import Limit
from paceline.store.database import Transaction
from paceline.store.jobs.changes import SELECT_QUEUES, Changes
from paceline.store.lanes.inheritance import create_lanes
from paceline.store.lanes.lane import Lane, as_json
from paceline.store.schema.jobs import lanes, queues


def set_paused(tx: Transaction, lane: str, paused: bool) -> None:
    """Resuming also has a held lane try again at once."""
    with Changes(tx) as changes:
        rows = _set(changes, lane, paused=paused)
        if not paused:
            for state in (Lane(row) for row in rows if row.held):
                state.pace.clear_hold()
                state.save(tx)


def set_limits(tx: Transaction, lane: str, limits: Sequence[Limit] | None) -> None:
    """None returns the lane to its configured limits."""
    with Changes(tx) as changes:
        _set(changes, lane, limits=None if limits is None else as_json(limits))


def has_lane(tx: Transaction, lane: str) -> bool:
    return bool(tx.execute(select(lanes.c.name).where(_covered(lanes.c.name, lane))).first())


def _covered(column: ColumnElement[str], lane: str) -> ColumnElement[bool]:
    """A name with no key stands for every lane of its quota."""
    if "/" in lane:
        return column == lane
    return or_(column == lane, func.substr(column, 1, len(lane) + 1) == f"{lane}/")


def _set(changes: Changes, name: str, **values: Any) -> Sequence[Row[*tuple[Any, ...]]]:
    tx = changes.tx
    create_lanes(tx, [name])
    changes.lock_lanes([name])  # First, so that no lane is created between here and the update.
    covered = _covered(lanes.c.name, name)
    rows = tx.execute(select(lanes).where(covered).order_by(lanes.c.name).with_for_update()).all()
    tx.execute(update(lanes).where(covered).values(values))
    backlog = SELECT_QUEUES.where(_covered(queues.c.lane, name), queues.c.waiting > 0)
    for queue in changes.track(tx.execute(backlog)):
        queue.wake(lifecycle.READY, tx.now)
    return rows
