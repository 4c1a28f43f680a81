"""Gives each row of a run its job: a new one, or the one that an earlier run made for that row."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Final

from sqlalchemy import bindparam, delete, func, select, text, update

from paceline.base.chunking import BATCH
from paceline.base.errors import InputError
from paceline.jobs import lifecycle
from paceline.jobs.rows import Comparison, Row
from paceline.jobs.runs import Run
from paceline.jobs.state import State
from paceline.store.bulk import BulkInsert, BulkUpdate
from paceline.store.jobs.adoption import adopt
from paceline.store.jobs.control import cancel_jobs, put_back
from paceline.store.jobs.insert import Inserter, new_idempotency_key
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.runs import succession
from paceline.store.runs.matching import (
    REPLACED,
    RUN_CANCELLED,
    Earlier,
    Stored,
    latest_jobs,
    match_rows,
)
from paceline.store.runs.ownership import attended_runs, get_run
from paceline.store.schema.jobs import IN_ORDER_GROUP, jobs, queues
from paceline.store.schema.runs import row_versions, run_rows, runs
from paceline.store.transaction import Transaction

_UNFINISHED: Final = (State.WAITING.value, State.RUNNING.value)
_REWRITE: Final = BulkUpdate(jobs, ("id", "revision", "digest", "cost", "tokens", "payload", "seq"))
_REFILL: Final = BulkUpdate(jobs, ("pruned", "payload", "seq"))
_COUNTED: Final = ("recorded", "new", "changed", "carried")
_LAST_SEQ: Final = select(func.max(jobs.c.seq))
_ADDED: Final = select(jobs.c.id, jobs.c.seq).where(
    jobs.c.seq > bindparam("after"), jobs.c.target == bindparam("target")
)
_ADD_ROWS: Final = BulkInsert(run_rows, ("run", "position", "job"))
_ADD_VERSIONS: Final = BulkInsert(row_versions, ("job", "record", "fingerprint"))


def record_rows(
    tx: Transaction,
    run_id: str,
    start: int,
    batch: Sequence[Row],
    comparison: Comparison,
    room: int | None = None,
) -> Run:
    """Records the rows from position `start` on. Doing so twice changes nothing.

    With `room`, it stops once that many of them are in line.
    """
    run = tx.execute(select(runs).where(runs.c.id == run_id).with_for_update()).one()
    if start > run.recorded or start + len(batch) > run.total:
        raise InputError(f"the run has {run.recorded:,} of {run.total:,} rows; these do not follow")
    totals: Counter[str] = Counter()
    for at in range(run.recorded - start, 0 if run.cancelled else len(batch), BATCH):
        left = len(batch) if room is None else room - totals["in line"]
        if left > 0:
            with UnitOfWork(tx) as work:
                recording = _Recording(work, run, batch[at : at + BATCH], comparison)
                totals += recording.record(start + at, left)
            recording.replace_earlier()
    added = {name: runs.c[name] + totals[name] for name in _COUNTED}
    tx.execute(update(runs).where(runs.c.id == run_id).values(added))
    return get_run(tx, run_id)


def take_back(tx: Transaction, run: Run) -> int:
    """Takes back the run's waiting rows from runs that adopted them and whose owner is absent."""
    left = select(queues.c.id).where(
        queues.c.target == run.target,
        queues.c.run.not_in([run.id, *attended_runs(tx)]),
        queues.c.waiting > 0,
    )
    if not tx.execute(left.limit(1)).first():
        return 0
    its_rows = select(run_rows.c.job).where(run_rows.c.run == run.id)
    waiting = jobs.c.state == State.WAITING.value, jobs.c.queue_id.in_(left)
    with UnitOfWork(tx) as work:
        found = work.lock_jobs(*waiting, jobs.c.seq.in_(its_rows), limit=10 * BATCH)
        adopt(work, found, run.id, run.private)
    succession.bring_earlier_versions(tx, run, [job.seq for job in found])
    return len(found)


