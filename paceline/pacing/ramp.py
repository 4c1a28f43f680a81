"""Limits a lane's calls in flight, starting low as TCP's slow start does."""

from msgspec import Struct, field

from paceline.pacing.congestion import Congestion, size_after_idleness
from paceline.pacing.permits import ON_REPLY, Observation
from paceline.pacing.policy import Policy

FULL_SPEED = 2500
"""Calls per second that the default ceiling allows for, between these two bounds."""
LOWEST_CEILING, HIGHEST_CEILING = 48, 256
CREEP, CREEPS_TO = 0.02, 128
"""Past a lower ceiling, a ramp still gains this much for each accepted call, up to this size.

A quick call holds its place mostly while it waits for a claim, and fuller claims cost less. If an
unknown limit is then met, the further calls that are wasted are only this share of those made.
"""
SLOW_S = 0.25
CHEAP_ROUND_S = 0.05
"""A small ramp gains a call per round or in this time, whichever is longer."""
SIZE_AFTER_IDLENESS = 4.0
PATIENCE_S = 2.0
"""While growing, one more call may start this long after the last, even with no reply."""


class Ramp(Struct, omit_defaults=True):
    """Starts at one call in flight, and allows more with each call that is accepted.

    Calls in flight when an unknown limit is reached are wasted, so the usual growth is only a
    quarter per round of replies. It is faster for a slow API, and fastest if the user has set that
    API's concurrency, or if a known limit will stop the lane in time (`guarded`). It never
    grows past what `Congestion` finds safe.
    """

    size: float = 1.0
    latency_s: float = 0.0
    """A moving average over accepted calls."""
    last_start_at: float = 0.0
    turned_away_at: float = 0.0
    """When the ramp that it shares with other keys last had no room for it."""
    former_size: float = 1.0
    congestion: Congestion = field(default_factory=Congestion)

    @property
    def awaits_turn(self) -> bool:
        return self.turned_away_at > 0 and self.turned_away_at >= self.last_start_at

    def ceiling(self, policy: Policy) -> int:
        if policy.concurrency is not None:
            return policy.concurrency
        lowest = max(LOWEST_CEILING, min(int(self.size), CREEPS_TO))
        return min(HIGHEST_CEILING, max(lowest, round(FULL_SPEED * self.latency_s)))

    def size_at(self, now: float, in_flight: int) -> float:
        """The size, which is small again once the lane has been idle."""
        busy_until = now if in_flight else self.last_start_at + self.latency_s
        return size_after_idleness(self.size, SIZE_AFTER_IDLENESS, busy_until, now)

    def opens_at(self, policy: Policy, calls: int, in_flight: int, now: float) -> float:
        if in_flight + calls > self.ceiling(policy):
            return ON_REPLY
        if in_flight + calls <= self.size_at(now, in_flight):
            return 0.0
        patience_s = PATIENCE_S
        if self.congestion.queued:
            patience_s = max(patience_s, 3 * self.latency_s)
        elif in_flight + calls > self.congestion.safe_size:
            patience_s = max(patience_s, self.congestion.suspect_s)
        return 0.0 if calls == 1 and now >= self.last_start_at + patience_s else ON_REPLY

    def start(self, now: float, in_flight: int) -> None:
        if (size := self.size_at(now, in_flight)) < self.size:
            self.congestion.cancel_test()  # Its end would restore a size that is out of date.
        self.size, self.last_start_at = size, now

    def accept(self, policy: Policy, seen: Observation, *, guarded: bool) -> None:
        self.latency_s += (seen.latency_s - self.latency_s) * (0.1 if self.latency_s else 1.0)
        slow = self.latency_s > SLOW_S
        invited = guarded or (slow and policy.concurrency is not None)
        growth = 3.0 if invited else min(1.0, max(0.25, self.latency_s))
        self.size = self.congestion.observe(seen, self.size, growth, self.last_start_at)
        # A size that the lane has not come near using has not been tested, and earns no more.
        earned = min((1 + growth) * 2 * seen.permit.in_flight + 2, self.congestion.safe_size)
        one_more = min(1.0, self.latency_s / CHEAP_ROUND_S) / int(self.size)
        most = policy.concurrency or max(self.ceiling(policy), min(self.size + CREEP, CREEPS_TO))
        grown = min(self.size + max(growth, one_more), earned, most)
        self.size = max(self.size, round(grown + 4e-4, 3))

    def time_out(self, seen: Observation) -> None:
        """Records a call that either end gave up on, which may have waited in a queue."""
        if seen.latency_s > self.congestion.suspect_s and self.latency_s:
            self.size = self.congestion.observe(seen, self.size, 0.0, self.last_start_at)

    def keep_near(self, in_flight: int) -> None:
        """Shrinks slowly while a limit sets the pace, to avoid a burst when that limit lifts."""
        self.size = max(self.size * 0.98, min(self.size, 2 * in_flight + 2))

    def restart(self) -> None:
        self.size, self.former_size = 1.0, self.size
        self.congestion.cancel_test()

    def restore(self) -> None:
        """Undoes a restart that had no cause."""
        self.size = max(self.size, self.former_size)
