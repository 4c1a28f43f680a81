"""File locks as proof of life: the system frees one when its process dies, however it dies."""

import fcntl
import time
from pathlib import Path
from typing import IO


def acquire(path: Path) -> IO[str] | None:
    """Locks `path` until the returned file is closed. None if another process has the lock."""
    file = path.open("a+")
    # `is_held` takes the lock for an instant, which must not pass for an owner.
    for _ in range(5):
        if _try(file, fcntl.LOCK_EX):
            return file
        time.sleep(0.01)
    file.close()
    return None


def is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            return not _try(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
