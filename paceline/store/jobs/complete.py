"""Records how calls ended: their lanes learn from them, and their jobs move on."""

from collections.abc import Collection, Mapping, Sequence
from random import Random
from typing import Final

from msgspec.structs import replace
from sqlalchemy import bindparam, delete

from paceline.jobs import lifecycle
from paceline.jobs.claims import Report
from paceline.jobs.lifecycle import JobState, State
from paceline.jobs.rules import JobRules
from paceline.jobs.steps import read_step
from paceline.jobs.submission import MAX_NAME_LENGTH, printable
from paceline.pacing import Blame, Verdict
from paceline.replies import Outcome
from paceline.store.bulk import BulkInsert
from paceline.store.database import Transaction
from paceline.store.jobs import steps
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.lanes.lane import is_rejection
from paceline.store.lanes.limiter import Limiter, open_limiter
from paceline.store.schema.jobs import calls

FIRST_CALLS_KEPT: Final = 20
LAST_CALLS_KEPT: Final = 80
"""Throttles and probes use no attempts, so nothing else bounds a job's history."""

LOG_CALLS: Final = BulkInsert(calls, [c.key for c in calls.c if c is not calls.c.message])
_DROP_CALLS: Final = delete(calls).where(
    calls.c.job == bindparam("seq"),
    calls.c.number.between(bindparam("first"), bindparam("last")),
    calls.c.number.not_in(bindparam("needed", expanding=True)),
)

Reports = Mapping[str, Sequence[Report]]
"""By lane."""


def complete(
    work: UnitOfWork,
    limiter: Limiter,
    reports: Reports,
    rules: JobRules,
    rng: Random,
    targets: Collection[str] | None = None,
) -> None:
    """A report changes its job only if it has the job's current token, and one of `targets`."""
    tx, log, sequels = work.tx, [], steps.Sequels(work, rules)
    stored = work.load([report.job for name in limiter.lanes for report in reports[name]])
    for name, lane in limiter.lanes.items():
        for report in map(_storable, reports[name]):
            job = stored.get(report.job)
            queue = job and work.tracked(job.queue_id)
            if not (job and queue and queue.lane == name):
                continue
            if targets is not None and queue.target not in targets:
                continue
            result, polling = report.result, job.progress.polling
            permit = lane.settle(_for_lane(report) if polling else report)
            if job.progress.token != report.token:
                continue
            before = job.progress if job.progress.state == State.RUNNING else undo_expiry(tx, job)
            retries = steps.retries_of(rules, queue.target, before)
            verdict = Verdict(Blame.LANE if result.reply.blocked else Blame.UNKNOWN)
            if permit:
                target = queue.paced_as
                seen = lifecycle.observation(before, target, permit, report, retries, tx.now)
                verdict = lane.observe(seen)
                queue.rejected_calls += is_rejection(seen, verdict)
            if result.sequel or polling:
                result = sequels.add(job, before, result)
            else:
                work.move(job, lifecycle.settle(before, result, verdict, retries, tx.now, rng))
            after = job.progress
            times = report.sent_at, report.answered_at
            answer = result.reply.outcome, result.status, result.reply.cause or None, before.runner
            log.append((job.seq, after.calls, *times, *answer, result.truncated, result.body))
            if after.calls > FIRST_CALLS_KEPT + LAST_CALLS_KEPT:
                _drop_calls(tx, job, FIRST_CALLS_KEPT + 1, after.calls - LAST_CALLS_KEPT)
    LOG_CALLS(tx, log)
    sequels.save()
    work.write_jobs()


def unrecorded(tx: Transaction, reports: Reports) -> Reports:
    """Keeps the lanes whose reports from the task queue may be news, without locking any.

    Most of those reports have also reached the store directly.
    """
    seqs = [report.job for some in reports.values() for report in some]
    tokens = {seq: job.progress.token for seq, job in UnitOfWork(tx).load(seqs).items()}

    def is_news(report: Report) -> bool:
        return tokens.get(report.job) == report.token or bool(report.result.reply.retry_after_s)

    return {lane: some for lane, some in reports.items() if any(map(is_news, some))}


def record_reports(tx: Transaction, reports: Reports, rules: JobRules, rng: Random) -> None:
    """Records reports from the task queue, even for targets that this process does not know."""
    with UnitOfWork(tx) as work:
        steps.lock_lanes(work, reports)
        limiter, _ = open_limiter(work, reports, rules)
        complete(work, limiter, reports, rules, rng)
        limiter.save()


def undo_expiry(tx: Transaction, job: StoredJob) -> JobState:
    """Forgets that a lease expired, since its runner has been heard from after all."""
    _drop_calls(tx, job, job.progress.calls, job.progress.calls)
    return lifecycle.undo_expiry(job.progress)


def _for_lane(report: Report) -> Report:
    """A poll teaches its lane the pace. Its failures are kept from it, so they cause no hold."""
    reply = report.result.reply
    if reply.outcome in (Outcome.SUCCESS, Outcome.THROTTLED) and not reply.blocked:
        return report
    return replace(report, result=replace(report.result, blameless=True))


def _storable(report: Report) -> Report:
    """PostgreSQL would refuse a NUL or an overlong cause, and with it the whole batch."""
    reply = report.result.reply
    if reply.cause.isprintable() and len(reply.cause) <= MAX_NAME_LENGTH:
        return report
    reply = replace(reply, cause=printable(reply.cause))
    return replace(report, result=replace(report.result, reply=reply))


def _drop_calls(tx: Transaction, job: StoredJob, first: int, last: int) -> None:
    step = read_step(job.progress.step)
    needed = [step.after or 0, step.accepted_by or 0]
    tx.execute(_DROP_CALLS, {"seq": job.seq, "first": first, "last": last, "needed": needed})
