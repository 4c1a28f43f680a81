"""Tells the cron service about the user's tasks without having it import them.

It has neither the function's variables nor the memory for the user's libraries. So the deploy's
schema check, which is built like the function, stores each task's name, settings and schedule.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Final, NoReturn

import msgspec
from msgspec import Struct

from paceline.base.errors import ConfigError, Unavailable
from paceline.base.logs import EventLog
from paceline.calls.python.action import PythonAction
from paceline.calls.python.definition import Task
from paceline.config.file import Config
from paceline.config.settings import Settings
from paceline.store import task_outlines
from paceline.store.database import Database

UPLOAD_FILE: Final = "paceline-upload.txt"
"""Holds a hash of what was uploaded. deploy/stage.py writes it if the config names tasks."""

log = EventLog(__name__)


class _Outline(Struct):
    settings: Mapping[str, Any]
    schedule: dict[str, Any] | None


def save(settings: Settings, db: Database, config: Config) -> None:
    if upload := _upload(settings):
        db.write(task_outlines.put, upload, _encode(config))


def load(settings: Settings, db: Database) -> list[Task] | None:
    """Tasks that cannot be run, or None if there is no way but to import them."""
    upload = _upload(settings)
    try:
        text = db.read(task_outlines.get, upload) if upload else None
    except Unavailable as error:
        log.warning("store.unavailable", error=str(error))
        return None
    if text is None:
        return None
    return [
        Task(name, _not_here, True, outline.schedule, None, None, outline.settings)
        for name, outline in msgspec.json.decode(text, type=dict[str, _Outline]).items()
    ]


def _upload(settings: Settings) -> str | None:
    file = settings.folder / UPLOAD_FILE
    return file.read_text().strip() if file.exists() else None


def _encode(config: Config) -> str | None:
    """None if a schedule is timed by an object of the user's, which the dispatcher has to call."""
    outlines = {}
    for name, target in config.targets.items():
        if isinstance(target.action, PythonAction):
            task = target.action.task
            timed = task.schedule is not None and target.group is None
            if timed and config.schedules[name].own is not None:
                return None
            outlines[name] = _Outline(
                {key: _plain(value) for key, value in task.settings.items()},
                config.schedules[name].to_table() if timed else None,
            )
    return msgspec.json.encode(outlines).decode()


def _plain(value: object) -> object:
    return value.total_seconds() if isinstance(value, timedelta) else value


def _not_here(payload: object) -> NoReturn:
    raise ConfigError("the cron service does not run tasks")
