"""Moves a target's queues to the lanes of its new quota, with what their old lanes knew.

A queue is renamed and its jobs are not touched, so the size of a backlog does not matter.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Final, NamedTuple

from sqlalchemy import func, select

from paceline.base.chunking import chunks
from paceline.jobs.rules import JobRules
from paceline.jobs.state import READY, State
from paceline.jobs.submission import lane_name, split_lane
from paceline.store.bulk import BulkUpdate
from paceline.store.jobs.unit_of_work import Queue, UnitOfWork
from paceline.store.lanes import target_quotas
from paceline.store.lanes.inheritance import create_lanes
from paceline.store.lanes.lane_limiter import LaneLimiter
from paceline.store.lanes.limiter import open_limiter
from paceline.store.lanes.moved_controls import drop_controls, pass_on_controls
from paceline.store.schema.jobs import PACED_AS, jobs, queues
from paceline.store.schema.keys import KeyOf
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction

SILENT_S: Final = 300.0
"""A quota that no process has confirmed for this long gives way to any other."""
AT_ONCE: Final = 500
"""Claims and submits wait while this many queues move."""

# The quota, followed by a slash if the lane has a key.
_QUOTA: Final = func.substr(
    queues.c.lane, 1, func.length(queues.c.lane) - func.length(KeyOf(queues.c.lane))
)
_RENAME: Final = BulkUpdate(queues, ("lane", "moved_at", "id"))


class Stray(NamedTuple):
    """A queue that is not in the quota that its target has."""

    id: int
    lane: str
    paced_as: str
    quota: str
    """Where it belongs."""

    @property
    def destination(self) -> str:
        return lane_name(self.quota, split_lane(self.lane)[1])


def begin(
    tx: Transaction, rules: JobRules, scope: Scope, loaded: Collection[str]
) -> tuple[dict[str, str], list[Stray], list[Stray]]:
    """Settles the quotas of the scope's targets, and moves the first queues that are elsewhere.

    The targets whose settings were just `loaded` get their configured quota, and the others only
    if theirs is no longer confirmed.

    Returns every target's quota, the queues that moved, and those that are left for `go_on`.
    """
    recorded, own = target_quotas.lock(tx), {}
    for name in scope.targets.intersection(rules.targets) - rules.ad_hoc:
        configured = rules.targets[name].quota
        quota, confirmed_at = recorded.get(name, (configured, tx.now))
        if quota == configured or name in loaded or confirmed_at <= tx.now - SILENT_S:
            own[name] = configured
    target_quotas.confirm(tx, own, recorded)
    target_quotas.forget_removed(tx, rules, recorded)
    in_use = target_quotas.in_use(tx, rules, rules.targets)
    strays = _strays(tx, in_use, scope, rules.ad_hoc)
    routes = {(recorded[name].quota, own[name]) for name in own.keys() & recorded.keys()}
    for stray in strays:
        if stray.paced_as not in recorded:  # Only its queues show the quota that it had.
            routes.add((split_lane(stray.lane)[0], stray.quota))
    routes = {(old, new) for old, new in routes if old != new}
    if not (routes or strays):
        return in_use, [], []
    UnitOfWork(tx).lock_all_lanes()
    pass_on_controls(tx, routes)
    strays = _strays(tx, in_use, scope, rules.ad_hoc)  # More may have come during the wait.
    return in_use, *go_on(tx, strays, rules, {old for old, _ in routes})


def go_on(
    tx: Transaction, strays: Sequence[Stray], rules: JobRules, vacated: Collection[str] = ()
) -> tuple[list[Stray], list[Stray]]:
    """Moves some of the queues. Returns those that moved, and those that are left.

    All that count against overall limits move together. Otherwise the new quota would start
    calling while it knew only a part of what had been spent.
    """
    UnitOfWork(tx).lock_all_lanes()
    targets = {stray.paced_as for stray in strays}
    latest = target_quotas.in_use(tx, rules, rules.targets)
    strays = [stray for stray in strays if stray.quota == latest[stray.paced_as]]
    joint = {name for name in targets if (policy := rules.policy(name)) and policy.overall}
    strays.sort(key=lambda stray: (stray.paced_as not in joint, stray.lane))
    count = max(AT_ONCE, sum(stray.paced_as in joint for stray in strays))
    taken, left = strays[:count], strays[count:]
    moved = [stray for some in chunks(taken, AT_ONCE) for stray in _move(tx, some, rules)]
    vacated = {*vacated, *(split_lane(stray.lane)[0] for stray in moved)}
    drop_controls(tx, vacated.difference(latest.values(), (split_lane(s.lane)[0] for s in left)))
    return moved, left


def _strays(
    tx: Transaction, in_use: Mapping[str, str], scope: Scope, ad_hoc: Collection[str]
) -> list[Stray]:
    """A target's queues nearly always show one quota, so they are read only if some differ."""
    served = scope.condition() | queues.c.target.in_(scope.targets.difference(ad_hoc))
    seen = tx.execute(
        select(PACED_AS, func.min(queues.c.lane)).where(served).group_by(PACED_AS, _QUOTA)
    )
    astray = {name for name, lane in seen if name in in_use and in_use[name] != split_lane(lane)[0]}
    query = select(queues.c.id, queues.c.lane, PACED_AS).where(served, PACED_AS.in_(astray))
    found = (
        (Stray(id, lane, name, in_use[name]) for id, lane, name in tx.execute(query))
        if astray
        else ()
    )
    return [stray for stray in found if stray.lane != stray.destination]


