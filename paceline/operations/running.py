"""How commands find the `paceline up` or `paceline serve` that is running in their folder."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Final, NamedTuple

from paceline.base import locks
from paceline.base.errors import ConfigError
from paceline.config.settings import Settings

_FILE: Final = ".paceline/up.json"
_ON_POSTGRES: Final = ".paceline/on-postgres.lock"


class Running(NamedTuple):
    url: str
    emulator_host: str = ""
    """Blank for `serve`, which has no broker."""
    project: str = ""


def find(folder: Path) -> Running | None:
    if not locks.is_held(folder / _FILE):
        return None
    try:
        return Running(**json.loads((folder / _FILE).read_text()))
    except ValueError:
        return None  # It is still starting.


def check_same_store(settings: Settings) -> None:
    """Refuses the folder's SQLite store while its service is on PostgreSQL.

    A job submitted there would never run, and `status` or `erase` would find nothing.
    """
    named = settings.database_url or settings.service_url or settings.ignores_file
    if not named and locks.is_held(settings.folder / _ON_POSTGRES):
        raise ConfigError(
            f"the service in {settings.folder} has its store in PostgreSQL, and this process "
            "has no PACELINE_DATABASE_URL; set it as for the service"
        )


@contextmanager
def noting_store(settings: Settings) -> Iterator[None]:
    """For the folder's `sole_owner`, so that `check_same_store` knows of its store."""
    with ExitStack() as held:
        on_postgres = not settings.store_url().startswith("sqlite")
        if on_postgres and (lock := locks.acquire(settings.folder / _ON_POSTGRES)):
            held.enter_context(lock)
        yield


@contextmanager
def sole_owner(folder: Path) -> Iterator[IO[str]]:
    """Yields the file for `announce`. The state folder must exist."""
    if (file := locks.acquire(folder / _FILE)) is None:
        other = find(folder)
        where = f", at {other.url}" if other else ""
        command = "serve" if other and not other.emulator_host else "up"
        raise ConfigError(f"paceline {command} is already running in this folder{where}")
    with file:
        file.truncate(0)
        yield file


def announce(file: IO[str], running: Running) -> None:
    json.dump(running._asdict(), file)
    file.flush()
