"""A run's jobs that failed or may have run twice, and which of them can be tried again."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, Final, NamedTuple

from sqlalchemy import and_, func, or_, select, text

from paceline.base.chunking import BATCH
from paceline.jobs import lifecycle
from paceline.jobs.rules import Targets
from paceline.jobs.runs import Run
from paceline.jobs.state import State
from paceline.store.jobs.adoption import adopt
from paceline.store.jobs.control import SUPERSEDED, replay_jobs
from paceline.store.jobs.replacing import OUTDATED
from paceline.store.jobs.unit_of_work import JOB_COLUMNS, StoredJob, UnitOfWork
from paceline.store.runs import succession
from paceline.store.runs.matching import REPLACED
from paceline.store.schema.jobs import IN_ORDER_GROUP, jobs, queues
from paceline.store.schema.runs import row_versions, run_rows
from paceline.store.transaction import Transaction

# `+ ""` keeps SQLite from reading every failed job through the index by state.
_FAILED: Final = (jobs.c.state + "").in_((State.DEAD.value, State.CANCELLED.value))
_own, _newer = row_versions.alias(), row_versions.alias()
_RECORD_SENT_SINCE: Final = (
    select(_newer.c.job)
    .where(_own.c.job == jobs.c.seq, _newer.c.record == _own.c.record, _newer.c.job > _own.c.job)
    .correlate(jobs)
    .exists()
)
IS_REPLACED: Final = or_(
    SUPERSEDED,
    jobs.c.cause.is_not_distinct_from(REPLACED),
    # A job that was replaced while it ran ends with its last reply's cause.
    and_(jobs.c.cancelling, _RECORD_SENT_SINCE),
    and_(jobs.c.origin == "file", OUTDATED),
)


class RetryStatus(StrEnum):
    """What retrying a run's failures makes of a dead or cancelled job."""

    RETRIED = "retried"
    REPLACED = "replaced"
    """A later send of its row stands in its place, so it is no failure."""
    PRUNED = "pruned"
    """Its payload is gone, and only sending the file brings it back."""
    HELD = "held"
    """It may have run, and waits for a decision."""
    OVERTAKEN = "overtaken"
    """A later job with its order key has run, and it would overwrite what that one did."""


class ProblemJob(NamedTuple):
    seq: int
    id: str
    state: str
    uncertain: bool
    is_row: bool
    """Otherwise it is a callback."""
    obstacles: tuple[RetryStatus, ...]

    @property
    def retry_status(self) -> RetryStatus | None:
        if self.state not in (State.DEAD, State.CANCELLED):
            return None
        return self.obstacles[0] if self.obstacles else RetryStatus.RETRIED


def of_rows(run: Run, *columns: Any) -> Any:
    rows = run_rows.join(jobs, run_rows.c.job == jobs.c.seq)
    return select(*columns).select_from(rows).where(run_rows.c.run == run.id)


def of_callbacks(run: Run, *columns: Any) -> Any:
    theirs = select(queues.c.id).where(queues.c.run == run.id, queues.c.target != run.target)
    return select(*columns).where(jobs.c.queue_id.in_(theirs))


def problem_jobs(tx: Transaction, run: Run) -> Iterator[ProblemJob]:
    """Yields the run's failed and uncertain jobs: the rows in input order, then the callbacks."""
    columns = (
        *jobs.c["seq", "id", "state", "uncertain", "cause", "order_group", "pruned"],
        IS_REPLACED.label("replaced"),
    )
    for is_row, select_from, order in (
        (True, of_rows, run_rows.c.position),
        (False, of_callbacks, jobs.c.seq),
    ):
        query = select_from(run, *columns).where(or_(_FAILED, jobs.c.uncertain))
        found = tx.execute(query.order_by(order)).all()
        ordered = [job.seq for job in found if job.order_group and job.state != State.SUCCEEDED]
        groups = select_from(run, jobs.c.order_group).where(_FAILED)
        last_run = _last_to_run(tx, groups, min(ordered)) if ordered else {}
        for job in found:
            applies = {
                RetryStatus.REPLACED: job.replaced,
                RetryStatus.PRUNED: job.pruned,
                RetryStatus.HELD: job.cause == lifecycle.UNCERTAIN,
                RetryStatus.OVERTAKEN: last_run.get(job.order_group, 0) > job.seq,
            }
            obstacles = tuple(status for status, does in applies.items() if does)
            yield ProblemJob(job.seq, job.id, job.state, job.uncertain, is_row, obstacles)


def to_retry(tx: Transaction, run: Run, despite: set[RetryStatus]) -> list[int]:
    """Returns the seqs to retry, oldest first so that jobs with an order key keep their order."""
    problems = problem_jobs(tx, run)
    return sorted(
        {job.seq for job in problems if job.retry_status and despite.issuperset(job.obstacles)}
    )


def retry(tx: Transaction, run: Run, seqs: Sequence[int], targets: Targets) -> int:
    with UnitOfWork(tx) as work:
        still = _FAILED, ~IS_REPLACED, ~jobs.c.pruned
        found = work.lock_jobs(jobs.c.seq.in_(seqs), *still, limit=len(seqs))
        adopt(work, found, run.id, run.private)
        replay_jobs(work, found, targets)
    succession.bring_earlier_versions(tx, run, [job.seq for job in found])
    return len(found)


def confirm_held(tx: Transaction, target: str, statuses: Sequence[int]) -> int:
    """Marks as succeeded a batch of the held rows whose last reply had one of the statuses."""
    held = jobs.c.state == State.DEAD.value, jobs.c.cause == lifecycle.UNCERTAIN
    rows = jobs.c.target == target, jobs.c.origin == "file", jobs.c.status.in_(statuses)
    with UnitOfWork(tx) as work:
        found = work.lock_jobs(*held, *rows, limit=BATCH)
        for job in found:
            work.move(job, lifecycle.confirm(job.progress, tx.now))
    return len(found)


def _last_to_run(tx: Transaction, groups: Any, after: int) -> dict[str, int]:
    """By order group, the seq of the last job that has or may have taken effect."""
    later = jobs.alias()
    ran = later.c.state == State.SUCCEEDED.value
    query = select(later.c.order_group, func.max(later.c.seq)).where(
        later.c.seq > after, later.c.order_group.in_(groups), ran
    )
    last = {row[0]: row[1] for row in tx.execute(query.group_by(later.c.order_group))}
    heads = select(*JOB_COLUMNS).where(
        text(IN_ORDER_GROUP), jobs.c.order_group.in_(groups.correlate(None)), ~jobs.c.order_blocked
    )
    for head in map(StoredJob.from_row, tx.execute(heads)):
        if head.order_group and head.progress.under_way:
            last[head.order_group] = max(head.seq, last.get(head.order_group, 0))
    return last
