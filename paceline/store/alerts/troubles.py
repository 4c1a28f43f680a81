"""Looks for each kind of trouble. It reads counts and flags, and never walks the jobs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from sqlalchemy import BigInteger, func, select

from paceline.base.timings import WORKER_LOST_AFTER_S
from paceline.config.file import Config
from paceline.jobs.alerts import Alert, Kind
from paceline.jobs.membership import WorkerState, unreplaced
from paceline.store.database import Transaction
from paceline.store.lanes.lane import Lane
from paceline.store.schedules.definitions import failing
from paceline.store.schema.jobs import lanes, queues
from paceline.store.schema.workers import dead_letter_marks, workers
from paceline.store.workers.groups import is_due, members

HELD_FOR_S: Final = 10.0
"""A shorter hold is a blip that the lane's own probes deal with."""
_LOST_FOR_AT_LEAST_S: Final = 5.0
"""So that a crash is told of even when a replacement came before it was noticed."""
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

Marks = dict[str, tuple[int, float]]
"""By target: its dead letters, and when they last grew."""


def lost_workers(tx: Transaction) -> Iterator[Alert]:
    bereaved = select(workers.c.group_name).where(workers.c.state == WorkerState.LOST.value)
    everyone = members(tx, workers.c.group_name.in_(bereaved.correlate(None)))
    fresh = [m for m in everyone if (m.lost_at or 0) > tx.now - _LOST_FOR_AT_LEAST_S]
    for lost in (*unreplaced(everyone), *fresh):
        text = f"The worker {lost.name} of the group {lost.group} is lost: its heartbeats stopped."
        yield Alert(Kind.WORKER_LOST, f"{lost.group}/{lost.name}", text, tx.now, lost.group)


def empty_groups(tx: Transaction, config: Config) -> Iterator[Alert]:
    if not (group_of := {name: t.group for name, t in config.targets.items() if t.group}):
        return
    wanting = select(queues.c.target).where(is_due(tx.now), queues.c.waiting > 0).distinct()
    if not (waiting := tx.execute(wanting.where(queues.c.target.in_(group_of))).scalars().all()):
        return
    # One that has only just stopped still counts, which allows for a restart.
    about = (workers.c.state == WorkerState.LIVE.value) | (
        workers.c.seen_at > tx.now - WORKER_LOST_AFTER_S
    )
    served = {(member.group, task) for member in members(tx, about) for task in member.tasks}
    stranded = defaultdict(list)
    for task in sorted(waiting):
        if (group_of[task], task) not in served:
            stranded[group_of[task]].append(task)
    for group, tasks in stranded.items():
        text = f"The group {group} has work waiting, and no worker for {', '.join(tasks[:10])}."
        yield Alert(Kind.GROUP_EMPTY, group, text, tx.now, group)


def failing_schedules(tx: Transaction) -> Iterator[Alert]:
    for name, target, cause in failing(tx, _MOST_LOOKED_AT):
        text = f"The schedule {name} is failing: {cause}."
        yield Alert(Kind.SCHEDULE_FAILING, name, text, tx.now, target=target)


def held_lanes(tx: Transaction) -> Iterator[Alert]:
    for row in tx.execute(_HELD).all():
        if (hold := Lane(row).pace.hold) and hold.since < tx.now - HELD_FOR_S:
            text = f"The lane {row.name} is held, and its jobs wait: {hold.reason}."
            yield Alert(Kind.LANE_HELD, row.name, text, tx.now, target=row.target)


def stored_marks(tx: Transaction) -> Marks:
    return {target: (dead, at) for target, dead, at in tx.execute(select(dead_letter_marks))}


def current_marks(tx: Transaction, stored: Marks) -> Marks:
    marks = {}
    for target, dead in tx.execute(_DEAD):
        before, grew_at = stored.get(target, (0, 0.0))
        marks[target] = dead, tx.now if dead > before else grew_at
    return marks


def growing_dead_letters(marks: Marks, quiet_s: float, now: float) -> Iterator[Alert]:
    for target, (dead, grew_at) in marks.items():
        if grew_at > now - quiet_s:
            subject = target or "unreadable messages"
            text = f"Dead letters are growing for {subject}: {dead:,} so far."
            yield Alert(Kind.DEAD_LETTERS, subject, text, now, target=target)
