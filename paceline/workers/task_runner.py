"""A runner that keeps count of the threads that hung tasks have taken from it."""

import time
from typing import Any, Final

from paceline.base.timings import LEASE_S
from paceline.engine.in_flight import InFlightCall
from paceline.engine.runner import Runner
from paceline.jobs.claims import Report

_THREADS_PER_SLOT: Final = 2
"""As many as Runner gives its pool."""
_PATIENCE_S: Final = LEASE_S / 2
"""How long an overdue task has to return before its thread counts as lost for good."""


class TaskRunner(Runner):
    """Claims a job only when a thread is free to start it.

    A task that overruns its timeout gives up its job and its slot, but a thread cannot be killed.
    Each call's thread writes its own entry of `_overdue_at`, and readers take a copy.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.threads = _THREADS_PER_SLOT * self.slots
        self._overdue_at: dict[int, float] = {}

    def fly(self, flight: InFlightCall) -> Report:
        self._overdue_at[id(flight)] = flight.overdue_at
        try:
            return super().fly(flight)
        finally:
            del self._overdue_at[id(flight)]

    @property
    def free(self) -> int:
        return max(0, min(super().free, self.threads - self._hung(for_s=0) - self.in_flight))

    @property
    def is_stuck(self) -> bool:
        """Whether hung tasks hold every thread, so that nothing can start."""
        return self._hung(for_s=_PATIENCE_S) >= self.threads

    def _hung(self, for_s: float) -> int:
        cutoff = time.monotonic() - for_s
        return sum(overdue_at < cutoff for overdue_at in list(self._overdue_at.values()))
