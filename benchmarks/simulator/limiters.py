"""The algorithms that APIs limit with."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Protocol


class SimulatedLimiter(Protocol):
    limit: float
    period_s: float

    def remaining(self, now: float) -> float: ...

    def wait_s(self, now: float, amount: float) -> float:
        """How long until `amount` fits: 0 if it does now."""

    def reset_s(self, now: float) -> float:
        """What such a limiter reports as its reset."""

    def count(self, now: float, amount: float, *, accepted: bool) -> None: ...


@dataclass
class FixedWindow:
    """Opens at the first call, or on the clock if `aligned`."""

    limit: float
    period_s: float
    aligned: bool = False
    used: float = 0.0
    ends_at: float = 0.0

    def remaining(self, now: float) -> float:
        if now >= self.ends_at:
            start = now - now % self.period_s if self.aligned else now
            self.used, self.ends_at = 0.0, start + self.period_s
        return max(0.0, self.limit - self.used)

    def wait_s(self, now: float, amount: float) -> float:
        return 0.0 if self.remaining(now) >= amount else self.reset_s(now)

    def reset_s(self, now: float) -> float:
        return self.ends_at - now

    def count(self, now: float, amount: float, *, accepted: bool) -> None:
        self.used += amount * accepted


@dataclass
class SlidingWindow:
    """A log of calls, each of which counts as one."""

    limit: float
    period_s: float
    counts_refusals: bool = False
    expiries: deque[float] = field(default_factory=deque)

    def remaining(self, now: float) -> float:
        while self.expiries and self.expiries[0] <= now:
            self.expiries.popleft()
        return max(0.0, self.limit - len(self.expiries))

    def wait_s(self, now: float, amount: float) -> float:
        return 0.0 if self.remaining(now) >= 1 else self.expiries[-int(self.limit)] - now

    def reset_s(self, now: float) -> float:
        return self.expiries[0] - now if self.expiries else 0.0

    def count(self, now: float, amount: float, *, accepted: bool) -> None:
        if accepted or self.counts_refusals:
            self.expiries.append(now + self.period_s)


@dataclass
class SlidingCounter:
    """Windows where the last one's count fades as this one goes by.

    They begin at `origin`, or at the first call if that is None. HAProxy's do, and count refusals.
    """

    limit: float
    period_s: float
    counts_refusals: bool = False
    origin: float | None = 0.0
    counts: Counter[int] = field(default_factory=Counter)

    def _windows(self, now: float) -> float:
        if self.origin is None:
            self.origin = now
        return (now - self.origin) / self.period_s

    def remaining(self, now: float) -> float:
        window, share = divmod(self._windows(now), 1)
        used = self.counts[int(window) - 1] * (1 - share) + self.counts[int(window)]
        return max(0.0, self.limit - math.floor(used))

    def wait_s(self, now: float, amount: float) -> float:
        """Only a step towards the time, which is enough to find it."""
        return 0.0 if self.remaining(now) >= 1 else self.period_s / self.limit / 10

    def reset_s(self, now: float) -> float:
        return -self._windows(now) % 1 * self.period_s

    def count(self, now: float, amount: float, *, accepted: bool) -> None:
        self.counts[int(self._windows(now))] += accepted or self.counts_refusals


@dataclass
class Lockout:
    """Refuses every call for `penalty_s` after one that its limiter has no room for."""

    limiter: SimulatedLimiter
    penalty_s: float
    locked_until: float = 0.0
    lockouts: int = 0

    def __post_init__(self) -> None:
        self.limit, self.period_s = self.limiter.limit, self.limiter.period_s

    def remaining(self, now: float) -> float:
        return 0.0 if now < self.locked_until else self.limiter.remaining(now)

    def wait_s(self, now: float, amount: float) -> float:
        return max(self.locked_until - now, self.limiter.wait_s(now, amount))

    def reset_s(self, now: float) -> float:
        return max(self.locked_until - now, self.limiter.reset_s(now))

    def count(self, now: float, amount: float, *, accepted: bool) -> None:
        if not accepted and now >= self.locked_until:
            self.locked_until, self.lockouts = now + self.penalty_s, self.lockouts + 1
        self.limiter.count(now, amount, accepted=accepted)


@dataclass
class TokenBucket:
    """Holds `limit`, or `depth` if given. nginx's `limit_req` is one of depth `burst + 1`."""

    limit: float
    period_s: float
    depth: float | None = None
    level: float = math.inf
    level_at: float = 0.0

    def remaining(self, now: float) -> float:
        refill = (now - self.level_at) * self.limit / self.period_s
        self.level, self.level_at = min(self.depth or self.limit, self.level + refill), now
        return self.level

    def wait_s(self, now: float, amount: float) -> float:
        return max(0.0, amount - self.remaining(now)) * self.period_s / self.limit

    def reset_s(self, now: float) -> float:
        return self.wait_s(now, self.depth or self.limit)

    def count(self, now: float, amount: float, *, accepted: bool) -> None:
        self.level -= amount * accepted
