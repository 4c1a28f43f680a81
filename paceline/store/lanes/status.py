"""Reads the status from the queues' counts, so that it is quick however many jobs there are."""

from collections.abc import Callable, Collection, Sequence
from typing import Final

from msgspec.structs import replace
from sqlalchemy import BigInteger, ColumnElement, and_, case, func, select

from paceline.jobs.records import Counts, JobFilter
from paceline.jobs.status import (
    ACTIVITY_SPAN_S,
    ACTIVITY_STEP_S,
    Activity,
    LaneStatus,
    Status,
)
from paceline.jobs.submission import split_lane
from paceline.store.database import Transaction
from paceline.store.jobs import parked
from paceline.store.jobs.dispatch import last_beat
from paceline.store.jobs.views import queue_conditions
from paceline.store.lanes.lane import Lane
from paceline.store.lanes.outlook import Line, outlook, read_lines
from paceline.store.schema.jobs import lanes, queues

_RECENT_S: Final = 60
_MOST_LISTED: Final = 20


Summarize = Callable[[LaneStatus, bool], str]
"""Puts a lane into words, given whether its next call is a retry."""
SUMS: Final = tuple(
    func.coalesce(func.sum(queues.c[name]), 0).cast(BigInteger).label(name)
    for name in Counts.__struct_fields__
)


def status(
    tx: Transaction,
    wanted: JobFilter,
    limit: int,
    quotas: Collection[str] | None,
    attended: Collection[str],
    summarize: Summarize,
) -> Status:
    """Reads the totals, and up to `limit` lanes: troubled ones first, then the busiest.

    `quotas` are those of the wanted targets, and `attended` the runs whose owner is present.
    """
    where = queue_conditions(wanted)
    by_lane = select(queues.c.lane, *SUMS).where(*where).group_by(queues.c.lane).subquery()
    backlog = by_lane.c.waiting + by_lane.c.running
    troubled = (lanes.c.held & (backlog > 0)).desc(), (lanes.c.paused & (backlog > 0)).desc()
    query = (
        select(by_lane)
        .join(lanes, lanes.c.name == by_lane.c.lane)
        .order_by(*troubled, backlog.desc(), lanes.c.paused.desc())
        .order_by(by_lane.c.dead.desc(), by_lane.c.lane)
    )
    top = tx.execute(query.limit(limit)).all()
    listed = select(lanes).where(lanes.c.name.in_([row.lane for row in top]))
    states = {row.name: Lane(row) for row in tx.execute(listed)}
    lines = read_lines(tx, states, where, attended)
    private_runs = _private_runs(tx, where)
    lane_count = len(top)
    if lane_count == limit:
        names = select(queues.c.lane).where(*where).distinct().subquery()
        lane_count = tx.execute(select(func.count()).select_from(names)).scalar_one()
    return Status(
        now=tx.now,
        counts=totals(tx, where),
        lanes=[
            _describe(states[name], Counts(*sums), lines.get(name, Line()), tx.now, summarize)
            for name, *sums in top
        ],
        lane_count=lane_count,
        parked={} if where else parked.count_by_reason(tx),
        dispatcher_seen_at=last_beat(tx),
        paused=[] if wanted.run or wanted.lane else _paused_without_jobs(tx, quotas),
        private_runs=private_runs,
        interrupted_runs=[run for run in private_runs if run not in attended],
    )


def totals(tx: Transaction, where: Sequence[ColumnElement[bool]]) -> Counts:
    return Counts(*tx.execute(select(*SUMS).where(*where)).one())


def counts_by_target(tx: Transaction) -> dict[str, tuple[Counts, int, int]]:
    """Returns each target's counts, and how many of its busy lanes are held and are paused."""
    busy = queues.c.waiting + queues.c.running > 0
    troubled = [
        func.count(case((and_(busy, flag), lanes.c.name)).distinct())
        for flag in (lanes.c.held, lanes.c.paused)
    ]
    query = select(queues.c.target, *troubled, *SUMS).join(lanes, lanes.c.name == queues.c.lane)
    rows = tx.execute(query.group_by(queues.c.target))
    return {target: (Counts(*sums), held, paused) for target, held, paused, *sums in rows}


def waiting_by_target(tx: Transaction, wanted: JobFilter) -> dict[str, int]:
    """Counts waiting jobs, except in runs reserved for their owner, which has its own target."""
    query = select(queues.c.target, func.sum(queues.c.waiting)).where(
        *queue_conditions(wanted), ~queues.c.private, queues.c.waiting > 0
    )
    return {target: int(count) for target, count in tx.execute(query.group_by(queues.c.target))}


def _private_runs(tx: Transaction, where: Sequence[ColumnElement[bool]]) -> dict[str, int]:
    backlog = queues.c.waiting + queues.c.running
    query = select(queues.c.run, func.sum(backlog)).where(*where, queues.c.private, backlog > 0)
    return {run: int(count) for run, count in tx.execute(query.group_by(queues.c.run))}


def _paused_without_jobs(tx: Transaction, quotas: Collection[str] | None) -> list[str]:
    has_jobs = select(queues.c.id).where(queues.c.lane == lanes.c.name).exists()
    names = tx.execute(select(lanes.c.name).where(lanes.c.paused, ~has_jobs)).scalars()
    visible = (name for name in names if quotas is None or split_lane(name)[0] in quotas)
    return sorted(visible)[:_MOST_LISTED]


def _describe(
    lane: Lane, counts: Counts, line: Line, now: float, summarize: Summarize
) -> LaneStatus:
    pace, policy = lane.pace, lane.policy
    activity = [step for step in lane.activity if step.at > now - ACTIVITY_SPAN_S]
    pace_per_s = _accepted_per_s(activity, now)
    hold = pace.hold if counts.unfinished else None
    next_call_s, remaining_s, retrying = outlook(lane, line, counts.running, pace_per_s, now)
    found = LaneStatus(
        name=lane.name,
        counts=counts,
        paused=lane.paused,
        hold=hold,
        belief=lane.describe(now),
        limit_per_s=pace.rate(policy),
        pace_per_s=pace_per_s,
        next_call_s=next_call_s,
        remaining_s=remaining_s,
        summary="",
        activity=activity,
    )
    return replace(found, summary=summarize(found, retrying))


def _accepted_per_s(activity: Sequence[Activity], now: float) -> float:
    recent = [step for step in activity if step.at > now - _RECENT_S]
    if not recent:
        return 0.0
    # A lane that has only just started did so at some point within its first step.
    idle_s = ACTIVITY_STEP_S / 2 if len(recent) == len(activity) else 0
    span_s = max(1.0, now - recent[0].at - idle_s)
    return sum(step.accepted for step in recent) / span_s
