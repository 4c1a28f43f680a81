"""One check for each kind of alert. They read counts and flags, and never walk the jobs.

A check that every survey makes is given its query's rows, so that all share one round trip.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from sqlalchemy import BigInteger, func, select

from paceline.base.timings import WORKER_LOST_AFTER_S
from paceline.jobs.alerts import Alert, Kind, new_alert
from paceline.jobs.membership import WorkerState, unreplaced
from paceline.jobs.rules import Targets
from paceline.schedules.firings import FiringState
from paceline.store.lanes.lane import Lane
from paceline.store.schedules.definitions import PRESENT
from paceline.store.schema.jobs import lanes, queues
from paceline.store.schema.schedules import schedules
from paceline.store.schema.workers import workers
from paceline.store.together import Rows
from paceline.store.transaction import Transaction
from paceline.store.workers.groups import MEMBERS, as_members, is_due, members

HELD_FOR_S: Final = 10.0
"""A shorter hold is a blip that the lane's own probes deal with."""
_LOST_FOR_AT_LEAST_S: Final = 5.0
"""A lost worker is reported for this long, even if it was replaced before anyone noticed."""
_MOST_LOOKED_AT: Final = 500

_LOST: Final = select(workers.c.group_name).where(workers.c.state == WorkerState.LOST.value)
GROUPS_WITH_LOST: Final = MEMBERS.where(workers.c.group_name.in_(_LOST.correlate(None)))
FAILING: Final = (
    select(*schedules.c["name", "target", "cause"])
    .where(schedules.c.outcome.in_([FiringState.FAILED.value, FiringState.BLOCKED.value]))
    .where(PRESENT, schedules.c.enabled, ~schedules.c.paused)
    .order_by(schedules.c.name)
    .limit(_MOST_LOOKED_AT)
)
HELD: Final = (
    select(lanes, func.min(queues.c.target).label("target"))
    .join(queues, queues.c.lane == lanes.c.name)
    .where(lanes.c.held, queues.c.waiting + queues.c.running > 0, ~queues.c.private)
    .group_by(lanes.c.name)
    .order_by(lanes.c.name)
    .limit(_MOST_LOOKED_AT)
)
DEAD: Final = (
    select(queues.c.target, func.sum(queues.c.dead).cast(BigInteger))
    .where(queues.c.dead > 0, ~queues.c.private)
    .group_by(queues.c.target)
)

DeadLetterMarks = dict[str, tuple[int, float]]
"""By target: how many dead letters it has, and when that number last grew."""


def lost_workers(rows: Rows, now: float) -> Iterator[Alert]:
    everyone = as_members(rows)
    fresh = [m for m in everyone if (m.lost_at or 0) > now - _LOST_FOR_AT_LEAST_S]
    for lost in (*unreplaced(everyone), *fresh):
        subject = f"{lost.group}/{lost.name}"
        yield new_alert(Kind.WORKER_LOST, subject, now, group=lost.group, worker=lost.name)


def empty_groups(tx: Transaction, targets: Targets) -> Iterator[Alert]:
    if not (group_of := {name: t.group for name, t in targets.items() if t.group}):
        return
    wanting = select(queues.c.target).where(is_due(tx.now), queues.c.waiting > 0).distinct()
    if not (waiting := tx.execute(wanting.where(queues.c.target.in_(group_of))).scalars().all()):
        return
    # A worker that has only just stopped still counts, which allows for a restart.
    about = (workers.c.state == WorkerState.LIVE.value) | (
        workers.c.seen_at > tx.now - WORKER_LOST_AFTER_S
    )
    served = {(member.group, task) for member in members(tx, about) for task in member.tasks}
    stranded = defaultdict(list)
    for task in sorted(waiting):
        if (group_of[task], task) not in served:
            stranded[group_of[task]].append(task)
    for group, tasks in stranded.items():
        yield new_alert(Kind.GROUP_EMPTY, group, tx.now, group=group, tasks=", ".join(tasks[:10]))


def failing_schedules(rows: Rows, now: float) -> Iterator[Alert]:
    for name, target, cause in rows:
        yield new_alert(Kind.SCHEDULE_FAILING, name, now, target=target, cause=cause or "failed")


def held_lanes(rows: Rows, now: float) -> Iterator[Alert]:
    for row in rows:
        pace = Lane(row).pace
        if (hold := pace.hold) and pace.held_since(hold) < now - HELD_FOR_S:
            yield new_alert(Kind.LANE_HELD, row.name, now, target=row.target, cause=hold.reason)


def current_marks(rows: Rows, stored: DeadLetterMarks, now: float) -> DeadLetterMarks:
    marks = {}
    for target, dead in rows:
        before, grew_at = stored.get(target, (0, 0.0))
        marks[target] = dead, now if dead > before else grew_at
    return marks


def growing_dead_letters(marks: DeadLetterMarks, quiet_s: float, now: float) -> Iterator[Alert]:
    for target, (dead, grew_at) in marks.items():
        if grew_at > now - quiet_s:
            subject = target or "unreadable messages"
            yield new_alert(Kind.DEAD_LETTERS, subject, now, target=target, dead=dead)
