"""Every target that there is: the deployed ones, and the tasks that workers have registered."""

import math
import time
from collections.abc import Iterable
from typing import Final, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import select

from paceline.base.errors import ConfigError
from paceline.base.logs import EventLog
from paceline.config.file import Config
from paceline.config.manifest import registered_target
from paceline.config.targets import Target
from paceline.store.database import Database, Transaction
from paceline.store.schema.workers import group_tasks, registry

FRESH_S: Final = 1.0
_VERSION: Final = select(registry.c.version)
_TASKS: Final = (
    select(group_tasks).where(group_tasks.c.group_name.is_not(None)).order_by(group_tasks.c.name)
)

log = EventLog(__name__)


class _Snapshot(NamedTuple):
    config: Config
    version: int
    read_at: float


class TargetRegistry:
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
            return self.deployed.target(name)
        return self.knowing([name or ""]).target(name)

    def knowing(self, names: Iterable[str]) -> Config:
        """Looks again if one of these is unknown, since it may have just been registered."""
        config = self.config
        return config if all(name in config.targets for name in names) else self.refresh()

    def refresh(self) -> Config:
        # No lock, since a caller may hold one of the store's. A lost race is mended in a second.
        self._snapshot = snapshot = self._db.read(self._read, time.monotonic())
        return snapshot.config

    def _read(self, tx: Transaction, now: float) -> _Snapshot:
        version = tx.execute(_VERSION).scalar() or 0
        if version == self._snapshot.version:
            return self._snapshot._replace(read_at=now)
        return _Snapshot(_with_registered(self.deployed, registered_tasks(tx)), version, now)


def registered_tasks(tx: Transaction) -> list[Target]:
    found = []
    for name, group, settings in tx.execute(_TASKS):
        try:
            found.append(registered_target(group, name, msgspec.json.decode(settings)))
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
    for task in tasks:
        if task.name in targets:
            continue
        if users.get(task.quota, set()) - {task.group}:
            log.warning("task.quota_taken", task=task.name, group=task.group, quota=task.quota)
            continue
        targets[task.name] = task
        added.append(task)

    def within(group: str | None, name: str | None) -> str | None:
        return name if name in targets and targets[name].group == group else None

    for task in added:
        targets[task.name] = replace(
            task,
            on_success=within(task.group, task.on_success),
            on_failure=within(task.group, task.on_failure),
        )
    only = next(iter(deployed.targets)) if len(deployed.targets) == 1 else None
    return replace(deployed, targets=targets, default_target=only)
