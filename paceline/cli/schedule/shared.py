"""What the `schedule` commands have in common."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

from paceline.cli.backend import open_backend
from paceline.config.settings import Settings
from paceline.operations import schedules
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import Backend
from paceline.store.schedules.views import ScheduleView


def open_schedules(create: bool = False) -> Backend:
    backend = open_backend(create)
    # With the folder's own store, the file as it is now has the last word.
    if isinstance(backend, LocalBackend) and not Settings.from_env().database_url:
        schedules.follow_file(backend, loaded_at=time.time())
    return backend


def in_its_zone(at: float | None, view: ScheduleView) -> str:
    if at is None:
        return "-"
    return f"{datetime.fromtimestamp(at, ZoneInfo(view.timezone)):%Y-%m-%d %H:%M:%S %Z}"
