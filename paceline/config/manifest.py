"""Checks a worker's manifest against the service's file and the other groups' tasks."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from paceline.base.errors import ConfigError
from paceline.config.file import Config, check_callbacks
from paceline.config.targets import Target, read_workers_target
from paceline.schedules.config import refuse_cycles
from paceline.schedules.manifest import (
    Manifest,
)


def registered_target(group: str, name: str, settings: Mapping[str, Any]) -> Target:
    return read_workers_target(name, {**settings, "group": group}, f"task {name}")


def check_tasks(group: str, manifest: Manifest, deployed: Config, others: Iterable[Target]) -> None:
    """A group may use only its own names, quotas and callbacks, unless the service's file says so.

    `others` are the registered tasks of the other groups.
    """
    foreign = [target for target in deployed.targets.values() if target.group != group]
    foreign += [target for target in others if target.name not in deployed.targets]
    owners = {target.name: target.group for target in foreign}
    quotas = {target.quota for target in foreign}
    ours = {
        name: deployed.targets.get(name) or registered_target(group, name, settings)
        for name, settings in manifest.tasks.items()
    }
    for name in ours:
        if name in owners:
            owner = f"the group {owners[name]}" if owners[name] else "the service"
            raise ConfigError(
                f"the group {group} cannot register the task {name}: {owner} has a target of that "
                "name; give the task another name="
            )
    # What the service's file leads to is the operator's business.
    reachable = {
        name: replace(target, on_success=None, on_failure=None, on_held=None)
        for name, target in deployed.targets.items()
        if target.group == group
    }
    registered = {name: target for name, target in ours.items() if name not in deployed.targets}
    for target in registered.values():
        if target.quota in quotas:
            raise ConfigError(
                f"task {target.name}.quota: {target.quota} is used outside the group {group}; "
                f"to share it, set that under [targets.{target.name}] in the service's file"
            )
        check_callbacks(target, reachable | registered)


def check_schedules(group: str, manifest: Manifest, deployed: Config) -> None:
    """A group's schedules may run only its own tasks, whether directly or as a dependency."""
    schedules = manifest.read_schedules()
    ours = {*manifest.tasks, *(name for name, t in deployed.targets.items() if t.group == group)}
    reachable = {*schedules, *(n for n, one in deployed.schedules.items() if one.target in ours)}
    from_file = {name: set(one.depends_on) for name, one in deployed.schedules.items()}
    while leading_out := {name for name in reachable if from_file.get(name, set()) - reachable}:
        reachable -= leading_out
    for name, schedule in schedules.items():
        if schedule.target not in manifest.tasks or schedule.group not in (None, group):
            raise ConfigError(f"schedules.{name}: {schedule.target!r} is not this worker's task")
        for needed in set(schedule.depends_on) - reachable:
            raise ConfigError(
                f"schedules.{name}.depends_on: the group {group} has no schedule {needed!r} "
                "that runs only its own tasks"
            )
    refuse_cycles(schedules)
