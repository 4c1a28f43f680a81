"""Finds the job that an earlier run made for a row of a file, and says whether it still stands.

A row is looked up by the first of these that finds a job: the record that its URL names, its id,
and the id that it had when workbooks' numbers were rounded.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Final, NamedTuple

from msgspec import Struct
from sqlalchemy import bindparam, func, select

from paceline.base.errors import InputError
from paceline.jobs import payloads
from paceline.jobs.lifecycle import UNCERTAIN
from paceline.jobs.rows import Comparison, Row
from paceline.jobs.state import State
from paceline.jobs.steps import read_step
from paceline.store.jobs.insert import Known, look_up, submitted_key
from paceline.store.schema.jobs import jobs, queues
from paceline.store.schema.runs import row_versions, runs
from paceline.store.transaction import Transaction

REPLACED: Final = "replaced by a later send of the same row"
RUN_CANCELLED: Final = "its run was cancelled"


class Stored(NamedTuple):
    """A job, with what is known of the run that it belongs to."""

    seq: int
    digest: str
    state: str
    cause: str | None
    uncertain: bool
    cancelling: bool
    pruned: bool
    order_group: str | None
    step: str | None
    batch: str | None
    unanswered: bool
    fingerprint: str | None
    run_number: int | None
    run_shape: str | None
    run_cancelled: bool | None
    run_rounded: bool | None
    run_source: str | None
    lane: str

    @property
    def key(self) -> str | None:
        return submitted_key(self.lane, self.step)

    @property
    def may_have_run(self) -> bool:
        return self.uncertain or bool(self.step) or self.state in (State.SUCCEEDED, State.RUNNING)

    @property
    def goes_back_in_line(self) -> bool:
        """Whether a later run sends this job: yes if it was only replaced, or its run cancelled."""
        if self.cause == UNCERTAIN or self.state == State.SUCCEEDED:
            return False
        # A job that was in flight ends with its last reply's cause.
        with_its_run = bool(self.cancelling and self.run_cancelled)
        return self.cause in (RUN_CANCELLED, REPLACED) or with_its_run

    @property
    def will_run(self) -> bool:
        return not State(self.state).finished or self.goes_back_in_line

    @property
    def left_at_work(self) -> bool:
        """Whether it was cancelled with its run, while the API was still at work on it."""
        at_work = self.state == State.RUNNING or read_step(self.step).poll is not None
        return at_work and self.cause != REPLACED and self.goes_back_in_line

    @property
    def takes_another_payload(self) -> bool:
        """A lost call or batch is repeated under its key, so the API would ignore the change."""
        lost = self.unanswered or (self.uncertain and self.batch)
        return self.state == State.WAITING and self.step is None and not lost


class Earlier(Struct, gc=False):
    """The job that an earlier run made for a row."""

    job: Stored
    same: bool
    """The row is unchanged, in all that matters."""
    stale: bool
    """The row is to be sent again, changed or not."""
    replaced: bool = True
    """Sending the row makes that job needless."""
    is_newer: bool = False
    """The row is an uncorrected one from a file to fix, and that job has since replaced it."""

    @property
    def passes_on_doubt(self) -> bool:
        """Whether a new job for the row would redo, unasked, work that may have been done."""
        undone = self.job.uncertain and self.job.state != State.SUCCEEDED
        return undone and self.replaced and not self.stale and not self.job.left_at_work

    @property
    def passes_on_hold(self) -> bool:
        is_held = self.job.state == State.DEAD and self.job.cause == UNCERTAIN
        return is_held and self.passes_on_doubt


_STORED: Final = (
    select(
        *jobs.c[
            "seq", "digest", "state", "cause", "uncertain", "cancelling", "pruned", "order_group"
        ],
        *jobs.c["step", "batch", "unanswered"],
        row_versions.c.fingerprint,
        *runs.c["number", "shape_digest", "cancelled", "rounded", "source"],
        queues.c.lane,
    )
    .join_from(jobs, queues, queues.c.id == jobs.c.queue_id)
    .outerjoin(runs, runs.c.id == queues.c.run)
    .outerjoin(row_versions, row_versions.c.job == jobs.c.seq)
    .where(jobs.c.seq.in_(bindparam("seqs", expanding=True)))
)
_LATEST: Final = (
    select(row_versions.c.record, func.max(row_versions.c.job))
    .where(row_versions.c.record.in_(bindparam("records", expanding=True)))
    .group_by(row_versions.c.record)
)
_FAILED_VERSIONS: Final = select(*jobs.c["id", "target", "digest"]).where(
    jobs.c.id.in_(bindparam("ids", expanding=True)), jobs.c.state + "" != State.SUCCEEDED.value
)
_PAYLOADS: Final = select(jobs.c.seq, jobs.c.payload).where(
    jobs.c.seq.in_(bindparam("seqs", expanding=True)), ~jobs.c.pruned
)


def latest_jobs(tx: Transaction, rows: Sequence[Row]) -> dict[str, int]:
    """The seq of the latest job for each of the rows' records that has had one."""
    records = list({row.record for row in rows if row.marks.record})
    found = tx.execute(_LATEST, {"records": records}).all() if records else ()
    return {row[0]: row[1] for row in found}


