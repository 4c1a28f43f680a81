"""Sets and lifts a run's budget. `store/jobs/spending.py` keeps the run to it."""

from collections import defaultdict

from msgspec.structs import replace
from sqlalchemy import delete, select, update

from paceline.base.chunking import BATCH, chunks
from paceline.jobs.rules import JobRules
from paceline.jobs.spending import Budget, Spend, Unit
from paceline.jobs.state import READY
from paceline.store.jobs import line
from paceline.store.jobs.spending import Spending, decode_budget
from paceline.store.jobs.unit_of_work import Queue, UnitOfWork
from paceline.store.lanes.lane import as_json
from paceline.store.schema.budgets import budgets, reservations
from paceline.store.schema.jobs import queues
from paceline.store.schema.runs import runs
from paceline.store.transaction import Transaction


def set_budget(tx: Transaction, run: str, limit: float, unit: Unit, rules: JobRules) -> None:
    """What the run has spent so far counts against the budget, and so do its calls in flight."""
    with UnitOfWork(tx) as work:
        own = _lock_and_wake(work, run)
        is_own = budgets.c.run == run
        stored = tx.execute(select(budgets.c.state).where(is_own).with_for_update()).scalar()
        if stored:
            budget = replace(decode_budget(stored), limit=limit, unit=unit, obstacle=None)
            tx.execute(update(budgets).where(is_own).values(state=as_json(budget)))
            return
        spent = sum((Spend(queue.spent_tokens, queue.spent_money) for queue in own), Spend())
        budget = Budget(limit=limit, unit=unit, spent=spent)
        tx.insert_missing(budgets, [{"run": run, "state": as_json(budget)}])
        for queue in own:
            queue.budgeted = True
        spending = Spending(work, rules, {})
        calls = defaultdict(list)
        for each in line.running(tx, [queue for queue in own if queue.running]):
            calls[each.job.progress.token].append(each)
        spending.reserve(calls.values())
        spending.save()


def lift_budget(tx: Transaction, run: str) -> None:
    with UnitOfWork(tx) as work:
        _lock_and_wake(work, run)
        delete_budget(tx, run)


def delete_budget(tx: Transaction, run: str) -> None:
    tx.execute(delete(budgets).where(budgets.c.run == run))
    tx.execute(delete(reservations).where(reservations.c.run == run))


def _lock_and_wake(work: UnitOfWork, run: str) -> list[Queue]:
    """Locks all the run's lanes, so that no claim goes by the old budget, and makes them due."""
    tx, own = work.tx, queues.c.run == run
    tx.execute(select(runs.c.id).where(runs.c.id == run).with_for_update())  # Keeps new rows out.
    names = tx.execute(select(queues.c.lane).where(own).distinct().order_by(queues.c.lane))
    for some in chunks(names.scalars().all(), BATCH):
        work.lock_lanes(some)
    ids = tx.execute(select(queues.c.id).where(own)).scalars().all()
    found = [queue for some in chunks(ids, BATCH) for queue in work.queues(some)]
    for queue in found:
        queue.over_budget = False
        if queue.waiting:
            queue.wake(READY, tx.now)
    return found
