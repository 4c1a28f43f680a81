"""Operations on runs: planning one, recording it, watching it and reading its results."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from paceline.base.access import Role
from paceline.base.chunking import BATCH, chunks
from paceline.base.errors import InputError, NotFound
from paceline.calls.http.action import HttpAction
from paceline.jobs.lifecycle import State
from paceline.jobs.records import Counts, Job
from paceline.jobs.rows import Comparison, Marks, Row
from paceline.jobs.runs import Count, Failure, Run, RunPlan, RunState, Standstill, Start, Summary
from paceline.jobs.submission import Submission, prepare
from paceline.operations.jobs import prepare_all
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import Backend, operation
from paceline.operations.profile import Profile, preview, profile_of
from paceline.pacing import Cost
from paceline.store.jobs.emptying import shrink_file
from paceline.store.runs import failures, ownership, pruning, rows, standstill, views
from paceline.store.runs.failures import RetryStatus
from paceline.store.runs.matching import match_rows

Rows = Annotated[list[Submission], Meta(max_length=BATCH)]
RowMarks = Annotated[tuple[Marks, ...], Meta(max_length=BATCH)]
Weight = Annotated[float, Meta(gt=0, le=10**12)]


class Refusal(Struct, frozen=True):
    index: int
    problem: str


class Recognised(Struct, frozen=True, gc=False):
    """The job that an earlier run made for a row, and what sending the row would do."""

    seq: int
    same: bool
    """The row has not changed."""
    replaced: bool
    """If the row is sent as a new job, this one is not."""
    skipped_as: State | None
    """The state that the job stays in, if the row would not be sent."""
    shape_digest: str | None


@operation("GET", "/runs/target", Role.SUBMITTER)
def describe_target(backend: LocalBackend, target: str) -> Profile:
    """Say how the rows of a file become a target's payloads."""
    return profile_of(backend.target(target), backend.registry.config.targets)


@operation("POST", "/runs/check", Role.SUBMITTER)
def check_rows(backend: LocalBackend, target: str, rows: Rows) -> Refusal | None:
    """Find the first row that could never be sent. Nothing is recorded."""
    return next(iter(find_refusals(backend, target, rows)), None)


@operation("POST", "/runs/refusals", Role.SUBMITTER)
def find_refusals(backend: LocalBackend, target: str, rows: Rows) -> list[Refusal]:
    """Find every row that could never be sent. Nothing is recorded."""
    found, refusals = backend.target(target), []
    for index, row in enumerate(rows):
        try:
            prepare(row, found)
        except InputError as error:
            refusals.append(Refusal(index, str(error)))
    return refusals


@operation("POST", "/runs/preview", Role.SUBMITTER)
def preview_rows(backend: LocalBackend, target: str, rows: Rows) -> list[str]:
    """Show the request that each row would make, with secrets masked."""
    found = backend.target(target)
    return [preview(found, prepare(row, found)) for row in rows]


@operation("GET", "/runs/estimate", Role.SUBMITTER)
def estimate(
    backend: LocalBackend,
    target: str,
    jobs: Count,
    key: str = "",
    units: Weight = 1,
    tokens: Weight = 1,
) -> float | None:
    """Estimate the seconds that some jobs of one lane would take. Null if no limit is known."""
    quota = backend.target(target).quota
    lane, policy = (
        f"{quota}/{key}" if key else quota,
        backend.registry.config.policies[quota].per_key,
    )
    cost = Cost(units, tokens)
    if batching := backend.registry.config.batching.get(backend.target(target).name):
        jobs, cost = batching.caps.within(policy.limits).calls_for(jobs, cost)
    return backend.db.read(views.seconds_for, lane, policy, jobs, cost)


@operation("GET", "/runs/other-shapes", Role.SUBMITTER)
def has_changed(backend: LocalBackend, target: str, content_digest: str) -> bool:
    """Say whether an earlier run used another request, unless this file has used the new one."""
    found = describe_target(backend, target)
    return backend.db.read(views.other_shapes, found.name, found.shape_digest, content_digest)


@operation("POST", "/runs/start", Role.SUBMITTER)
def find_start(
    backend: LocalBackend, plan: RunPlan, retrying: bool = False, only_new: bool = False
) -> Start:
    """Say which run a file would continue, and which it would repeat. Nothing is recorded."""
    return backend.db.read(ownership.find_start, plan, retrying, _fetches(backend, plan, only_new))


@operation("POST", "/runs/recognise", Role.SUBMITTER)
def recognise_rows(
    backend: LocalBackend,
    target: str,
    rows: Rows,
    marks: RowMarks = (),
    stale_through: Count = 0,
    comparison: Comparison = Comparison(),  # noqa: B008
) -> list[Recognised | None]:
    """Find the job that an earlier run made for each row. Nothing is recorded."""
    batch = _prepare_rows(backend, backend.target(target).name, rows, marks)
    return recognise_prepared(backend, batch, stale_through, comparison)


def recognise_prepared(
    backend: Backend, batch: Sequence[Row], stale_through: int, comparison: Comparison
) -> list[Recognised | None]:
    """As `recognise_rows`, for rows that are already checked. A service checks them again."""
    if not (local := backend.local):
        given, marks = _as_sent(batch)
        return recognise_rows(backend, given[0].target, given, marks, stale_through, comparison)
    found: list[Recognised | None] = []
    for earlier in local.db.read(match_rows, batch, comparison, stale_through):
        if earlier is None:
            found.append(None)
            continue
        job, state = earlier.job, State(earlier.job.state)
        stays = earlier.same and not earlier.stale and not rows.goes_back_in_line(job)
        skipped_as = state if stays and state.finished else None
        found.append(Recognised(job.seq, earlier.same, earlier.replaced, skipped_as, job.run_shape))
    return found


