"""The workers that are waiting, each in a request to this process, for a lane to come due."""

import threading
from collections.abc import Callable, Iterable
from typing import Final

from paceline.store.jobs.dispatch import DueLane

MOST_WAITING: Final = 256
"""Each holds a thread of the server. Beyond that many, they take turns."""


class _Waiter:
    def __init__(self, tasks: frozenset[str], is_gone: Callable[[], bool]) -> None:
        self.tasks = tasks
        self.is_gone = is_gone
        self.lanes: dict[str, None] = {}
        self.answered = threading.Event()


class WaitingWorkers:
    """Gives each wake-up to the worker that has waited longest, as a subscription would.

    Request threads wait, and the maintenance loop hands out. `_lock` guards the line.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: list[_Waiter] = []
        self._closed = False

    @property
    def tasks(self) -> frozenset[str]:
        """The tasks that some worker is waiting for."""
        with self._lock:
            self._dismiss([waiter for waiter in self._line if waiter.is_gone()])
            return frozenset().union(*{waiter.tasks for waiter in self._line})

    def wait(
        self,
        tasks: frozenset[str],
        seconds: float,
        wake_loop: Callable[[], None],
        is_gone: Callable[[], bool],
    ) -> list[str]:
        """Returns lanes in which jobs of `tasks` are due, or none after `seconds`."""
        waiter = _Waiter(tasks, is_gone)
        with self._lock:
            if self._closed:
                return []
            is_first = all(other.tasks != tasks for other in self._line)
            self._line.append(waiter)
            self._dismiss(self._line[:-MOST_WAITING])
        if is_first:  # Lanes may have been due for a while, with nobody here to take them.
            wake_loop()
        waiter.answered.wait(seconds)
        with self._lock:
            self._dismiss([waiter])
        return list(waiter.lanes)

    def hand_out(self, due: Iterable[DueLane]) -> list[DueLane]:
        """Returns the lanes that no worker is waiting for."""
        untaken = []
        with self._lock:
            for one in due:
                if taker := next((each for each in self._line if one.target in each.tasks), None):
                    taker.lanes[one.lane] = None
                else:
                    untaken.append(one)
            self._dismiss([waiter for waiter in self._line if waiter.lanes])
        return untaken

    def close(self) -> None:
        """Ends every wait, and each later one at once."""
        with self._lock:
            self._closed = True
            self._dismiss(list(self._line))

    def _dismiss(self, waiters: list[_Waiter]) -> None:
        for waiter in waiters:
            if not waiter.answered.is_set():
                self._line.remove(waiter)
                waiter.answered.set()