def _move(tx: Transaction, found: Sequence[Stray], rules: JobRules) -> list[Stray]:
    """Moves and returns those of the queues that are still where they were found."""
    with UnitOfWork(tx) as work:
        work.lock_all_lanes()
        now = {queue.id: queue for queue in work.queues([stray.id for stray in found])}
        found = [one for one in found if one.id in now and now[one.id].lane == one.lane]
        if not found:
            return []
        by_route: dict[tuple[str, str], list[Stray]] = defaultdict(list)
        for stray in found:
            by_route[stray.lane, stray.destination].append(stray)
        create_lanes(tx, sorted({new for _, new in by_route}))
        _pass_on_spending(work, by_route, now, rules)
        for stray in found:
            queue = now[stray.id]
            former, queue.lane = queue.quotas, stray.destination
            queue.add_former(former)
            if queue.waiting:
                queue.wake(READY, tx.now)
        _RENAME(tx, [(stray.destination, tx.now, stray.id) for stray in found])
    return found


def _pass_on_spending(
    work: UnitOfWork,
    by_route: Mapping[tuple[str, str], Sequence[Stray]],
    moving: Mapping[int, Queue],
    rules: JobRules,
) -> None:
    """Calls in flight count as spent from here on, since their permits were the old lanes'."""
    limiter, active, _ = open_limiter(work, {name for route in by_route for name in route}, rules)
    ids = {stray.id for some in by_route.values() for stray in some}
    running = select(jobs.c.queue_id, jobs.c.token).where(jobs.c.state == State.RUNNING.value)
    for queue_id, token in work.tx.execute(running.where(jobs.c.queue_id.in_(ids))).all():
        limiter.lanes[moving[queue_id].lane].expire(token)
    for (old, new), some in by_route.items():
        returns = all(one.quota in moving[one.id].quotas for one in some)
        vacated = all(queue.id in ids for queue in active[old])
        _pass_on(limiter.lanes[old], limiter.lanes[new], returns, vacated, work.tx.now)
    limiter.save()


def _pass_on(old: LaneLimiter, new: LaneLimiter, returns: bool, vacated: bool, now: float) -> None:
    """A lane that has never called takes over all that a vacated one has learned, and its hold.

    Work that `returns` to a quota brings only what was spent since it left, in whichever quotas.
    """
    source, lane = old.lane, new.lane
    brought, taken = source.pace.ledger.taken_until, lane.pace.ledger.taken_until
    since = max(taken.get(source.quota, 0.0), brought.get(lane.quota, 0.0) if returns else 0.0)
    is_fresh = not (lane.pace.serial or lane.pace.ledger.history.rows)
    for ledger, _ in new.ledgers:
        ledger.take_over(source.pace.ledger, since)
    if vacated and is_fresh:
        lane.pace, lane.activity = deepcopy(source.pace), deepcopy(source.activity)
        lane.configured = source.configured
    lane.pace.paused_until = max(lane.pace.paused_until, source.pace.paused_until)
    latest = {quota: max(at, taken.get(quota, 0.0)) for quota, at in brought.items()}
    lane.pace.ledger.taken_until = taken | latest | {source.quota: now}
