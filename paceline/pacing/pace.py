"""`Pace`, the one object through which a lane is paced.

A caller asks `forecast` which jobs may start, takes their permits with `spend`, and ends each
permit with `observe`, `abandon` or `refund`.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from paceline.pacing.blame import Blame, LaneFacts, Verdict, may_be_limiter
from paceline.pacing.hold import PROOF
from paceline.pacing.learning.rate import LearnedRate
from paceline.pacing.permits import (
    Backlog,
    Demand,
    Forecast,
    Observation,
    Permit,
    count_open,
    forecast_queue,
)
from paceline.pacing.policy import Cost, Policy
from paceline.pacing.state import PaceState
from paceline.replies.reply import Outcome, Reply

LONGEST_503_WINDOW_S = 65.0
"""503s that go on for longer are remembered as an outage, and not as a limit."""
CLUMP_S = 0.01
"""The least time between two grants, so that a fast lane does not wake for every single call."""


class Pace(PaceState):
    """Decides for one lane, and learns from its calls. A call starts when every part lets it."""

    def resume(self, now: float) -> None:
        """Ends a hold, or a wait that the API has asked for, and tries again with one call."""
        if hold := self.hold:
            self.lifted_since = self.held_since(hold)
        if self.paused_until > now:
            self.paused_until = 0.0
            self.reported.look_again()
            # The throttled period's length would be mistaken for the API's window.
            self.learned.drop_throttled_period()
            self.ramp.restart()
        if self.shared_hold:
            self.shared_hold, self.resumed = None, True
        if self.breaker.hold:
            self.breaker.clear()
            self.ramp.restart()
        self.learned.probe_now()

    def probe_position(self) -> float | None:
        """Where in the line the next calls should come from: 0 to 1, or None for the usual order.

        The caller looks there for a job that has never failed or, if there is none, for one that
        has not been blamed.
        """
        if self.breaker.hold:
            return self.breaker.probe_position()
        stated = self.paused_until > self.breaker.succeeded_at
        if self.throttled_serial and (self.learned.throttled_period or stated):
            return self.throttle_probes.position_after_throttle(stated=stated)
        if self.evidence.throttles.owed:
            return self.throttle_probes.position(retries=False)
        return None

    @property
    def probes_with_blamed(self) -> bool:
        """With no untried job left, every other probe may use a job that is known to fail.

        Its failure can still show that the API is not throttling.
        """
        return not self.breaker.hold and self.throttle_probes.step % 2 == 1

    def note_backlog(self, backlog: Backlog) -> None:
        """Records what the search at `probe_position` found."""
        self.breaker.backlog = backlog

    def room(self, policy: Policy, in_flight: int, now: float) -> int:
        """An upper bound on the calls that could start now."""
        most = min(self.ramp.ceiling(policy) - in_flight, self.ledger.room(policy, in_flight, now))
        return count_open(
            most, now, lambda n: self._opens_at(policy, Demand(n + 1, 0.0, 0.0), in_flight, now)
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
        estimate = self.learned.estimate
        if forecast.next_at is None or (isinstance(estimate, LearnedRate) and not estimate.slack_s):
            return forecast
        granted_at = now if forecast.count else self.ramp.last_start_at
        return Forecast(forecast.count, max(forecast.next_at, granted_at + CLUMP_S))

    def spend(
        self, policy: Policy, costs: Sequence[Cost], in_flight: int, now: float, wary: bool = True
    ) -> list[Permit]:
        """Takes a permit for each of the calls that `forecast` allowed.

        If the permits will also be booked in another ledger, `wary` is that ledger's say.
        """
        if not costs:
            return []
        if self.learned.wake(now - self.ramp.last_start_at, now):
            self.ramp.restart()
        self.ramp.start(now, in_flight)
        permits = []
        wary &= self.ledger.wary
        tokens = self.reported.tokens_so_far
        for flying, cost in enumerate(costs, in_flight + 1):
            self.serial += 1
            tokens += cost.tokens
            permits.append(Permit(now, cost, self.serial, flying, tokens, wary))
        self.ledger.book(policy, permits)
        self.reported.spend(len(costs), tokens - self.reported.tokens_so_far, in_flight, now)
        self.learned.spend(len(costs), now, self.ramp.latency_s)
        if self.learned.estimate:
            self.ramp.keep_near(in_flight + len(costs))
        self.breaker.spend(now)
        return permits

    def observe(self, policy: Policy, seen: Observation) -> Verdict:
        """Learns from a call, and says whose fault it was if it failed."""
        self.ledger.observe(policy, seen)
        self.shared_hold = None
        breaker, reply = self.breaker, seen.reply
        if reply.outcome is Outcome.SUCCESS:
            self.evidence.note_success(seen.target, seen.permit.serial)
            if self.evidence.throttles.accept(seen) and self.learned.retract():
                self.ramp.restore()
        elif reply.crashed and breaker.release_to_jobs(seen.answered_at):
            # From here on every job's earlier failures count, as they would after a success.
            self.evidence.note_success(seen.target, self.serial + 1)
        lane = LaneFacts(
            self.serial,
            held=breaker.hold is not None,
            alone=breaker.alone,
            room=self.learned.room_for(seen.permit),
            limit_explains=self.learned.explains_wait(seen.answered_at - breaker.succeeded_at),
            blocked_until=breaker.blocked_until,
        )
        verdict = self.evidence.judge(seen, lane)
        if verdict.blame is Blame.JOB:
            if may_be_limiter(reply) and not seen.strikes["throttle"].blamed:
                self.learned.distrust_rate()
            self._disregard(seen)
            return verdict
        wait_s = _stated_wait_s(reply)
        if wait_s and not (verdict.suspected and verdict.repeats):
            self.paused_until = max(self.paused_until, seen.answered_at + wait_s)
        if verdict.suspected:  # Until the test ends, neither the job nor the pace pays for it.
            self.learned.note_refusal(seen)
            self._disregard(seen)
            return replace(verdict, blame=Blame.LANE)
        lane_fault = self._learn(policy, seen, wait_s)
        return replace(verdict, blame=Blame.LANE if lane_fault else Blame.UNKNOWN)

    def _disregard(self, seen: Observation) -> None:
        """Keeps a job's own failure from slowing the lane."""
        self.reported.release(seen.permit)
        self.breaker.refund(seen.permit)
        self.learned.refund(seen.permit)
        if seen.answered and not may_be_limiter(seen.reply):
            self.evidence.admitted = max(self.evidence.admitted, seen.permit.serial)
            if self.learned.throttled_period and self.breaker.alone:
                self.learned.drop_throttled_period()  # The API is taking calls.
            if not self.learned.throttled_period:
                self.learned.accept(seen, self.ramp.latency_s)

    def _learn(self, policy: Policy, seen: Observation, wait_s: float | None) -> bool:
        """Passes a call that its job is not blamed for to each part. True if the lane failed."""
        reply = seen.reply
        explained = self.reported.observe(seen, self.serial - seen.permit.serial, policy.reserve)
        self._track_throttles(seen)
        before = self.breaker.hold
        lane_fault = self.breaker.observe(seen, self.ramp.latency_s)
        if hold := self.hold:
            self.learned.probe_now()  # The hold's own probes serve for both.
            if seen.permit.at > hold.since and self.breaker.probes.failed >= PROOF:
                self.ramp.restart()
            return lane_fault
        if before and self.breaker.failed_at - before.since > LONGEST_503_WINDOW_S:
            self.learned.drop_throttled_period()
        if seen.given_up:
            self.ramp.time_out(seen)
        if seen.passed_the_limiter:
            if reply.outcome is not Outcome.SUCCESS:
                self.evidence.admitted = max(self.evidence.admitted, seen.permit.serial)
            if self.learned.overloads and self.learned.throttled_period:
                self.breaker.held_until = seen.answered_at
            if self.learned.accept(seen, self.ramp.latency_s):
                self.ramp.restart()
            if reply.outcome is not Outcome.RETRY:
                self.ramp.accept(policy, seen, guarded=self._guarded(policy))
        elif reply.outcome is Outcome.THROTTLED and not explained:
            self.learned.refuse(seen, wait_s, self.serial, self._guarded(policy))
        elif reply.overloaded:
            lane_fault |= self._is_throttling(seen, wait_s)
        return lane_fault

    def _track_throttles(self, seen: Observation) -> None:
        """Counts rounds of throttled probes. Calls that were already in flight are no probes."""
        if seen.permit.serial <= self.throttled_serial:
            return
        if may_be_limiter(seen.reply):
            if self.throttled_serial:
                self.throttle_probes.note_failure(sampled=bool(self.probe_position()))
            self.throttled_serial = self.serial
        elif self.throttled_serial:
            self.throttle_probes.note_success(untried=not seen.strikes)
            self.throttled_serial = 0

    def abandon(self, policy: Policy, permit: Permit, now: float) -> None:
        """Gives up on a call's outcome. The call may have been made, so its cost stays spent."""
        self.ledger.abandon(policy, permit, now)
        self.reported.release(permit)

    def refund(self, policy: Policy, permit: Permit) -> None:
        """Return a permit whose call was never started."""
        self.ledger.refund(policy, permit)
        self.reported.refund(permit)
        self.breaker.refund(permit)
        self.learned.refund(permit)

    def _is_throttling(self, overload: Observation, wait_s: float | None) -> bool:
        """Records a 503. Returns whether it is taken to come from a rate limiter."""
        known_limiter = self.learned.overloads and self.learned.limit_seen
        # A job that has failed before may simply always fail, so its 503 is no evidence.
        if known_limiter or not overload.faults:
            return self.learned.refuse(overload, wait_s, self.serial, guarded=False)
        return self.learned.throttled_period is not None

    def _guarded(self, policy: Policy) -> bool:
        """Whether a known limit will stop the lane before the API does."""
        return bool(policy.limits or self.reported.gauges) and not self.learned.last_throttle

    def _opens_at(self, policy: Policy, demand: Demand, in_flight: int, now: float) -> float:
        return max(
            self.paused_until,
            self.breaker.opens_at(demand.requests),
            self.evidence.throttles.opens_at(demand.requests, in_flight),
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
