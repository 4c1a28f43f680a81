"""Paces an API that takes a number of calls per period, and refuses the rest until it is over."""

import math
from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from paceline.base.durations import format_duration
from paceline.pacing.learning.call_log import CallLog
from paceline.pacing.learning.catalogue import CLOCK_ERROR_S, Match, Meter
from paceline.pacing.learning.lockout import (
    SHORTEST_LOCKOUT_S,
    LearnedLockout,
    first_lockout_test_s,
)
from paceline.pacing.learning.throttled_period import (
    ROUNDEST_PERIODS_S,
    SMALL_LIMIT,
    TRANSIT_S,
    Burst,
    LastThrottle,
    ThrottledPeriod,
    rest_windows,
)
from paceline.pacing.permits import ON_REPLY, Observation
from paceline.pacing.timeline import Timeline

CYCLES_PER_STRETCH = 3
"""How often a higher limit is looked for. Each look may cost a refusal."""
PRECISION = 0.04
SHORTEST_WINDOW_S = 0.9
"""Anything shorter is as well served by a rate."""


class LearnedWindow(Struct, tag="window", omit_defaults=True):
    """An API that accepts `limit` calls per period. Call n goes a period after call n - limit.

    A cycle is one period's calls. The first call of a cycle may go early, to see whether the period
    is shorter. A stretch is extra calls at a cycle's end, to see whether the limit is higher.
    The first comes after a pause, so that it also shows whether the period is really a lockout.
    """

    limit: int
    period_s: float
    """Known to be long enough."""
    too_short_s: float
    stated: bool = False
    """Refusals state a wait, whose rounding makes each test cost up to a second."""
    cycles: int = 0
    """Cycles completed without a throttled period."""
    stretch_in: int = 0
    """Cycles until the next stretch."""
    stretched: int = 0
    """Extra calls accepted in this stretch."""
    blips: int = 0
    """Recent throttled periods that were too brief for this window to have caused."""
    lockout_test_s: float = 0.0
    """If the period may be a lockout, how long after the burst the next stretch comes to see."""
    stretches: int = 0
    """Stretches in a row that found no higher limit."""
    counts_refusals: bool = False
    tested_at: float = 0.0
    """When a test for a lockout was refused. If there is one, the test has set it off."""
    burst_s: float = 0.0
    """How long the burst took that showed this limit."""
    on_the_clock: bool = False
    """The API's windows begin at multiples of the period, and so do the cycles."""

    @classmethod
    def matched(cls, match: Match, found: Sequence[Match], former: object, log: CallLog) -> Self:
        """The window of a match. Its period is tested if the log leaves room for a shorter one."""
        period_s, limit = match.meter.period_s, match.capacity
        alike = [other.meter for other in found if other.capacity == limit]
        # To allow for counted refusals costs little, so it is done until the log rules them out.
        counting = Meter("window", period_s, counts_refusals=True) in alike
        window = cls(limit, period_s, period_s, counts_refusals=counting)
        window.on_the_clock = match.meter.kind == "clock window"
        if not window.on_the_clock:
            window.burst_s = log.first_burst_s
            window.lockout_test_s = first_lockout_test_s(period_s)
            if not counting:
                window.too_short_s = min(period_s, log.full_for_s(limit))
        if any(other.meter.period_s < period_s and other.rate > match.rate for other in found):
            window.too_short_s = min(window.too_short_s, period_s - max(1.1, period_s / 10))
        window.follow(former)
        return window

    def __str__(self) -> str:
        return f"{self.limit:,} per {format_duration(self.period_s)}"

    @property
    def rate(self) -> float:
        return self.limit / self.period_s

    @property
    def doubted(self) -> bool:
        """A stretch has gone so far that the period, too, may belong to another limit."""
        return self.stretched > self.limit / 10

    @property
    def outgrown(self) -> bool:
        """Whether so many extra calls were accepted that the estimate should be dropped."""
        return self.stretched > max(50, 0.75 * self.limit)

    def counts_from(self, arrived_at: float) -> float:
        """When a call begins to take up its place, which it keeps for one period."""
        if not self.on_the_clock:
            return arrived_at
        return arrived_at - (arrived_at - CLOCK_ERROR_S) % self.period_s

    def as_lockout(self) -> LearnedLockout | None:
        """Returns the lockout that fits, once the API has taken much of a second burst."""
        burst_size = self.limit - self.stretched
        if not self.lockout_test_s or self.stretched < max(2, burst_size / 3):
            return None
        rate = max(self.stretched, burst_size / 2) / self.lockout_test_s
        return LearnedLockout(burst_size, self.period_s, rate, rate, burst_s=self.burst_s)

    @property
    def trial_s(self) -> float:
        """The period to try next: halfway to one that was too short, while that is worth it."""
        doubt_s = self.period_s - self.too_short_s
        whole_s = math.floor(self.period_s - min(doubt_s / 2, self.period_s / 4) + 0.5)
        if self.limit < SMALL_LIMIT and self.period_s in ROUNDEST_PERIODS_S:
            # It is probably right, which one refusal just short of it shows.
            whole_s = math.ceil((1 - PRECISION) * self.period_s)
        whole_s = min(whole_s, math.ceil(self.period_s) - 1)
        if self.too_short_s + 0.05 < whole_s and doubt_s > PRECISION * self.period_s:
            return whole_s
        if doubt_s > (0.6 if self.stated else 0.3) * self.period_s > 0.05:
            usual = self.limit < SMALL_LIMIT and self.period_s == 1 and not self.stated
            return 0.8 if usual else self.period_s - doubt_s / 2
        return self.period_s

    def opens_at(self, calls: int, in_flight: int, burst: Burst, history: Timeline) -> float:
        opens_at = history.opens_at(calls + in_flight, self.limit, self.period_s)
        if burst.accepted < self.limit:
            if self.cycles or self.burst_s >= self.lockout_test_s:
                return opens_at
            # A bucket refills during a burst, so a quicker one could set off another lockout.
            share = (burst.accepted + in_flight + calls - 1) / self.limit
            return max(opens_at, burst.opened_at + 1.25 * share * self.burst_s)
        if not self.stretch_in:
            few = calls + in_flight <= 1 + self.stretched // 4
            return self._stretch_at(burst) if few else ON_REPLY
        if calls + in_flight == 1:
            trial_at = burst.opened_at + self.trial_s
            counted_until = history.opens_at(1, self.limit, self.trial_s)
            return max(counted_until, trial_at) if self.counts_refusals else trial_at
        # After a silence one call goes first, in case a second limit has closed meanwhile.
        return opens_at if opens_at < burst.last_at + self.period_s / 2 else ON_REPLY

    def settle_on(self, limit: int) -> None:
        self.stretches = 1 if self.stretched else self.stretches + 1
        self.limit, self.stretched = limit, 0
        rest = rest_windows(self.stretches) if limit < SMALL_LIMIT else CYCLES_PER_STRETCH
        self.stretch_in = rest + self.stated
        self.lockout_test_s = 0.0

    def follow(self, former: object) -> None:
        """Plans this window's tests by the estimate that it replaces."""
        if not isinstance(former, LearnedWindow):
            return
        if former.limit == self.limit and former.period_s < self.period_s and self.on_the_clock:
            self.too_short_s = former.too_short_s  # The tick may have come by chance.
        if former.limit == self.limit and former.too_short_s < self.period_s <= former.period_s:
            self.too_short_s = max(self.too_short_s, former.too_short_s)
        if former.limit == self.limit and former.stretches and self.period_s <= former.period_s:
            self.stretches, self.stretch_in = former.stretches, max(1, former.stretch_in)
        if former.period_s < SHORTEST_LOCKOUT_S:
            return
        if self.lockout_test_s and (former.stretched or not former.lockout_test_s):
            # A test that made the period longer may have set off a lockout by coming too soon.
            self.lockout_test_s = self.period_s / 2 if self.period_s > former.period_s else 0.0

    def retest(self) -> None:
        self.stretch_in = self.stretched = self.blips = 0
        if self.cycles:
            self.lockout_test_s = 0.0  # Extra calls that pass now mean that the limit has changed.

    def put_off_stretch(self) -> None:
        self.stretch_in = max(1, self.stretch_in)

    def avoid_the_tick(self, burst: Burst) -> None:
        """Puts off a routine stretch if the clock has ticked during the burst.

        A window on the clock would take the extra calls, and the limit would seem to have risen.
        """
        span_s = burst.last_at - burst.opened_at + TRANSIT_S
        ticked = (burst.last_at + TRANSIT_S) % self.period_s < span_s
        if ticked and self.stretches > 1 and not self.stretched and span_s < self.period_s / 2:
            self.put_off_stretch()

    def lower(self, limit: int) -> None:
        """Follows a cycle that closed early.

        If more than a stretch has failed, that may be a misreading, so the next cycle stretches.
        """
        if limit >= self.limit - max(1, self.stretched):
            self.stretches = 0
            self.settle_on(limit)
        else:
            self.limit, self.stretched, self.stretch_in = limit, 0, 0

    def begins_cycle(self, seen: Observation, burst: Burst) -> bool:
        """Records an accepted call. Returns whether it is the first of a new cycle."""
        age_s = seen.sent_at - burst.opened_at + 0.002
        full = burst.accepted >= self.limit
        trying = full and self.stretch_in and age_s >= self.trial_s
        if age_s < self.period_s and not trying:
            if full and not self.stretch_in:
                self.limit += 1
                self.stretched += 1
            return False
        if age_s < self.period_s:
            self.period_s, self.cycles = self.trial_s, 0
            self.stretch_in -= 1
            if self.on_the_clock:  # What ended at a tick by chance may have been a lockout.
                self.on_the_clock, self.stretch_in = False, 0
                self.lockout_test_s = first_lockout_test_s(self.period_s)
        elif burst.accepted >= 0.9 * self.limit - 1:
            self._complete_cycle()
        return True

    def explains(self, seen: Observation, burst: Burst, history: Timeline) -> bool:
        """Records a refusal. Returns whether it only says that a test has failed."""
        age_s = seen.sent_at - burst.opened_at + 0.002
        if burst.accepted < self.limit or self.doubted or age_s >= self.period_s:
            return False
        wait_s = seen.reply.retry_after_s or 0.0
        locked_out = self.lockout_test_s and -1 - self.burst_s < wait_s - self.period_s < 1
        if age_s + wait_s - 1 > self.period_s and not (self.cycles or locked_out):
            return False  # The wait outlasts the period, which was measured from mid-window.
        if self.stretch_in:
            if age_s >= self.trial_s:
                self.too_short_s = max(self.too_short_s, self.trial_s)
                if self.stretches == 1 and not self.lockout_test_s:
                    self.settle_on(self.limit)  # A higher limit would have taken the call too.
        else:
            tested_s = self.lockout_test_s
            self.settle_on(self.limit)
            self.tested_at = seen.sent_at + TRANSIT_S if tested_s else 0.0
            overrun_s = age_s + wait_s - self.period_s
            if 0 < tested_s < self.period_s / 2 and overrun_s > max(1.0, tested_s / 2):
                # The wait grew, as under a lockout, whose limit may have a long period.
                self.lockout_test_s, self.stretch_in = self.period_s / 2, 1
            soon_s = max(1.0 + tested_s if self.stated else 0.2, self.period_s / 10)
            if seen.sent_at - burst.last_at < soon_s and not self.counts_refusals:
                # Some limiters count refusals.
                history.add(seen.answered_at if tested_s else seen.sent_at, 1)
        return True

    def _stretch_at(self, burst: Burst) -> float:
        """When to stretch: a whole second into the cycle, where a rounded-up wait loses nothing."""
        age_s = burst.last_at - burst.opened_at
        # A call at the very end of the cycle may take a place of the next, and would prove nothing.
        if 0 < self.lockout_test_s < self.period_s - age_s - 2 * TRANSIT_S and not self.stretched:
            age_s += self.lockout_test_s
            return burst.opened_at + (math.ceil(age_s - 0.3) if self.stated else age_s)
        costly = self.stated and not self.stretched and age_s % 1 > 0.4
        return burst.opened_at + math.ceil(age_s) if costly and age_s + 1 < self.period_s else 0.0

    def _complete_cycle(self) -> None:
        self.cycles += 1
        if self.cycles % 10 == 0:
            self.blips = 0
        if self.stretch_in:
            self.stretch_in -= 1
        # Counted refusals can leave a small window no time to stretch, which shows nothing.
        elif self.stretched or self.limit >= SMALL_LIMIT or not self.counts_refusals:
            # The cycle ended before its stretch was refused, so the next one stretches throughout.
            step, self.lockout_test_s = max(1, self.stretched), 0.0
            self.limit += step
            self.stretched += step
        if self.cycles == 10 and self.stretch_in:
            # The first test may have been skipped or spoiled, and a missed lockout costs much.
            self.lockout_test_s = self.lockout_test_s or first_lockout_test_s(self.period_s)


