"""How many pushes a subscription may have in flight, and how long it pauses after refusals."""

import math
from collections import deque
from typing import NamedTuple

_SHORTEST_PAUSE_S = 0.1
_GROWTH = 4.0
"""Fits Google's two examples: 1 refusal a second pauses about 0.5 s, and 5 pause 30 to 60 s."""


class Limits(NamedTuple):
    """The bounds of the window, and the longest pause."""

    least: int
    most: int
    pause_s: float


LAPTOP = Limits(least=64, most=64, pause_s=0.05)
"""A restart of the local function should not cost a minute, nor a burst thousands of threads."""
PUBSUB = Limits(least=4, most=3000, pause_s=60.0)


class PushFlow:
    """Slow start, and a backoff for the whole subscription. Not safe across threads."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.window = limits.least
        self._refused_at: deque[float] = deque(maxlen=8)
        self._pause_s = 0.0
        self._paused_until = -math.inf

    def sent(self, now: float) -> None:
        """From a refusal until the next success, every push is followed by a pause."""
        self._paused_until = max(self._paused_until, now + self._pause_s)

    def accepted(self) -> None:
        self._pause_s = 0.0
        self.window = min(self.window + 1, self._limits.most)

    def refused(self, now: float) -> None:
        self.window = max(self.window // 2, self._limits.least)
        self._refused_at.append(now)
        in_last_second = sum(now - at < 1 for at in self._refused_at)
        self._pause_s = min(_SHORTEST_PAUSE_S * _GROWTH**in_last_second, self._limits.pause_s)
        self._paused_until = max(self._paused_until, now + self._pause_s)

    def pause_left_s(self, now: float) -> float:
        return max(0.0, self._paused_until - now)
