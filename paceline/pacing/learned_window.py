"""The belief that an API accepts so many calls per period."""

import math

from msgspec import Struct

from paceline.base.durations import format_duration
from paceline.pacing.permits import ON_REPLY, Observation
from paceline.pacing.probes import ROUNDEST_PERIODS_S, SMALL_LIMIT
from paceline.pacing.throttled_period import Run
from paceline.pacing.timeline import Timeline

CYCLES_PER_STRETCH, CALLS_PER_STRETCH = 3, 40
"""A higher limit is looked for once both have passed. Each look may cost a refusal."""
PRECISION = 0.04


class LearnedWindow(Struct, tag="window", omit_defaults=True):
    """Sends call n no sooner than one period after call n - limit, and tests both numbers.

    The first call of a cycle may go early, to see whether the period is shorter. Now and then an
    extra call follows the last of a cycle, to see whether the limit is higher: a stretch.
    """

    limit: int
    period_s: float
    """Known to be long enough."""
    too_short_s: float
    stated: bool = False
    """Refusals state a wait, whose rounding makes each test cost up to a second."""
    cycles: int = 0
    """Cycles completed with no closure."""
    stretch_in: int = 0
    """Cycles until the next stretch."""
    stretched: int = 0
    """Extra calls accepted in this stretch."""
    blips: int = 0
    """Recent closures that were too brief to be this window's."""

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
        return self.stretched > max(50, 0.75 * self.limit)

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

    def opens_at(self, calls: int, in_flight: int, run: Run, history: Timeline) -> float:
        opens_at = history.opens_at(calls + in_flight, self.limit, self.period_s)
        if run.accepted < self.limit:
            return opens_at
        if not self.stretch_in:
            few = calls + in_flight <= 1 + self.stretched // 4
            return self._stretch_at(run) if few else ON_REPLY
        if calls + in_flight == 1:
            return min(opens_at, run.opened_at + self.trial_s)
        # After a silence one call goes first, in case a second limit has closed meanwhile.
        return opens_at if opens_at < run.last_at + self.period_s / 2 else ON_REPLY

    def settle_on(self, limit: int) -> None:
        self.limit, self.stretched = limit, 0
        self.stretch_in = max(CYCLES_PER_STRETCH + self.stated, CALLS_PER_STRETCH // limit)

    def retest(self) -> None:
        self.stretch_in = self.stretched = self.blips = 0

    def lower(self, limit: int) -> None:
        """Follow a cycle that closed early. That may be a misreading, so the next one stretches."""
        self.limit, self.stretched, self.stretch_in = limit, 0, 0

    def begins_cycle(self, seen: Observation, run: Run) -> bool:
        """Take in an accepted call. Return whether it is the first of a new cycle."""
        age_s = seen.sent_at - run.opened_at + 0.002
        full = run.accepted >= self.limit
        trying = full and self.stretch_in and age_s >= self.trial_s
        if age_s < self.period_s and not trying:
            if full and not self.stretch_in:
                self.limit += 1
                self.stretched += 1
            return False
        if age_s < self.period_s:
            self.period_s, self.cycles = self.trial_s, 0
            self.stretch_in -= 1
        elif run.accepted >= 0.9 * self.limit - 1:
            self._complete_cycle()
        return True

    def explains(self, seen: Observation, run: Run, history: Timeline) -> bool:
        """Take in a refusal. Return whether it only says that a test has failed."""
        age_s = seen.sent_at - run.opened_at + 0.002
        if run.accepted < self.limit or self.doubted or age_s >= self.period_s:
            return False
        if self.stretch_in:
            self.too_short_s = max(self.too_short_s, self.trial_s if age_s >= self.trial_s else 0)
        else:
            self.settle_on(self.limit)
            if seen.sent_at - run.last_at < max(1.0 if self.stated else 0.2, self.period_s / 10):
                history.add(seen.sent_at, 1)  # Some limiters count refusals.
        return True

    def _stretch_at(self, run: Run) -> float:
        """A stated wait is rounded up, which costs nothing a whole second into the cycle."""
        age_s = run.last_at - run.opened_at
        costly = self.stated and not self.stretched and age_s % 1 > 0.4
        return run.opened_at + math.ceil(age_s) if costly and age_s + 1 < self.period_s else 0.0

    def _complete_cycle(self) -> None:
        self.cycles += 1
        if self.cycles % 10 == 0:
            self.blips = 0
        if self.stretch_in:
            self.stretch_in -= 1
        else:
            # The cycle ended before its stretch was refused, so the next one stretches throughout.
            step = max(1, self.stretched)
            self.limit, self.stretched = self.limit + step, self.stretched + step
