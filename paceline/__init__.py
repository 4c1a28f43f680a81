"""Paceline delivers every job to a rate-limited API, as fast as the API allows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from paceline.base.errors import (
    ConfigError,
    Forbidden,
    IncompleteReply,
    InputError,
    JobFailed,
    NotFound,
    PacelineError,
    Unavailable,
)

if TYPE_CHECKING:
    from paceline.calls.python.context import JobContext, PermanentFailure, Throttled, current_job
    from paceline.calls.python.definition import task
    from paceline.client.client import Client, JobHandle
    from paceline.replies import read_reply
    from paceline.scheduler.scheduler import Scheduler
    from paceline.schedules import every, next_runs
    from paceline.workers.worker import Worker

__all__ = [
    "Client",
    "ConfigError",
    "Forbidden",
    "IncompleteReply",
    "InputError",
    "JobContext",
    "JobFailed",
    "JobHandle",
    "NotFound",
    "PacelineError",
    "PermanentFailure",
    "Scheduler",
    "Throttled",
    "Unavailable",
    "Worker",
    "current_job",
    "every",
    "next_runs",
    "read_reply",
    "task",
]

# Imported on first use, so that the CLI and the function load only what they need.
_HOMES = {
    "calls.python.context": ("PermanentFailure", "Throttled", "JobContext", "current_job"),
    "calls.python.definition": ("task",),
    "client.client": ("Client", "JobHandle"),
    "replies": ("read_reply",),
    "schedules": ("every", "next_runs"),
    "scheduler.scheduler": ("Scheduler",),
    "workers.worker": ("Worker",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"paceline.{module}"), name))
    raise AttributeError(f"module 'paceline' has no attribute {name!r}")
