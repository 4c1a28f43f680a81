"""Sends a runner's messages to the dispatcher from threads, so that no publish delays a claim."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.jobs.claims import Report

_PATIENCE_S: Final = 0.04
"""A crash repeats every call whose outcome is only in memory, so none stays there for longer."""
_LARGE_BYTES: Final = 1_000_000
_LARGE_PATIENCE_S: Final = 1.0
"""Such a reply takes as long to publish as to store, and holds up the outcomes behind it."""
_LARGEST_BYTES: Final = 6_500_000
"""A larger reply would not fit a Pub/Sub message in base64, so only the store can take it."""
_RETRY_S: Final = 0.2
log = EventLog(__name__)

Batch = dict[str, list[Report]]


class Outbox:
    """Any thread may call it. Each of its three senders has a thread and a lock of its own.

    So an unsaved outcome waits neither for a hand-back nor for a large reply.
    """

    def __init__(self, send: Callable[[Batch], None]) -> None:
        self._hand_backs = _Sender(send, patience_s=0, persistent=False)
        self._small = _Sender(send, _PATIENCE_S, persistent=True)
        self._large = _Sender(send, _LARGE_PATIENCE_S, persistent=True)

    def send_unless_saved(self, lane: str, report: Report) -> None:
        """Sends an outcome until that works, unless the store takes it first."""
        if (size := report.result.size) <= _LARGEST_BYTES:
            sender = self._large if size > _LARGE_BYTES else self._small
            sender.add(lane, [report], key=id(report))

    def forget(self, reports: Iterable[Report]) -> None:
        keys = list(map(id, reports))
        self._small.drop(keys)
        self._large.drop(keys)

    def hand_back(self, lane: str, saved: Iterable[Report] = ()) -> None:
        """Tells the dispatcher that a lane has work left, with the reports that put jobs back.

        This gets one try, since the dispatcher also looks in the store every second.
        """
        reports = list(saved)
        self._hand_backs.add(lane, reports, key=id(reports))

    def close(self) -> None:
        """Waits for a last try, since a function gets no CPU once it has returned."""
        for sender in (self._small, self._large, self._hand_backs):
            sender.close()


class _Item(NamedTuple):
    send_at: float
    lane: str
    reports: list[Report]


class _Sender:
    """One publish at a time. Once the oldest item is due, it takes all the rest along."""

    def __init__(self, send: Callable[[Batch], None], patience_s: float, persistent: bool) -> None:
        self._send = send
        self._patience_s = patience_s
        self._persistent = persistent
        self._changed = threading.Condition(threading.Lock())
        self._items: dict[int, _Item] = {}
        self._thread: threading.Thread | None = None
        self._closed = self._failing = False

    def add(self, lane: str, reports: list[Report], key: int) -> None:
        with self._changed:
            self._items[key] = _Item(time.monotonic() + self._patience_s, lane, reports)
            if not (self._thread or self._closed):
                self._thread = threading.Thread(target=self._work, name="outbox", daemon=True)
                self._thread.start()
            if len(self._items) == 1:
                self._changed.notify()

    def drop(self, keys: Iterable[int]) -> None:
        with self._changed:
            for key in keys:
                self._items.pop(key, None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def _work(self) -> None:
        last = False
        while not last:
            with self._changed:
                while not self._closed and (wait_s := self._wait_s()) > 0:
                    self._changed.wait(min(wait_s, threading.TIMEOUT_MAX))
                last, taken = self._closed, dict(self._items)
            if not taken or self._try(taken.values()) or not self._persistent:
                self.drop(taken)
            elif not last:
                time.sleep(_RETRY_S)

    def _wait_s(self) -> float:
        oldest = next(iter(self._items.values()), None)
        return oldest.send_at - time.monotonic() if oldest else math.inf

    def _try(self, items: Iterable[_Item]) -> bool:
        """False if another try could do better."""
        batch: Batch = {}
        for _, lane, reports in items:
            batch.setdefault(lane, []).extend(reports)
        try:
            self._send(batch)
        except Unavailable as error:
            if not self._failing:
                log.warning("hand_back.failed", error=str(error))
            self._failing = True
            return False
        except Exception:
            log.bug("hand_back.failed")
        self._failing = False
        return True
