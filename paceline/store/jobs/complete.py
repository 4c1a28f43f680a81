"""Records how calls ended: their lanes learn from them, and their jobs move on."""

from collections.abc import Collection, Mapping, Sequence
from random import Random
from typing import Final, NamedTuple

from msgspec import json
from msgspec.structs import replace
from sqlalchemy import bindparam, delete

from paceline.jobs import lifecycle
from paceline.jobs.batches import read_batch
from paceline.jobs.claims import Report, Result
from paceline.jobs.rules import JobRules
from paceline.jobs.state import JobState, State
from paceline.jobs.steps import read_step
from paceline.jobs.submission import MAX_NAME_LENGTH, printable
from paceline.pacing import Blame, Permit, Verdict
from paceline.replies import Outcome
from paceline.store.bulk import BulkInsert
from paceline.store.jobs import placing, replacing, steps
from paceline.store.jobs.batches import EndedBatch
from paceline.store.jobs.spending import Spending
from paceline.store.jobs.unit_of_work import Queue, StoredJob, UnitOfWork, by_seq, job_queries
from paceline.store.lanes import target_quotas
from paceline.store.lanes.lane import is_rejection
from paceline.store.lanes.lane_limiter import LaneLimiter
from paceline.store.lanes.limiter import Limiter, open_limiter
from paceline.store.schema.jobs import calls
from paceline.store.transaction import Transaction

FIRST_CALLS_KEPT: Final = 20
LAST_CALLS_KEPT: Final = 80
"""Throttles and probes use no attempts, so nothing else bounds a job's history."""

LOG_CALLS: Final = BulkInsert(calls, calls.c.keys())
_DROP_CALLS: Final = delete(calls).where(
    calls.c.job == bindparam("seq"),
    calls.c.number.between(bindparam("first"), bindparam("last")),
    calls.c.number.not_in(bindparam("needed", expanding=True)),
)

Reports = Mapping[str, Sequence[Report]]
"""By lane."""


class Completed(NamedTuple):
    """The locked lanes, once their reports are recorded. The caller must `save` them."""

    limiter: Limiter
    spending: Spending
    active: dict[str, list[Queue]]
    """By lane, the queues that had work."""
    woken: set[str]
    """The lanes on which the reports put work."""

    def save(self) -> None:
        self.spending.save()
        self.limiter.save()


def complete(
    work: UnitOfWork,
    reports: Reports,
    rules: JobRules,
    rng: Random,
    targets: Collection[str] | None = None,
) -> Completed:
    """Locks the lanes, and records their reports.

    A report changes its job only if it has the job's current token, and one of `targets`.
    """
    # The report itself never decides the quota, since it may come from a worker.
    quotas = target_quotas.in_use(work.tx, rules, later := placing.next_steps(reports))
    reports = placing.with_steps_in(quotas, reports)
    woken = steps.lock_lanes(work, reports, rules)
    reported = job_queries(_seqs(reports))
    # A step's quota may change during the wait for the locks.
    again = [target_quotas.query(later)] if later and work.tx.on_postgres else []
    limiter, active, found = open_limiter(work, reports, rules, targets, reported + again)
    if again and target_quotas.over_file(rules, later, found.pop()) != quotas:
        return complete(work, reports, rules, rng, targets)
    stored = by_seq(found)
    if moved := _readdressed(work, reports, stored):
        completed = complete(work, moved, rules, rng, targets)
        completed.woken.update(moved.keys() - reports.keys())
        return completed
    spending, recorder = Spending(work, rules, reports), _Recorder(work, rules, rng)
    for name, lane in limiter.lanes.items():
        for report in map(_storable, reports[name]):
            if not (jobs := [stored[seq] for seq in report.jobs if seq in stored]):
                continue
            holding = [job for job in jobs if job.progress.token == report.token]
            first = (holding or jobs)[0]
            queue = work.tracked(first.queue_id)
            if not (queue and queue.lane == name):
                continue
            if targets is not None and queue.target not in targets:
                continue
            permit = lane.settle(_for_lane(report) if first.progress.polling else report)
            if holding:
                spending.record(queue, holding, report.result)
            if holding and (report.members or report.result.items):
                recorder.batch(lane, permit, report, holding)
            elif holding:
                recorder.single(lane, permit, report, first, queue)
    recorder.save()
    return Completed(limiter, spending, active, woken)


def _readdressed(
    work: UnitOfWork, reports: Reports, stored: dict[int, StoredJob]
) -> Reports | None:
    """The reports by the lanes that their jobs are in, if any has moved during its call."""
    now: dict[str, list[Report]] = {lane: [] for lane in reports}
    moved = False
    for lane, some in reports.items():
        for report in some:
            jobs = filter(None, map(stored.get, report.jobs))
            held = next((job for job in jobs if job.progress.token == report.token), None)
            queue = work.queue(held.queue_id) if held else None
            if queue and queue.former_quotas and queue.was_in(lane):
                moved = True
                now.setdefault(queue.lane, []).append(report)
            else:
                now[lane].append(report)
    return now if moved else None


