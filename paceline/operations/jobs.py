"""Operations on jobs."""

import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from typing import Annotated, Any, Final

from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from paceline.base import tracing
from paceline.base.access import Role
from paceline.base.chunking import BATCH, chunks
from paceline.base.durations import format_duration, parse_duration
from paceline.base.errors import InputError, NotFound
from paceline.jobs.fetches import Fetch
from paceline.jobs.lifecycle import State
from paceline.jobs.records import CallRecord, Counts, Found, Job, JobFilter, Seq
from paceline.jobs.submission import REPLACED, NewJob, Submission, check_name, prepare
from paceline.operations.key_tokens import prepare_for_key, refuse_listeners
from paceline.operations.lane_names import alone, narrow
from paceline.operations.lanes import get_status
from paceline.operations.local_backend import LocalBackend
from paceline.operations.notices import plural
from paceline.operations.operation import Backend, operation
from paceline.store.database import Transaction
from paceline.store.fetches.views import find_fetch
from paceline.store.jobs import causes, control, correcting, replacing, search, staged, views
from paceline.store.jobs.insert import Match, compare, look_up, record
from paceline.store.jobs.staged import Staging
from paceline.store.lanes import status

MAX_JOBS_PER_REQUEST: Final = 10_000
_SECONDS: Final = re.compile(r"[0-9]+(\.[0-9]+)?")

When = float | str | timedelta | datetime
"""Seconds from now, a length of time such as "10m", or an instant with a time zone."""


class Receipt(Struct):
    id: str
    target: str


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


@operation("POST", "/job", Role.SUBMITTER, per_key=True)
def submit_job(
    backend: LocalBackend,
    target: str,
    payload: Raw,
    id: str = "",
    key: str = "",
    cost: float = 1.0,
    priority: int = 0,
    delay: float | str | None = None,
    deadline: float | str | None = None,
    order_key: str = "",
    replace_key: str = "",
) -> Receipt:
    """Submit one job. `delay` and `deadline` are seconds from now, or text such as "10m"."""
    run_at, deadline_at = instant(delay, time.time()), instant(deadline, time.time())
    job = Submission(target, payload, id, key, cost, priority, run_at, deadline_at, order_key)
    job.replace_key = replace_key
    submit(backend, [job])
    return Receipt(job.id, job.target)


def _all_have_ids(request: Mapping[str, Any]) -> bool:
    return all(job.id for job in request["jobs"])


@operation("POST", "/jobs", Role.SUBMITTER, per_key=True, repeatable=_all_have_ids)
def submit(
    backend: LocalBackend,
    jobs: Annotated[list[Submission], Meta(max_length=MAX_JOBS_PER_REQUEST)],
    check_only: bool = False,
) -> list[str]:
    """Submit jobs, all or none, and return their ids. The same id and payload again is one job."""
    prepared = prepare_all(backend, jobs)
    if prepared and not check_only:
        if any(job.order_key for job in prepared):
            staged.take_all(backend.db)
        if backend.intake and len(prepared) == 1:
            _refuse_conflicts(prepared, [backend.intake.record(prepared[0])])
        else:
            backend.db.write(_record_or_refuse, prepared)
        backend.wake()
    return [job.id for job in jobs]


@operation("POST", "/jobs/staging", Role.SUBMITTER, repeatable=lambda _: True)
def prepare_staging(
    backend: LocalBackend,
    jobs: Annotated[list[Submission], Meta(max_length=MAX_JOBS_PER_REQUEST)],
) -> Staging:
    """Check jobs for the library's `connection=`, which then writes them. It submits nothing."""
    return backend.db.read(_staging_or_refuse, prepare_all(backend, jobs))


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
    return backend.db.read(views.list_jobs, _ready(backend, wanted), limit, before)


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
    job = _find(backend, id, target, before)
    reason = _waiting_for(backend, job) if job.state is State.WAITING else None
    return JobDetail(job, backend.db.read(views.history, job.seq), reason, _fetch_of(backend, job))


@operation("GET", "/job/replacement", Role.VIEWER, per_key=True)
def find_replacement(backend: LocalBackend, id: str, target: str | None = None) -> Job:
    """The job that is called in place of one with a replace key, or itself if none replaced it."""
    job = _find(backend, id, target)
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
    return backend.db.read(search.search, text.strip(), _ready(backend, wanted), limit, before)


@operation("POST", "/jobs/cancel", Role.ADMIN, per_key=True)
def cancel(backend: LocalBackend, wanted: JobFilter, all: bool = False) -> int:
    """Cancel the unfinished jobs that match, and return how many. `state=dead` dismisses those."""
    _require_a_choice(wanted, all, "cancel")
    for job_id in wanted.ids or ():
        check_name("id", job_id)
    wanted = _ready(backend, wanted)
    # A scoped token leaves no tombstones: ids that it cannot see may be other targets' jobs.
    if wanted.ids and wanted.covers_arrivals and not backend.access.scoped:
        backend.db.write(control.leave_tombstones, wanted.ids, wanted.targets)
    cancelled = control.cancel(backend.db, wanted)
    backend.wake()
    return cancelled


@operation("POST", "/jobs/replay", Role.ADMIN, per_key=True)
def replay(
    backend: LocalBackend, wanted: JobFilter, all: bool = False, new_key: bool = False
) -> int:
    """Put the dead jobs that match back in line, and return how many.

    A job that may have run keeps its Idempotency-Key, unless `new_key` is set.
    """
    _require_a_choice(wanted, all, "replay")
    replayed = control.replay(backend.db, _ready(backend, wanted), new_key)
    backend.wake()
    return replayed


