"""What a runner tells the dispatcher. It has a thread, so that a slow publish delays no renewal."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from paceline.errors import Unavailable
from paceline.jobs.claims import Report
from paceline.logs import EventLog

PATIENCE_S: Final = 0.05
"""A crash repeats every call whose outcome is only in memory, so none stays there for longer."""
_RETRY_S: Final = 0.5
log = EventLog(__name__)

Batch = dict[str, list[Report]]


class _Unsaved(NamedTuple):
    send_at: float
    lane: str
    report: Report


class Outbox:
    """For any thread. What is added during one publish shares the next."""

    def __init__(self, send: Callable[[Batch], None]) -> None:
        self._send = send
        self._changed = threading.Condition(threading.Lock())
        self._news: Batch = {}
        self._unsaved: dict[int, _Unsaved] = {}
        self._retry_at = 0.0
        self._thread: threading.Thread | None = None
        self._closed = False

    def insure(self, lane: str, report: Report) -> None:
        """Sends an outcome until that works, unless the store takes it first."""
        with self._changed:
            self._unsaved[id(report)] = _Unsaved(time.monotonic() + PATIENCE_S, lane, report)
            if len(self._unsaved) == 1:
                self._rouse()

    def forget(self, reports: Iterable[Report]) -> None:
        with self._changed:
            for report in reports:
                self._unsaved.pop(id(report), None)

    def hand_back(self, lane: str, saved: Iterable[Report] = ()) -> None:
        """This gets one try, since the dispatcher also looks in the store every second."""
        with self._changed:
            self._news.setdefault(lane, []).extend(saved)
            self._rouse()

    def close(self) -> None:
        """Waits for a last try, since a function gets no CPU once it has returned."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def _rouse(self) -> None:
        if not (self._thread or self._closed):
            self._thread = threading.Thread(target=self._work, name="outbox", daemon=True)
            self._thread.start()
        self._changed.notify()

    def _work(self) -> None:
        last = False
        while not last:
            with self._changed:
                while not (self._closed or self._news) and (wait_s := self._wait_s()) > 0:
                    self._changed.wait(min(wait_s, threading.TIMEOUT_MAX))
                last, batch, self._news = self._closed, self._news, {}
                unsaved = list(self._unsaved.values()) if last or self._wait_s() <= 0 else []
            for _, lane, report in unsaved:
                batch.setdefault(lane, []).append(report)
            if batch and self._try(batch):
                self.forget(each.report for each in unsaved)
            elif unsaved:
                self._retry_at = time.monotonic() + _RETRY_S

    def _wait_s(self) -> float:
        oldest = next(iter(self._unsaved.values()), None)
        return max(oldest.send_at if oldest else math.inf, self._retry_at) - time.monotonic()

    def _try(self, batch: Batch) -> bool:
        """Whether it is done with."""
        try:
            self._send(batch)
        except Unavailable as error:
            if not self._retry_at:
                log.warning("hand_back.failed", error=str(error))
            return False
        except Exception:
            log.bug("hand_back.failed")
        self._retry_at = 0.0
        return True
