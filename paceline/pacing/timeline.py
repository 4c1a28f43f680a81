"""How much was spent when, in bounded space."""

import math
from bisect import bisect_left, bisect_right
from operator import mul, sub

from msgspec import Struct

MAX_ENTRIES = 64
DUST = 1e-9


class Timeline(Struct, omit_defaults=True):
    """Amounts in order of time.

    To stay small it moves amounts to later times, never to earlier ones. Whoever waits for an
    amount to grow old may so wait a little too long, but never too briefly.
    """

    times: list[float] = []
    amounts: list[float] = []
    forgotten_until: float = 0.0

    def add(self, at: float, amount: float) -> None:
        if amount <= 0 or at <= self.forgotten_until:
            return
        at = _next_millisecond(at)
        index = bisect_left(self.times, at)
        if index < len(self.times) and self.times[index] == at:
            self.amounts[index] += amount
            return
        self.times.insert(index, at)
        self.amounts.insert(index, amount)
        if len(self.times) > MAX_ENTRIES:
            self._merge_cheapest()

    def remove(self, at: float, amount: float) -> None:
        """Take back an amount that was added at `at`, and may since have moved later."""
        if at <= self.forgotten_until:
            return
        index = bisect_left(self.times, _next_millisecond(at))
        while amount > DUST and index < len(self.times):
            if self.amounts[index] > amount + DUST:
                self.amounts[index] -= amount
                return
            del self.times[index]
            amount -= self.amounts.pop(index)

    def forget(self, until: float) -> None:
        index = bisect_right(self.times, until)
        if index:
            self.forgotten_until = max(self.forgotten_until, self.times[index - 1])
            del self.times[:index], self.amounts[:index]

    def since(self, start: float) -> float:
        return sum(self.amounts[bisect_right(self.times, start) :])

    def opens_at(self, need: float, limit: float, span_s: float) -> float:
        """When `need` more would leave at most `limit` in the last `span_s`. 0 if at any time."""
        spare = limit - need + DUST
        excess = sum(self.amounts) - spare
        if spare < 0:
            return math.inf
        if excess <= 0:
            return 0.0
        for at, amount in zip(self.times, self.amounts, strict=True):
            excess -= amount
            if excess <= 0:
                return at + span_s
        return self.times[-1] + span_s

    def seconds_for(self, need: float, limit: float, span_s: float, now: float) -> float:
        """How long it takes to spend `need`, at no more than `limit` in any `span_s`."""
        spans = max(0, math.ceil(need / limit) - 1)
        last_batch = min(limit, need - spans * limit)
        first_s = min(span_s, self.opens_at(last_batch, limit, span_s) - now)
        return max(0.0, first_s) + spans * span_s

    def _merge_cheapest(self) -> None:
        delays = list(map(mul, self.amounts, map(sub, self.times[1:], self.times)))
        # Several at once to save time, but no neighbours, so that no amount moves twice.
        cheapest = sorted(range(0, len(delays), 2), key=delays.__getitem__)[: MAX_ENTRIES // 8]
        for index in sorted(cheapest, reverse=True):
            del self.times[index]
            moved = self.amounts.pop(index)
            self.amounts[index] += moved


def _next_millisecond(at: float) -> float:
    return math.ceil(at * 1000) / 1000
