"""When a lane will next call, and when it will be done."""

from collections.abc import Collection, Sequence
from typing import Final, NamedTuple

from sqlalchemy import ColumnElement, bindparam, select

from paceline.jobs.lifecycle import READY
from paceline.pacing import Cost
from paceline.store.database import Transaction
from paceline.store.lanes.lane import Lane
from paceline.store.schema.jobs import jobs, queues

_TIMED: Final = select(jobs.c.wake_at).where(
    jobs.c.queue_id == queues.c.id, jobs.c.wake_at.is_not(None)
)
_FIRST: Final = _TIMED.order_by(jobs.c.wake_at).limit(1)
_LINES: Final = select(
    *queues.c["lane", "run", "private", "waiting"],
    _FIRST.scalar_subquery(),
    _FIRST.with_only_columns(jobs.c.calls).scalar_subquery(),
    _TIMED.order_by(jobs.c.wake_at.desc()).limit(1).scalar_subquery(),
).where(queues.c.lane.in_(bindparam("lanes", expanding=True)), queues.c.waiting > 0)


class Line(NamedTuple):
    """The waiting jobs of a lane, less those of interrupted runs, which nothing will call."""

    waiting: int = 0
    first_at: float = READY
    """When the first of them may start."""
    last_at: float = READY
    retrying: bool = False
    """None is ready, and the first is backing off from a fault."""


class Outlook(NamedTuple):
    next_call_s: float | None = None
    remaining_s: float | None = None
    retrying: bool = False


def read_lines(
    tx: Transaction,
    lanes: Collection[str],
    where: Sequence[ColumnElement[bool]],
    attended: Collection[str],
) -> dict[str, Line]:
    """Reads each lane's line from the queues in `where`. `attended` runs have an owner present."""
    lines: dict[str, Line] = {}
    rows = tx.execute(_LINES.where(*where), {"lanes": list(lanes)})
    for lane, run, private, waiting, first_at, calls, last_at in rows:
        if private and run not in attended:
            continue
        own = Line(waiting, first_at or READY, last_at or READY, bool(first_at and calls))
        if other := lines.get(lane):
            sooner = min(own, other, key=lambda line: line.first_at)
            own = sooner._replace(
                waiting=waiting + other.waiting, last_at=max(own.last_at, other.last_at)
            )
        lines[lane] = own
    return lines


def outlook(lane: Lane, line: Line, running: int, pace_per_s: float, now: float) -> Outlook:
    if lane.paused or not line.waiting:
        return Outlook()
    forecast = lane.pace.forecast(lane.policy, [Cost()], running, now)
    next_call_s = 0.0 if forecast.count else forecast.next_at and forecast.next_at - now
    if line.first_at > now:
        next_call_s = max(next_call_s or 0.0, line.first_at - now)
    if lane.pace.hold or line.retrying:  # Nobody can tell how many more tries it will take.
        return Outlook(next_call_s, None, retrying=True)
    remaining_s = lane.pace.seconds_for(lane.policy, line.waiting, now)
    if pace_per_s and (remaining_s is None or not next_call_s):
        # The limit is not what holds it back, so the pace so far is the better guide.
        remaining_s = max(remaining_s or 0.0, line.waiting / pace_per_s)
    if line.last_at > now:
        remaining_s = max(remaining_s or 0.0, line.last_at - now)
    return Outlook(next_call_s, remaining_s)
