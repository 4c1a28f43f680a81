"""The transaction behind live calls: a process reports those that ended, and takes permits."""

import math
from random import Random
from typing import Final

from msgspec.structs import replace

from paceline.jobs.permits import (
    Allowance,
    LiveReport,
    PermitRequest,
    PermitResponse,
    Share,
    Unpermitted,
)
from paceline.jobs.rules import JobRules
from paceline.jobs.status import LiveCounts
from paceline.jobs.submission import lane_name, printable
from paceline.pacing import Cost, Forecast, Ledger, Limit, Observation, Permit, Policy, Verdict
from paceline.replies import Outcome, Reply
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.lanes import permits
from paceline.store.lanes.inheritance import create_lanes
from paceline.store.lanes.lane import is_rejection
from paceline.store.lanes.lane_limiter import LaneLimiter
from paceline.store.lanes.limiter import Limiter
from paceline.store.lanes.live_line import Caller, LiveLine, Place
from paceline.store.transaction import Transaction

_TARGET: Final = "(live)"
"""Stands for a target when failures are compared, so that no job is blamed by a live call's luck.
"""
_SOONEST_POLL_S, _LATEST_POLL_S = 0.005, 0.1
"""How soon to ask again while another process's reply may free a permit."""
_LONGEST_SLEEP_S: Final = 1.0
_FOR_EVER_S: Final = 1e9
"""The wait at a paused lane. JSON has no infinity."""


def exchange(
    tx: Transaction, request: PermitRequest, rules: JobRules, target: str, rng: Random
) -> PermitResponse:
    """`target` is one whose settings apply to the quota, or "" if there is none."""
    name = lane_name(request.quota, request.key)
    if not (locked := UnitOfWork(tx).lock_lanes([name])):
        if not (request.wants or request.unpermitted):
            return PermitResponse(tx.now)
        create_lanes(tx, [name])
        locked = UnitOfWork(tx).lock_lanes([name])
    limiter = Limiter(tx, locked, rules, {name: target}, live=True)
    response = _Exchange(limiter.lanes[name], request, tx.now, rng).run()
    limiter.save()
    if request.renew:
        permits.renew(tx, request.renew)
    return response


