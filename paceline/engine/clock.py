"""Reads the store's clock without asking it."""

import math
from typing import Final, NamedTuple, Self

_DRIFT: Final = 1e-3
"""The most that two clocks part in a second, even while one is being slewed."""


class Offset(NamedTuple):
    """Add these to a monotonic time to get the least and most that the store's clock could show.

    One reading is as vague as its exchange was slow. Taken alone, a wait for the store's lock would
    make the calls that follow look slow, or look as if they had left earlier than they did.
    """

    low: float = -math.inf
    high: float = math.inf
    at: float = 0.0

    def narrowed(self, clock: float, asked_at: float, now: float) -> Self:
        """The store showed `clock` at some moment between `asked_at` and `now`."""
        drift = _DRIFT * abs(now - self.at)
        low, high = max(self.low - drift, clock - now), min(self.high + drift, clock - asked_at)
        stepped = low > high
        return type(self)(*((clock - now, clock - asked_at) if stepped else (low, high)), now)
