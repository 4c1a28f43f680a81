"""Moves a target's queues to the lanes of its new quota, with what their old lanes knew.

A queue is renamed and its jobs are not touched, so the size of a backlog does not matter.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Final, NamedTuple

from sqlalchemy import func, select

from paceline.jobs.rules import JobRules
from paceline.jobs.state import READY, State
from paceline.jobs.submission import lane_name, split_lane
from paceline.store.bulk import BulkUpdate
from paceline.store.jobs.unit_of_work import Queue, UnitOfWork
from paceline.store.lanes.lane_limiter import LaneLimiter
from paceline.store.lanes.limiter import open_limiter
from paceline.store.lanes.moved_controls import drop_controls, pass_on_controls
from paceline.store.schema.jobs import jobs, queues
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction

_PACED_AS: Final = func.coalesce(queues.c.step, queues.c.target)
_RENAME: Final = BulkUpdate(queues, ("lane", "moved_at", "id"))


class Stray(NamedTuple):
    """A queue that is not in the quota that the configuration gives it."""

    id: int
    lane: str
    paced_as: str
    quota: str
    """Where it belongs."""
    moved_at: float

    @property
    def destination(self) -> str:
        return lane_name(self.quota, split_lane(self.lane)[1])


def strays(tx: Transaction, rules: JobRules, scope: Scope, ad_hoc: Collection[str]) -> list[Stray]:
    """In the order of their lanes. Another owner's run is left alone while it has work.

    The other runs of an `ad_hoc` target always are, since each may be for a different account.
    """
    idle = (queues.c.waiting + queues.c.running == 0) | ~queues.c.private
    theirs = queues.c.target.in_(scope.targets.difference(ad_hoc)) & idle
    query = select(queues.c.id, queues.c.lane, _PACED_AS, queues.c.moved_at)
    found = []
    for id, lane, paced_as, moved_at in tx.execute(query.where(scope.condition() | theirs)):
        if (target := rules.targets.get(paced_as)) and target.quota != split_lane(lane)[0]:
            found.append(Stray(id, lane, paced_as, target.quota, moved_at or 0.0))
    return sorted(found, key=lambda stray: stray.lane)


def move(tx: Transaction, found: Sequence[Stray], rules: JobRules) -> int:
    """Moves those of the queues that are still where they were found. Returns how many."""
    with UnitOfWork(tx) as work:
        work.lock_all_lanes()
        now = {queue.id: queue for queue in work.queues([stray.id for stray in found])}
        found = [one for one in found if one.id in now and now[one.id].lane == one.lane]
        if not found:
            return 0
        by_route: dict[tuple[str, str], list[Stray]] = defaultdict(list)
        for stray in found:
            by_route[stray.lane, stray.destination].append(stray)
        pass_on_controls(tx, by_route, {stray.paced_as for stray in found})
        _pass_on_spending(work, by_route, now, rules)
        for stray in found:
            queue = now[stray.id]
            former, queue.lane = queue.quotas, stray.destination
            queue.add_former(former)
            if queue.waiting:
                queue.wake(READY, tx.now)
        _RENAME(tx, [(stray.destination, tx.now, stray.id) for stray in found])
        left = {split_lane(stray.lane)[0] for stray in found}
        drop_controls(tx, left - {each.quota for each in rules.targets.values()})
    return len(found)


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
        # A queue that returns to a quota brings only what was spent while it was away.
        since = min(one.moved_at if one.quota in moving[one.id].quotas else 0.0 for one in some)
        vacated = all(queue.id in ids for queue in active[old])
        _pass_on(limiter.lanes[old], limiter.lanes[new], since, vacated, work.tx.now)
    limiter.save()


def _pass_on(old: LaneLimiter, new: LaneLimiter, since: float, vacated: bool, now: float) -> None:
    """A lane that has never called takes over all that a vacated one has learned, and its hold."""
    source, lane = old.lane, new.lane
    since = max(since, lane.pace.ledger.taken_until.get(source.quota, 0.0))
    is_fresh = not (lane.pace.serial or lane.pace.ledger.history.rows)
    for ledger, _ in new.ledgers:
        ledger.take_over(source.pace.ledger, since)
    if vacated and is_fresh:
        lane.pace, lane.activity = deepcopy(source.pace), deepcopy(source.activity)
        lane.configured = source.configured
    lane.pace.paused_until = max(lane.pace.paused_until, source.pace.paused_until)
    lane.pace.ledger.taken_until[source.quota] = now
