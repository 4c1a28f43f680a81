"""A lane's first calls and their answers, kept for as long as a common limiter explains them."""

from bisect import bisect_right, insort

from msgspec import Struct

from paceline.pacing.learning.catalogue import (
    CLOCK_ERROR_S,
    METERS,
    Calls,
    Match,
    Meter,
    fits_a_bucket,
    likeliest,
    matches,
)
from paceline.pacing.learning.throttled_period import SMALL_LIMIT, TRANSIT_S, arrival
from paceline.pacing.permits import Observation
from paceline.pacing.timeline import Timeline

MOST_ENTRIES, LARGEST_BURST = 80, 2000
USUAL_PERIODS_S = (1, 10, 60, 3600)
JITTER_S = 0.006
"""By how much transit varies, even among calls whose replies are not late."""


class CallLog(Struct, omit_defaults=True):
    """It begins while the API's limiter is at rest, and so holds all that the limiter counts."""

    calls: list[Calls] = []
    latency_s: float = 0.0
    meters: list[Meter] = []
    """Those that `rule_out` has left. Empty until it is first called."""
    first_burst: int = 0
    """The calls that were accepted before the first throttled period."""
    stops: int = 0
    """The throttled periods that have begun, except where a large burst only came again."""

    @property
    def is_large(self) -> bool:
        return self.first_burst >= SMALL_LIMIT

    @property
    def first_burst_s(self) -> float:
        """How long it was until the first refusal."""
        refusal = next(calls for calls in self.calls if not calls.accepted)
        return refusal.earliest - self.calls[0].earliest

    @property
    def refused_at(self) -> float:
        return max(calls.earliest for calls in self.calls if not calls.accepted)

    def full_for_s(self, limit: int) -> float:
        """The longest that a window of this limit has refused calls for, from its first call."""
        accepted: list[float] = []
        full_s = 0.0
        for calls in self.calls:
            if calls.accepted:
                accepted += [calls.latest] * calls.count
            elif len(accepted) >= limit:
                full_s = max(full_s, calls.earliest - accepted[-limit])
        return full_s

    def note_stop(self, burst_size: int) -> None:
        again = self.is_large and abs(burst_size - self.first_burst) <= self.first_burst / 10
        self.stops += not (self.stops and again)

    def note_closed(self, at: float) -> None:
        """Records that the API would refuse a call at that time, though none is made."""
        at = round(at, 3)
        insort(self.calls, Calls(at, at, accepted=False, count=0), key=lambda each: each.earliest)

    def count_since(self, start: float, *, refusals: bool) -> int:
        return sum(c.count for c in self.calls if c.latest > start and (c.accepted or refusals))

    def counted(self, meter: Meter, now: float, *, refusals: bool) -> Timeline:
        """The calls that a window still counts, except the newest, which its caller adds."""
        since = now - (now % meter.period_s if meter.kind == "clock window" else meter.period_s)
        history = Timeline()
        for calls in self.calls:
            if calls.latest > since and (calls.accepted or refusals):
                count = calls.count - (calls is self.calls[-1])
                at = calls.latest + min(self.latency_s, TRANSIT_S)
                history.add(since + CLOCK_ERROR_S if meter.kind == "clock window" else at, count)
        return history

    def add(self, seen: Observation, burst_size: int, *, accepted: bool) -> bool:
        """Records a call. Returns False once the log is too long to keep."""
        usual_s = self.latency_s
        self.first_burst = self.first_burst if self.stops else burst_size
        burst_size = max(self.first_burst, burst_size)
        late_s = max(0.0, arrival(seen, usual_s) - seen.sent_at - min(usual_s, TRANSIT_S))
        latest = seen.sent_at + JITTER_S + (late_s if usual_s < 0.25 else TRANSIT_S)
        calls = Calls(round(seen.sent_at, 3), round(latest, 3), accepted)
        if burst_size <= SMALL_LIMIT or not self._merge(calls, burst_size):
            insort(self.calls, calls, key=lambda each: each.earliest)
        most = 2 * MOST_ENTRIES if self.is_large and self.stops > 1 else MOST_ENTRIES
        return len(self.calls) <= most and burst_size <= LARGEST_BURST

    def matches(self) -> list[Match]:
        """The limiters that explain the log, and that it shows enough of to go by."""
        if all(calls.accepted for calls in self.calls):
            return []
        found = matches(self.calls, self.meters or METERS)
        span_s = self.calls[-1].earliest - self.calls[0].earliest
        if self.stops > 1 and not (self.is_large and fits_a_bucket(self.calls)):
            # It is no bucket, and measuring it as a window has failed, so any size will do.
            return [m for m in found if self._outlasts(m, span_s)]
        found = [m for m in found if m.is_window or m.capacity < SMALL_LIMIT]
        large = [match for match in found if match.capacity >= SMALL_LIMIT]
        if plain := [match.meter.period_s for match in large if match.meter.is_plain]:
            # A large window is better measured than guessed, unless probes may have kept it shut.
            periods = [s for s in USUAL_PERIODS_S if s <= min(*plain, 0.9 * span_s)]
            found = [m for m in large if m.meter.counts_refusals and m.meter.period_s in periods]
        return [match for match in found if self._outlasts(match, span_s)]

    def _outlasts(self, match: Match, span_s: float) -> bool:
        """Whether the log is long enough to show a match's period."""
        period_s = match.meter.period_s
        if self.stops > 1 and match.meter.is_counter:
            return span_s > 1  # How fast it reopens shows that.
        return match.meter.kind == "bucket" or period_s < 1.5 * span_s

    def rule_out(self, refuted_rate: float | None) -> bool:
        """Stops trying the limiters that do not match or have that rate. False if none is left.

        No refusal may be newer than a call that is still in flight.
        """
        found = matches(self.calls, self.meters or METERS)
        self.meters = [match.meter for match in found if match.rate != refuted_rate]
        return bool(self.meters)

    def probe_at(self, now: float) -> float | None:
        """When the likeliest window or the likeliest of the rest reopens, whichever is first."""
        found = self.matches()
        groups = ([m for m in found if m.is_window == window] for window in (True, False))
        times = [likeliest(group).opens_at(self.calls, now) for group in groups if group]
        return min(times) + 2 * JITTER_S if times else None

    def _merge(self, calls: Calls, burst_size: int) -> bool:
        """Lets calls deep in a burst share an entry, so that a large limit fits in the log."""
        index = bisect_right(self.calls, calls.earliest, key=lambda each: each.earliest)
        last = self.calls[index - 1] if index else None
        if not (
            last
            and last.accepted == calls.accepted
            and last.count < burst_size / 4
            and calls.earliest - last.earliest <= (calls.latest - self.calls[0].earliest) / 4
            and calls.earliest < last.latest + max(TRANSIT_S, self.latency_s / 4)
        ):
            return False
        last.latest, last.count = max(last.latest, calls.latest), last.count + calls.count
        return True
