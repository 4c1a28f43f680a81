"""How commands find the `paceline up` or `paceline serve` that is running in their folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Final, NamedTuple

from paceline.base import locks
from paceline.base.errors import ConfigError

_FILE: Final = ".paceline/up.json"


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
