"""Paces an API that shuts a client out for one call too many, such as 5 a second or 30 s of 429s.

The first lockout looks like a window of "5 per 30 s". `LearnedWindow` finds that it is none when
the API takes more calls soon after a burst, and hands over to `LearnedLockout`.
"""

from msgspec import Struct

from paceline.base.durations import format_duration
from paceline.pacing.permits import Observation
from paceline.pacing.policy import format_rate

SHORTEST_LOCKOUT_S, LONGEST_LOCKOUT_S = 5.0, 1000.0
"""A shorter window is not worth the test. A longer one is far likelier to be a quota."""
SMALLEST_STEP = 0.15
LONG_REST, SHORT_REST = 200, 2
"""How many penalties' worth of calls pass before a higher rate is tried again."""
SLACK_S = 0.02
"""A call that starts this late does not delay the next."""


def first_lockout_test_s(period_s: float) -> float:
    """How long after a burst to try more calls. Most limits with a lockout are per second.

    Returns 0 for a period that is not tested.
    """
    return max(1.0, period_s / 20) if SHORTEST_LOCKOUT_S <= period_s <= LONGEST_LOCKOUT_S else 0.0


class LearnedLockout(Struct, tag="lockout", omit_defaults=True):
    """Calls go evenly, and faster in steps until one lockout shows the limit. Then they stay below.

    A step lasts for more calls than the API takes at once, so passing it shows its rate to be safe.
    """

    burst_size: int
    """The calls that the API took before its first lockout."""
    penalty_s: float
    rate: float
    safe_rate: float
    """The highest rate that a whole step has passed at."""
    lockouts: int = 0
    rest: int = 0
    """Calls until the next step. 0 while the rate is rising."""
    passed: int = 0
    """Calls accepted in this step or rest."""
    step_at: float = 0.0
    next_at: float = 0.0

    def __str__(self) -> str:
        penalty = format_duration(round(self.penalty_s))
        return f"about {format_rate(self.rate)}, or a lockout of {penalty}"

    def opens_at(self, calls: int, now: float) -> float:
        return self.next_at if calls == 1 else self._resumes_at(now) + (calls - 1) / self.rate

    def spend(self, calls: int, now: float) -> None:
        self.next_at = self._resumes_at(now) + calls / self.rate

    def accept(self, seen: Observation) -> None:
        if not self.passed:
            self.step_at = seen.sent_at
        self.passed += 1
        if self.passed <= max(self.burst_size, self.rest):
            return
        # The lane may have had too few jobs to reach its rate, so this goes by what it did.
        reached = (self.passed - 1) / max(1e-3, seen.sent_at - self.step_at)
        self.safe_rate = max(self.safe_rate, min(self.rate, reached))
        self.rate = max(self.rate, self.safe_rate * (1 + self._step))
        self.passed, self.rest, self.step_at = 1, 0, seen.sent_at

    def explains(self, closed_s: float) -> bool:
        """Records a throttled period. False if it shows that the API has no lockout after all."""
        if closed_s < max(2.0, 0.4 * self.penalty_s):
            return self.lockouts > 0
        coarse = not self.rest and self.rate > (1 + 2 * SMALLEST_STEP) * self.safe_rate
        if self.rest:
            # A token bucket takes this long to show a rate too high: until the excess is a burst.
            self.safe_rate = self.rate * max(0.8, 1 - self.burst_size / max(1, self.passed))
        self.rate = self.safe_rate = 0.96 * self.safe_rate
        self.next_at += 1 / self.rate  # The probe was spaced by the rate that failed.
        self.penalty_s = min(self.penalty_s, closed_s)
        rest_s = (SHORT_REST if coarse else LONG_REST) * self.penalty_s
        self.lockouts, self.passed, self.rest = self.lockouts + 1, 0, 1 + int(rest_s * self.rate)
        return True

    @property
    def _step(self) -> float:
        """The share to speed up by: large while a step takes much of a penalty's time."""
        step_s = self.burst_size / self.safe_rate
        share = 0.0 if self.lockouts else 4 * step_s / self.penalty_s
        return min(1.0, max(SMALLEST_STEP, share))

    def _resumes_at(self, now: float) -> float:
        return max(self.next_at, now - SLACK_S)
