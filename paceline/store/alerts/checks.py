"""One check for each kind of alert. They read counts and flags, and never walk the jobs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from sqlalchemy import BigInteger, func, select

from paceline.base.timings import WORKER_LOST_AFTER_S
from paceline.jobs.alerts import Alert, Kind, new_alert
from paceline.jobs.membership import WorkerState, unreplaced
from paceline.jobs.rules import Targets
from paceline.store.lanes.lane import Lane
from paceline.store.schedules.definitions import failing
from paceline.store.schema.jobs import lanes, queues
from paceline.store.schema.workers import dead_letter_marks, workers
from paceline.store.transaction import Transaction
from paceline.store.workers.groups import is_due, members

HELD_FOR_S: Final = 10.0
"""A shorter hold is a blip that the lane's own probes deal with."""
_LOST_FOR_AT_LEAST_S: Final = 5.0
"""A lost worker is reported for this long, even if it was replaced before anyone noticed."""
_MOST_LOOKED_AT: Final = 500

_HELD: Final = (
    select(lanes, func.min(queues.c.target).label("target"))
    .join(queues, queues.c.lane == lanes.c.name)
    .where(lanes.c.held, queues.c.waiting + queues.c.running > 0, ~queues.c.private)
    .group_by(lanes.c.name)
    .order_by(lanes.c.name)
    .limit(_MOST_LOOKED_AT)
)
_DEAD: Final = (
    select(queues.c.target, func.sum(queues.c.dead).cast(BigInteger))
    .where(queues.c.dead > 0, ~queues.c.private)
    .group_by(queues.c.target)
)

DeadLetterMarks = dict[str, tuple[int, float]]
"""By target: how many dead letters it has, and when that number last grew."""


def lost_workers(tx: Transaction) -> Iterator[Alert]:
    groups_with_lost = select(workers.c.group_name).where(workers.c.state == WorkerState.LOST.value)
    everyone = members(tx, workers.c.group_name.in_(groups_with_lost.correlate(None)))
    fresh = [m for m in everyone if (m.lost_at or 0) > tx.now - _LOST_FOR_AT_LEAST_S]
    for lost in (*unreplaced(everyone), *fresh):
        subject = f"{lost.group}/{lost.name}"
        yield new_alert(Kind.WORKER_LOST, subject, tx.now, group=lost.group, worker=lost.name)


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


def failing_schedules(tx: Transaction) -> Iterator[Alert]:
    for name, target, cause in failing(tx, _MOST_LOOKED_AT):
        yield new_alert(Kind.SCHEDULE_FAILING, name, tx.now, target=target, cause=cause)


def held_lanes(tx: Transaction) -> Iterator[Alert]:
    for row in tx.execute(_HELD).all():
        pace = Lane(row).pace
        if (hold := pace.hold) and pace.held_since(hold) < tx.now - HELD_FOR_S:
            yield new_alert(Kind.LANE_HELD, row.name, tx.now, target=row.target, cause=hold.reason)


def stored_marks(tx: Transaction) -> DeadLetterMarks:
    return {target: (dead, at) for target, dead, at in tx.execute(select(dead_letter_marks))}


def current_marks(tx: Transaction, stored: DeadLetterMarks) -> DeadLetterMarks:
    marks = {}
    for target, dead in tx.execute(_DEAD):
        before, grew_at = stored.get(target, (0, 0.0))
        marks[target] = dead, tx.now if dead > before else grew_at
    return marks


def growing_dead_letters(marks: DeadLetterMarks, quiet_s: float, now: float) -> Iterator[Alert]:
    for target, (dead, grew_at) in marks.items():
        if grew_at > now - quiet_s:
            subject = target or "unreadable messages"
            yield new_alert(Kind.DEAD_LETTERS, subject, now, target=target, dead=dead)