@operation("POST", "/runs", Role.SUBMITTER)
def open_run(
    backend: LocalBackend, plan: RunPlan, retrying: bool = False, only_new: bool = False
) -> Run:
    """Start the run of a file, or continue the one with the same rows."""
    return backend.db.write(ownership.open_run, plan, retrying, _fetches(backend, plan, only_new))


@operation("POST", "/runs/attend", Role.SUBMITTER)
def attend(backend: LocalBackend, run: str, private: bool = False, present: bool = True) -> Run:
    """Say that a `send` is watching a run, or has left. The service leaves a private run alone."""
    before = get_run(backend, run)
    after = backend.db.write(ownership.attend, run, private, present)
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
    batch = _prepare_rows(backend, get_run(backend, run).target, rows, marks)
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
        given, marks = _as_sent(batch)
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
    retried = sum(backend.db.write(failures.retry, found, batch) for batch in chunks(seqs, BATCH))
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


@operation("GET", "/runs", Role.VIEWER)
def list_runs(backend: LocalBackend, limit: Annotated[int, Meta(ge=1, le=1000)] = 20) -> list[Run]:
    """List runs, newest first."""
    return backend.db.read(ownership.list_runs, backend.visible_targets, limit)


@operation("GET", "/run", Role.VIEWER)
def get_run(backend: LocalBackend, run: str) -> Run:
    """Show a run."""
    found, visible = backend.db.read(ownership.find_run, run), backend.visible_targets
    if found is None or (visible is not None and found.target not in visible):
        raise NotFound(f"there is no run {run!r}; `paceline runs` lists them")
    return found


@operation("GET", "/run/results", Role.VIEWER)
def results(backend: LocalBackend, run: str, start: Count = 0) -> list[Job]:
    """List a page of a run's jobs, in input order."""
    return backend.db.read(views.results_page, get_run(backend, run), start)


@operation("GET", "/run/row-jobs", Role.VIEWER)
def row_jobs(backend: LocalBackend, run: str, start: Count = 0) -> list[tuple[int, bool]]:
    """For a page of a run's rows, list each job's `seq`, and whether the run has yet to send it."""
    return backend.db.read(views.row_jobs, get_run(backend, run), start)


@operation("GET", "/run/tally", Role.VIEWER)
def tally(backend: LocalBackend, run: str) -> Counts:
    """Count a run's rows by state, whichever run delivered them."""
    return backend.db.read(views.tally, get_run(backend, run))


@operation("GET", "/run/summary", Role.VIEWER)
def summarise(backend: LocalBackend, run: str) -> Summary:
    """Count a run's rows, group its failures by cause, and name the jobs that need a look."""
    return backend.db.read(views.summarise, get_run(backend, run))


@operation("GET", "/run/failures", Role.VIEWER)
def failures_since(backend: LocalBackend, run: str, since: float) -> list[Failure]:
    """Group by cause the run's jobs that have died since a time."""
    return backend.db.read(views.failures_since, get_run(backend, run), since)


@operation("GET", "/run/held", Role.VIEWER)
def waiting_reply(backend: LocalBackend, run: str, lane: str) -> Job | None:
    """Show one of the run's jobs that has a reply and still waits in a lane."""
    return backend.db.read(views.waiting_reply, get_run(backend, run), lane)


@operation("GET", "/run/blockers", Role.VIEWER)
def blocked_by(backend: LocalBackend, run: str) -> list[str]:
    """Name the runs that stand still ahead of this one, if its jobs all wait for theirs."""
    ahead, visible = (
        backend.db.read(views.blocked_by, get_run(backend, run)),
        backend.visible_targets,
    )
    return [other.id for other in ahead if visible is None or other.target in visible]


@operation("GET", "/run/standstill", Role.VIEWER)
def find_standstill(
    backend: LocalBackend, run: str, idle_s: Annotated[float, Meta(ge=0)] = 0.0
) -> Standstill:
    """Show a run's stopped lanes, and whether it has only jobs that waiting will not deliver.

    `idle_s` is how long that has been so, with no job ending.
    """
    return backend.db.read(standstill.find, get_run(backend, run).id, idle_s)


@operation("POST", "/runs/restart-lanes", Role.SUBMITTER)
def restart_lanes(
    backend: LocalBackend, run: str, lanes: Annotated[list[str], Meta(max_length=BATCH)]
) -> None:
    """Have some of a run's stopped lanes try again. A pause, and any other hold, stays."""
    backend.db.write(standstill.restart_lanes, get_run(backend, run).id, lanes)
    backend.wake()


def _fetches(backend: LocalBackend, plan: RunPlan, only_new: bool) -> bool:
    """Whether rows that a whole run has delivered are to be fetched again."""
    profile = describe_target(backend, plan.target)
    if profile.name != plan.target:
        raise InputError("a run needs its target's name")
    return profile.is_lookup and not only_new


def _as_sent(batch: Sequence[Row]) -> tuple[list[Submission], tuple[Marks, ...]]:
    return [row.job.submission for row in batch], tuple(row.marks for row in batch)


def _prepare_rows(
    backend: LocalBackend, target: str, given: Sequence[Submission], marks: Sequence[Marks]
) -> list[Row]:
    if {row.target for row in given} - {target}:
        raise InputError("every row needs the target of its run")
    if len({row.id for row in given}) < len(given):
        raise InputError("every row needs an id of its own")
    if marks and len(marks) != len(given):
        raise InputError(f"expected marks for all {len(given):,} rows, found {len(marks):,}")
    for row in given:
        row.origin = "file"  # So it is pruned with its run, and its id is kept for good.
    return list(map(Row, prepare_all(backend, given), marks or [Marks()] * len(given)))
