"""Wakes the dispatcher without making a submitter wait for Pub/Sub."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from paceline.errors import PacelineError

_FIRST_GAP_S: Final = 0.02
_LONGEST_GAP_S: Final = 0.2


class Waker:
    """A burst of calls becomes a few messages, the last of which follows the last call.

    Each costs the pipeline as much as dozens of jobs, so they thin out while calls keep coming.
    """

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._changing = threading.Lock()
        self._wanted = False
        self._thread: threading.Thread | None = None

    def __call__(self) -> None:
        with self._changing:
            self._wanted = True
            if not (self._thread and self._thread.is_alive()):  # None survives a fork.
                # No daemon, so that a program that exits still sends its last.
                self._thread = threading.Thread(target=self._run, name="waker", daemon=False)
                self._thread.start()

    def _run(self) -> None:
        gap_s = _FIRST_GAP_S
        while self._take():
            with suppress(PacelineError):  # The dispatcher looks once a second anyway.
                self._wake()
            time.sleep(gap_s)
            gap_s = min(2 * gap_s, _LONGEST_GAP_S)

    def _take(self) -> bool:
        with self._changing:
            wanted, self._wanted = self._wanted, False
            self._thread = self._thread if wanted else None
            return wanted
