"""The first half of an exchange: what a runner says about the calls that it has claimed."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Final

from msgspec.structs import replace
from sqlalchemy import bindparam, delete, update

from paceline.base.timings import LEASE_S
from paceline.config.file import Config
from paceline.jobs import lifecycle
from paceline.jobs.claims import UNSTARTED, Report
from paceline.jobs.lifecycle import JobState, Retries, State
from paceline.jobs.submission import MAX_NAME_LENGTH, printable
from paceline.pacing import Blame, Verdict
from paceline.store.bulk import BulkInsert
from paceline.store.jobs.unit_of_work import Queue, StoredJob, UnitOfWork
from paceline.store.lanes.lane import Permits, decode_permit, is_rejection
from paceline.store.schema.jobs import calls, jobs

FIRST_CALLS_KEPT: Final = 20
LAST_CALLS_KEPT: Final = 80
"""Throttles and probes use no attempts, so nothing else bounds a job's history."""

_RENEW: Final = (
    update(jobs)
    .where(jobs.c.seq.in_(bindparam("seqs", expanding=True)))
    .values(lease_until=bindparam("until"))
)
_LOG_CALLS: Final = BulkInsert(calls, calls.c.keys())
_DROP_CALLS: Final = delete(calls).where(
    calls.c.job == bindparam("seq"), calls.c.number.between(bindparam("first"), bindparam("last"))
)


def retries_for(config: Config, target: str) -> Retries:
    """A call's end is recorded even by a process that no longer, or not yet, knows its target."""
    return config.targets[target].retries if target in config.targets else Retries()


class Completer:
    """Only the jobs of the given queues can be changed, and only with their current tokens."""

    def __init__(self, changes: UnitOfWork, permits: Permits, queues: Iterable[Queue]) -> None:
        self._changes = changes
        self._tx = changes.tx
        self._permits = permits
        self._queues = {queue.id: queue for queue in queues}

    def settle(self, reports: Sequence[Report], config: Config, rng: Random) -> None:
        held = self._changes.load([report.job for report in reports])
        log = []
        for report in reports:
            if not (job := held.get(report.job)) or job.queue_id not in self._queues:
                continue
            if job.progress.token != report.token:
                self._permits.heed(report)
                continue
            queue, result, reply = self._queues[job.queue_id], report.result, report.result.reply
            # PostgreSQL refuses a NUL or an overlong index entry, and with it the batch.
            if not reply.cause.isprintable() or len(reply.cause) > MAX_NAME_LENGTH:
                reply = replace(reply, cause=printable(reply.cause))
                report = replace(report, result=(result := replace(result, reply=reply)))
            retries = retries_for(config, queue.target)
            verdict = self._observe(job, report, retries)
            before = job.progress if job.progress.state == State.RUNNING else self._found(job)
            after = lifecycle.settle(before, result, verdict, retries, self._tx.now, rng)
            self._changes.move(job, after)
            times = report.sent_at, report.answered_at
            answer = reply.outcome, result.status, reply.cause or None, before.runner
            log.append((job.seq, after.calls, *times, *answer, result.truncated, result.body))
            if after.calls > FIRST_CALLS_KEPT + LAST_CALLS_KEPT:
                self._drop_calls(job, FIRST_CALLS_KEPT + 1, after.calls - LAST_CALLS_KEPT)
        _LOG_CALLS(self._tx, log)
        self._changes.write_jobs()

    def renew(self, leases: Sequence[tuple[int, str]]) -> tuple[int, ...]:
        """Returns the calls that should stop."""
        held = self._changes.load([seq for seq, _ in leases])
        kept = {
            seq: job
            for seq, token in leases
            if (job := held.get(seq))
            and job.queue_id in self._queues
            and job.progress.token == token
        }
        if kept:
            self._tx.execute(_RENEW, {"seqs": list(kept), "until": self._tx.now + LEASE_S})
        for job in kept.values():
            if job.progress.state == State.WAITING:
                self._changes.move(job, lifecycle.restore_lease(self._found(job), self._tx.now))
        self._changes.write_jobs()
        return tuple(seq for seq, _ in leases if seq not in kept or kept[seq].progress.cancelling)

    def _observe(self, job: StoredJob, report: Report, retries: Retries) -> Verdict:
        """Tells the lane of a call, and returns whose fault it was if it failed."""
        result, queue = report.result, self._queues[job.queue_id]
        if job.progress.permit is None:  # It was written off when the lease lapsed.
            self._permits.heed(report)
            return Verdict(Blame.LANE if result.reply.blocked else Blame.UNKNOWN)
        permit = decode_permit(job.progress.permit)
        if result.blameless:
            (self._permits.refund if result == UNSTARTED else self._permits.abandon)(permit)
            return Verdict()
        now = self._tx.now
        seen = lifecycle.observation(job.progress, queue.target, permit, report, retries, now)
        verdict = self._permits.observe(seen)
        queue.rejected_calls += is_rejection(seen, verdict)
        return verdict

    def _found(self, job: StoredJob) -> JobState:
        self._drop_calls(job, job.progress.calls, job.progress.calls)
        return lifecycle.undo_expiry(job.progress)

    def _drop_calls(self, job: StoredJob, first: int, last: int) -> None:
        self._tx.execute(_DROP_CALLS, {"seq": job.seq, "first": first, "last": last})
