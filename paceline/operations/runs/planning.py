"""Says what sending a file would do. Nothing here records anything."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from paceline.base.access import Role
from paceline.base.chunking import BATCH
from paceline.base.errors import InputError
from paceline.jobs.rows import Comparison, Marks, Row
from paceline.jobs.runs import Count, Run, RunPlan, Start
from paceline.jobs.state import State
from paceline.jobs.submission import Submission, lane_name, prepare
from paceline.operations.jobs import prepare_all
from paceline.operations.lane_names import quotas_in_use
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import Backend, operation
from paceline.operations.profile import Profile, preview, profile_of
from paceline.pacing import Cost
from paceline.store.runs import ownership, views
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
    key: str | None
    source: str | None
    """The file that its run sent."""


@operation("GET", "/runs/target", Role.SUBMITTER)
def describe_target(backend: LocalBackend, target: str) -> Profile:
    """Say how the rows of a file become a target's payloads."""
    return profile_of(backend.target(target), backend.registry.config.targets)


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
    found = backend.target(target)
    lane = lane_name(quotas_in_use(backend).get(found.name, found.quota), key)
    policy = backend.registry.config.policies[found.quota].per_key
    cost = Cost(units, tokens)
    if batching := backend.registry.config.batching.get(found.name):
        jobs, cost = batching.caps.within(policy.limits).calls_for(jobs, cost)
    return backend.db.read(views.seconds_for, lane, policy, jobs, cost)


@operation("GET", "/runs/other-shapes", Role.SUBMITTER)
def has_changed(backend: LocalBackend, target: str, content_digest: str) -> bool:
    """Say whether an earlier run used another request, unless this file has used the new one."""
    found = describe_target(backend, target)
    return backend.db.read(views.other_shapes, found.name, found.shape_digest, content_digest)


@operation("GET", "/runs/related", Role.SUBMITTER)
def related_runs(backend: LocalBackend, target: str, source: str) -> list[Run]:
    """List a target's unfinished runs, and its latest of this file and of any other."""
    return backend.db.read(ownership.related_runs, backend.target(target).name, source)


@operation("POST", "/runs/start", Role.SUBMITTER)
def find_start(
    backend: LocalBackend, plan: RunPlan, retrying: bool = False, only_new: bool = False
) -> Start:
    """Say which run a file would continue, and which it would repeat. Nothing is recorded."""
    return backend.db.read(
        ownership.find_start, plan, retrying, fetches_again(backend, plan, only_new)
    )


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
    batch = prepare_rows(backend, backend.target(target).name, rows, marks)
    return recognise_prepared(backend, batch, stale_through, comparison)


def recognise_prepared(
    backend: Backend, batch: Sequence[Row], stale_through: int, comparison: Comparison
) -> list[Recognised | None]:
    """As `recognise_rows`, for rows that are already checked. A service checks them again."""
    if not (local := backend.local):
        given, marks = as_sent(batch)
        return recognise_rows(backend, given[0].target, given, marks, stale_through, comparison)
    found: list[Recognised | None] = []
    for earlier in local.db.read(match_rows, batch, comparison, stale_through):
        if earlier is None:
            found.append(None)
            continue
        job, state = earlier.job, State(earlier.job.state)
        stays = earlier.same and not earlier.stale and not job.goes_back_in_line
        skipped_as = state if (stays and state.finished) or earlier.passes_on_hold else None
        origin = job.run_shape, job.key, job.run_source
        found.append(Recognised(job.seq, earlier.same, earlier.replaced, skipped_as, *origin))
    return found


def fetches_again(backend: LocalBackend, plan: RunPlan, only_new: bool) -> bool:
    """Whether rows that a whole run has delivered are to be fetched again."""
    profile = describe_target(backend, plan.target)
    if profile.name != plan.target:
        raise InputError("a run needs its target's name")
    return profile.is_lookup and not only_new


def as_sent(batch: Sequence[Row]) -> tuple[list[Submission], tuple[Marks, ...]]:
    return [row.job.submission for row in batch], tuple(row.marks for row in batch)


def prepare_rows(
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
