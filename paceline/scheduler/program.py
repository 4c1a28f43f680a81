"""What a program has added to its Scheduler, on top of its folder's file."""

import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from paceline.base.errors import ConfigError
from paceline.base.forks import PerProcess
from paceline.base.names import NAME
from paceline.calls.python.definition import Task, find_tasks, task
from paceline.config.file import Config
from paceline.config.targets import Target, task_target
from paceline.schedules.config import Schedule, read_schedule, refuse_cycles, timing_table
from paceline.schedules.when import When

Job = Callable[..., Any] | str


class Addition(NamedTuple):
    schedule: Schedule
    target: Target
    function: Callable[..., Any] | None
    """None if the target is already known."""


class Program:
    """One thread may change it while others read `config`. A change costs the same at any size."""

    def __init__(self, name: str, file: Config, timezone: str) -> None:
        self.name = name
        self.schedules: dict[str, Schedule] = {}
        self._file = file
        self._timezone = timezone
        self._targets = dict(file.targets)
        self._functions: dict[str, Callable[..., Any]] = {}
        self._whole: Config | None = file
        self._lock = PerProcess(threading.Lock)

    @property
    def config(self) -> Config:
        """The same object for as long as nothing changes."""
        with self._lock.get():
            if self._whole is None:
                schedules = {**self._file.schedules, **self.schedules}
                self._whole = replace(self._file, targets=dict(self._targets), schedules=schedules)
            return self._whole

    def can_run(self, target: Target) -> bool:
        return target.group is None or target.name in self._functions

    def read(
        self,
        job: Job,
        when: When | Mapping[str, Any] | None,
        name: str | None,
        settings: Mapping[str, Any],
    ) -> Addition:
        """Checks what `Scheduler.add` was given, and changes nothing."""
        function = None
        if isinstance(job, str):
            target = self._targets.get(job) or self.config.target(job)
        else:
            found = self._as_task(job, name)
            when = found.schedule if when is None else when
            if found.name in self._targets:
                target = self._targets[found.name]
            else:
                target, function = task_target(found), job
        table, own = ({}, None) if when is None else timing_table(when)
        table = {**table, **settings, "target": target.name}
        schedule = read_schedule(name or target.name, table, self._timezone, own)
        schedule.job(target, schedule.name)
        schedule.require_a_run(time.time())
        if schedule.depends_on:
            refuse_cycles(self._needed_by(schedule))
        return Addition(schedule, target, function)

    def add(self, addition: Addition) -> None:
        schedule, target, function = addition
        with self._lock.get():
            if function is not None:
                self._functions[target.name], self._targets[target.name] = function, target
            self.schedules[schedule.name], self._whole = schedule, None

    def remove(self, name: str) -> None:
        """Its function stays, for a run that has begun."""
        with self._lock.get():
            del self.schedules[name]
            self._whole = None

    def _as_task(self, function: Callable[..., Any], name: str | None) -> Task:
        try:
            (found,) = find_tasks([function])
        except ConfigError:
            label = name or getattr(function, "__name__", "")
            if not NAME.fullmatch(label):
                raise ConfigError(f"{function!r} needs a name=") from None
            # A stand-in carries the mark, since a method or a built-in cannot.
            (found,) = find_tasks([task(name=label)(partial(function))])
            found = replace(found, function=function)
        if self._functions.get(found.name, function) != function:
            raise ConfigError(
                f"another function was added as {found.name!r}; give this one a name= of its own"
            )
        # As a group's task, it is free of the cloud function's time limit.
        return replace(found, settings={**found.settings, "group": self.name})

    def _needed_by(self, schedule: Schedule) -> dict[str, Schedule]:
        found, names = {schedule.name: schedule}, list(schedule.depends_on)
        while names:
            name = names.pop()
            if name not in found and (
                one := self.schedules.get(name) or self._file.schedules.get(name)
            ):
                found[name] = one
                names += one.depends_on
        return found
