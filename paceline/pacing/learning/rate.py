"""Paces an API that takes calls at a steady rate, as a token bucket or nginx does."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from paceline.pacing.learning.catalogue import Match
from paceline.pacing.learning.throttled_period import ThrottledPeriod, rest_windows
from paceline.pacing.permits import Observation
from paceline.pacing.policy import format_rate

CALLS_PER_RATE_TEST = 45
"""Roughly how many calls pass between refusals once the rate is known."""
SLACK_S = 0.012
"""At high rates calls may bunch by this much, which saves waking for each one."""
CATCH_UP_S = 0.5
STARVED_S = 0.9
"""A rate is contested if it rests on a single call and then a stop this long."""
SLOW_RATE = 0.4
"""Below this, a wait in whole seconds says enough to tell an empty bucket from a rival."""
CRAWL_RATE = 2.0
"""Below this, calls are so few that a wrong estimate would take minutes to refute."""
RECOVERY_S = 0.6
"""The horizon of a contested rate, in seconds. Its pace doubles in about three times as long."""


class LearnedRate(Struct, tag="rate", omit_defaults=True):
    """An API with a token bucket. Calls go evenly: just under the rate, then faster until refused.

    A bucket is empty at each refusal, so the calls accepted between two refusals measure its rate.
    It also keeps what is not used, so going too slowly for a while costs nothing.
    """

    rate: float
    depth: int
    """The estimated size of the bucket, in calls."""
    marks: list[tuple[float, int]]
    """The latest throttled periods: when, and how many calls had been accepted by then."""
    proven: bool = False
    """The rate has been measured over enough calls to be believed."""
    falls: int = 0
    """Measurements that lowered the rate, less those since that did not."""
    sent: int = 0
    """Calls since the last throttled period."""
    horizon: float = 4.0
    """The calls after which the pace has risen by a tenth of the rate."""
    next_at: float = 0.0
    contested: bool = False
    """The last throttled period looked like a rival client's doing, and the rival may be gone."""
    tests: int = 0
    """Tests in a row that bore out a matched rate."""
    capacity: int = 0
    """By how many calls a test may get ahead of a matched rate before it is refused."""
    rest: int = 0
    """Calls that go at a steady pace before the next test begins."""

    @classmethod
    def matched(
        cls, match: Match, found: Sequence[Match], former: object, mark: tuple[float, int]
    ) -> Self:
        """The rate of a match. It is tested at once, unless a test has just borne it out."""
        depth = match.capacity if match.meter.kind == "bucket" else 1
        estimate = cls(match.rate, depth, [mark], capacity=match.capacity)
        if isinstance(former, cls) and former.rate == match.rate and former.sent > former.rest:
            estimate.tests = former.tests
            estimate._confirm()
        elif any(
            other.rate > 1.3 * match.rate and other.rarity < match.rarity + 4 for other in found
        ):
            estimate.horizon = 1.5
        return estimate

    def __str__(self) -> str:
        return f"about {format_rate(self.rate)}"

    @property
    def pace(self) -> float:
        """Calls per second at present."""
        return self._pace(self.sent)

    @property
    def outgrown(self) -> bool:
        return (self.contested or self.sent > 60) and self.pace > 5 * self.rate

    @property
    def shallow(self) -> bool:
        return self.depth <= 2

    @property
    def collapsed(self) -> bool:
        """Slowing down has not made refusals rarer, so speed is not their cause."""
        return self.falls >= 5

    @property
    def sinking(self) -> bool:
        """Two slowdowns in a row have not helped."""
        return self.falls >= 2

    @property
    def first_gap_s(self) -> float:
        """How long after a refusal to probe. A shallow bucket refuses calls only just too soon."""
        return max(0.005, (0.2 if self.shallow else 0.6) / self.rate)

    def opens_at(self, calls: int, now: float) -> float:
        if calls == 1:
            return self.next_at - self.slack_s
        return self._resumes_at(now) + (calls - 1) / self.pace - self.slack_s

    def spend(self, calls: int, now: float) -> None:
        interval_s, resumes_at = 1 / self.pace, self._resumes_at(now)
        if resumes_at < self.next_at + max(interval_s, 0.05):
            # Only calls that press against the pace are evidence that it could be higher.
            self.sent += calls
        self.next_at = resumes_at + calls * interval_s

    def _resumes_at(self, now: float) -> float:
        """When the next call counts as sent.

        A slow store makes every claim late. The bucket has refilled meanwhile, so the missed
        calls are made up for, as far as half of it holds them.
        """
        if not self.sent or self.shallow or now < self.next_at + 0.5 / self.pace:
            return max(self.next_at, now)
        return max(self.next_at, now - min(CATCH_UP_S, (self.depth / 2 - 1) / self.pace))

    def accept(self, seen: Observation, usual_latency_s: float) -> None:
        """Delays the next call after a late one, since a shallow bucket refuses close pairs."""
        if self.shallow:
            interval_s = 1 / self.pace
            late_s = min(interval_s / 2, max(0.0, seen.latency_s - 1.2 * usual_latency_s))
            self.next_at = max(self.next_at, seen.sent_at + late_s + interval_s)

    def remeasure(
        self, throttled: ThrottledPeriod, accepted: int, pause_s: float, latency_s: float
    ) -> None:
        """Updates the rate after a throttled period, in which no call passed for `pause_s`."""
        self.marks = [*self.marks[-3:], (throttled.refused_at, accepted)]
        if self.rest and self.sent > self.rest and self._as_expected():
            self._confirm()
            return
        early = self.contested or (self.rate and self.sent < 0.45 * self.horizon)
        estimates = [self._measure(self.marks[0]), self._measure(self.marks[-2]), 0.8 * self.rate]
        # A shallow bucket overflows, and then the measure reads low. But of any last `calls`
        # before the refusal, all except the bucket's depth were refilled as they went.
        for calls in (2 * self.depth, 4 * self.depth, 16 * self.depth):
            if calls <= self.sent and not early:
                refilled = 1 - (self.depth - 1) / calls
                estimates.append(refilled * self._pace(self.sent - calls // 2))
        if self.shallow and not self.rate:
            estimates.append(1 / max(1e-3, pause_s))
        self.falls = max(0, self.falls + (1 if max(estimates) < 0.97 * self.rate else -1))
        starved = accepted - self.marks[-2][1] <= 1 and pause_s > STARVED_S
        # Alone, the lane would have had a token again within one interval.
        rounded_up = throttled.stated and self.rate >= SLOW_RATE
        explained = len(self.marks) > 2 and throttled.length_s * self.rate < 0.7 and not rounded_up
        was_contested, self.contested = self.contested, starved and not (explained or self.proven)
        self.rate = max(estimates)
        evidence = accepted - self.marks[0][1]
        self.proven |= evidence >= CALLS_PER_RATE_TEST
        # Test less often where replies are slow, or a pause wastes more than the bucket holds.
        lost = self.rate * pause_s - self.depth if throttled.stated else 0.0
        patience = min(CALLS_PER_RATE_TEST, 3 + evidence)
        if self.falls and not self.proven and self.rate < CRAWL_RATE:
            patience = min(patience, 4)  # A rate that has just fallen may be what a rival left.
        self.horizon = max(patience, 3 * self.rate * latency_s, 5 * lost)
        if self.contested:
            self.horizon = max(1.0, self.rate * max(RECOVERY_S, 3 * latency_s))
        elif was_contested:
            self.horizon *= 2  # The rate has just been tested early, and held.
        self.sent = self.tests = self.rest = 0
        if self.shallow:
            self.next_at = 0.0  # The probes that were refused used up nothing.

    def resume(self, now: float, accepted: int) -> None:
        """Goes on after a stop that says nothing of this rate, and in which the bucket filled."""
        self.marks, self.sent = [(now, accepted + self.depth)], 0
        self.spend(1, now)

    def _as_expected(self) -> bool:
        """Whether a test was refused about when this rate says."""
        excess = sum(1 - self.rate / self._pace(sent) for sent in range(self.rest, self.sent - 1))
        return excess < self.capacity

    def _confirm(self) -> None:
        self.tests, self.sent, self.proven = self.tests + 1, 0, True
        self.rest = rest_windows(self.tests + 1) * max(self.depth, round(self.rate), 2)

    def _measure(self, mark: tuple[float, int]) -> float:
        closed_at, accepted = self.marks[-1]
        return max(0.5, accepted - mark[1]) / max(1e-3, closed_at - mark[0])

    def _pace(self, sent: int) -> float:
        steady = 1.0 if self.rest and self.depth > 1 else 0.96
        return self.rate * (steady + 0.1 * (max(0, sent - self.rest) / self.horizon) ** 2)

    @property
    def slack_s(self) -> float:
        return SLACK_S if self.rate * SLACK_S > 1 and self.depth > 2 * self.rate * SLACK_S else 0.0
