"""Opens a run and records its rows, and later retries, cancels or deletes it."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from paceline.base.access import Role
from paceline.base.chunking import BATCH, chunks
from paceline.base.errors import InputError
from paceline.calls.http.action import HttpAction
from paceline.jobs.rows import Comparison, Row
from paceline.jobs.runs import Count, Run, RunPlan, RunState
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import Backend, operation
from paceline.operations.runs.planning import RowMarks, Rows, as_sent, fetches_again, prepare_rows
from paceline.operations.runs.watching import get_run
from paceline.store.jobs.emptying import shrink_file
from paceline.store.runs import failures, ownership, pruning, rows, standstill, succession, views
from paceline.store.runs.failures import RetryStatus


@operation("POST", "/runs", Role.SUBMITTER)
def open_run(
    backend: LocalBackend, plan: RunPlan, retrying: bool = False, only_new: bool = False
) -> Run:
    """Start the run of a file, or continue the one with the same rows."""
    return backend.db.write(
        ownership.open_run, plan, retrying, fetches_again(backend, plan, only_new)
    )


@operation("POST", "/runs/attend", Role.SUBMITTER)
def attend(backend: LocalBackend, run: str, private: bool = False, present: bool = True) -> Run:
    """Say that a `send` is watching a run, or has left. The service leaves a private run alone."""
    before = get_run(backend, run)
    after = backend.db.write(ownership.attend, run, private, present)
    resumed = present and before.state is not RunState.RUNNING
    if resumed and after.earlier_versions:
        backend.db.write(succession.bring_earlier_versions, after)
    if before.private and not private:
        backend.wake()
    return after


@operation("POST", "/runs/rows", Role.SUBMITTER)
def record_rows(
    backend: LocalBackend,
    run: str,
    start: Count,
    rows: Rows,
    room: Count | None = None,
    marks: RowMarks = (),
    comparison: Comparison = Comparison(),  # noqa: B008
) -> Run:
    """Record a run's rows from position `start` on, or only until `room` of them are in line."""
    batch = prepare_rows(backend, get_run(backend, run).target, rows, marks)
    return record_prepared(backend, run, start, batch, comparison, room)


def record_prepared(
    backend: Backend,
    run: str,
    start: int,
    batch: Sequence[Row],
    comparison: Comparison,
    room: int | None,
) -> Run:
    """As `record_rows`, for rows that are already checked. A service checks them again."""
    if not (local := backend.local):
        given, marks = as_sent(batch)
        return record_rows(backend, run, start, given, room, marks, comparison)
    after = local.db.write(rows.record_rows, run, start, batch, comparison, room)
    local.wake()
    return after


@operation("POST", "/runs/retry", Role.SUBMITTER)
def retry_failed(
    backend: LocalBackend, run: str, uncertain: bool = False, out_of_order: bool = False
) -> int:
    """Put a run's dead and cancelled rows and callbacks back in line.

    Left out, unless asked for, are those held as uncertain, and those that a later job with the
    same order key has passed.
    """
    found = backend.db.write(ownership.change, get_run(backend, run).id, cancelled=False)
    despite = {*[RetryStatus.HELD] * uncertain, *[RetryStatus.OVERTAKEN] * out_of_order}
    seqs = backend.db.read(failures.to_retry, found, despite)
    targets, batches = backend.registry.config.targets, chunks(seqs, BATCH)
    retried = sum(backend.db.write(failures.retry, found, batch, targets) for batch in batches)
    backend.wake()
    return retried


@operation("POST", "/runs/confirm", Role.SUBMITTER)
def confirm_held(backend: LocalBackend, target: str) -> int:
    """Mark as succeeded the rows held for a status that the target has since counted as success."""
    found = backend.target(target)
    if not (isinstance(found.action, HttpAction) and (statuses := found.action.success_statuses)):
        return 0
    if found.steps:  # Its rows would succeed with steps still to take.
        return 0
    return sum(iter(lambda: backend.db.write(failures.confirm_held, found.name, statuses), 0))


@operation("POST", "/runs/cancel", Role.ADMIN)
def cancel_run(backend: LocalBackend, run: str, callbacks: bool = True) -> int:
    """Cancel a run's unfinished jobs, and record no more of its rows. Returns how many jobs."""
    if (found := get_run(backend, run)).state is not RunState.FINISHED:
        backend.db.write(ownership.change, run, cancelled=True)
    return sum(iter(lambda: backend.db.write(rows.cancel_some, found, callbacks), 0))


@operation("POST", "/runs/delete", Role.ADMIN)
def delete_run(backend: LocalBackend, run: str) -> int:
    """Delete a run, with its rows' payloads and replies. Returns how many rows it had.

    Its dead letters are dismissed. The ids of its rows are kept, so none is delivered twice.
    """
    found = get_run(backend, run)
    if backend.db.read(views.has_work, found) or found.state is RunState.RUNNING:
        raise InputError(f"run {run} has unfinished jobs; first run: paceline runs cancel {run}")
    while backend.db.write(pruning.dismiss_dead, found):
        pass
    for start in range(0, found.recorded, BATCH):
        backend.db.write(pruning.empty_rows, found, start)
    backend.db.write(pruning.delete_run, found)
    while backend.db.write(shrink_file):
        pass
    return found.recorded


@operation("POST", "/runs/ended", Role.SUBMITTER)
def has_ended(backend: LocalBackend, run: str) -> bool:
    """Say whether a run and its callbacks are done, first taking back rows that another left."""
    found = get_run(backend, run)
    if backend.db.read(views.has_work, found):
        return False
    if not backend.db.read(views.tally, found).unfinished:
        return True
    if backend.db.write(rows.take_back, found):
        backend.wake()
    return False


@operation("POST", "/runs/restart-lanes", Role.SUBMITTER)
def restart_lanes(
    backend: LocalBackend, run: str, lanes: Annotated[list[str], Meta(max_length=BATCH)]
) -> None:
    """Have some of a run's stopped lanes try again. A pause, and any other hold, stays."""
    backend.db.write(standstill.restart_lanes, get_run(backend, run).id, lanes)
    backend.wake()