def as_window(
    burst: Burst,
    throttled: ThrottledPeriod,
    reopened_at: float,
    last_throttle: LastThrottle | None,
    latency_s: float,
) -> LearnedWindow | None:
    """Returns the window that fits, if a short burst was followed by a long throttled period.

    A token bucket would have reopened sooner, as soon as it had one token.
    """
    period_s = reopened_at - burst.opened_at
    too_short = period_s <= max(SHORTEST_WINDOW_S, 2 * latency_s)
    if burst.accepted < 2 or too_short or not (throttled.length_s or throttled.stated):
        return None
    if throttled.may_be_brief and last_throttle and burst.accepted < last_throttle.burst_size / 2:
        return None  # A window's second burst is as large as its first.
    quiet_s = (reopened_at if throttled.stated else throttled.refused_at) - burst.last_at
    if quiet_s < max(
        min(0.39, 1.2 / burst.accepted) * period_s, (burst.last_at - burst.opened_at) / 3
    ):
        return None
    too_short_s = max(0.0, throttled.refused_at - burst.opened_at)
    whole_s = math.floor(period_s + TRANSIT_S)
    if whole_s > too_short_s and (
        throttled.stated or period_s - whole_s < max(0.3, 0.02 * period_s)
    ):
        period_s = whole_s
    shortest_lockout_s = max(SHORTEST_LOCKOUT_S, 3 * (burst.last_at - burst.opened_at))
    test_s = first_lockout_test_s(period_s) if period_s >= shortest_lockout_s else 0.0
    window = LearnedWindow(burst.accepted, period_s, too_short_s, throttled.stated)
    window.lockout_test_s, window.burst_s = test_s, burst.last_at - burst.opened_at
    return window
