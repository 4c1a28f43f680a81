"""Limits the calls in flight over all the keys that call one host.

Each key's lane has a ramp of its own, which allows at least one call. So a few hundred keys could
fill a small server's queue before any of them had seen a reply. This ramp follows only latency, and
leaves rate limits to the lanes, since one key's refusals say nothing about another key.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from typing import Final

from msgspec import Struct, field
from msgspec.structs import replace

from paceline.pacing.congestion import Congestion
from paceline.pacing.permits import Observation

FIRST_SIZE: Final = 8
SILENCE_S: Final = 1.0
"""The least time that a full ramp waits for a reply before it lets more calls start."""
_SIZE_IN_TIMEOUTS: Final = 4
"""Timeouts shrink it no further, so that keys whose calls hang leave room for others."""
_GROWTH: Final = 3.0
"""The share by which it grows in a round of replies, as long as latency does not rise."""
_MOST_EARNED: Final = 8
"""A reply vouches for at most this many times the calls that the host had with it."""


def in_ms(time: float) -> int:
    return round(time * 1000)


class SharedRamp(Struct, omit_defaults=True):
    """What has been learned about a host. Losing an update to it loses only a few samples."""

    size: float = FIRST_SIZE
    stretched: int = 0
    """A larger size that was allowed because no reply came. It lasts until one does."""
    quiet_since: float = 0.0
    """When a call last started or ended, or the ramp was stretched."""
    congestion: Congestion = field(default_factory=Congestion)

    @property
    def allowed(self) -> int:
        return max(int(self.size), self.stretched)

    def stretch_if_silent(self, now: float) -> None:
        """Doubles a full ramp if the host has sent nothing for unusually long.

        A server with a queue keeps answering. So these calls are slow for some other reason, such
        as a few keys whose calls hang, and they must not hold up the rest.
        """
        if now >= self.quiet_since + max(SILENCE_S, 2 * self.congestion.usual_s):
            self.stretched, self.quiet_since = 2 * self.allowed, now

    def observe(self, seen: Observation) -> None:
        """The permit's `in_flight` is the load that the host had with this call."""
        self.quiet_since = max(self.quiet_since, seen.answered_at)
        if seen.given_up:
            # A timeout hides how long the queue is, so the call is simply not replaced.
            if seen.latency_s > self.congestion.suspect_s:
                self.size, self.stretched = max(self.size - 1, min(self.size, _SIZE_IN_TIMEOUTS)), 0
                self.congestion.cancel_test()
        elif seen.passed_the_limiter:
            self.size = self.congestion.observe(seen, self.size, _GROWTH)
            earned = min(self.congestion.safe_size, _MOST_EARNED * seen.permit.in_flight)
            self.size, self.stretched = max(self.size, earned), 0


class Host:
    """A host's ramp, together with the calls that are in flight to it."""

    def __init__(self, name: str, ramp: SharedRamp, started_ms: Iterable[int] = ()) -> None:
        self.name, self.ramp = name, ramp
        self._started_ms = sorted(started_ms)

    @property
    def in_flight(self) -> int:
        return len(self._started_ms)

    def room(self, now: float) -> int:
        """How many calls may start now."""
        if self.in_flight >= self.ramp.allowed:
            self.ramp.stretch_if_silent(now)
        return max(0, self.ramp.allowed - self.in_flight)

    def start(self, now: float) -> None:
        """Once all that start now have started, `in_flight` is each one's `Permit.at_host`."""
        insort(self._started_ms, in_ms(now))
        self.ramp.quiet_since = now

    def end(self, started_at: float) -> None:
        started, ms = self._started_ms, in_ms(started_at)
        if (index := bisect_left(started, ms)) < len(started) and started[index] == ms:
            del started[index]

    def observe(self, seen: Observation) -> None:
        """Learns from a call that has ended.

        Calls that leave at about the same time can arrive in any order. So the reply says nothing
        about those of them that are still in flight, which may be queued behind it.
        """
        at, started = seen.permit.at, self._started_ms
        recently = in_ms(at - self.ramp.congestion.suspect_s)
        overtaken = bisect_right(started, in_ms(at)) - bisect_left(started, recently)
        load = max(1, seen.permit.at_host - overtaken)
        self.ramp.observe(replace(seen, permit=replace(seen.permit, in_flight=load)))
