"""Operations that cancel, replay and correct jobs."""

from collections.abc import Mapping
from functools import partial
from typing import Final

from msgspec import Raw
from msgspec.structs import replace

from paceline.base.access import Role
from paceline.base.errors import InputError
from paceline.config.file import later_steps
from paceline.config.targets import Target
from paceline.jobs.lookups import lookup_action
from paceline.jobs.records import JobFilter, Seq
from paceline.jobs.state import State
from paceline.jobs.submission import check_name
from paceline.operations.jobs.finding import each_job, find_job, list_jobs, ready_filter
from paceline.operations.jobs.submitting import Receipt
from paceline.operations.local_backend import LocalBackend
from paceline.operations.notices import plural
from paceline.operations.operation import Backend, operation
from paceline.store.jobs import control, correcting

_MOST_EXPLAINED: Final = 10


@operation("POST", "/jobs/cancel", Role.ADMIN, per_key=True)
def cancel(backend: LocalBackend, wanted: JobFilter, all: bool = False) -> int:
    """Cancel the unfinished jobs that match, and return how many. `state=dead` dismisses those."""
    _require_a_choice(wanted, all, "cancel")
    for job_id in wanted.ids or ():
        check_name("id", job_id)
    wanted = ready_filter(backend, wanted)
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
    targets = backend.registry.refresh().targets
    replayed = control.replay(backend.db, ready_filter(backend, wanted), targets, new_key)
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
    job = find_job(backend, id, target, before)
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
            "to send it anyway, ask for a new Idempotency-Key, as with --new-key"
        )
    restartable = _steps_after_lookups(found, backend.registry.config.targets)
    backend.db.write(correcting.correct, job, payload, found, restartable)
    backend.wake()
    return Receipt(job.id, job.target)


def _steps_after_lookups(first: Target, targets: Mapping[str, Target]) -> set[str]:
    """The steps that a job reaches without having changed anything."""
    later = later_steps(first, targets)
    writes = (each for each in (first, *later) if not lookup_action(each))
    after_writes = {step.name for each in writes for step in later_steps(each, targets)}
    return {step.name for step in later} - after_writes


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


@operation("GET", "/jobs/replay/obstacle", Role.VIEWER, per_key=True)
def obstacle_to_replay(backend: LocalBackend, wanted: JobFilter) -> str | None:
    """Say what bars a replay of the newest job that matches, whatever its state."""
    found = list_jobs(backend, wanted, 1)
    return backend.db.read(control.obstacle_to_replay, found[0].seq) if found else None


def why_not_replayed(backend: Backend, wanted: JobFilter) -> str:
    """Gives the reason for each of the first few ids of a replay that changed nothing."""
    reasons = []
    for job_id in (wanted.ids or ())[:_MOST_EXPLAINED]:
        found = list_jobs(backend, JobFilter(ids=(job_id,), targets=wanted.targets), 1)
        if not found:
            reasons.append(f"there is no job {job_id!r}")
        elif (job := found[0]).state not in (State.DEAD, State.CANCELLED):
            reasons.append(f"{job_id!r} is not dead or cancelled, but {job.state}")
        elif not list_jobs(backend, replace(wanted, ids=(job_id,)), 1):
            reasons.append(f"{job_id!r} does not match the filters")
        else:
            why = obstacle_to_replay(backend, JobFilter(seqs=(job.seq,))) or "it has just changed"
            reasons.append(f"{job_id!r} cannot be replayed, since {why}")
    return "; ".join(reasons)


def _require_a_choice(wanted: JobFilter, everything: bool, verb: str) -> None:
    if not (everything or wanted.selects):
        raise InputError(
            f"say which jobs to {verb}, by id, target, lane, key, run or cause, or ask for all"
        )
