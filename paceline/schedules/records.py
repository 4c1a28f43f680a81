"""Schedules and their history as users see them."""

from typing import Any, Literal

from msgspec import Struct

from paceline.schedules.firings import FiringState, Reason


class ScheduleRun(Struct, kw_only=True):
    """One firing. Times are epoch seconds."""

    schedule: str
    number: int
    """Rises with each firing, and marks a place in the history."""
    due: float
    reason: Reason
    state: FiringState
    cause: str | None
    """Why it waits, failed or was skipped."""
    instants: int
    """More than one for the runs that were skipped together after downtime."""
    started_at: float | None
    finished_at: float | None
    retries: int
    retry_at: float | None
    job_id: str | None
    target: str | None


class ScheduleView(Struct, kw_only=True):
    name: str
    owner: str
    """One of file, group:NAME, program:NAME, and api, which alone can be changed at run time."""
    state: Literal["active", "paused", "disabled", "removed"]
    target: str
    description: str
    when: str
    """In English."""
    timezone: str
    settings: dict[str, Any]
    """The keys of its `[schedules]` table."""
    next_at: float | None
    previous: ScheduleRun | None
    """The latest firing that was not skipped."""
    outcome: FiringState | None
    """How the latest run to end did so."""
    cause: str | None
