"""A pool of threads, for calls and pushes."""

import threading
from collections.abc import Callable
from queue import SimpleQueue


class ThreadPool:
    """Starts daemon threads as they are needed, up to `most`, and reuses them.

    ThreadPoolExecutor would add a tenth to a call's cost, and hold up exit for a hung call.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._counting = threading.Lock()
        self._size = self._unfinished = 0

    def start(self, work: Callable[[], None]) -> None:
        """`work` must not raise."""
        with self._counting:
            self._unfinished += 1
            short = self._size < min(self._unfinished, self._most)
            self._size += short
        self._work.put(work)
        if short:
            try:
                threading.Thread(target=self._serve, name="call", daemon=True).start()
            except RuntimeError:  # The system allows no more, so the work waits for an idle one.
                with self._counting:
                    self._size -= 1

    def close(self) -> None:
        """Ends each thread once it is idle."""
        for _ in range(self._size):
            self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            work()
            del work  # An idle thread would keep its last payload alive.
            with self._counting:
                self._unfinished -= 1
