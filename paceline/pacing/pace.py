"""The one object through which a lane is paced."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from msgspec import Struct, field

from paceline.pacing.durations import format_duration
from paceline.pacing.hold import Breaker, Hold
from paceline.pacing.hurdle import Hurdle
from paceline.pacing.learned import Learned
from paceline.pacing.learned_cap import LearnedCap
from paceline.pacing.learned_rate import LearnedRate
from paceline.pacing.learned_window import LearnedWindow
from paceline.pacing.ledger import Ledger
from paceline.pacing.permits import Demand, Forecast, Observation, Permit, forecast_queue
from paceline.pacing.policy import ONE_CALL, Cost, Policy
from paceline.pacing.ramp import Ramp
from paceline.pacing.reported import Reported
from paceline.replies.reply import Outcome, Reply

EXCUSED_OVERLOADS = 4
"""A job's later 503s use attempts even where 503 means throttling, so that none lives forever."""
LONGEST_503_WINDOW_S = 65.0
"""503s that go on for longer are remembered as an outage, and not as a limit."""
CLUMP_S = 0.01
"""The shortest wait worth waking for after a grant."""


class Pace(Struct, omit_defaults=True):
    """All that is known about one lane's quota. A call starts when every part lets it."""

    ledger: Ledger = field(default_factory=Ledger)
    reported: Reported = field(default_factory=Reported)
    learned: Learned = field(default_factory=Learned)
    ramp: Ramp = field(default_factory=Ramp)
    breaker: Breaker = field(default_factory=Breaker)
    hurdle: Hurdle = field(default_factory=Hurdle)
    paused_until: float = 0.0
    """The end of the longest wait that a refusal stated."""
    serial: int = 0

    @property
    def hold(self) -> Hold | None:
        return self.breaker.hold

    def outage_at(self, now: float) -> float:
        """The latest time at which the lane was held, or closed by 503s. 0 if never."""
        learned = self.learned
        if self.hold or (learned.overloads and learned.closure):
            return now
        closed_until = learned.clue.refused_at if learned.overloads and learned.clue else 0.0
        return max(self.breaker.held_until, closed_until)

    def clear_hold(self) -> None:
        """Try the API again now. A wait that the API itself stated still stands."""
        self.breaker.clear()
        self.learned.probe_now()

    def room(self, policy: Policy, in_flight: int, now: float) -> int:
        """An upper bound on the calls that could start now."""
        most = min(self.ramp.ceiling(policy) - in_flight, self.ledger.room(policy, in_flight, now))
        return bisect_right(
            range(1, most + 1),
            now,
            key=lambda calls: self._opens_at(policy, Demand(calls, 0.0, 0.0), in_flight, now),
        )

    def forecast(
        self, policy: Policy, costs: Sequence[Cost], in_flight: int, now: float
    ) -> Forecast:
        """Which of the waiting jobs, in order, may start now, and when the next could."""
        forecast = forecast_queue(
            costs,
            now,
            lambda demand: self._opens_at(policy, demand, in_flight, now),
            lambda cost: self.ledger.impossible(policy, cost) or self.reported.impossible(cost),
        )
        belief = self.learned.belief
        if forecast.next_at is None or (isinstance(belief, LearnedRate) and not belief.slack_s):
            return forecast
        granted_at = now if forecast.count else self.ramp.last_start_at
        return Forecast(forecast.count, max(forecast.next_at, granted_at + CLUMP_S))

    def spend(
        self, policy: Policy, costs: Sequence[Cost], in_flight: int, now: float, wary: bool = True
    ) -> list[Permit]:
        """Take a permit for each of the calls that `forecast` allowed.

        `wary` is that of any other ledger in which the permits will be booked.
        """
        if not costs:
            return []
        if self.learned.wake(now - self.ramp.last_start_at, now):
            self.ramp.restart()
        permits = []
        wary &= self.ledger.wary
        tokens = self.reported.tokens_so_far
        for crowd, cost in enumerate(costs, in_flight + 1):
            self.serial += 1
            tokens += cost.tokens
            permits.append(Permit(now, cost, self.serial, crowd, tokens, wary))
        self.ledger.book(policy, permits)
        self.reported.spend(len(costs), tokens - self.reported.tokens_so_far, in_flight, now)
        self.learned.spend(len(costs), now, self.ramp.latency_s)
        if self.learned.belief:
            self.ramp.keep_near(in_flight + len(costs))
        self.breaker.spend(now)
        self.ramp.last_start_at = now
        return permits

    def observe(self, policy: Policy, seen: Observation) -> bool:
        """Learn from a call. Return True if its fault is the lane's, and so uses no attempt."""
        reply = seen.reply
        self.ledger.observe(policy, seen)
        explained = self.reported.observe(seen, self.serial - seen.permit.serial, policy.reserve)
        wait_s = _stated_wait_s(reply)
        if wait_s:
            self.paused_until = max(self.paused_until, seen.answered_at + wait_s)
        if reply.outcome is Outcome.SUCCESS:
            self.hurdle.accept(seen)
        elif reply.outcome is Outcome.RETRY and not (self.hold or reply.blocked):
            if (telling := self.hurdle.discount(seen)) is None:
                self.learned.probe_now()
                self.ramp.accept(policy, seen, guarded=False)
                return False
            seen = telling
        hold = self.hold
        excused = self.breaker.observe(seen, self.ramp.latency_s)
        if self.hold:
            self.learned.probe_now()  # The hold's own probes serve for both.
            if seen.permit.at > self.hold.since:
                self.ramp.restart()
            return excused
        if hold and self.breaker.failed_at - hold.since > LONGEST_503_WINDOW_S:
            self.learned.drop_closure()
        if reply.outcome in (Outcome.SUCCESS, Outcome.FAIL):
            if self.learned.accept(seen, self.ramp.latency_s):
                self.ramp.restart()
            self.ramp.accept(policy, seen, guarded=self._guarded(policy))
        elif reply.outcome is Outcome.THROTTLED and not explained:
            self.learned.refuse(seen, wait_s, self.serial, self._guarded(policy))
        elif reply.overloaded:
            excused |= self._is_throttling(seen, wait_s) and seen.faults < EXCUSED_OVERLOADS
        return excused

    def abandon(self, policy: Policy, permit: Permit, now: float) -> None:
        """Give up on hearing of a call. It may have been made, so its cost stays spent."""
        self.ledger.abandon(policy, permit, now)
        self.reported.release(permit)

    def refund(self, policy: Policy, permit: Permit) -> None:
        """Return a permit whose call was never started."""
        self.ledger.refund(policy, permit)
        self.reported.refund(permit)
        self.breaker.refund(permit)
        self.learned.refund(permit)

    def describe(self, policy: Policy, now: float) -> str:
        """What is believed about the limit and why, such as "50 per 4 s, learned from 429s"."""
        beliefs = [f"{limit}, configured" for limit in policy.limits]
        beliefs += self.reported.describe()
        if self.learned.belief:
            source = "503s" if self.learned.overloads else "429s"
            beliefs.append(f"{self.learned.belief}, learned from {source}")
        elif self.learned.closure:
            beliefs.append("throttled, still learning the limit")
        if self.paused_until > now + 1:
            beliefs.append(f"the API asks to wait {format_duration(self.paused_until - now)}")
        return "; ".join(beliefs) or "no limit seen"

    def rate(self, policy: Policy) -> float | None:
        """The calls per second that the tightest known limit on calls sustains."""
        limits = [*policy.limits, *self.reported.limits(policy.reserve)]
        rates = [limit.amount / limit.period_s for limit in limits if limit.counts != "tokens"]
        if learned := self._learned_rate():
            rates.append(learned)
        return min(rates, default=None)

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
            (jobs - 1) // self.ramp.ceiling(policy) * latency_s if latency_s else None,
        )
        known = [seconds for seconds in estimates if seconds is not None]
        return max(*known, self.paused_until - now) + latency_s if known else None

    def _is_throttling(self, overload: Observation, wait_s: float | None) -> bool:
        known_limiter = self.learned.overloads and bool(self.learned.belief or self.learned.clue)
        # A job that has failed before may simply always fail, so its 503 is no evidence.
        if overload.faults <= known_limiter:
            return self.learned.refuse(overload, wait_s, self.serial, guarded=False)
        return known_limiter or self.learned.closure is not None

    def _learned_rate(self) -> float | None:
        belief = self.learned.belief
        if isinstance(belief, LearnedCap):
            return belief.cap / max(1e-3, self.ramp.latency_s)
        return belief.rate if belief else None

    def _learned_seconds_for(self, jobs: int, now: float) -> float | None:
        belief = self.learned.belief
        if isinstance(belief, LearnedWindow):
            return self.learned.history.seconds_for(jobs, belief.limit, belief.period_s, now)
        rate = self._learned_rate()
        return jobs / rate if rate else None

    def _guarded(self, policy: Policy) -> bool:
        """Whether a known limit will stop the lane before the API does."""
        return bool(policy.limits or self.reported.gauges) and not self.learned.clue

    def _opens_at(self, policy: Policy, demand: Demand, in_flight: int, now: float) -> float:
        return max(
            self.paused_until,
            self.breaker.opens_at(demand.requests),
            self.ramp.opens_at(policy, demand.requests, in_flight, now),
            self.ledger.opens_at(policy, demand, in_flight, now),
            self.reported.opens_at(demand, in_flight, policy.reserve),
            self.learned.opens_at(demand.requests, in_flight, now),
        )


def _stated_wait_s(reply: Reply) -> float | None:
    """How long a refusal tells the whole lane to wait."""
    if reply.outcome is Outcome.SUCCESS:
        return None
    wait_s = reply.retry_after_s
    if wait_s is None and reply.outcome is Outcome.THROTTLED:
        # A bucket's reset is when it is full. It has room for a call long before.
        until_full = any(q.refills and q.reset_s == reply.wait_s for q in reply.quotas)
        wait_s = None if until_full else reply.wait_s
    return wait_s if wait_s and math.isfinite(wait_s) else None
