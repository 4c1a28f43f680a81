"""Opens the limits of locked lanes. Every call needs a permit, and nothing else spends a quota."""

from collections.abc import Collection, Sequence
from typing import Any, Final, cast

from sqlalchemy import Row, or_, select

from paceline.jobs.rules import JobRules
from paceline.pacing import Policy
from paceline.store.jobs.unit_of_work import SELECT_QUEUES, Queue, UnitOfWork
from paceline.store.lanes import permits
from paceline.store.lanes.lane import Lane, save_lanes
from paceline.store.lanes.lane_limiter import LaneLimiter
from paceline.store.lanes.overall import OverallLedgers
from paceline.store.lanes.permits import PermitChanges, PermitRow
from paceline.store.lanes.sharing import Sharing
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import queues, quotas
from paceline.store.together import Query, Rows
from paceline.store.transaction import Transaction

_ANY_LEDGER: Final = select(quotas.c.name).exists().label("any_ledger")
_ACTIVE_QUEUES: Final = Lookup(
    lambda among: SELECT_QUEUES.add_columns(_ANY_LEDGER).where(
        among(queues.c.lane, "lanes"),
        or_(queues.c.waiting > 0, queues.c.running > 0, queues.c.due_at.is_not(None)),
    )
)
"""The last column spares a statement that would find nothing."""


def open_limiter(
    work: UnitOfWork,
    names: Collection[str],
    rules: JobRules,
    targets: Collection[str] | None = None,
    also: Sequence[Query] = (),
) -> tuple["Limiter", dict[str, list[Queue]], list[Rows]]:
    """Locks lanes, and returns their limiter with each lane's queues that have work.

    With `targets`, lanes that have no work for any of them are left out. The queries in `also` run
    under the locks, in the same round trip, and their rows are returned last.
    """
    own = _ACTIVE_QUEUES.query({"lanes": names}), permits.OF_LANES.query({"lanes": names})
    locked, rows, in_flight, *others = work.lock_and_read(names, *own, *also)
    active: dict[str, list[Queue]] = {row.name: [] for row in locked}
    target_of = {}
    # A lane that was created just after the locks were taken is not locked, and is left alone.
    for queue in work.track(cast(Any, row[:-1]) for row in rows if row.lane in active):
        active[queue.lane].append(queue)
        if targets is None or queue.target in targets:
            target_of[queue.lane] = queue.paced_as
    wanted = [row for row in locked if targets is None or row.name in target_of]
    limiter = Limiter(work.tx, wanted, rules, target_of, in_flight, not rows or rows[0].any_ledger)
    for name, lane in limiter.lanes.items():
        lane.expire_orphans(sum(queue.running for queue in active[name]))
    return limiter, active, others


class Limiter:
    """The limits of some locked lanes, read and saved in a fixed number of statements."""

    def __init__(
        self,
        tx: Transaction,
        locked: Sequence[Row[*tuple[Any, ...]]],
        rules: JobRules,
        targets: dict[str, str],
        in_flight: Rows | None = None,
        any_ledger: bool = True,
        *,
        live: bool = False,
    ) -> None:
        """`targets` names a target of each lane that has work, whose settings apply to it.

        The caller may have read, under the locks, the permits that are `in_flight`, or that no
        quota has an overall ledger. `live` calls take no part in their host's ramp.
        """
        self._tx, self._changes = tx, PermitChanges()
        lanes: dict[str, tuple[Lane, Policy]] = {}
        for row in locked:
            policies = rules.policy(targets.get(row.name, ""))
            lane = Lane(row, policies.per_key if policies else None)
            lanes[row.name] = lane, (policies and policies.overall) or Policy()
        overall = {lane.quota: policy for lane, policy in lanes.values()}
        self._overall = OverallLedgers(tx, overall, any_ledger)
        self.lanes = {
            name: LaneLimiter(
                tx, self._changes, lane, policy, self._overall.ledgers.get(lane.quota)
            )
            for name, (lane, policy) in lanes.items()
        }
        keyed = [each for each in self.lanes.values() if each.lane.key and each.name in targets]
        shared = {each: rules.shared(targets[each.name]) for each in keyed}
        shared_names = {name for some in shared.values() for name in some.values()}
        self._sharing = Sharing(tx, shared_names, ramps=not live)
        for each, names in shared.items():
            each.share(self._sharing, names)
        # Permits may have been renewed during the wait for a ledger's lock.
        if in_flight is None or self._overall.ledgers:
            in_flight = permits.OF_LANES(tx, {"lanes": self.lanes})
        for permit in map(PermitRow._make, in_flight):
            if permit.lane in self.lanes:
                self.lanes[permit.lane].permits[permit.token] = permit

    def save(self) -> None:
        self._sharing.save()
        self._overall.save()
        save_lanes(self._tx, [each.lane for each in self.lanes.values()])
        self._changes.save(self._tx)
