"""The maintenance loop's statements: find the lanes that are due, and end overdue waits."""

from collections.abc import Collection
from typing import Final, NamedTuple

from msgspec import Struct
from sqlalchemy import Double, Integer, bindparam, func, literal, select, text, update

from paceline.base.chunking import BATCH
from paceline.base.timings import WAKE_UP_PATIENCE_S
from paceline.jobs import lifecycle
from paceline.store.health import DISPATCHER
from paceline.store.jobs.leases import RUNNING
from paceline.store.jobs.staged import ANY_STAGED
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.schema.jobs import HAS_DEADLINE, OWES_CALLBACK, heartbeats, jobs, queues
from paceline.store.scope import Scope
from paceline.store.together import Query
from paceline.store.transaction import Transaction

_LOOKS_AT_ONCE: Final = 100
_LOOKS_APART_S: Final = 0.25


class NextDue(Struct, frozen=True):
    """What needs maintenance, and when. It is read without a lock, so that idling is cheap."""

    now: float
    wake_up_at: float | None
    lease_ends_at: float | None
    deadline_at: float | None
    callback_owed: bool
    any_staged: bool


class DueLane(NamedTuple):
    lane: str
    target: str


class DueLanes:
    """Finds the due lanes of one scope. Its statements are built once."""

    def __init__(self, scope: Scope, reachable: Scope | None = None) -> None:
        """`reachable` is the part of the scope whose lanes are released. By default, all of it."""
        in_scope, in_reach = scope.condition(), (reachable or scope).condition()
        due = select(queues.c.id).where(in_reach, queues.c.due_at <= bindparam("horizon"))
        due = due.order_by(queues.c.due_at).limit(BATCH).with_for_update(skip_locked=True)
        self._release = (
            update(queues)
            .where(queues.c.id.in_(due))
            .values(due_at=bindparam("again_at"))
            .returning(queues.c.lane, queues.c.target)
        )
        waiting = select(queues.c.id).where(in_scope, queues.c.due_at > bindparam("later"))
        later = waiting.with_for_update(skip_locked=True).subquery()
        group = (func.row_number(type_=Integer).over(order_by=later.c.id) - 1) // _LOOKS_AT_ONCE
        look_at = bindparam("now", type_=Double) + group * literal(_LOOKS_APART_S)
        looks = select(later.c.id, look_at.label("at")).subquery()
        self._hasten = (
            update(queues)
            .where(queues.c.id == looks.c.id, queues.c.due_at > looks.c.at)
            .values(due_at=looks.c.at)
        )
        next_wake_up = select(queues.c.due_at).where(queues.c.due_at.is_not(None), in_reach)
        # `+ 0` keeps SQLite to the small index of jobs that owe a callback.
        owed = select(jobs.c.seq).where(text(OWES_CALLBACK), jobs.c.queue_id + 0 == queues.c.id)
        self._next_due = select(
            next_wake_up.order_by(queues.c.due_at).limit(1).scalar_subquery(),
            select(func.min(jobs.c.lease_until)).where(RUNNING).scalar_subquery(),
            select(func.min(jobs.c.deadline_at)).where(text(HAS_DEADLINE)).scalar_subquery(),
            owed.where(in_scope).exists(),
            ANY_STAGED,
        )

    def next_due(self, tx: Transaction) -> NextDue:
        """Ends the transaction."""
        [row] = tx.end_with(Query(self._next_due))
        return NextDue(tx.now, *row)

    def reconsider(self, tx: Transaction) -> None:
        """Makes every waiting lane due, since its wait may rest on a limit that has changed.

        They come due a few at a time, or new jobs would wait behind thousands of them.
        """
        tx.execute(self._hasten, {"later": tx.now + WAKE_UP_PATIENCE_S, "now": tx.now})

    def release(self, tx: Transaction, horizon: float) -> list[DueLane]:
        """Returns the lanes that are due by `horizon`, each to only one of several callers.

        They come due again after a few seconds, unless a runner claims from them. Ends the
        transaction.
        """
        times = {"horizon": horizon, "again_at": horizon + WAKE_UP_PATIENCE_S}
        return [DueLane(*row) for row in tx.end_with(Query(self._release, times))]


def put_back(tx: Transaction, released: Collection[DueLane]) -> None:
    """Makes released lanes due again at once, since their wake-ups reached nobody."""
    theirs = select(queues.c.id).where(
        queues.c.lane.in_({each.lane for each in released}),
        queues.c.target.in_({each.target for each in released}),
        queues.c.due_at > tx.now,
    )
    unlocked = theirs.with_for_update(skip_locked=True)
    tx.execute(update(queues).where(queues.c.id.in_(unlocked)).values(due_at=tx.now))


def expire_overdue(tx: Transaction) -> int:
    with UnitOfWork(tx) as work:
        overdue = work.lock_jobs(text(HAS_DEADLINE), jobs.c.deadline_at < tx.now, limit=BATCH)
        for job in overdue:
            work.move(job, lifecycle.miss_deadline(job.progress, tx.now))
    return len(overdue)


def beat(tx: Transaction, name: str = DISPATCHER) -> None:
    if not tx.execute(
        update(heartbeats).where(heartbeats.c.name == name).values(at=tx.now)
    ).rowcount:
        tx.insert_missing(heartbeats, [{"name": name, "at": tx.now}])
