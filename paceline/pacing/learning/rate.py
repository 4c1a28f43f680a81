"""Paces an API that takes calls at a steady rate, as a token bucket or nginx does."""

import math
from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from paceline.pacing.learning.call_log import JITTER_S, CallLog
from paceline.pacing.learning.catalogue import CLOCK_ERROR_S, Match
from paceline.pacing.learning.throttled_period import Burst, ThrottledPeriod, rest_windows
from paceline.pacing.permits import ON_REPLY, Observation
from paceline.pacing.policy import format_rate

CALLS_PER_RATE_TEST = 45
"""Roughly how many calls pass between refusals once the rate is known."""
LONGEST_TEST_S = 2.0
"""A test that cost several refusals makes the next one last longer, up to about this long."""
SLACK_S = 0.012
"""At high rates calls may bunch by this much, which saves waking for each one."""
CATCH_UP_S = 0.5
STARVED_S = 0.9
"""A stop this long, after next to no calls, may be a rival client's doing."""
SPOT_CHECK_CALLS = 2
"""A probe that came late can leave room for one call more, but not for this many."""
OUTGROWN_BY = 3
"""A rate is dropped only once calls have passed at this many times its pace."""
CRAWL_RATE = 2.0
"""Below this, calls are so few that a wrong estimate would take minutes to refute."""
RECOVERY_S = 0.6
"""The horizon of a rate that is likely to be too low, in seconds."""
SLOW_TEST_S = 1.5
"""If an unproven rate's horizon lasts longer, a test that passes two of them grows steeper."""
LARGEST_FALL = 0.8
"""One throttled period lowers a rate to no less than this share."""
MOST_SLIPS = 2
"""A stall can move a call into a counter's next period, which takes this many stops to mend."""
LATE_SLOTS = 0.6
"""A call that leaves this close to the end of a counter's period may be counted in the next."""


def rate_between(first: tuple[float, int], last: tuple[float, int]) -> float:
    """Calls accepted per second between two marks, each a time and a count of calls."""
    return max(0.5, last[1] - first[1]) / max(1e-3, last[0] - first[0])


