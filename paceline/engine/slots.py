"""A runner's slots, and the jobs that it prefetches while its calls are very short.

A claim costs the store as much as a dozen jobs, and a slot is empty while it waits for one. So a
runner with few slots claims the jobs that it is about to have room for. It reads no clock.
"""

import math
import threading
from collections import deque
from collections.abc import Callable
from typing import Final, NamedTuple

from paceline.calls.action import Call
from paceline.engine.in_flight import InFlightCall
from paceline.jobs.claims import Report

MOST_CLAIMED: Final = 64
"""Prefetching brings a runner's calls up to this many. A fuller claim would save little more."""
SOON_S: Final = 0.05
"""A runner prefetches as many calls as it has begun and finished in this time."""
PATIENCE_S: Final = 2 * SOON_S
"""A job that has had no slot by then goes back in line, where another runner can take it."""
REST_S: Final = 5.0
"""How long nothing is prefetched after that, or after a call that did not succeed."""


class ClaimedCall(NamedTuple):
    """A call that has a slot or waits for one, and who is told how it ends."""

    flight: InFlightCall
    finish: Callable[[InFlightCall, Report], None]


class Slots:
    """Lets `size` calls run at once, and has the rest wait in order. Any thread may use it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._changing = threading.Lock()
        self._running: set[Call] = set()
        self._waiting: deque[ClaimedCall] = deque()
        self._began_at: deque[float] = deque(maxlen=max(0, MOST_CLAIMED - size))
        """When the latest calls to succeed began."""
        self._rests_until = -math.inf

    def prefetch(self, now: float) -> int:
        """How many calls may be claimed beyond the slots."""
        with self._changing:
            return 0 if now < self._rests_until else sum(at > now - SOON_S for at in self._began_at)

    def take(self, claimed: ClaimedCall) -> bool:
        """Gives a call a slot if one is free, and otherwise a place among those that wait."""
        with self._changing:
            if is_free := len(self._running) < self.size:
                self._running.add(claimed.flight.call)
            else:
                self._waiting.append(claimed)
            return is_free

    def note_end(self, began_at: float, now: float, *, succeeded: bool) -> None:
        """After a failure, no waiting call starts: its lane may have to slow down or stop."""
        with self._changing:
            if succeeded:
                self._began_at.append(began_at)
            else:
                self._rests_until = now + REST_S

    def pass_on(self, call: Call, now: float) -> ClaimedCall | None:
        """Frees a call's slot, if it still has one. Returns the call that has it now."""
        with self._changing:
            self._running.discard(call)
            if len(self._running) >= self.size or not now < self._expires_at < math.inf:
                return None
            claimed = self._waiting.popleft()
            self._running.add(claimed.flight.call)
            return claimed

    @property
    def expires_at(self) -> float:
        """When the waiting calls may no longer start."""
        with self._changing:
            return self._expires_at

    def expire(self, now: float) -> list[ClaimedCall]:
        """Takes out the waiting calls if their time is up."""
        with self._changing:
            if now < self._expires_at or not self._waiting:
                return []
            self._rests_until = now + REST_S
            expired, self._waiting = self._waiting, deque()
            return list(expired)

    @property
    def _expires_at(self) -> float:
        if not self._waiting:
            return math.inf
        claimed_at = self._waiting[0].flight.claimed_at
        return claimed_at if claimed_at < self._rests_until else claimed_at + PATIENCE_S
