"""`Client.schedules`"""

from collections.abc import Mapping
from typing import Any

import msgspec

from paceline.base.errors import InputError
from paceline.jobs import payloads
from paceline.operations import schedules
from paceline.operations.operation import Backend
from paceline.schedules.config import timing_table
from paceline.schedules.records import ScheduleRun, ScheduleView
from paceline.schedules.when import Every

Timing = str | Every | Mapping[str, Any]
ScheduleViews = list[ScheduleView]
ScheduleRuns = list[ScheduleRun]


class Schedules:
    """`settings` are the keys of a `[schedules.NAME]` table."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, /, name: str, when: Timing | None = None, **settings: Any) -> ScheduleView:
        """`add("report", every("weekday", at="9am"), target="send-report", payload={...})`"""
        return schedules.add_schedule(self._backend, name, _table(when, settings))

    def change(self, /, name: str, when: Timing | None = None, **settings: Any) -> ScheduleView:
        """What is not given stays as it is. None restores a default."""
        return schedules.change_schedule(self._backend, name, _table(when, settings))

    def remove(self, name: str) -> None:
        schedules.remove_schedule(self._backend, name)

    def pause(self, name: str) -> ScheduleView:
        return schedules.pause_schedule(self._backend, name)

    def resume(self, name: str) -> ScheduleView:
        return schedules.resume_schedule(self._backend, name)

    def run(self, name: str) -> ScheduleRun:
        """Fires it now, and returns without waiting."""
        return schedules.run_schedule(self._backend, name)

    def get(self, name: str) -> ScheduleView:
        return schedules.show_schedule(self._backend, name)

    def list(self) -> ScheduleViews:
        found: ScheduleViews = []
        while page := schedules.list_schedules(
            self._backend, after=found[-1].name if found else ""
        ):
            found += page
        return found

    def history(self, name: str, limit: int = 50, before: int | None = None) -> ScheduleRuns:
        """Newest first. For the next page, pass the last run's `number` as `before`."""
        return schedules.schedule_history(self._backend, name, limit, before)


def _table(when: Timing | None, settings: dict[str, Any]) -> dict[str, Any]:
    timing, own = ({}, None) if when is None else timing_table(when)
    if own is not None:
        raise InputError("a timing object cannot leave its process; use paceline.Scheduler")
    table: dict[str, Any] = msgspec.json.decode(payloads.from_python(timing | settings))
    return table