def match_rows(
    tx: Transaction,
    rows: Sequence[Row],
    comparison: Comparison,
    stale_through: int,
    known: Sequence[Known | None] | None = None,
) -> list[Earlier | None]:
    """Finds each row's earlier job, in one target. Pass `known` if the ids are looked up."""
    if not rows:
        return []
    target = rows[0].job.submission.target
    if known is None:
        by_id = look_up(tx, [row.job.submission.id for row in rows])
        known = [by_id.get((row.job.submission.id, target)) for row in rows]
    by_record = latest_jobs(tx, rows)
    by_rounded = look_up(tx, [row.marks.rounded[0] for row in rows if row.marks.rounded])
    leads = [
        (
            None if row.marks.repeated else by_record.get(row.record or ""),
            own.seq if own else None,
            old.seq if (old := by_rounded.get(((row.marks.rounded or [""])[0], target))) else None,
        )
        for row, own in zip(rows, known, strict=True)
    ]
    stored = load(tx, {seq for seqs in leads for seq in seqs if seq})
    matches = [
        _match(row, [stored.get(seq or 0) for seq in seqs], comparison, stale_through)
        if any(seqs)
        else None
        for row, seqs in zip(rows, leads, strict=True)
    ]
    pairs = zip(rows, matches, strict=True)
    changed = {old.job.seq: (row, old) for row, old in pairs if old and not old.same}
    if comparison.fields is not None or comparison.patches:
        _compare_payloads(tx, changed, comparison)
    if comparison.corrects and changed:
        _find_uncorrected(tx, list(changed.values()))
    return matches


def _find_uncorrected(tx: Transaction, changed: Sequence[tuple[Row, Earlier]]) -> None:
    """A row that equals a version that failed is no change, unless the latest was refused too."""
    ids = [row.job.submission.id for row, _ in changed]
    failed = {tuple(version) for version in tx.execute(_FAILED_VERSIONS, {"ids": ids})}
    for row, earlier in changed:
        given, latest = row.job.submission, earlier.job
        stands = latest.may_have_run or latest.state == State.WAITING
        if stands and (given.id, given.target, row.job.digest) in failed:
            earlier.same = earlier.is_newer = True


def load(tx: Transaction, seqs: Collection[int]) -> dict[int, Stored]:
    found = tx.execute(_STORED, {"seqs": list(seqs)}).all() if seqs else ()
    return {row[0]: Stored(*row) for row in found}


def _match(
    row: Row,
    leads: Sequence[Stored | None],
    comparison: Comparison,
    stale_through: int,
) -> Earlier | None:
    by_record, by_id, by_rounded = leads
    if not (by_rounded and by_rounded.run_rounded) or (by_id and not by_id.run_rounded):
        by_rounded = None
    if not (job := by_record or by_rounded or by_id):
        return None
    same = job.digest == row.job.digest
    if not same and job.fingerprint:
        same = job.fingerprint == comparison.fingerprint(row.job)
    elif not same and job is by_rounded and row.marks.rounded:
        # A job that cannot have run is replaced, so that the exact number goes out.
        same = job.may_have_run and job.digest == row.marks.rounded[1]
    return Earlier(job, same, stale=stale_through > 0 and (job.run_number or 0) <= stale_through)


def _compare_payloads(
    tx: Transaction, changed: Mapping[int, tuple[Row, Earlier]], comparison: Comparison
) -> None:
    """Compares stored payloads where digests cannot tell, as for a job with no fingerprint."""
    if not changed:
        return
    query = _PAYLOADS.execution_options(yield_per=50)
    with tx.execute(query, {"seqs": list(changed)}) as found:
        for seq, payload in found:
            row, earlier = changed[seq]
            try:
                if comparison.fields is not None:
                    earlier.same = comparison.of_payload(payload) == comparison.fingerprint(row.job)
                # One that was cancelled has no fields to keep, and the row has to wait for it.
                if comparison.patches and row.marks.record and not earlier.job.left_at_work:
                    earlier.replaced = _filled(payload) <= _filled(row.job.submission.payload)
            except InputError:
                continue  # The stored payload does not fit the target any more, so it differs.


def _filled(text: Any) -> set[str]:
    payload = payloads.decode(text)
    fields = payload.items() if isinstance(payload, dict) else ()
    return {name for name, value in fields if value != ""}