class _Exchange:
    def __init__(
        self, limiter: LaneLimiter, request: PermitRequest, now: float, rng: Random
    ) -> None:
        self._limiter, self._lane, self._request = limiter, limiter.lane, request
        self._now, self._rng = now, rng
        self._live = limiter.lane.live = limiter.lane.live or LiveLine()
        self._live.forget_silent(now)
        self._live.streams.intersection_update(limiter.permits)

    def run(self) -> PermitResponse:
        request, limiter, now = self._request, self._limiter, self._now
        for token in request.unused:
            limiter.refund(token, live=True)
            self._live.uncounted.pop(token, None)
        for token in request.tasks:
            limiter.refund(token, live=False)
        if request.unpermitted and self._live.note_outage_report(request, now):
            for some in request.unpermitted:
                self._count(some)
        verdicts = {r.token: verdict for r in request.reports if (verdict := self._settle(r))}
        limiter.expire_live(kept=request.renew)
        self._live.forget_expired(limiter.permits, now)
        waiting = [(now - want.waited_s, want.cost) for want in request.wants]
        self._live.callers[request.caller] = me = Caller(now, waiting)
        response = self._grant(me) if waiting else PermitResponse(now)
        if waiting or request.reports or request.renew or request.unpermitted:
            self._lane.live_at = now
        hold, share = self._lane.pace.hold, self._share()
        if request.leaving:
            del self._live.callers[request.caller]
        return replace(
            response,
            stopped="it is paused" if self._lane.paused else hold.reason if hold else None,
            contended=bool(self._live.job or self._live.waiting(now)),
            verdicts=verdicts,
            share=share,
        )

    def _settle(self, report: LiveReport) -> Verdict | None:
        """Records a call's end. Returns the verdict on one that was throttled."""
        limiter, reply, counts = self._limiter, report.reply, self._live.counts
        uncounted = self._live.uncounted.pop(report.token, None) is not None
        if not limiter.is_live(report.token):
            if uncounted and reply:
                self._add_outcomes(outcome_of(reply))
            return None
        if reply is None:
            limiter.expire(report.token)
            return None
        if report.token in self._live.streams:
            if not report.streaming:
                self._end_stream(report, reply)
            return None
        hold = self._lane.pace.hold
        refused = reply.outcome is Outcome.FAIL
        # Each caller has its own credentials and requests. So a refusal says nothing about the
        # lane: it neither begins a hold, nor shows that the jobs' account works again.
        alone = reply.blocked or (refused and hold and hold.kind != "outage")
        if alone:
            limiter.expire(report.token)
            self._add_outcomes(LiveCounts(failed=1))
            return None
        seen = self._observation(report, reply)
        if report.streaming:
            self._live.streams.add(report.token)
        else:
            limiter.take(report.token)
        verdict = limiter.observe(seen)
        if reply.outcome is Outcome.SUCCESS:
            counts.accepted += 1
        elif is_rejection(seen, verdict):
            counts.rejected += 1
        else:
            counts.failed += 1
        return verdict if reply.outcome is Outcome.THROTTLED else None

    def _end_stream(self, report: LiveReport, reply: Reply) -> None:
        """The lane has learned from the head of this reply, which leaves only its usage."""
        seen = self._observation(report, reply)
        self._limiter.take(report.token)
        self._lane.pace.reported.note_usage(seen)
        for ledger, policy in self._limiter.ledgers:
            ledger.correct_tokens(policy, seen)

    def _observation(self, report: LiveReport, reply: Reply) -> Observation:
        permit = permits.decode_permit(self._limiter.permits[report.token].permit)
        answered_at = max(permit.at, min(report.answered_at, self._now))
        return Observation(
            permit,
            replace(reply, not_found=reply.outcome is Outcome.FAIL, cause=printable(reply.cause)),
            min(max(permit.at, report.sent_at), answered_at),
            answered_at,
            answered=report.status is not None,
            job=-permit.serial,
            strikes=report.strikes,
            target=_TARGET,
            status=report.status,
        )

    def _count(self, some: Unpermitted) -> None:
        """Charges the limits for calls that were made while the store was down."""
        if some.calls:
            each = Permit(
                self._now - some.age_s, Cost(some.units / some.calls, some.tokens / some.calls)
            )
            for ledger, policy in self._limiter.ledgers:
                ledger.book(policy, [each] * some.calls)
        self._add_outcomes(some)

    def _add_outcomes(self, some: LiveCounts | Unpermitted) -> None:
        """Counts calls that the lane learns nothing from."""
        for counts in (self._live.counts, self._lane.step(self._now)):
            counts.accepted += some.accepted
            counts.rejected += some.rejected
            counts.failed += some.failed

    def _grant(self, me: Caller) -> PermitResponse:
        """Gives permits to those of the caller's calls that have room behind all ahead of them."""
        limiter, live, now, name = self._limiter, self._live, self._now, self._request.caller
        if self._lane.paused:
            me.waiting = []
            return PermitResponse(now, least_wait_s=_FOR_EVER_S, retry_after_s=_LONGEST_SLEEP_S)
        live.note_waiting(now)
        line, in_flight = live.places(now), limiter.unexpired
        in_line = [place.cost for place in line]
        forecast = limiter.admits(in_line, in_flight, self._rng)
        costs = [place.cost for place in line[: forecast.count] if place.caller == name]
        spares = self._spares(in_line, costs[-1]) if forecast.count == len(line) else []
        del me.waiting[: len(costs)]
        live.turns += len(costs) if live.job else 0
        tokens: tuple[str, ...] = ()
        if costs:
            tokens = tuple(limiter.acquire(costs + spares, in_flight, jobs=0, spares=len(spares)))
        live.uncounted |= dict.fromkeys(tokens, 0.0)
        me.spares = len(spares)
        if not me.waiting:
            return PermitResponse(now, tokens)
        busy = bool(in_flight or forecast.count)
        return replace(self._turn_away(me, line[forecast.count :], forecast, busy), tokens=tokens)

    def _spares(self, in_line: list[Cost], cost: Cost) -> list[Cost]:
        """Takes at most half of the room that the line leaves, so that no other caller waits."""
        limiter, twice = self._limiter, 2 * self._request.spares
        if not twice or self._live.job or self._lane.policy.concurrency:
            return []
        # Only a wary permit is booked late enough to cover a call that starts well after it.
        if not all(ledger.wary for ledger, _ in limiter.ledgers):
            return []
        forecast = limiter.admits(in_line + [cost] * twice, limiter.unexpired, self._rng, twice)
        return [cost] * (max(0, forecast.count - len(in_line)) // 2)

    def _turn_away(
        self, me: Caller, rest: list[Place], forecast: Forecast, busy: bool
    ) -> PermitResponse:
        """Says how long to wait. If the lane is `busy`, a reply may bring that forward."""
        now, pace = self._now, self._lane.pace
        if forecast.impossible and rest[0].caller == self._request.caller:
            del me.waiting[0]
            return PermitResponse(now, impossible=forecast.impossible)
        wait_s = max(0.0, (forecast.next_at or now) - now)
        ask_in_s = min(wait_s or math.inf, _LONGEST_SLEEP_S)
        if busy or not wait_s:
            poll_s = max(_SOONEST_POLL_S, (now - me.waiting[0][0]) / 4)
            ask_in_s = min(ask_in_s, poll_s, _LATEST_POLL_S)
        me.asks_at = now + ask_in_s
        least_s = max(0.0 if busy else wait_s, pace.paused_until - now)
        all_s = pace.seconds_for(self._lane.policy, len(rest), now) if len(rest) > 1 else None
        return PermitResponse(now, (), ask_in_s, least_s, max(wait_s, least_s, all_s or 0.0))

    def _share(self) -> Share:
        """Divides the pace among the lane's recent callers, and its backlog if it has one."""
        pace, policy, now = self._lane.pace, self._lane.policy, self._now
        parts = len(self._live.callers) + bool(self._live.job)
        rate = pace.rate(Policy(reserve=policy.reserve))
        quota_s = pace.reported.seconds_for(1, now, Cost(), policy.reserve) or 0.0
        return Share(
            rate and rate / parts,
            tuple(
                _allowance(ledger, limit, parts, now)
                for ledger, limits in self._limiter.ledgers
                for limit in limits.limits
            ),
            policy.concurrency and max(1, policy.concurrency // parts),
            _FOR_EVER_S if self._lane.paused else max(0.0, pace.paused_until - now, quota_s),
        )


def outcome_of(reply: Reply) -> LiveCounts:
    """Counts one call by its reply alone."""
    accepted, rejected = reply.outcome is Outcome.SUCCESS, reply.outcome is Outcome.THROTTLED
    return LiveCounts(int(accepted), int(rejected), int(not (accepted or rejected)))


def _allowance(ledger: Ledger, limit: Limit, parts: int, now: float) -> Allowance:
    return Allowance(replace(limit, amount=limit.amount / parts), ledger.left(limit, now) / parts)
