"""What a worker can run: its modules' tasks, and its group's targets in its own file."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from paceline.base.errors import ConfigError
from paceline.base.modules import import_user_module
from paceline.base.tables import read_table
from paceline.calls.python.definition import find_tasks
from paceline.config.file import FILE_NAME, Document, read_document, task_schedules, with_tasks
from paceline.config.settings import Settings
from paceline.config.targets import Target
from paceline.schedules.config import read_schedule
from paceline.schedules.manifest import Manifest

Source = str | ModuleType | Callable[..., Any]


class TaskRegistry(NamedTuple):
    """The targets that a worker runs, and the manifest that registers them with the service."""

    targets: dict[str, Target]
    manifest: Manifest


def load_tasks(group: str, sources: Sequence[Source], settings: Settings) -> TaskRegistry:
    """Imports `sources`, or else the modules that paceline.toml names, and keeps the group's."""
    try:
        document = read_table(Document, read_document(settings.config_path), "")
        in_file = document.read_targets(settings.folder)
    except ConfigError as error:
        raise ConfigError(f"{FILE_NAME}: {error}") from None
    loaded = [
        import_user_module(source, settings.folder) if isinstance(source, str) else source
        for source in sources or document.tasks
    ]
    found = find_tasks(loaded)
    tasks = [task for task in found if task.settings.get("group") == group]
    targets = {
        name: target
        for name, target in with_tasks(in_file, tasks).items()
        if target.group == group and not target.awaits_worker
    }
    if not targets:
        others = {str(task.settings["group"]) for task in found if "group" in task.settings}
        hint = f"there are tasks for {', '.join(sorted(others))}"
        raise ConfigError(
            f"found nothing for the group {group} to run; "
            + (hint if others else f'name a module that has @paceline.task(group="{group}")')
        )
    schedules = task_schedules(tasks, document.timezone)
    # Without a URL, this file is the service's own, and the service follows it.
    for name, table in document.schedules.items() if settings.service_url else ():
        if table.get("target") in list(targets):
            schedules[name] = read_schedule(name, table, document.timezone)
    modules = {one.__name__ if isinstance(one, ModuleType) else one.__module__ for one in loaded}
    manifest = Manifest(
        source=" ".join(sorted(modules)),
        tasks={name: target.common_settings() for name, target in targets.items()},
        schedules={name: schedule.to_table() for name, schedule in schedules.items()},
    )
    return TaskRegistry(targets, manifest)
