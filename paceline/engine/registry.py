"""Every target that there is: the deployed ones, and the tasks that workers have registered."""

import math
import time
from collections.abc import Iterable
from typing import Final, NamedTuple

from msgspec.structs import replace

from paceline.base.errors import ConfigError, Unavailable
from paceline.base.logs import EventLog
from paceline.config.file import Config, check_callbacks
from paceline.config.manifest import (
    as_deployed,
    check_schedules,
    check_tasks,
    leading_out,
    registered_target,
)
from paceline.config.targets import Target
from paceline.schedules.manifest import Manifest
from paceline.store.database import Database
from paceline.store.schedules.views import removed_targets
from paceline.store.transaction import Transaction
from paceline.store.workers import registry

FRESH_S: Final = 1.0

log = EventLog(__name__)


class _Snapshot(NamedTuple):
    config: Config
    version: int
    read_at: float


class TargetRegistry:
    """Any thread may use it: each read replaces one immutable snapshot."""

    def __init__(self, deployed: Config, db: Database) -> None:
        self.deployed = deployed
        self._db = db
        self._snapshot = _Snapshot(deployed, 0, -math.inf)

    @property
    def config(self) -> Config:
        """At most a second old, and the same object for as long as nothing changes."""
        snapshot = self._snapshot
        return snapshot.config if time.monotonic() < snapshot.read_at + FRESH_S else self.refresh()

    def target(self, name: str | None) -> Target:
        # A deployed target needs no store, so its jobs can be published while that is down.
        if name in self.deployed.targets or (not name and self.deployed.targets):
            if not (target := self.deployed.target(name)).awaits_worker:
                return target
            try:
                return self.config.targets[target.name]
            except Unavailable:
                return self._snapshot.config.targets[target.name]
        return self.knowing([name or ""]).target(name)

    def knowing(self, names: Iterable[str]) -> Config:
        """Looks again if one of these is unknown, since it may have just been registered."""
        config = self.config
        return config if all(name in config.targets for name in names) else self.refresh()

    def refresh(self) -> Config:
        # No lock, since a caller may hold one of the store's. A lost race is mended in a second.
        now, version = time.monotonic(), self._db.read(registry.version)
        config, known, _ = self._snapshot
        if version != known:  # If the tasks change again meanwhile, the next look sees that.
            config = _with_registered(self.deployed, self._db.read(_registered_tasks))
        self._snapshot = _Snapshot(config, version, now)
        return config


def register(
    tx: Transaction, group: str, worker: str, slots: int, manifest: Manifest, deployed: Config
) -> None:
    """Adds a worker to its group. Raises ConfigError if a name is someone else's."""
    registry.lock(tx)
    others = [task for task in _registered_tasks(tx) if task.group != group]
    check_tasks(group, manifest, deployed, others)
    # Registering a name gives a group the jobs of that name, so they must not be another's.
    new_names = [name for name in manifest.tasks if name not in deployed.targets]
    if taken := registry.unregistered_with_jobs(tx, new_names):
        raise ConfigError(
            f"the store has jobs of an earlier target named {taken}; to give them to this group, "
            f"set `group` under [targets.{taken}] in the service's file"
        )
    # On one machine, a worker reads the same file as the service.
    own = {name: one for name, one in manifest.schedules.items() if name not in deployed.schedules}
    manifest = replace(manifest, schedules=own)
    check_schedules(group, manifest, deployed)
    # A removed schedule's name gives control of its last run, and of its dependents.
    foreign = {t.name for t in (*others, *deployed.targets.values()) if t.group != group}
    for name, target in removed_targets(tx, list(own)).items():
        if target in foreign and target not in manifest.tasks:
            raise ConfigError(
                f"schedules.{name}: a removed schedule of that name ran a target outside this "
                "group; choose another name, or define it in the service's file"
            )
    registry.join(tx, group, worker, slots, manifest)


def _registered_tasks(tx: Transaction) -> list[Target]:
    found = []
    for group, name, settings in registry.tasks(tx):
        try:
            found.append(registered_target(group, name, settings))
        except ConfigError as error:  # A newer service accepted it. Its jobs wait for that one.
            log.warning("task.unreadable", task=name, error=str(error))
    return found


def _with_registered(deployed: Config, tasks: Iterable[Target]) -> Config:
    """The file wins, even where it took a name or a quota after a worker had registered it."""
    targets = dict(deployed.targets)
    users: dict[str, set[str | None]] = {}
    for target in targets.values():
        users.setdefault(target.quota, set()).add(target.group)
    added = []
    for task in filter(None, (as_deployed(task, deployed) for task in tasks)):
        kept = deployed.targets.get(task.name)
        if users.get(task.quota, set()) - {task.group} and not (kept and kept.quota == task.quota):
            log.warning("task.quota_taken", task=task.name, group=task.group, quota=task.quota)
            continue
        targets[task.name] = task
        added.append(task)
    for task in added:
        own = {name for name, target in targets.items() if target.group == task.group}
        if keys := leading_out(task, deployed.targets.get(task.name), own):
            targets[task.name] = _without(task, keys)
    for task in added:
        if kept := deployed.targets.get(task.name):
            try:
                check_callbacks(targets[task.name], targets)
            except ConfigError as error:  # The file has since closed a circle.
                log.warning("task.callbacks_dropped", task=task.name, error=str(error))
                targets[task.name] = _without(task, leading_out(task, kept, ()))
    only = next(iter(deployed.targets)) if len(deployed.targets) == 1 else None
    return replace(deployed, targets=targets, default_target=only)


def _without(task: Target, keys: list[str]) -> Target:
    keys = [*keys, "on_held_after"] if "on_held" in keys else keys
    return replace(task, **dict.fromkeys(keys))
