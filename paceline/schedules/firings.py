"""What is remembered about a schedule, and about each time that it fired."""

from enum import StrEnum
from typing import Final

from msgspec import Struct


class FiringState(StrEnum):
    WAITING = "waiting"
    """For an earlier run, or for a dependency."""
    BLOCKED = "blocked"
    """A dependency failed. It goes on if that succeeds before the schedule's next run."""
    RUNNING = "running"
    """Its job is recorded, and may be waiting for a permit or a retry."""
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


class Reason(StrEnum):
    DUE = "due"
    MISSED = "missed"
    MANUAL = "manual"
    DEPENDENCY = "dependency"


ACTIVE: Final = (FiringState.WAITING, FiringState.RUNNING)


class Firing(Struct, gc=False):
    """One run of a schedule, or a record of runs that were skipped. Times are epoch seconds."""

    schedule: str
    number: int
    """Rises with each firing of the schedule, and marks a place in its history."""
    due: float
    reason: Reason
    state: FiringState = FiringState.WAITING
    cause: str | None = None
    """Why it waits, failed or was skipped."""
    instants: int = 1
    """More than one for the runs that were skipped together after downtime."""
    started_at: float | None = None
    finished_at: float | None = None
    passed: int = 0
    """How many of its dependencies have passed."""
    waits_for: str | None = None
    job_id: str | None = None
    target: str | None = None
    seen_end: float | None = None
    """When its job ended, as last taken into account. A replay makes a job end again."""
    retries: int = 0
    retry_at: float | None = None
    watched: bool = True
    """It may still change: it is unfinished, or is the latest failure and could be replayed."""


class ScheduleState(Struct, gc=False):
    """All that changes about a schedule as it runs."""

    paused: bool = False
    wake_at: float | None = None
    """When the planner next has something to do for it."""
    next_at: float | None = None
    last_due: float | None = None
    wanted_at: float | None = None
    """A run that depends on it needs a success from this time on."""
    succeeded_at: float | None = None
    failed_at: float | None = None
    """When a run last ended without success, or was blocked."""
    outcome: str | None = None
    cause: str | None = None
    firings: int = 0


class JobEnd(Struct, frozen=True, gc=False):
    state: str
    at: float
    cause: str | None = None
