"""Frees the jobs of runners that have died on this machine, without waiting for their leases.

Each runner locks a file of its own name, and the system unlocks it however the process ends.
"""

from contextlib import suppress
from random import Random
from typing import IO

from paceline.base import locks
from paceline.base.errors import Unavailable
from paceline.base.state_folder import state_path
from paceline.config.file import Config
from paceline.config.settings import Settings
from paceline.store.database import Database
from paceline.store.jobs.leases import expire_runner

_held_for_life: list[IO[str] | None] = []


def take_over(settings: Settings, db: Database, config: Config, own_name: str) -> None:
    """Marks the runner `own_name` as alive, and expires the leases of the folder's dead ones."""
    folder = state_path(settings.folder, "runners")
    with suppress(Unavailable, OSError):  # Then the leases expire in the usual way.
        folder.mkdir(exist_ok=True)
        _held_for_life.append(locks.acquire(folder / own_name))
    expire(settings, db, config)


def expire(settings: Settings, db: Database, config: Config) -> None:
    """Expires the leases of the folder's dead runners."""
    with suppress(Unavailable, OSError):
        for path in state_path(settings.folder, "runners").iterdir():
            if not locks.is_held(path):
                while db.write(expire_runner, path.name, config, Random()):
                    pass
                path.unlink(missing_ok=True)
