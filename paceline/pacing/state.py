"""What is stored of a lane's pace, and what that says about the lane. `Pace` changes it."""

from msgspec import Struct, field

from paceline.base.durations import format_duration
from paceline.pacing.blame import Evidence
from paceline.pacing.hold import Breaker, Hold
from paceline.pacing.learning.cap import LearnedCap
from paceline.pacing.learning.learned import Learned
from paceline.pacing.learning.window import LearnedWindow
from paceline.pacing.ledger import Ledger
from paceline.pacing.policy import ONE_CALL, Cost, Limit, Policy
from paceline.pacing.ramp import Ramp
from paceline.pacing.reported import Reported
from paceline.pacing.witnesses import Witnesses


class PaceState(Struct, omit_defaults=True):
    """All that is known about one lane's quota. These methods only read it."""

    ledger: Ledger = field(default_factory=Ledger)
    reported: Reported = field(default_factory=Reported)
    learned: Learned = field(default_factory=Learned)
    ramp: Ramp = field(default_factory=Ramp)
    breaker: Breaker = field(default_factory=Breaker)
    evidence: Evidence = field(default_factory=Evidence)
    throttled_serial: int = 0
    """The latest permit when a throttle stopped the lane, or 0 once a later call has passed."""
    throttle_probes: Witnesses = field(default_factory=Witnesses)
    paused_until: float = 0.0
    """The end of the longest wait that a refusal stated."""
    serial: int = 0
    shared_hold: Hold | None = None
    """A hold over this lane and others, as of its last claim. The limiter enforces it."""
    shared_failed_at: float = 0.0
    """When that hold's latest failed probe was sent, by whichever lane."""
    resumed: bool = False
    """An operator has ended that hold, which the limiter has yet to act on."""
    lifted_since: float = 0.0
    """When the last hold that an operator lifted had begun."""

    @property
    def hold(self) -> Hold | None:
        return self.breaker.shown or self.shared_hold

    def held_since(self, hold: Hold) -> float:
        """When the lane stopped working. A resume that no success followed has not ended that."""
        unbroken = self.lifted_since > self.breaker.succeeded_at
        return min(self.lifted_since, hold.since) if unbroken else hold.since

    @property
    def has_failed(self) -> bool:
        """Whether a call has failed since the lane last got a sound reply."""
        return bool(self.breaker.hold or self.breaker.failing or self.breaker.refusals.serials)

    def outage_at(self, now: float) -> float:
        """The latest time at which the lane was held, or stopped by 503s. 0 if never."""
        learned = self.learned
        if self.hold or (learned.overloads and learned.throttled_period):
            return now
        return self.breaker.held_until

    def describe(self, policy: Policy, now: float) -> str:
        """What is known about the limit and how, such as "50 per 4 s, learned from 429s"."""
        known = [f"{limit}, configured" for limit in policy.limits]
        known += self.reported.describe()
        if self.learned.estimate:
            source = "503s" if self.learned.overloads else "429s"
            longer = f" and {self.learned.longer}" if self.learned.longer else ""
            known.append(f"{self.learned.estimate}{longer}, learned from {source}")
        elif self.learned.throttled_period:
            known.append("throttled, still learning the limit")
        if self.paused_until > now + 1:
            known.append(f"the API asks to wait {format_duration(self.paused_until - now)}")
        return "; ".join(known) or "no limit seen"

    def rate(self, policy: Policy) -> float | None:
        """The calls per second that the tightest known limit on calls sustains."""
        limits = [*policy.limits, *self.reported.limits(policy.reserve)]
        rates = [limit.amount / limit.period_s for limit in limits if limit.counts != "tokens"]
        if learned := self._learned_rate():
            rates.append(learned)
        if longer := self.learned.longer:
            rates.append(longer.rate)
        return min(rates, default=None)

    def known_limits(self, policy: Policy) -> list[Limit]:
        """The limits that have an amount and a period: configured, reported or learned."""
        limits = [*policy.limits, *self.reported.limits(policy.reserve)]
        if isinstance(window := self.learned.estimate, LearnedWindow):
            limits.append(Limit(window.limit, window.period_s))
        return limits

    def seconds_for(
        self, policy: Policy, jobs: int, now: float, mean_cost: Cost = ONE_CALL
    ) -> float | None:
        """About how long a backlog will take. None if nothing is known yet, or the lane is held."""
        if jobs <= 0:
            return 0.0
        if self.hold:
            return None
        latency_s = self.ramp.latency_s
        estimates = (
            self.ledger.seconds_for(policy, jobs, now, mean_cost),
            self.reported.seconds_for(jobs, now, mean_cost, policy.reserve),
            self._learned_seconds_for(jobs, now),
            self.learned.seconds_for_longer(jobs, now),
            (jobs - 1) // self.ramp.ceiling(policy) * latency_s if latency_s else None,
        )
        known = [seconds for seconds in estimates if seconds is not None]
        return max(*known, self.paused_until - now) + latency_s if known else None

    def _learned_rate(self) -> float | None:
        estimate = self.learned.estimate
        if isinstance(estimate, LearnedCap):
            return estimate.cap / max(1e-3, self.ramp.latency_s)
        return estimate.rate if estimate else None

    def _learned_seconds_for(self, jobs: int, now: float) -> float | None:
        estimate = self.learned.estimate
        if isinstance(estimate, LearnedWindow):
            return self.learned.history.seconds_for(jobs, estimate.limit, estimate.period_s, now)
        rate = self._learned_rate()
        return jobs / rate if rate else None
