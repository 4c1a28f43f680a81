"""The belief that an API accepts calls at a steady rate."""

from msgspec import Struct

from paceline.pacing.permits import Observation
from paceline.pacing.policy import format_amount
from paceline.pacing.throttled_period import ThrottledPeriod

CALLS_PER_TEST = 45
"""Roughly how many calls pass between refusals once the rate is known."""
SLACK_S = 0.012
"""At high rates calls may bunch by this much, which saves waking for each one."""


class LearnedRate(Struct, tag="rate", omit_defaults=True):
    """Spaces calls evenly: a little under the measured rate, and then ever faster until refused.

    A bucket is empty at each refusal, so the calls accepted between two refusals measure its rate.
    It also keeps what is not used, so going too slowly for a while costs nothing.
    """

    rate: float
    depth: int
    """The most that the API is thought to save up."""
    marks: list[tuple[float, int]]
    """The latest closures: when, and how many calls had been accepted by then."""
    proven: bool = False
    """The rate has been measured over enough calls to be believed."""
    falls: int = 0
    """Measurements that lowered the rate, less those since that did not."""
    sent: int = 0
    """Calls since the last closure."""
    horizon: float = 4.0
    """The calls after which the pace has risen by a tenth of the rate."""
    next_at: float = 0.0

    def __str__(self) -> str:
        for unit, seconds in (("second", 1), ("minute", 60), ("hour", 3600)):
            amount = self.rate * seconds
            if amount >= 1 or unit == "hour":
                break
        return f"about {format_amount(float(f'{amount:.3g}'))} per {unit}"

    @property
    def pace(self) -> float:
        """Calls per second at present."""
        return self._pace(self.sent)

    @property
    def outgrown(self) -> bool:
        return self.sent > 60 and self.pace > 5 * self.rate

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
        return max(self.next_at, now) + (calls - 1) / self.pace - self.slack_s

    def spend(self, calls: int, now: float) -> None:
        interval_s = 1 / self.pace
        if now < self.next_at + max(interval_s, 0.05):
            # Only calls that press against the pace are evidence that it could be higher.
            self.sent += calls
        self.next_at = max(self.next_at, now) + calls * interval_s

    def accept(self, seen: Observation, usual_latency_s: float) -> None:
        """Where nothing is saved up, a call that was held up on its way has to hold up the next."""
        if self.shallow:
            interval_s = 1 / self.pace
            late_s = min(interval_s / 2, max(0.0, seen.latency_s - 1.2 * usual_latency_s))
            self.next_at = max(self.next_at, seen.sent_at + late_s + interval_s)

    def remeasure(
        self, closure: ThrottledPeriod, accepted: int, pause_s: float, latency_s: float
    ) -> None:
        """`pause_s` is the time from the last call accepted before the closure to the next."""
        self.marks = [*self.marks[-3:], (closure.refused_at, accepted)]
        early = self.rate and self.sent < 0.45 * self.horizon
        estimates = [self._measure(self.marks[0]), self._measure(self.marks[-2]), 0.8 * self.rate]
        # A shallow bucket overflows, and then the measure reads low. But of any last `calls`
        # before the closure, all except the bucket's depth were refilled as they went.
        for calls in (2 * self.depth, 4 * self.depth, 16 * self.depth):
            if calls <= self.sent and not early:
                refilled = 1 - (self.depth - 1) / calls
                estimates.append(refilled * self._pace(self.sent - calls // 2))
        if self.shallow and not self.rate:
            estimates.append(1 / max(1e-3, pause_s))
        self.falls = max(0, self.falls + (1 if max(estimates) < 0.97 * self.rate else -1))
        self.rate = max(estimates)
        evidence = accepted - self.marks[0][1]
        self.proven |= evidence >= CALLS_PER_TEST
        # Test less often where the news comes late, or the pause loses more than is saved up.
        lost = self.rate * pause_s - self.depth if closure.stated else 0.0
        self.horizon = max(min(CALLS_PER_TEST, 3 + evidence), 3 * self.rate * latency_s, 5 * lost)
        self.sent = 0

    def _measure(self, mark: tuple[float, int]) -> float:
        closed_at, accepted = self.marks[-1]
        return max(0.5, accepted - mark[1]) / max(1e-3, closed_at - mark[0])

    def _pace(self, sent: int) -> float:
        return self.rate * (0.96 + 0.1 * (sent / self.horizon) ** 2)

    @property
    def slack_s(self) -> float:
        return SLACK_S if self.rate * SLACK_S > 1 and self.depth > 2 * self.rate * SLACK_S else 0.0
