"""Makes SQLite's writers take turns.

Left to SQLite, those that wait poll ever more rarely, and a program that submits in a loop keeps
the function from the store for seconds. These locks only keep order; SQLite's keeps the data safe.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Final

from paceline.base.errors import Unavailable

_NEXT, _WRITING = 0, 1
"""A byte of the lock file each. Whoever is next holds the first until it has the second."""
_DEFER_S: Final = 0.02
"""The next in line takes its turn at once, unless it has been suspended."""
_FIRST_LOOK_S: Final = 0.0002


class Writers:
    def __init__(self, database: str, timeout_s: float) -> None:
        self._path = f"{database}-turns"
        self._timeout_s = timeout_s
        self._threads = threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._threads, ExitStack() as unlock:
            with suppress(OSError):  # Then SQLite says what is wrong, or does its own waiting.
                file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
                unlock.callback(os.close, file)
                _lock(file, _NEXT, _DEFER_S)
                if not _lock(file, _WRITING, self._timeout_s):
                    raise Unavailable("the store is unavailable: database is locked")
                fcntl.lockf(file, fcntl.LOCK_UN, 1, _NEXT)
            yield


def _lock(file: int, byte: int, timeout_s: float) -> bool:
    """Tries to lock one byte of the file. It polls, since a blocking lock has no timeout."""
    started = time.monotonic()
    while True:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            if (waited_s := time.monotonic() - started) > timeout_s:
                return False
            time.sleep(min(_FIRST_LOOK_S + waited_s / 20, _DEFER_S / 2))
        else:
            return True