class Slots(Struct, array_like=True):
    """A sliding-window counter's period, cut into one slot for each call that it takes.

    Call n of a period passes at any time from the start of slot n to the end of the period. So a
    lane that keeps to the slots can go at the full rate, and a late call delays no other.
    """

    origin: float
    period_s: float
    count: int
    counts_refusals: bool
    slips: int = 0
    """Refusals in a row that each came within two periods of the one before."""

    def period_start(self, at: float) -> float:
        return at - (at - self.origin) % self.period_s

    def first_from(self, at: float) -> float:
        slot_s = self.period_s / self.count
        return self.origin + math.ceil((at - self.origin) / slot_s - 1e-3) * slot_s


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
    starved: bool = False
    """The last throttled period looked like a rival client's doing, and the rival may be gone."""
    unpaced: int = 0
    """While a spot check lasts, the calls that have passed in a row, the probe among them."""
    recheck: bool = False
    """The next paced call that passes begins another spot check."""
    tests: int = 0
    """Tests in a row that bore out a matched rate."""
    capacity: int = 0
    """By how many calls a test may get ahead of a matched rate before it is refused."""
    rest: int = 0
    """Calls that go at a steady pace before the next test begins."""
    slots: Slots | None = None

    @classmethod
    def matched(
        cls, match: Match, found: Sequence[Match], former: object, mark: tuple[float, int]
    ) -> Self:
        """The rate of a match. It is tested at once, unless a test has just borne it out."""
        depth = match.capacity if match.meter.kind == "bucket" else 1
        estimate = cls(match.rate, depth, [mark], capacity=match.capacity)
        estimate.horizon = max(estimate.horizon, match.capacity)
        if isinstance(former, cls) and former.rate == match.rate and former.is_testing:
            estimate._confirm(former.tests + 1)
        elif all(other.meter.is_counter and other.rate <= match.rate for other in found):
            estimate._confirm(1)  # Its first burst has shown the limit, and its fading the period.
        elif match.capacity <= 3 or any(other.rate > 1.3 * match.rate for other in found):
            estimate.horizon = 1.6
        return estimate

    def follow(self, match: Match, log: CallLog, now: float) -> None:
        """Lets the next call go when the match has room for it."""
        self.next_at = match.opens_at(log.calls, now) + JITTER_S
        if (meter := match.meter).is_counter:
            first, on_the_clock = log.calls[0], meter.kind == "clock counter"
            doubt_s = CLOCK_ERROR_S if on_the_clock else first.latest - first.earliest + JITTER_S
            origin = (0.0 if on_the_clock else first.earliest) + min(doubt_s, 0.3 / self.rate)
            self.slots = Slots(origin, meter.period_s, match.capacity, meter.counts_refusals)
            began_at = self.slots.period_start(now)
            used = log.count_since(began_at, refusals=meter.counts_refusals)
            opens_at = min(self.next_at, now + 1 / self.rate)  # A probe has just passed.
            self.next_at = self.slots.first_from(max(opens_at, began_at + used / self.rate))

    def __str__(self) -> str:
        return f"about {format_rate(self.rate)}"

    @property
    def pace(self) -> float:
        """Calls per second at present."""
        return self._pace(self.sent)

    @property
    def is_testing(self) -> bool:
        """Whether the latest call was part of a test, so that a refusal is no surprise."""
        return self.sent > self.rest and self._pace(self.sent - 1) > 0.98 * self.rate

    @property
    def refuted_rate(self) -> float | None:
        """After a refusal: the matched rate, if it should have had room for the call."""
        return self.rate if self.capacity and not (self.is_testing or self.slots) else None

    @property
    def outgrown(self) -> bool:
        """Whether a test has gone so fast, and for so long, that the rate should be dropped."""
        far = self.capacity and self.pace > OUTGROWN_BY * self.rate
        if far and self._excess > 2 * self.capacity + 2:
            return True  # The limiter that was matched would long since have refused.
        enough = 12 if self._is_slow_to_test else 60
        return self.sent > enough and self.pace > 5 * self.rate

    @property
    def _is_slow_to_test(self) -> bool:
        return not self.proven and self.horizon > SLOW_TEST_S * self.rate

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
        if self.slots and self.slots.counts_refusals:
            return 2 / self.rate  # One slot for the probe, and one that the refusal has used.
        return max(0.005, (0.2 if self.shallow else 0.6) / self.rate)

    def opens_at(self, calls: int, in_flight: int, now: float) -> float:
        if self.unpaced:
            return 0.0 if calls + in_flight == 1 else ON_REPLY
        if calls == 1:
            return self.next_at - self.slack_s
        return self._resumes_at(now) + (calls - 1) / self.pace - self.slack_s

    def spend(self, calls: int, now: float) -> None:
        if self.unpaced:
            return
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
        if self.slots and self.pace < 1.5 * self.rate:  # A faster test must not be held back.
            at = max(self.next_at, self.slots.period_start(now + LATE_SLOTS / self.rate))
            return self.slots.first_from(at) if self.sent < self.rest else at
        if not self.sent or self.shallow or now < self.next_at + 0.5 / self.pace:
            return max(self.next_at, now)
        return max(self.next_at, now - min(CATCH_UP_S, (self.depth / 2 - 1) / self.pace))

    def accept(self, seen: Observation, usual_latency_s: float) -> None:
        """Records an accepted call. A late one delays the next, if the bucket is shallow."""
        self.unpaced, self.recheck = self.unpaced + bool(self.unpaced or self.recheck), False
        if self.shallow and not self.slots:
            interval_s = 1 / self.pace
            late_s = min(interval_s / 2, max(0.0, seen.latency_s - 1.2 * usual_latency_s))
            self.next_at = max(self.next_at, seen.sent_at + late_s + interval_s)

    def explains(self) -> bool:
        """Records a refusal. Returns whether it only says that a spot check has failed."""
        failed, self.unpaced = self.unpaced == 1, 0
        return failed

    def plan_spot_check(
        self, throttled: ThrottledPeriod, burst: Burst, now: float, latency_s: float
    ) -> None:
        """Follows the probe with calls one at a time, unpaced, if so few passed before the stop.

        A test by degrees would take many calls, each at a pace that may be far too slow.
        """
        few = (burst.accepted <= 3 or self.falls > 0) and now - burst.last_at > STARVED_S
        # A stated wait refills the bucket, so unpaced calls would pass whatever its rate.
        refilled = throttled.stated and self.rate * (now - throttled.refused_at) > 1
        self.starved = few and not (refilled or self.proven) and self.capacity <= 1
        self.unpaced = int(self.starved and 3 * latency_s * self.rate < 1)
        self.recheck = bool(self.unpaced) and burst.accepted <= 1 and not self.capacity
        if self.unpaced and not self.capacity:
            self.next_at = min(self.next_at, now + 1 / self.pace)

    def remeasure(
        self,
        throttled: ThrottledPeriod,
        burst: Burst,
        accepted: int,
        pause_s: float,
        latency_s: float,
    ) -> None:
        """Updates the rate after a throttled period, in which no call passed for `pause_s`."""
        self.marks = [*self.marks[-3:], (throttled.refused_at, accepted)]
        if self._keeps_match(throttled):
            return
        first, rate = not self.sent, self._measure(burst.accepted)
        if not first:
            self.falls = max(0, self.falls + (1 if rate < 0.97 * self.rate else -1))
        self.rate = rate
        self.proven |= accepted - self.marks[0][1] >= CALLS_PER_RATE_TEST
        # A bucket that was full for a part of the time has given less than its rate.
        quick = burst.accepted > 3 * rate * max(0.1, burst.last_at - burst.opened_at)
        overflowed = first and quick and accepted - self.marks[-2][1] > self.depth
        self.horizon = self._next_horizon(throttled, pause_s, latency_s, overflowed=overflowed)
        self.sent = self.tests = self.rest = self.capacity = 0
        self.slots = None
        if self.shallow:
            self.next_at = 0.0  # The probes that were refused used up nothing.

    def _keeps_match(self, throttled: ThrottledPeriod) -> bool:
        """Records a throttled period. Returns whether a test or a late call explains it."""
        tested = (self.rest or self.slots) and self.sent > self.rest
        if self.slots:
            self.slots.slips = 0 if self.sent > 2 * self.capacity + 8 else self.slots.slips + 1
        slipped = self.slots and self.slots.slips <= MOST_SLIPS
        if not (tested or slipped) or self._excess >= self.capacity:
            return False
        if self.slots:  # The test has used those ahead.
            ahead = self._excess + 2 + throttled.refusals * self.slots.counts_refusals
            self.next_at = throttled.at + ahead / self.rate
        self._confirm(self.tests + 1 if tested else 0)
        return True

    def _measure(self, passed: int) -> float:
        """The highest of several measures of the rate, each of which can only read low."""
        rates = [rate_between(self.marks[index], self.marks[-1]) for index in (0, -2)]
        # A shallow bucket overflows, and then those read low. But of any last `calls`
        # before the refusal, all except the bucket's depth were refilled as they went.
        early = self.rate and self.sent < 0.45 * self.horizon
        depth = max(self.depth, self.capacity)
        last = self.sent - (2 if self.horizon < 10 else 0)  # A steep test outruns its last call.
        for calls in (2 * depth, 4 * depth, 16 * depth):
            if calls <= min(passed, self.sent) and not (early or self.slots):
                rates.append((1 - (depth - 1) / calls) * self._pace(last - calls // 2))
        return max(*rates, LARGEST_FALL * self.rate)

    def _next_horizon(
        self, throttled: ThrottledPeriod, pause_s: float, latency_s: float, *, overflowed: bool
    ) -> float:
        """How slowly to test: the more calls the rate rests on, the slower."""
        spare = 1 if self.rate < CRAWL_RATE else 3  # At a crawl, each call of a test takes long.
        calls: float = min(CALLS_PER_RATE_TEST, spare + self.marks[-1][1] - self.marks[0][1])
        # A rate that has just fallen may be what a rival left.
        crowded = self.falls and (self.rate < CRAWL_RATE or pause_s > STARVED_S)
        if self.depth <= 3 and not (self.sent or throttled.refused_probes):
            calls = min(calls, 4)  # It was the wait for the probe that set this first measure.
        if (crowded or overflowed) and not self.proven:
            calls = min(calls, max(3, self.rate * RECOVERY_S))
        if self.proven:
            paid_for = CALLS_PER_RATE_TEST * throttled.refusals
            calls = max(calls, min(paid_for, LONGEST_TEST_S * self.rate))
        # Test less often where replies are slow, or a rounded-up wait overfills the bucket.
        lost = self.rate * min(1.0, pause_s) - self.depth if throttled.stated else 0.0
        return max(calls, 3 * self.rate * latency_s, 5 * lost)

    def resume(self, now: float, accepted: int) -> None:
        """Goes on after a stop that says nothing of this rate, and in which the bucket filled."""
        self.marks, self.sent = [(now, accepted + self.depth)], 0
        self.spend(1, now)

    @property
    def _excess(self) -> float:
        """By how many calls a test has got ahead of the rate."""
        return sum(1 - self.rate / self._pace(sent) for sent in range(self.rest, self.sent - 1))

    def _confirm(self, tests: int) -> None:
        """Keeps to a matched rate for a while: the longer, the more tests have borne it out."""
        self.tests, self.sent, self.proven = tests, 0, True
        self.rest = rest_windows(self.tests + 1) * max(self.capacity, round(self.rate), 2)

    def _pace(self, sent: int) -> float:
        """The calls per second once `sent` have gone: steady during a rest, and then rising."""
        steady = 1.0 if self.slots or (self.rest and self.depth > 1) else 0.96
        horizons = min(100.0, max(0, sent - self.rest) / self.horizon)
        rise = 4 ** (horizons - 1) if horizons > 2 and self._is_slow_to_test else horizons**2
        return self.rate * (steady + 0.1 * rise)

    @property
    def slack_s(self) -> float:
        return SLACK_S if self.rate * SLACK_S > 1 and self.depth > 2 * self.rate * SLACK_S else 0.0
