"""What an operator can do to lanes: pause and resume them, and change their limits."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, and_, bindparam, func, select, update

from paceline.base.errors import InputError
from paceline.jobs.state import READY, State
from paceline.pacing import Limit, Policy
from paceline.pacing.policy import format_amount
from paceline.store.jobs.unit_of_work import SELECT_QUEUES, UnitOfWork
from paceline.store.lanes.inheritance import INHERITED_PAUSE, KEPT_FOR_KEYS, create_lanes
from paceline.store.lanes.lane import Lane, save_lanes
from paceline.store.lanes.names import named, of_key, queues_of, row_name
from paceline.store.lanes.override import Override
from paceline.store.lanes.paused_keys import OF_PAUSED_KEY
from paceline.store.schema.jobs import jobs, lanes, queues
from paceline.store.transaction import Transaction


def set_paused(tx: Transaction, lane: str, paused: bool) -> int:
    """Pauses or resumes lanes, and returns how many of them were held.

    Resuming also makes a held lane try again at once. Resuming a whole quota leaves its paused
    keys paused.
    """
    with UnitOfWork(tx) as work:
        rows = _lock_and_wake(work, lane)
        change = update(lanes).where(named(lanes.c.name, lane)).values(paused=paused)
        tx.execute(change if paused or "/" in lane else change.where(~OF_PAUSED_KEY))
        if "/" not in lane:
            apart = lanes.c.name == lane, lanes.c.keys_paused.is_not(None)
            tx.execute(update(lanes).where(*apart).values(keys_paused=paused))
        if not paused:
            for state in (states := [Lane(row) for row in rows]):
                state.pace.resume(tx.now)
            save_lanes(tx, states)
        return sum(row.held for row in rows)


def set_limits(
    tx: Transaction,
    lane: str,
    limits: Sequence[Limit] | None,
    replace_all: bool,
    configured: Policy | None,
) -> tuple[Limit, ...]:
    """Sets an operator's limits, or with None removes them. Returns all that then apply to `lane`.

    Without `configured`, the policy that the lane last ran under stands in for it.
    Raises InputError if a job that fits the present limits could never fit the new ones.
    """
    with UnitOfWork(tx) as work:
        rows = _lock_and_wake(work, lane)
        own = next(row for row in rows if row.name == row_name(lane))
        configured = configured or Lane(own).configured
        # Keys may have overrides of their own. All are worked out before any lane is updated.
        updates = {}
        for column in {row.limits for row in rows}:
            before = Override.decode(column)
            updates[column] = after = before.changed(limits, replace_all)
            alike = and_(named(lanes.c.name, lane), lanes.c.limits == column)
            _check_jobs_fit(tx, alike, before.apply(configured), after.apply(configured))
        encoded = {column: after.encode() for column, after in updates.items()}
        values = [{"lane": row.name, "limits": encoded[row.limits]} for row in rows]
        tx.execute(update(lanes).where(lanes.c.name == bindparam("lane")), values)
        if "/" not in lane and own.keys_paused is not None:
            inherited = Override.decode(own.keys_limits).changed(limits, replace_all).encode()
            tx.execute(update(lanes).where(lanes.c.name == lane).values(keys_limits=inherited))
        return updates[own.limits].apply(configured).limits


def lanes_of_key(tx: Transaction, key: str) -> list[str]:
    return list(tx.execute(select(lanes.c.name).where(of_key(lanes.c.name, key))).scalars())


def paused_quotas(tx: Transaction, names: Collection[str]) -> set[str]:
    """Those of these quotas that are paused for all their keys."""
    query = select(lanes.c.name).where(lanes.c.name.in_(names), INHERITED_PAUSE)
    return set(tx.execute(query).scalars())


def paused_lanes(tx: Transaction, lane: str) -> list[str]:
    query = select(lanes.c.name).where(named(lanes.c.name, lane), lanes.c.paused)
    return sorted(tx.execute(query).scalars())


def has_lane(tx: Transaction, lane: str) -> bool:
    stored = select(lanes.c.name).where(named(lanes.c.name, lane)).exists()
    return bool(
        tx.execute(select(stored | select(queues).where(queues_of(lane)).exists())).scalar()
    )


def _check_jobs_fit(
    tx: Transaction, which_lanes: ColumnElement[bool], before: Policy, after: Policy
) -> None:
    """Refuses a limit that would make dead letters of jobs, by being below their cost."""
    fit_before = [_charge(limit) <= limit.amount for limit in _weighed(before)]
    for limit in _weighed(after):
        if limit in before.limits:
            continue
        count, heaviest = tx.execute(
            select(func.count(), func.max(_charge(limit)))
            .select_from(lanes)
            .join(queues, queues.c.lane == lanes.c.name)
            .join(jobs, jobs.c.queue_id == queues.c.id)
            .where(which_lanes, jobs.c.state.in_((State.WAITING, State.RUNNING)))
            .where(_charge(limit) > limit.amount, *fit_before)
        ).one()
        if count:
            amount = math.ceil(heaviest)
            same_pace = Limit(amount, limit.period_s * amount / limit.amount, limit.counts)
            raise InputError(
                f"no limit was changed: {count:,} unfinished {'job' if count == 1 else 'jobs'} "
                f"could never fit {limit}, at a cost of up to {format_amount(heaviest)}. "
                f'For that pace, set "{same_pace}"'
            )


def _weighed(policy: Policy) -> list[Limit]:
    return [limit for limit in policy.limits if limit.counts != "requests"]


def _charge(limit: Limit) -> ColumnElement[float]:
    return jobs.c.tokens if limit.counts == "tokens" else jobs.c.cost


def _lock_and_wake(work: UnitOfWork, name: str) -> Sequence[Row[*tuple[Any, ...]]]:
    """Locks and returns the lanes that `name` covers, and makes their backlogs due at once."""
    tx = work.tx
    stored = row_name(name)
    create_lanes(tx, [stored])
    work.lock_lanes([stored])  # First, so that no lane is created between here and the update.
    if stored != name:
        tx.execute(update(lanes).where(lanes.c.name == stored).values(KEPT_FOR_KEYS))
    query = select(lanes).where(named(lanes.c.name, name)).order_by(lanes.c.name)
    rows = tx.execute(query.with_for_update()).all()
    backlog = SELECT_QUEUES.where(named(queues.c.lane, name), queues.c.waiting > 0)
    for queue in work.track(tx.execute(backlog)):
        queue.wake(READY, tx.now)
    return rows
