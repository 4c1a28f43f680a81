"""Keeps a lane from building a queue at an API that takes every call, and only gets slower.

Calls in flight beyond the API's capacity add latency and no throughput, until they time out. But
latency also changes for reasons that load has no part in, such as a longer prompt or a stall on
this machine. So a queue is suspected only if it delays even the fastest calls, and believed only if
halving the calls in flight shortens it.
"""

import math

from msgspec import Struct

from paceline.pacing.permits import Observation

HARMLESS_S = 0.5
"""A delay that is never taken for a queue. Busy machines and distant stores add as much."""
HEADROOM = 1.3
"""How far past a suspect latency the ramp may grow, so that it cannot rest just short of a test."""
RELIEF = 0.8
"""Halving the calls in flight has shortened a queue if latency falls below this share."""
RECENT_CALLS = 16
ROUND_CALLS = 6


class Round(Struct, array_like=True):
    """The replies that come until a call sent after `began_at` is answered, and at least a few."""

    began_at: float = 0.0
    calls: int = 0
    fastest_s: float = 0.0
    safe_size: float = 0.0
    """The most calls in flight that any of these replies shows the API to bear."""


class Congestion(Struct, omit_defaults=True):
    """What latency says about how many calls the API can work on at once."""

    unloaded_s: float = 0.0
    """The latency of a call that meets no queue."""
    recent: list[tuple[float, int]] = []
    """The latest calls' latencies, each with the calls in flight when it left."""
    round: Round | None = None
    last_round: Round | None = None
    halved_from: float = 0.0
    """The ramp's size before the test that is running, or 0 if none is."""
    before_s: float = 0.0
    """The fastest of the calls that left just before that test."""
    queued: bool = False
    """A test has shown that this API queues calls."""
    slow_rounds: int = 0
    """Rounds in a row whose fastest call was suspect."""
    false_alarms: int = 0
    """Tests in a row that found no queue. Each makes the next wait for more slow rounds."""

    @property
    def suspect_s(self) -> float:
        """The latency above which a call may have waited in a queue."""
        return self.unloaded_s + max(self.unloaded_s, HARMLESS_S)

    @property
    def usual_s(self) -> float:
        """The latency that three in four recent calls stayed within. 0 before any reply."""
        return _quantile([s for s, _ in self.recent] or [0.0], 0.75)

    @property
    def safe_size(self) -> float:
        """How far the ramp may grow."""
        if self.halved_from:
            return 0.0
        return max((r.safe_size for r in (self.round, self.last_round) if r), default=math.inf)

    def observe(self, seen: Observation, size: float, growth: float) -> float:
        """Records a call's latency. Returns the ramp's size, which changes as tests begin and end.

        `growth` is the share by which the ramp would like to grow in a round.
        """
        latency_s, in_flight = max(0.001, round(seen.latency_s, 3)), seen.permit.in_flight
        current = self.round = self.round or Round()
        if self.halved_from and seen.permit.at < current.began_at:
            # The last calls before the halving are the fairest to compare with those after it.
            if seen.permit.at > current.began_at - latency_s / 2:
                self.before_s = min(latency_s, self.before_s or latency_s)
            return size
        self._track_unloaded(latency_s, in_flight)
        # At worst the API is already full, and latency grows in step with the calls in flight.
        factor = HEADROOM * self.suspect_s / latency_s
        if self.queued:  # One call that was quick by luck must not let in a flood.
            factor = min(factor, HEADROOM + 1 / in_flight)
        elif latency_s < HEADROOM * self.unloaded_s:
            # Calls sent together overtake each other, so one vouches only for as many as replied.
            replies = 1 + current.calls + (self.last_round.calls if self.last_round else 0)
            factor = max(factor, (1 + growth) * min(1.0, (replies + 2) / in_flight))
        current.safe_size = max(current.safe_size, round(factor * in_flight, 1))
        current.fastest_s = min(latency_s, current.fastest_s or latency_s)
        current.calls += 1
        # A test takes more calls, since a queue that it missed would be left to grow.
        enough = RECENT_CALLS if self.halved_from else ROUND_CALLS
        if seen.permit.at < current.began_at or current.calls < enough:
            return size
        last, self.last_round, self.round = self.last_round, current, Round(seen.answered_at)
        if last and self.halved_from:
            return self._end_test(self.before_s or last.fastest_s, current, size)
        self.slow_rounds = self.slow_rounds + 1 if current.fastest_s > self.suspect_s else 0
        # One stall can delay a whole round, so it takes two unless the API is known to queue.
        if self.slow_rounds < (1 if self.queued else 2 + 3 * self.false_alarms):
            return size
        self.halved_from, self.before_s, self.slow_rounds = size, 0.0, 0
        half = min(size, max(calls for _, calls in self.recent)) / 2
        return max(1.0, min(half, current.safe_size) if self.queued else half)

    def cancel_test(self) -> None:
        self.halved_from = 0.0

    def _end_test(self, before_s: float, after: Round, size: float) -> float:
        former_size, self.halved_from = self.halved_from, 0.0
        self.queued = after.fastest_s < RELIEF * before_s
        self.false_alarms = 0 if self.queued else min(2, self.false_alarms + 1)
        if self.queued:
            return size
        self.unloaded_s = _quantile([s for s, _ in self.recent[-after.calls :]], 0.75)
        return max(size, former_size)

    def _track_unloaded(self, latency_s: float, in_flight: int) -> None:
        """Keeps `unloaded_s` within what the recent calls allow.

        It is no more than they took. Nor is it less than if each had waited for all the others.
        """
        self.recent = [*self.recent[1 - RECENT_CALLS :], (latency_s, in_flight)]
        least_s = _quantile([s / calls for s, calls in self.recent], 0.5)
        self.unloaded_s = min(self.usual_s, max(least_s, self.unloaded_s))


def _quantile(values: list[float], share: float) -> float:
    return sorted(values)[int(share * (len(values) - 1))]
