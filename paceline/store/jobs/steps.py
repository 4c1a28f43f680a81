"""Saves what a reply leads to, and gives a later step the reply before it."""

from collections.abc import Mapping, Sequence
from typing import Final

from msgspec import json
from msgspec.structs import replace
from sqlalchemy import bindparam, select

from paceline.jobs import lifecycle
from paceline.jobs.claims import Claim, Report, Result
from paceline.jobs.rules import JobRules
from paceline.jobs.state import JobState, Retries
from paceline.jobs.steps import Handover, Sequel, read_step, step_payload
from paceline.jobs.submission import printable, split_lane
from paceline.store.bulk import BulkUpdate
from paceline.store.fetches.pages import PageSaver
from paceline.store.jobs.insert import new_idempotency_key, open_queues
from paceline.store.jobs.unit_of_work import LANES_OF_QUEUES, Queue, StoredJob, UnitOfWork
from paceline.store.schema.jobs import calls, jobs
from paceline.store.transaction import Transaction

_MOVE: Final = BulkUpdate(jobs, ("queue_id", "seq"))
_REPLY: Final = select(*calls.c["body", "status", "truncated", "headers"]).where(
    calls.c.job == bindparam("seq"), calls.c.number == bindparam("number")
)
_ORDERED_STEPS: Final = select(jobs.c.step).where(
    jobs.c.seq.in_(bindparam("seqs", expanding=True)), jobs.c.order_group.is_not(None)
)


def lock_lanes(
    work: UnitOfWork, reports: Mapping[str, Sequence[Report]], rules: JobRules
) -> set[str]:
    """Returns the lanes on which these reports put work.

    Any are locked here together with the reports' own, so that all locks are taken in one order.
    So are the lanes in which the next job of an order key may be waiting.
    """
    results = (report.result for some in reports.values() for report in some)
    sequels = [each.sequel for one in results for each in one.items or (one,) if each.sequel]
    lanes = {sequel.handover.lane for sequel in sequels if sequel.handover}
    homes = _homes(work.tx, reports, rules) if work.tx.on_postgres else set()
    if others := (lanes | homes) - reports.keys():
        work.lock_lanes(others | reports.keys())
    return lanes


def _homes(tx: Transaction, reports: Mapping[str, Sequence[Report]], rules: JobRules) -> set[str]:
    """The lanes that reported jobs with an order key have left. Only a step's lane costs a read."""
    quotas = rules.step_quotas
    away = [some for lane, some in reports.items() if quotas and split_lane(lane)[0] in quotas]
    if not (seqs := [seq for some in away for report in some for seq in report.jobs]):
        return set()
    stored = tx.execute(_ORDERED_STEPS, {"seqs": seqs}).scalars()
    ids = list({home for step in stored if (home := read_step(step).home)})
    return set(tx.execute(LANES_OF_QUEUES, {"ids": ids}).scalars()) if ids else set()


def retries_of(rules: JobRules, target: str, job: JobState) -> Retries:
    """Each step has its own attempts. Holding uncertain calls binds all of a target's steps."""
    own = rules.retries(target)
    if not (step := read_step(job.step).target):
        return own
    later = rules.retries(step)
    return later if own.repeat_uncertain else replace(later, repeat_uncertain=False)


def at_step(tx: Transaction, claim: Claim, stored: str) -> Claim:
    """Turns the claim of a job into that of the step which it has reached."""
    step = read_step(stored)
    if step.target is None:
        return replace(claim, step=step)
    body = tx.execute(_REPLY, {"seq": claim.job, "number": step.after}).scalar() or b""
    return replace(claim, step=step, target=step.target, payload=step_payload(claim.payload, body))


class Sequels:
    """Collects the jobs that replies continue, within the transaction that records the replies."""

    def __init__(self, work: UnitOfWork, rules: JobRules) -> None:
        self._work = work
        self._rules = rules
        self._pages = PageSaver(work)
        self._moves: list[tuple[StoredJob, Queue, Handover]] = []

    def add(self, job: StoredJob, before: JobState, result: Result) -> Result:
        """Moves a job on. Returns the result to log."""
        work, queue, leaves = self._work, self._work.queue(job.queue_id), None
        if result.sequel and result.sequel.page:
            result = self._pages.add(job, queue, result, result.sequel.page)
        if sequel := result.sequel:
            if sequel.handover and not self._may_hand_over(queue.target, sequel.handover):
                sequel = Sequel.cannot_hand_over(sequel.handover.target, "is unknown here")
            failure, why = sequel.failure, sequel.unconfirmed
            sequel = replace(
                sequel, failure=failure and printable(failure), unconfirmed=why and printable(why)
            )
            result = replace(result, sequel=sequel)
            earlier = {"seq": job.seq, "number": read_step(before.step).accepted_by}
            if sequel.keeps_reply and (kept := work.tx.execute(_REPLY, earlier).first()):
                result = replace(result, body=kept[0] or b"", status=kept[1], truncated=kept[2])
                result = replace(result, headers=json.decode(kept[3] or "{}"))
            if sequel.handover and sequel.handover.lane != queue.lane:
                self._moves.append((job, queue, sequel.handover))
                leaves = queue.id
        fresh_key = new_idempotency_key()
        work.move(job, lifecycle.carry_on(before, result, fresh_key, work.tx.now, leaves))
        return result

    def save(self) -> None:
        """Saves pages, and moves jobs to their next steps' lanes. Each keeps its target and run."""
        work = self._work
        self._pages.save()
        for run, private in {(queue.run, queue.private) for _, queue, _ in self._moves}:
            moves = [move for move in self._moves if move[1].run == run]
            homes = open_queues(work, {(to.lane, q.target) for _, q, to in moves}, run, private)
            for job, queue, to in moves:
                home = homes[to.lane, queue.target]
                if home.id != read_step(job.progress.step).home:
                    home.step = to.target
                work.transfer(job, home)
        _MOVE(work.tx, [(job.queue_id, job.seq) for job, _, _ in self._moves])

    def _may_hand_over(self, target: str, handover: Handover) -> bool:
        """A worker's report may move a job only to a target of the worker's own group."""
        own, later = map(self._rules.targets.get, (target, handover.target))
        if own is None or own.group is None:
            return True
        return later is not None and later.group == own.group
