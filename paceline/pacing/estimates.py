"""The kinds of limit that a lane can learn: a window, a steady rate and a concurrency cap.

Each paces the lane through `opens_at`, and now and then tests whether it could go faster. So does
the fourth kind, in `lockout.py`.
"""

import math

from msgspec import Struct

from paceline.base.durations import format_duration
from paceline.pacing.lockout import SHORTEST_LOCKOUT_S, LearnedLockout, first_lockout_test_s
from paceline.pacing.permits import ON_REPLY, Observation
from paceline.pacing.policy import format_rate
from paceline.pacing.throttled_period import ROUNDEST_PERIODS_S, SMALL_LIMIT, Burst, ThrottledPeriod
from paceline.pacing.timeline import Timeline

CYCLES_PER_STRETCH, CALLS_PER_STRETCH = 3, 40
"""A higher limit is looked for once both have passed. Each look may cost a refusal."""
PRECISION = 0.04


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
    early_stretches: int = 0
    """Stretches still to come after only a few cycles, since a rival may have caused this limit."""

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

    def as_lockout(self) -> LearnedLockout | None:
        """Returns the lockout that fits, once the API has taken much of a second burst."""
        burst_size = self.limit - self.stretched
        if not self.lockout_test_s or self.stretched < max(2, burst_size / 3):
            return None
        rate = self.stretched / self.lockout_test_s
        return LearnedLockout(burst_size, self.period_s, rate, rate)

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
            return self.period_s - doubt_s / 2
        return self.period_s

    def opens_at(self, calls: int, in_flight: int, burst: Burst, history: Timeline) -> float:
        opens_at = history.opens_at(calls + in_flight, self.limit, self.period_s)
        if burst.accepted < self.limit:
            return opens_at
        if not self.stretch_in:
            few = calls + in_flight <= 1 + self.stretched // 4
            return self._stretch_at(burst) if few else ON_REPLY
        if calls + in_flight == 1:
            return min(opens_at, burst.opened_at + self.trial_s)
        # After a silence one call goes first, in case a second limit has closed meanwhile.
        return opens_at if opens_at < burst.last_at + self.period_s / 2 else ON_REPLY

    def settle_on(self, limit: int) -> None:
        self.limit, self.stretched = limit, 0
        self.stretch_in = max(CYCLES_PER_STRETCH + self.stated, CALLS_PER_STRETCH // limit)
        self.lockout_test_s = 0.0
        if self.early_stretches:
            self.stretch_in, self.early_stretches = CYCLES_PER_STRETCH, self.early_stretches - 1

    def follow(self, former: "Estimate | None") -> None:
        """Plans this window's tests by the estimate that it replaces."""
        if former and self._may_be_contested:
            self.early_stretches = 2
        if not isinstance(former, LearnedWindow) or former.period_s < SHORTEST_LOCKOUT_S:
            return
        if self.lockout_test_s and (former.stretched or not former.lockout_test_s):
            # A test that made the period longer may have set off a lockout by coming too soon.
            self.lockout_test_s = self.period_s / 2 if self.period_s > former.period_s else 0.0

    def retest(self) -> None:
        self.stretch_in = self.stretched = self.blips = 0
        if self.cycles:
            self.lockout_test_s = 0.0  # Extra calls that pass now mean that the limit has changed.

    def lower(self, limit: int) -> None:
        """Follow a cycle that closed early. That may be a misreading, so the next one stretches."""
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
            if self._may_be_contested:
                self.stretch_in = min(self.stretch_in, CYCLES_PER_STRETCH)
        elif burst.accepted >= 0.9 * self.limit - 1:
            self._complete_cycle()
        return True

    def explains(self, seen: Observation, burst: Burst, history: Timeline) -> bool:
        """Records a refusal. Returns whether it only says that a test has failed."""
        age_s = seen.sent_at - burst.opened_at + 0.002
        if burst.accepted < self.limit or self.doubted or age_s >= self.period_s:
            return False
        if self.stretch_in:
            self.too_short_s = max(self.too_short_s, self.trial_s if age_s >= self.trial_s else 0)
        else:
            wait_s, tested_s = seen.reply.retry_after_s or 0.0, self.lockout_test_s
            self.settle_on(self.limit)
            overrun_s = age_s + wait_s - self.period_s
            if 0 < tested_s < self.period_s / 2 and overrun_s > max(1.0, tested_s / 2):
                # The wait starts anew, so this is a lockout, over a limit with a longer period.
                self.lockout_test_s, self.stretch_in = self.period_s / 2, 1
            soon_s = max(1.0 + tested_s if self.stated else 0.2, self.period_s / 10)
            if seen.sent_at - burst.last_at < soon_s:
                # Some limiters count refusals.
                history.add(seen.answered_at if tested_s else seen.sent_at, 1)
        return True

    @property
    def _may_be_contested(self) -> bool:
        """Whether this could be what a rival leaves of a larger limit: a few calls in seconds.

        Such a window is stretched sooner once it, or the estimate before it, has proved wrong.
        """
        return self.limit <= 3 and self.period_s < 5

    def _stretch_at(self, burst: Burst) -> float:
        """When to stretch: a whole second into the cycle, where a rounded-up wait loses nothing."""
        age_s = burst.last_at - burst.opened_at
        if self.lockout_test_s and not self.stretched:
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
        else:
            # The cycle ended before its stretch was refused, so the next one stretches throughout.
            step, self.lockout_test_s = max(1, self.stretched), 0.0
            self.limit, self.stretched = self.limit + step, self.stretched + step
        if self.cycles == 10 and self.stretch_in:
            # The first test may have been skipped or spoiled, and a missed lockout costs much.
            self.lockout_test_s = self.lockout_test_s or first_lockout_test_s(self.period_s)


CALLS_PER_RATE_TEST = 45
"""Roughly how many calls pass between refusals once the rate is known."""
SLACK_S = 0.012
"""At high rates calls may bunch by this much, which saves waking for each one."""
CATCH_UP_S = 0.5
STARVED_S = 0.9
"""A rate is contested if it rests on a single call and then a stop this long."""
SLOW_RATE = 0.4
"""Below this, a wait in whole seconds says enough to tell an empty bucket from a rival."""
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
        self.horizon = max(
            min(CALLS_PER_RATE_TEST, 3 + evidence), 3 * self.rate * latency_s, 5 * lost
        )
        if self.contested:
            self.horizon = max(1.0, self.rate * max(RECOVERY_S, 3 * latency_s))
        elif was_contested:
            self.horizon *= 2  # The rate has just been tested early, and held.
        self.sent = 0

    def _measure(self, mark: tuple[float, int]) -> float:
        closed_at, accepted = self.marks[-1]
        return max(0.5, accepted - mark[1]) / max(1e-3, closed_at - mark[0])

    def _pace(self, sent: int) -> float:
        return self.rate * (0.96 + 0.1 * (sent / self.horizon) ** 2)

    @property
    def slack_s(self) -> float:
        return SLACK_S if self.rate * SLACK_S > 1 and self.depth > 2 * self.rate * SLACK_S else 0.0


CALLS_PER_CAP_TEST = 50


class LearnedCap(Struct, tag="cap", omit_defaults=True):
    """An API that limits the calls in flight. Now and then one call more is tried."""

    cap: int
    test_in: int = CALLS_PER_CAP_TEST
    """Accepted calls until the next try."""
    passed: int = 0
    """Calls accepted above the cap in this try."""
    sound: int = 0
    """Calls accepted since the cap was last lowered. If it fails after few, it is no cap."""
    failed_at: float = 0.0

    def __str__(self) -> str:
        return f"{self.cap} at a time"

    def opens_at(self, calls: int, in_flight: int) -> float:
        return 0.0 if calls + in_flight <= self.cap + (not self.test_in) else ON_REPLY

    def accept(self, seen: Observation) -> None:
        self.sound += 1
        if self.test_in:
            self.test_in -= 1
        elif seen.permit.in_flight > self.cap:
            # The API sees fewer in flight than we do, as some replies are in transit. Need several.
            self.passed += 1
            if self.passed >= max(4, self.cap):
                self.cap, self.passed = self.cap + 1, 0

    def explains(self, seen: Observation) -> bool:
        """Records a refusal. Returns whether it only says that the cap is one too high."""
        if seen.sent_at <= self.failed_at:
            return True
        if self.test_in or seen.permit.in_flight < self.cap:
            if self.cap == 1 or self.sound < 5 * self.cap:
                return False
            self.cap, self.sound = self.cap - 1, 0
        self.test_in, self.passed = max(CALLS_PER_CAP_TEST, 5 * self.cap), 0
        self.failed_at = seen.answered_at
        return True


Estimate = LearnedWindow | LearnedRate | LearnedCap | LearnedLockout