@operation("POST", "/job/correct", Role.ADMIN)
def correct_job(
    backend: LocalBackend,
    id: str,
    payload: Raw,
    target: str | None = None,
    new_key: bool = False,
    before: Seq | None = None,
    as_of: float | None = None,
) -> Receipt:
    """Replace a dead job's payload, and replay it under a new Idempotency-Key.

    A job that may have run needs `new_key`. One that died after `as_of` is refused.
    """
    job = _find(backend, id, target, before)
    if job.state is not State.DEAD:
        raise InputError(f"only a dead job can be corrected; {job.id!r} is {job.state}")
    if as_of is not None and (job.finished_at or 0) > as_of:
        raise InputError(f"the job {job.id!r} has failed again since it was shown; look at it anew")
    if not job.target:
        raise InputError(f"the job {job.id!r} names no target; submit a new job")
    found = backend.target(job.target)
    if job.fetch or found.pages:
        raise InputError(f"the job {job.id!r} belongs to a fetch; start a new fetch instead")
    if job.may_have_run and not new_key:
        raise InputError(
            f"the job {job.id!r} may have taken effect, and a corrected one could do so again; "
            "ask for a new key to send it anyway"
        )
    backend.db.write(correcting.correct, job, payload, found)
    backend.wake()
    return Receipt(job.id, job.target)


def describe_cancel(backend: Backend, wanted: JobFilter, count: int) -> str:
    """Says what came of cancelling `count` jobs: a call in flight cannot be taken back."""
    running = 0
    if count and wanted.state in (None, State.RUNNING):
        found = each_job(
            partial(list_jobs, backend, replace(wanted, state=State.RUNNING), 1000), None
        )
        running = min(count, sum(job.cancelling for job in found))
    words = [f"Cancelled {plural(count - running, 'job')}."] if running < count or not count else []
    if running:
        calls = "its call" if running == 1 else "their calls"
        words.append(f"Cancelling {plural(running, 'running job')}; {calls} may still succeed.")
    return " ".join(words)


def _find(backend: LocalBackend, id: str, target: str | None, before: int | None = None) -> Job:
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
    if job.fetch == job.seq and not job.order_blocked:
        return "its pages"
    if job.order_blocked:
        return "an earlier job with its order key or replace key"
    if job.not_before and job.not_before > found.now:
        wait = format_duration(round(job.not_before - found.now))
        event = "next poll" if job.polling else "next try" if job.calls else "delay to end"
        return f"its {event}, in {wait}"
    if lane and lane.trouble:
        return f"its turn, but its lane is in trouble: {lane.trouble}"
    return f"its turn ({lane.belief})" if lane else "its turn"


def prepare_all(backend: LocalBackend, jobs: Sequence[Submission]) -> list[NewJob]:
    for job in jobs:
        if not job.id:
            job.id, job.origin = uuid.uuid4().hex, "generated"
    targets = {name: backend.target(name) for name in {job.target for job in jobs}}
    if key := backend.access.key:
        refuse_listeners(targets.values(), backend.access, backend.registry.config)
    check = partial(prepare_for_key, key) if key else prepare
    prepared, trace = [check(job, targets[job.target]) for job in jobs], tracing.current()
    for each in prepared:
        each.trace = trace
    return prepared


def instant(when: When | None, now: float) -> float | None:
    if isinstance(when, datetime):
        if when.tzinfo is None:
            raise InputError(f"{when} needs a time zone")
        return when.timestamp()
    if isinstance(when, timedelta):
        when = when.total_seconds()
    elif isinstance(when, str):
        when = float(when) if _SECONDS.fullmatch(when) else parse_duration(when)
    return None if when is None else now + when


def _ready(backend: LocalBackend, wanted: JobFilter) -> JobFilter:
    """Narrows a filter, and records the jobs and messages that it is about to be compared with."""
    staged.take_all(backend.db)
    wanted = narrow(backend, wanted)
    if wanted.message is not None:
        causes.keep_messages(backend.db, wanted)
    return wanted


def _require_a_choice(wanted: JobFilter, everything: bool, verb: str) -> None:
    if not (everything or wanted.selects):
        raise InputError(
            f"say which jobs to {verb}, by id, target, lane, key, run or cause, or ask for all"
        )


def _record_or_refuse(tx: Transaction, prepared: Sequence[NewJob]) -> None:
    for batch in chunks(prepared, BATCH):
        _refuse_conflicts(batch, record(tx, batch))


def _staging_or_refuse(tx: Transaction, prepared: Sequence[NewJob]) -> Staging:
    """Takes no lock, so an id that is reused before the commit makes a dead letter instead."""
    for batch in chunks([job for job in prepared if job.submission.origin != "generated"], BATCH):
        known = look_up(tx, [job.submission.id for job in batch])
        found = [known.get((job.submission.id, job.submission.target)) for job in batch]
        _refuse_conflicts(batch, list(map(compare, batch, found)))
    return staged.prepare_rows(tx, prepared)


def _refuse_conflicts(batch: Sequence[NewJob], matches: Sequence[Match]) -> None:
    for job, match in zip(batch, matches, strict=True):
        if match is Match.DIFFERENT:
            raise InputError(f"the id {job.submission.id!r} belongs to a job with another payload")
