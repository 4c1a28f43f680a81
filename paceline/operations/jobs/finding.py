"""Operations that list, show, count and search jobs."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct

from paceline.base.access import Role
from paceline.base.durations import format_duration
from paceline.base.errors import InputError, NotFound
from paceline.jobs.fetches import Fetch
from paceline.jobs.records import CallRecord, Counts, Found, Job, JobFilter, Seq
from paceline.jobs.state import State
from paceline.jobs.submission import REPLACED
from paceline.operations.lane_names import alone, narrow
from paceline.operations.lanes import get_status, unserved_targets
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import operation
from paceline.store.fetches.views import find_fetch
from paceline.store.jobs import causes, replacing, search, staged, views
from paceline.store.lanes import status


class JobDetail(Struct):
    job: Job
    calls: list[CallRecord]
    waiting_for: str | None = None
    """Why a waiting job has not been called."""
    fetch: Fetch | None = None
    """The fetch that it stands for, or is a page of."""


class Cause(Struct):
    cause: str
    count: int
    example: Job
    target: str = ""
    message: str = ""
    """The API's own words, with "…" in place of each job's values."""


@operation("GET", "/jobs", Role.VIEWER, per_key=True)
def list_jobs(
    backend: LocalBackend,
    wanted: JobFilter,
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100,
    before: Seq | None = None,
) -> list[Job]:
    """List jobs, newest first. For the next page, pass the last job's `seq` as `before`.

    A page holds about 4 MB, so it may be shorter than `limit`. Only an empty page marks the end.
    """
    return backend.db.read(views.list_jobs, ready_filter(backend, wanted), limit, before)


def each_job(page_before: Callable[[int | None], list[Job]], before: int | None) -> Iterator[Job]:
    """Follows the pages of `list_jobs` to the end, fetching each when it is needed."""
    while page := page_before(before):
        yield from page
        before = page[-1].seq


def only_job(found: Iterator[Job]) -> Job | None:
    """The newest of the jobs that have one id. Refuses if they belong to several targets."""
    if (newest := next(found, None)) is None:
        return None
    if len(targets := sorted({job.target for job in chain([newest], found) if job.target})) > 1:
        raise InputError(f"{', '.join(targets)} each have a job {newest.id!r}; name the target")
    return newest


@operation("GET", "/job", Role.VIEWER, per_key=True)
def show_job(
    backend: LocalBackend, id: str, target: str | None = None, before: Seq | None = None
) -> JobDetail:
    """Show a job with every call made for it. `before` reaches a row's earlier versions."""
    job = find_job(backend, id, target, before)
    reason = _waiting_for(backend, job) if job.state is State.WAITING else None
    return JobDetail(job, backend.db.read(views.history, job.seq), reason, _fetch_of(backend, job))


@operation("GET", "/job/replacement", Role.VIEWER, per_key=True)
def find_replacement(backend: LocalBackend, id: str, target: str | None = None) -> Job:
    """The job that is called in place of one with a replace key, or itself if none replaced it."""
    job = find_job(backend, id, target)
    if job.cause == REPLACED and (seq := backend.db.read(replacing.replacement, job.seq)):
        return next(iter(backend.db.read(views.jobs_by_seq, [seq])), job)
    return job


@operation("GET", "/jobs/counts", Role.VIEWER, per_key=True)
def count_jobs(
    backend: LocalBackend,
    targets: tuple[str, ...] | None = None,
    lane: str | None = None,
    run: str | None = None,
    key: str | None = None,
) -> Counts:
    """Count jobs by state, pruned ones included."""
    wanted = narrow(backend, JobFilter(targets=targets, lane=lane, run=run, key=key))
    return backend.db.read(status.totals, views.queue_conditions(wanted))


@operation("GET", "/jobs/causes", Role.VIEWER, per_key=True)
def list_causes(
    backend: LocalBackend,
    wanted: JobFilter,
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50,
    offset: Seq = 0,
) -> list[Cause]:
    """Group jobs by target, and by their last failure's cause and message, commonest first."""
    found = causes.groups(backend.db, narrow(backend, wanted), limit, offset)
    examples = backend.db.read(views.jobs_by_seq, [group.example for group in found])
    by_seq = {job.seq: job for job in examples}
    return [
        Cause(group.cause or "", group.size, by_seq[group.example], group.target, group.message)
        for group in found
        if group.example in by_seq
    ]


def all_causes(page_from: Callable[[int], list[Cause]]) -> list[Cause]:
    """Follows the pages of `list_causes` to the end. `page_from` takes an offset."""
    found: list[Cause] = []
    while page := page_from(len(found)):
        found += page
    return found


@operation("GET", "/jobs/search", Role.VIEWER, per_key=True)
def search_jobs(
    backend: LocalBackend,
    text: Annotated[str, Meta(max_length=1000)],
    wanted: JobFilter,
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100,
    before: Seq | None = None,
) -> Found:
    """Find jobs by any text in their payload, id or key, for under a second at a time.

    To search older jobs, pass the result's `before`.
    """
    if not text.strip():
        raise InputError("give some text to search for")
    return backend.db.read(
        search.search, text.strip(), ready_filter(backend, wanted), limit, before
    )


def find_job(backend: LocalBackend, id: str, target: str | None, before: int | None = None) -> Job:
    wanted = JobFilter(ids=(id,), targets=(target,) if target else None)
    job = only_job(each_job(partial(list_jobs, backend, wanted, 100), before))
    if job is None:
        raise NotFound(f"there is no job {id!r}")
    return job


def _fetch_of(backend: LocalBackend, job: Job) -> Fetch | None:
    """A page's fetch may have another target or key, and so be out of the token's scope."""
    if job.fetch is None or not list_jobs(backend, JobFilter(seqs=(job.fetch,)), 1):
        return None
    return backend.db.read(find_fetch, job.fetch)


def _waiting_for(backend: LocalBackend, job: Job) -> str:
    try:
        found = get_status(backend, job.run, alone(job.lane), job.target, limit=1)
    except NotFound:  # A scoped token cannot name a lane that has outlived its target.
        return "its turn"
    lane = next(iter(found.lanes), None)
    if job.target in found.unknown_targets:
        return f"its target {job.target} to be defined again"
    if job.run in found.over_budget:
        return f"a larger budget, with `paceline runs resume {job.run} --budget MORE`"
    if job.run in found.interrupted_runs:
        return f"its run to be continued, with `paceline runs resume {job.run}`"
    if lane and lane.paused:
        return "its lane to be resumed"
    if lane and lane.hold:
        return f"its lane's hold to end: {lane.why_held}"
    if job.run not in found.private_runs and unserved_targets(backend, [job.target]):
        return f"a worker that has {job.target}"
    if job.fetch == job.seq and not job.order_blocked:
        return "its pages"
    if job.order_blocked:
        return "an earlier job with its order key or replace key, or an earlier version of it"
    if job.not_before and job.not_before > found.now:
        wait = format_duration(round(job.not_before - found.now))
        event = "next poll" if job.polling else "next try" if job.calls else "delay to end"
        return f"its {event}, in {wait}"
    if lane and lane.trouble:
        return f"its turn, but its lane is in trouble: {lane.trouble}"
    return f"its turn ({lane.belief})" if lane else "its turn"


def ready_filter(backend: LocalBackend, wanted: JobFilter) -> JobFilter:
    """Narrows a filter, and records the jobs and messages that it is about to be compared with."""
    staged.take_all(backend.db)
    wanted = narrow(backend, wanted)
    if wanted.message is not None:
        causes.keep_messages(backend.db, wanted)
    return wanted