def cancel_some(tx: Transaction, run: Run, callbacks: bool = True) -> int:
    theirs = select(queues.c.id).where(queues.c.run == run.id)
    own = jobs.c.queue_id.in_(theirs if callbacks else theirs.where(queues.c.target == run.target))
    with UnitOfWork(tx) as work:
        unfinished = jobs.c.state.in_(_UNFINISHED), ~jobs.c.cancelling
        found = work.lock_jobs(own, *unfinished, limit=2 * BATCH)
        cancel_jobs(work, found, RUN_CANCELLED)
    return len(found)


class _Recording:
    """One batch of a run's rows, with their lanes locked."""

    def __init__(
        self, work: UnitOfWork, run: Any, batch: Sequence[Row], comparison: Comparison
    ) -> None:
        self._work = work
        self._tx = tx = work.tx
        self._run = run
        self._batch = batch
        self._comparison = comparison
        self._inserter = Inserter(work, [row.job for row in batch], run.id, run.private)
        known = [self._inserter.known(row.job) for row in batch]
        self._earlier = match_rows(tx, batch, comparison, run.stale_through, known)
        self._sent_records = latest_jobs(tx, [row for row in batch if row.marks.repeated])
        self._tails = self._read_tails()
        """By order group, the seq of the run's last job in it so far. A new job's is infinite."""
        self._counted: Counter[str] = Counter()
        self._kept: dict[str, int] = {}
        """By a row's id, the seq of the earlier job that stands for it."""
        self._adopted: list[int] = []
        self._revived: set[int] = set()
        self._corrected: dict[int, Row] = {}
        self._refilled: list[tuple[Any, ...]] = []
        self._replaced: dict[int, Row] = {}
        """By the seq of an earlier job, the row whose new job replaces it."""
        self._kept_in_order: list[Row] = []
        """Rows whose kept job has an order group, and so may be behind an earlier version."""
        self._heirs: dict[str, int] = {}
        """By slot, the seqs of the rows' jobs that may have to wait for an earlier version."""
        self._doubted: dict[str, bool] = {}
        """By a row's id, where it replaces a job that may have run: whether that one was held."""

    def record(self, start: int, room: int) -> Counter[str]:
        for row, earlier in zip(self._batch, self._earlier, strict=True):
            if self._counted["in line"] == room:
                break
            self._place(row, earlier)
            self._counted["recorded"] += 1
        self._take_over()
        # The newest rows are much cheaper to read than to look up by their ids.
        added = {"after": self._tx.execute(_LAST_SEQ).scalar() or 0, "target": self._run.target}
        self._inserter.write()
        seq_of = {row[0]: row[1] for row in self._tx.execute(_ADDED, added).all()} | self._kept
        seqs = [seq_of[row.job.submission.id] for row in self._batch[: self._counted["recorded"]]]
        _ADD_ROWS(self._tx, [(self._run.id, at, seq) for at, seq in enumerate(seqs, start)])
        self._write_versions(seqs)
        successors = *self._replaced.values(), *self._kept_in_order
        self._heirs = {row.slot: seq_of[row.job.submission.id] for row in successors}
        self._pass_on_doubts({seq_of[row_id]: held for row_id, held in self._doubted.items()})
        return self._counted

    def replace_earlier(self) -> None:
        """Earlier versions may be in other lanes, so this follows the unit of work."""
        slots = {seq: row.slot for seq, row in self._replaced.items()}
        succession.succeed(self._tx, self._heirs, slots, self._run.id, self._run.private)

    def _place(self, row: Row, earlier: Earlier | None) -> None:
        if earlier is None:
            self._counted["changed" if row.record in self._sent_records else "new"] += 1
            return self._add(row, None)
        job = earlier.job
        self._counted["changed"] += not earlier.same
        in_order = job.order_group is None or job.seq > self._tails.get(job.order_group, 0)
        if earlier.stale or job.cause == REPLACED:
            self._add(row, earlier)
        elif not earlier.same:
            # A new job would go last in its order group, so a waiting one is corrected in place.
            same_group = (
                job.order_group is not None
                and job.order_group == self._inserter.order_group(row.job)
            )
            if same_group and in_order and earlier.replaced and job.takes_another_payload:
                self._corrected[job.seq] = row
                self._keep(row, job)
            else:
                self._add(row, earlier)
        elif job.state == State.SUCCEEDED or earlier.is_newer:
            self._counted["carried"] += job.state == State.SUCCEEDED
            self._kept[row.job.submission.id] = job.seq
        elif in_order or job.may_have_run or not job.will_run:
            self._keep(row, job)
        else:
            self._add(row, earlier)  # To follow a row that was put in before it.
        return None

    def _add(self, row: Row, earlier: Earlier | None) -> None:
        if earlier:
            job, namesake = earlier.job, self._inserter.known(row.job)
            if earlier.replaced:
                self._replaced[job.seq] = row
            if namesake and namesake.seq != job.seq and namesake.seq not in self._kept.values():
                self._replaced[namesake.seq] = row
            if earlier.passes_on_doubt:
                self._doubted[row.job.submission.id] = earlier.passes_on_hold
        if order_group := self._inserter.order_group(row.job):
            self._tails[order_group] = math.inf
        self._inserter.add(row.job)
        self._counted["in line"] += not (earlier and earlier.passes_on_hold)

    def _keep(self, row: Row, job: Stored) -> None:
        self._kept[row.job.submission.id] = job.seq
        self._adopted.append(job.seq)
        if job.pruned:
            self._refilled.append((False, bytes(row.job.submission.payload), job.seq))
        if job.goes_back_in_line:
            self._revived.add(job.seq)
        if job.will_run:
            self._counted["in line"] += 1
            if job.order_group:
                self._kept_in_order.append(row)
                self._inserter.wait_behind(job.order_group)
                self._tails[job.order_group] = max(job.seq, self._tails.get(job.order_group, 0))

    def _take_over(self) -> None:
        if not self._adopted:
            return
        work = self._work
        found = work.lock_jobs(jobs.c.seq.in_(self._adopted), limit=len(self._adopted))
        adopt(work, found, self._run.id, self._run.private)
        _REFILL(self._tx, self._refilled)
        rewritten = []
        for job in found:
            if row := self._corrected.get(job.seq):
                work.move(job, lifecycle.change_payload(job.progress, new_idempotency_key()))
                new, namesake = row.job, self._inserter.known(row.job)
                identity = new.submission.id, namesake.revision + 1 if namesake else 0, new.digest
                cost, payload = new.cost, bytes(new.submission.payload)
                rewritten.append((*identity, cost.units, cost.tokens, payload, job.seq))
            elif job.seq in self._revived and job.progress.state == State.RUNNING:
                work.move(job, lifecycle.undo_cancel(job.progress))
            elif job.seq in self._revived and job.progress.state == State.CANCELLED:
                put_back(work, job)
        _REWRITE(self._tx, rewritten)

    def _pass_on_doubts(self, held: Mapping[int, bool]) -> None:
        why = "an earlier version of this row was held"
        for seq, job in self._work.load(held).items():
            marked = lifecycle.mark_uncertain(job.progress, self._tx.now, held=held[seq], why=why)
            self._work.move(job, marked)

    def _write_versions(self, seqs: Sequence[int]) -> None:
        versions, outdated, compares_fields = {}, [], self._comparison.fields is not None
        for row, earlier, seq in zip(self._batch, self._earlier, seqs, strict=False):
            if earlier and earlier.is_newer and earlier.job.seq == seq:
                continue
            before = earlier.job.fingerprint if earlier and earlier.job.seq == seq else None
            needed = row.marks.record or row.marks.rounded or compares_fields or before
            if needed and (fingerprint := self._comparison.fingerprint(row.job)) != before:
                versions[seq] = seq, row.record, fingerprint
                outdated += [seq] * bool(before)
        if outdated:
            self._tx.execute(delete(row_versions).where(row_versions.c.job.in_(outdated)))
        _ADD_VERSIONS(self._tx, list(versions.values()))

    def _read_tails(self) -> dict[str, float]:
        found = [earlier.job for earlier in self._earlier if earlier]
        if not (groups := {job.order_group for job in found if job.order_group and job.will_run}):
            return {}
        own = select(queues.c.id).where(queues.c.run == self._run.id)
        tails = select(jobs.c.order_group, func.max(jobs.c.seq)).where(
            text(IN_ORDER_GROUP), jobs.c.order_group.in_(groups), (jobs.c.queue_id + 0).in_(own)
        )
        return {row[0]: row[1] for row in self._tx.execute(tails.group_by(jobs.c.order_group))}
