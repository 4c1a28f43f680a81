"""Shows runs: their progress, what holds them up, and their results."""

from typing import Annotated

from msgspec import Meta

from paceline.base.access import Role
from paceline.base.errors import NotFound
from paceline.jobs.records import Counts, Job
from paceline.jobs.runs import Count, Failure, Run, Standstill, Summary
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import operation
from paceline.store.runs import ownership, standstill, views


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
