"""Checks a worker's manifest against the service's file and the other groups' tasks."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from paceline.base.errors import ConfigError
from paceline.config.file import Config, check_callbacks
from paceline.config.targets import Target, fill_in, read_workers_target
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
    for name in manifest.tasks:
        if name in owners:
            owner = f"the group {owners[name]}" if owners[name] else "the service"
            raise ConfigError(
                f"the group {group} cannot register the task {name}: {owner} has a target of that "
                "name; give the task another name="
            )
    tasks = (registered_target(group, *entry) for entry in manifest.tasks.items())
    registered = {one.name: one for task in tasks if (one := as_deployed(task, deployed))}
    targets = {**deployed.targets, **registered}
    ours = {name for name, target in targets.items() if target.group == group}
    for name, target in registered.items():
        kept = deployed.targets.get(name)
        if target.quota in quotas and not (kept and kept.quota == target.quota):
            raise ConfigError(
                f"task {name}.quota: {target.quota} is used outside the group {group}; "
                f"to share it, set that under [targets.{name}] in the service's file"
            )
        for key in leading_out(target, kept, ours):
            raise ConfigError(
                f"task {name}.{key}: expected one of {', '.join(sorted(ours))}, found "
                f"{getattr(target, key)!r}; to lead outside the group, set that under "
                f"[targets.{name}] in the service's file"
            )
    for target in registered.values():
        check_callbacks(target, targets)


def as_deployed(task: Target, deployed: Config) -> Target | None:
    """A registered task under the service's file, or None if that has another use for its name."""
    if (kept := deployed.targets.get(task.name)) is None:
        return task
    is_its_place = kept.awaits_worker and kept.group == task.group
    return fill_in(kept, task, deployed.targets.values()) if is_its_place else None


def leading_out(task: Target, kept: Target | None, own: Collection[str]) -> list[str]:
    """The task's keys that name a target beyond `own`, unless its table in the file does so."""
    return [
        key
        for key in ("on_success", "on_failure", "on_held", "then")
        if (name := getattr(task, key)) and name not in own and name != getattr(kept, key, None)
    ]


def check_schedules(group: str, manifest: Manifest, deployed: Config) -> None:
    """A group's schedules may run only its own tasks, whether directly or as a dependency."""
    schedules = manifest.read_schedules()
    ours = {*manifest.tasks, *(name for name, t in deployed.targets.items() if t.group == group)}
    reachable = {*schedules, *(n for n, one in deployed.schedules.items() if one.target in ours)}
    from_file = {name: set(one.depends_on) for name, one in deployed.schedules.items()}
    while outward := {name for name in reachable if from_file.get(name, set()) - reachable}:
        reachable -= outward
    for name, schedule in schedules.items():
        if schedule.target not in manifest.tasks or schedule.group not in (None, group):
            raise ConfigError(f"schedules.{name}: {schedule.target!r} is not this worker's task")
        for needed in set(schedule.depends_on) - reachable:
            raise ConfigError(
                f"schedules.{name}.depends_on: the group {group} has no schedule {needed!r} "
                "that runs only its own tasks"
            )
    refuse_cycles(schedules)
