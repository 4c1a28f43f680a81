"""One subscription's unacknowledged messages: leases, backoff, retention and dead letters.

Pure: callers pass the time in, in seconds. Operations take amortised O(log n) per message.
"""

import heapq
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class RedeliveryPolicy:
    ack_deadline_s: float = 10
    min_backoff_s: float = 0
    max_backoff_s: float = 0
    max_attempts: int | None = None

    def backoff_s(self, attempts: int) -> float:
        """The wait after the given number of failed deliveries."""
        return min(self.max_backoff_s, self.min_backoff_s * 2.0 ** min(attempts - 1, 64))


class LeasedMessage(NamedTuple):
    key: int
    attempt: int
    body: bytes


class Dropped(NamedTuple):
    """A message that left the backlog unacknowledged: out of attempts, or past retention."""

    key: int
    attempts: int
    body: bytes
    is_dead_letter: bool


@dataclass(slots=True)
class _Entry:
    body: bytes
    expires_at: float
    attempts: int = 0
    leased: bool = False
    ticket: int = 0


class _Timer(NamedTuple):
    """A heap entry. A heap cannot delete, so one whose message has a newer ticket is ignored."""

    at: float
    ticket: int
    key: int


class MessageQueue:
    """Not thread-safe: the broker's lock guards it."""

    def __init__(self, policy: RedeliveryPolicy) -> None:
        self.policy = policy
        self._entries: dict[int, _Entry] = {}
        self._waiting: list[_Timer] = []
        self._leases: list[_Timer] = []
        self._tickets = itertools.count()
        self._dropped: list[Dropped] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, key: int, body: bytes, *, due_at: float, expires_at: float = math.inf) -> None:
        self._entries[key] = _Entry(body, expires_at)
        self._set_timer(key, due_at, leased=False)

    def lease(
        self, now: float, max_messages: int, max_bytes: float = math.inf
    ) -> list[LeasedMessage]:
        """Hand out due messages, longest due first. The first may exceed `max_bytes`."""
        while (expired := self._earliest(self._leases)) and expired.at <= now:
            self._fail(expired.key, expired.at)

        deliveries: list[LeasedMessage] = []
        while len(deliveries) < max_messages:
            timer = self._earliest(self._waiting)
            if timer is None or timer.at > now:
                break
            entry = self._entries[timer.key]
            if entry.expires_at <= now:
                self._drop(timer.key, is_dead_letter=False)
                continue
            max_bytes -= len(entry.body)
            if max_bytes < 0 and deliveries:
                break
            entry.attempts += 1
            self._set_timer(timer.key, now + self.policy.ack_deadline_s, leased=True)
            deliveries.append(LeasedMessage(timer.key, entry.attempts, entry.body))
        return deliveries

    def ack(self, key: int) -> bool:
        """Removes a message, even if its lease has expired. False if it was gone already."""
        return self._entries.pop(key, None) is not None

    def set_deadline(self, key: int, attempt: int, now: float, seconds: float) -> None:
        """Moves the end of a lease; zero is a nack. Ignored unless it is the latest delivery's."""
        entry = self._entries.get(key)
        if entry is None or not entry.leased or entry.attempts != attempt:
            return
        if seconds:
            self._set_timer(key, now + seconds, leased=True)
        else:
            self._fail(key, now)

    def next_change_at(self) -> float:
        """When `lease` next has something to do; infinity if the backlog is empty."""
        timers = (self._earliest(self._waiting), self._earliest(self._leases))
        return min((timer.at for timer in timers if timer), default=math.inf)

    def take_dropped(self) -> list[Dropped]:
        dropped, self._dropped = self._dropped, []
        return dropped

    def _fail(self, key: int, at: float) -> None:
        attempts = self._entries[key].attempts
        if self.policy.max_attempts and attempts >= self.policy.max_attempts:
            self._drop(key, is_dead_letter=True)
        else:
            self._set_timer(key, at + self.policy.backoff_s(attempts), leased=False)

    def _drop(self, key: int, *, is_dead_letter: bool) -> None:
        entry = self._entries.pop(key)
        self._dropped.append(Dropped(key, entry.attempts, entry.body, is_dead_letter))

    def _set_timer(self, key: int, at: float, *, leased: bool) -> None:
        entry = self._entries[key]
        entry.leased, entry.ticket = leased, next(self._tickets)
        heap = self._leases if leased else self._waiting
        heapq.heappush(heap, _Timer(at, entry.ticket, key))
        # One long lease at the top would otherwise keep every stale timer behind it.
        if len(heap) > 2 * len(self._entries) + 64:
            heap[:] = filter(self._is_current, heap)
            heapq.heapify(heap)

    def _earliest(self, heap: list[_Timer]) -> _Timer | None:
        while heap and not self._is_current(heap[0]):
            heapq.heappop(heap)
        return heap[0] if heap else None

    def _is_current(self, timer: _Timer) -> bool:
        entry = self._entries.get(timer.key)
        return entry is not None and entry.ticket == timer.ticket