class _Recorder:
    """Moves the jobs of reported calls on, and logs the calls."""

    def __init__(self, work: UnitOfWork, rules: JobRules, rng: Random) -> None:
        self._work, self._rules, self._rng = work, rules, rng
        self._sequels = steps.Sequels(work, rules)
        self._log: list[tuple[object, ...]] = []
        self._yielding: set[str] = set()
        """The order groups of the jobs that no longer hold off a newer value."""

    def single(
        self, lane: LaneLimiter, permit: Permit | None, report: Report, job: StoredJob, queue: Queue
    ) -> None:
        before, result, now = self._as_running(job), report.result, self._work.tx.now
        retries = steps.retries_of(self._rules, queue.target, before)
        verdict = Verdict(Blame.LANE if result.reply.blocked else Blame.UNKNOWN)
        if permit:
            seen = lifecycle.observation(before, queue.paced_as, permit, report, retries, now)
            verdict = lane.observe(seen)
            queue.rejected_calls += is_rejection(seen, verdict)
        if result.sequel or before.polling:
            result = self._sequels.add(job, before, result)
        else:
            self._work.move(job, lifecycle.settle(before, result, verdict, retries, now, self._rng))
        if job.order_group and before.unanswered and not job.progress.unanswered:
            self._yielding.add(job.order_group)
        self._note(job, report, result, before)

    def batch(
        self, lane: LaneLimiter, permit: Permit | None, report: Report, jobs: list[StoredJob]
    ) -> None:
        befores = list(map(self._as_running, jobs))
        ended = EndedBatch(self._work, lane, self._rules, report, jobs, befores)
        ended.settle(permit, self._sequels, self._rng)
        for job, result, before in zip(jobs, ended.results, befores, strict=True):
            self._note(job, report, replace(result, headers=report.result.headers), before)

    def save(self) -> None:
        LOG_CALLS(self._work.tx, self._log, is_history=True)
        self._sequels.save()
        replacing.drop_outdated(self._work, self._yielding)
        self._work.write_jobs()

    def _as_running(self, job: StoredJob) -> JobState:
        running = job.progress.state == State.RUNNING
        return job.progress if running else undo_expiry(self._work.tx, job)

    def _note(self, job: StoredJob, report: Report, result: Result, before: JobState) -> None:
        number, times = job.progress.calls, (report.sent_at, report.answered_at)
        answer = result.reply.outcome, result.status, result.reply.cause or None, before.runner
        headers = result.headers if self._work.queue(job.queue_id).run else None
        reply = result.truncated, result.body, json.encode(headers).decode() if headers else None
        self._log.append((job.seq, number, *times, *answer, *reply, *purpose(before)))
        if number > FIRST_CALLS_KEPT + LAST_CALLS_KEPT:
            _drop_calls(self._work.tx, job, FIRST_CALLS_KEPT + 1, number - LAST_CALLS_KEPT)


def purpose(running: JobState) -> tuple[str | None, bool | None, int | None]:
    """The last columns of a call's row: its step, whether it is a poll, and its batch's size."""
    step, size = read_step(running.step), read_batch(running.batch).size if running.batch else None
    return step.target, True if step.poll else None, size


def unrecorded(tx: Transaction, reports: Reports) -> Reports:
    """Keeps the lanes whose reports from the task queue may be news, without locking any.

    Most of those reports have also reached the store directly.
    """
    tokens = {seq: job.progress.token for seq, job in UnitOfWork(tx).load(_seqs(reports)).items()}

    def is_news(report: Report) -> bool:
        return report.token in map(tokens.get, report.jobs) or bool(
            report.result.reply.retry_after_s
        )

    return {lane: some for lane, some in reports.items() if any(map(is_news, some))}


def record_reports(tx: Transaction, reports: Reports, rules: JobRules, rng: Random) -> None:
    """Records reports from the task queue, even for targets that this process does not know."""
    with UnitOfWork(tx) as work:
        complete(work, reports, rules, rng).save()


def undo_expiry(tx: Transaction, job: StoredJob) -> JobState:
    """Forgets that a lease expired, since its runner has been heard from after all."""
    _drop_calls(tx, job, job.progress.calls, job.progress.calls)
    return lifecycle.undo_expiry(job.progress)


def _seqs(reports: Reports) -> list[int]:
    return [seq for some in reports.values() for report in some for seq in report.jobs]


def _for_lane(report: Report) -> Report:
    """A poll teaches its lane the pace. Its failures are kept from it, so they cause no hold."""
    reply = report.result.reply
    if reply.outcome in (Outcome.SUCCESS, Outcome.THROTTLED) and not reply.blocked:
        return report
    return replace(report, result=replace(report.result, blameless=True))


def _storable(report: Report) -> Report:
    """PostgreSQL would refuse a NUL or an overlong cause, and with it the whole transaction."""
    result = _printable(report.result)
    if result.items:
        result = replace(result, items=tuple(map(_printable, result.items)))
    return report if result is report.result else replace(report, result=result)


def _printable(result: Result) -> Result:
    reply = result.reply
    if reply.cause.isprintable() and len(reply.cause) <= MAX_NAME_LENGTH:
        return result
    return replace(result, reply=replace(reply, cause=printable(reply.cause)))


def _drop_calls(tx: Transaction, job: StoredJob, first: int, last: int) -> None:
    step = read_step(job.progress.step)
    needed = [step.after or 0, step.accepted_by or 0]
    tx.execute(_DROP_CALLS, {"seq": job.seq, "first": first, "last": last, "needed": needed})
