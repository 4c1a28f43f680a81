"""Totals what calls cost, and keeps each run within its budget.

A call is reserved at its most in the transaction that claims its job, and only a reply gives any
of that back. So a call that is lost, with its process or otherwise, stays reserved for good.
Runs without a budget cost no statement here: their totals are saved with their queues.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Final, NamedTuple

import msgspec
from msgspec.structs import astuple
from sqlalchemy import bindparam, func, or_, select

from paceline.base.errors import InputError
from paceline.jobs import bounds
from paceline.jobs.bounds import Most
from paceline.jobs.claims import Report, Result
from paceline.jobs.rules import JobRules
from paceline.jobs.spending import Budget, Spend, charge, describe
from paceline.jobs.steps import Step, read_step
from paceline.jobs.submission import split_lane
from paceline.replies import Outcome
from paceline.replies.reply import Usage
from paceline.store.bulk import BulkDelete, BulkInsert, BulkUpdate
from paceline.store.jobs import line
from paceline.store.jobs.line import ReadyJob
from paceline.store.jobs.packing import Load
from paceline.store.jobs.unit_of_work import Queue, StoredJob, UnitOfWork
from paceline.store.lanes.lane import as_json
from paceline.store.schema.budgets import budgets, reservations
from paceline.store.schema.jobs import jobs, queues
from paceline.store.schema.runs import runs

SPENT: Final = tuple(
    func.coalesce(func.sum(column), 0.0) for column in queues.c["spent_tokens", "spent_money"]
)
"""Sums some queues into the fields of a Spend."""
OVER_BUDGET: Final = queues.c.over_budget & (queues.c.waiting > 0) & (queues.c.running == 0)
"""True of a queue whose jobs wait for a larger budget."""
_LOCK: Final = (
    select(budgets.c.run, budgets.c.state, runs.c.target)
    .join(runs, runs.c.id == budgets.c.run)
    .where(budgets.c.run.in_(bindparam("runs", expanding=True)))
    .order_by(budgets.c.run)
    .with_for_update(of=budgets)
)
_RESERVED: Final = select(reservations).where(
    reservations.c.job.in_(bindparam("seqs", expanding=True))
)
_ANY_OPEN: Final = select(
    select(reservations.c.job)
    .join(jobs, jobs.c.seq == reservations.c.job)
    .where(reservations.c.run == bindparam("run"), jobs.c.finished_at.is_(None))
    .where(or_(jobs.c.lease_until.is_not(None), reservations.c.polling))
    .exists()
)
_POLLING: Final = select(reservations.c.job).where(reservations.c.polling)
_SAVE: Final = BulkUpdate(budgets, ("state", "run"))
_DROP: Final = BulkDelete(reservations, "job")
_ADD: Final = BulkInsert(reservations, ("job", "run", "tokens", "money", "polling"))

decode_budget = msgspec.json.Decoder(Budget).decode


class _Reservation(NamedTuple):
    run: str
    most: Spend
    polling: bool = False


class Spending:
    """One transaction's charges and reservations. The queues' lanes must be locked."""

    def __init__(
        self, work: UnitOfWork, rules: JobRules, reports: Mapping[str, Sequence[Report]]
    ) -> None:
        """Locks the budgets of the queues that `work` has read. `reports` are by lane."""
        self._work, self._tx, self._rules = work, work.tx, rules
        self.budgets: dict[str, Budget] = {}
        """By run."""
        self._run_targets: dict[str, str] = {}
        self._stored: dict[int, _Reservation] = {}
        self._changed: dict[int, _Reservation | None] = {}
        self._mosts: dict[int, Most | str] = {}
        self._obstacles: dict[int, str] = {}
        """By queue, why one of its jobs cannot start."""
        self._moving: set[int] = set()
        """The queues of which some job is within its budget."""
        self._refused: set[int] = set()
        """The queues with a batch that does not fit as a whole."""
        self._unfinished: dict[str, bool] = {}
        if not (limited := {queue.run for queue in work.all_tracked() if queue.budgeted}):
            return
        for run, state, target in self._tx.execute(_LOCK, {"runs": list(limited)}).all():
            self.budgets[run], self._run_targets[run] = decode_budget(state), target
        self._tx.tick()
        seqs = [seq for some in reports.values() for report in some for seq in report.jobs]
        for row in self._tx.execute(_RESERVED, {"seqs": seqs}) if seqs else ():
            self._stored[row.job] = _Reservation(row.run, Spend(row.tokens, row.money), row.polling)

    def record(self, queue: Queue, carried: Sequence[StoredJob], result: Result) -> None:
        """Charges for a call, before its jobs move on. Polled work is charged by its last poll."""
        step = read_step(carried[0].progress.step)
        if _is_unfinished(step, result):
            for job in carried:
                if (reserved := self._stored.get(job.seq)) and not reserved.polling:
                    self._changed[job.seq] = reserved._replace(polling=True)
            return
        name = step.target or queue.target
        target = self._rules.targets.get(name)
        price, cost = target.price if target else None, Spend()
        usage, complete = _usage_of(result)
        if step.poll and not (step.polls_batch or usage) and name in self._rules.batching:
            return  # The poll of one item, whose batch has been charged.
        billed = bool(usage or step.poll or _was_taken(result))
        if billed and (usage or price):
            cost = charge(usage, price)
            queue.spent_tokens += cost.tokens
            queue.spent_money += cost.money
        if not (budget := self.budgets.get(queue.run)):
            return
        self._changed.update(dict.fromkeys(job.seq for job in carried))
        found = (self._stored.get(job.seq) for job in carried)
        if own := [each.most for each in found if each and each.run == queue.run]:
            exact = bool(complete and target) or not (billed or result.outcome_lost)
            budget.settle(name, sum(own, Spend()), cost, exact, len(own))
        else:  # Another run started the call, and this one has taken the job over since.
            budget.spent += cost

    def affordable(self, front: list[ReadyJob]) -> list[ReadyJob]:
        """Leaves out each run's first job that its budget cannot cover, and its later paid ones.

        It assumes one batch for each queue. `affordable_calls` checks the batches that result.
        """
        if not self.budgets:
            return front
        allowed, plan = [], _Plan(self.budgets)
        batched: set[int] = set()
        for ready in front:
            queue = self._work.queue(ready.job.queue_id)
            if queue.run in self.budgets:
                most = self._most_of([ready], shared=queue.id not in batched)
                if obstacle := plan.add(queue.run, most):
                    self._obstacles[queue.id] = obstacle
                    continue
                if not ready.job.progress.polling:
                    batched.add(queue.id)
            allowed.append(ready)
        if plan.stopped and not allowed:  # Polls further back cost nothing, and end reservations.
            stuck = {ready.job.queue_id for ready in front}
            polls = line.ready_among(self._tx, stuck, _POLLING, len(front))
            allowed = [ready for ready in polls if ready.job.progress.polling]
        self._moving.update(ready.job.queue_id for ready in allowed)
        return allowed

    def affordable_calls(self, loads: list[Load]) -> list[Load]:
        """The same for packed calls. A batch that is repeated may hold jobs from further back."""
        if not self.budgets:
            return loads
        allowed, plan = [], _Plan(self.budgets)
        for load in loads:
            queue = self._work.queue(load.jobs[0].job.queue_id)
            if queue.run in self.budgets and (why := plan.add(queue.run, self._most_of(load.jobs))):
                self._obstacles[queue.id] = why
                self._refused.add(queue.id)
            else:
                allowed.append(load)
        self._moving -= self._refused - {load.jobs[0].job.queue_id for load in allowed}
        return allowed

    def refused_batch(self, some: Iterable[Queue]) -> bool:
        return any(queue.id in self._refused for queue in some)

    def reserve(self, calls: Iterable[Sequence[ReadyJob]]) -> None:
        """Reserves the most that these calls can cost. Each is given as the jobs it carries."""
        for carried in calls if self.budgets else ():
            run = self._work.queue(carried[0].job.queue_id).run
            if run not in self.budgets or carried[0].job.progress.polling:
                continue
            for ready in carried:
                most = self._most_of([ready], shared=ready is carried[0])
                most = Spend() if isinstance(most, str) else most
                self.budgets[run].reserved += most
                self._changed[ready.job.seq] = _Reservation(run, most)
            self._unfinished[run] = True

    def may_free_up(self, some: Iterable[Queue]) -> bool:
        """Whether a job of these queues waits for money or tokens that calls in flight may free.

        If none can, a queue with no job that may start is marked as stopped by its budget.
        """
        waits = False
        for queue in some if self.budgets else ():
            queue.over_budget = False
            if obstacle := self._obstacles.get(queue.id):
                if self._has_open_calls(queue.run):
                    waits = True
                elif queue.id not in self._moving:
                    queue.over_budget, self.budgets[queue.run].obstacle = True, obstacle
        return waits

    def save(self) -> None:
        if not self.budgets:
            return
        _DROP(self._tx, [(seq,) for seq in self._changed])
        _SAVE(self._tx, [(as_json(budget), run) for run, budget in self.budgets.items()])
        self._tx.flush()  # A job's new reservation must not be in one statement with its old one.
        kept = [(seq, each) for seq, each in self._changed.items() if each]
        _ADD(self._tx, [(seq, r.run, r.most.tokens, r.most.money, r.polling) for seq, r in kept])

    def _has_open_calls(self, run: str) -> bool:
        if run not in self._unfinished:
            polls = any(each and each.run == run for each in self._changed.values())
            self._unfinished[run] = polls or self._tx.execute(_ANY_OPEN, {"run": run}).scalar_one()
        return self._unfinished[run]

    def _most_of(self, carried: Sequence[ReadyJob], shared: bool = True) -> Spend | str:
        """The most that a call with these jobs can cost, or why there is no telling.

        Without `shared`, it is what the jobs add to a batch that is paid for already.
        """
        total = Spend()
        for ready in carried:
            if (seq := ready.job.seq) not in self._mosts:
                self._mosts[seq] = self._work_out_most(ready)
            if isinstance(most := self._mosts[seq], str):
                return most
            total += most.own + most.shared if shared and ready is carried[0] else most.own
        return total

    def _work_out_most(self, ready: ReadyJob) -> Most | str:
        if ready.job.progress.polling:
            return Most()
        queue = self._work.queue(ready.job.queue_id)
        budget, key = self.budgets[queue.run], split_lane(queue.lane)[1]
        call = ready.claim(self._tx, "", key)
        if (target := self._rules.targets.get(call.target)) is None:
            return f"the target {call.target} is not defined"
        billed = target.name == self._run_targets[queue.run] and bounds.pays_itself(target)
        margin = budget.margins.get(target.name, 0.0)
        try:
            size = bounds.size_of(self._rules, target, call.payload, key, call.input)
            return bounds.most_spend(size, target, budget.unit, billed, margin)
        except bounds.Unbounded as error:
            return str(error)
        except InputError:  # Its request cannot be made, which its call will report.
            return Most()


class _Plan:
    """Adds up calls, in their order in line, until a run's budget has no room for one."""

    def __init__(self, budgets: Mapping[str, Budget]) -> None:
        self._budgets = budgets
        self._planned = dict.fromkeys(budgets, Spend())
        self.stopped: dict[str, str] = {}

    def add(self, run: str, most: Spend | str) -> str | None:
        """Returns why the call cannot start, or None if it can."""
        budget = self._budgets[run]
        if isinstance(most, str):
            return self.stopped.setdefault(run, most)
        if (needed := most.of(budget.unit)) and (
            run in self.stopped or not budget.allows(self._planned[run] + most)
        ):
            why = f"the next call may cost up to {describe(needed, budget.unit)}"
            return self.stopped.setdefault(run, why)
        self._planned[run] += most
        return None


def _is_unfinished(step: Step, result: Result) -> bool:
    """Whether the work of a whole call has yet to be polled to its end."""
    if result.items:
        return any(
            each.sequel and each.sequel.poll and each.sequel.poll.place for each in result.items
        )
    return bool(result.sequel.poll if result.sequel else step.poll)


def _was_taken(result: Result) -> bool:
    return result.reply.outcome is Outcome.SUCCESS or 200 <= (result.status or 0) < 300


def _usage_of(result: Result) -> tuple[Usage | None, bool]:
    """A call's usage, or else the sum of its items', and whether that covers all it is billed."""
    if result.reply.usage or not result.items:
        return result.reply.usage, bool(result.reply.usage)
    told = [astuple(item.reply.usage) for item in result.items if item.reply.usage]
    silent = (item for item in result.items if not item.reply.usage)
    complete = not any(_was_taken(item) or item.outcome_lost for item in silent)
    return (Usage(*map(sum, zip(*told, strict=True))), complete) if told else (None, False)
