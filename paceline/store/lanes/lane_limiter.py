"""Gives out one locked lane's permits, and learns from how their calls end."""

import sys
from collections.abc import Collection, Mapping, Sequence
from random import Random

from msgspec.structs import replace

from paceline.jobs.claims import UNSTARTED, Report
from paceline.pacing import (
    Blame,
    Cost,
    Forecast,
    Ledger,
    Observation,
    Pace,
    Permit,
    Policy,
    Verdict,
)
from paceline.pacing.hold import SLOWEST_PROBE_S
from paceline.pacing.learning.cap import LearnedCap
from paceline.pacing.shared_hold import SharedHold, SharedKind
from paceline.pacing.shared_ramp import Host
from paceline.replies import Outcome
from paceline.store.lanes.lane import Lane
from paceline.store.lanes.live_line import FOLLOW_S
from paceline.store.lanes.permits import PermitChanges, PermitRow, decode_permit
from paceline.store.lanes.sharing import Sharing
from paceline.store.transaction import Transaction


class LaneLimiter:
    """A call needs room in the lane and its quota's overall limits, and no shared hold.

    The claim divides the room at the `host`, since it serves all of that host's lanes at once.
    """

    def __init__(
        self,
        tx: Transaction,
        changes: PermitChanges,
        lane: Lane,
        overall_policy: Policy,
        overall: Ledger | None,
    ) -> None:
        self._tx, self._changes = tx, changes
        self.name, self.lane = lane.name, lane
        lane.pace.ledger.open_windows(lane.policy)
        self.overall_policy, self._overall = overall_policy, overall
        self.permits: dict[str, PermitRow] = {}
        self.shared: dict[SharedKind, SharedHold] = {}
        self.host: Host | None = None
        self._jobs_without_permit = 0

    def share(self, sharing: Sharing, names: Mapping[SharedKind, str]) -> None:
        """Joins the lane to the credential and the host that its quota's other keys use."""
        self.shared = {kind: sharing.holds[name] for kind, name in names.items()}
        self.host = sharing.host(names["host"]) if "host" in names else None
        if self.lane.pace.resumed:
            self.lane.pace.resumed = False
            for hold in self.shared.values():
                hold.clear()

    def in_flight(self, running_jobs: int) -> int:
        """A running job with no permit is a call too: its lease expired, and was restored.

        Or it is a task that gave its permit back to make live calls, and is not counted twice.
        """
        carried = sum(row.jobs for row in self.permits.values())
        live = sum(not row.jobs for row in self.permits.values())
        self._jobs_without_permit = max(0, running_jobs - carried)
        return len(self.permits) + max(0, self._jobs_without_permit - live)

    @property
    def unexpired(self) -> int:
        """The calls in flight for a live caller, who cannot count on anyone to expire leases."""
        return sum(not row.jobs or row.expires_at >= self._tx.now for row in self.permits.values())

    @property
    def ledgers(self) -> list[tuple[Ledger, Policy]]:
        """Each ledger that the lane's calls are charged to, with its limits."""
        overall = [(self._overall, self.overall_policy)] if self._overall else []
        return [(self.lane.pace.ledger, self.lane.policy), *overall]

    def room(self, in_flight: int) -> int:
        """An upper bound on the calls that could start now."""
        now = self._tx.now
        unanswered, slots = self._set_streams_aside(in_flight)
        pace, policy = self._widened(self._spares)
        room = min(slots, pace.room(policy, unanswered, now))
        if overall := self._overall:
            room = min(room, overall.room(self.overall_policy, 0, now))
        return min(room, int(self._shared_opens_at <= now)) if self._shared_holds else room

    def forecast(self, costs: Sequence[Cost], in_flight: int, rng: Random) -> Forecast:
        """How many of these jobs may start now, and when the next could.

        They get the room that waiting live calls leave, and otherwise one turn in a few.
        """
        if (live := self.lane.live) is None or not costs:
            return self.admits(costs, in_flight, rng)
        now = self._tx.now
        live.forget_silent(now)
        live.note_waiting(now)
        ahead = [place.cost for place in live.waiting(now)]
        forecast = self._behind(ahead, costs, in_flight, rng)
        if not forecast.count and len(ahead) > live.before_job:
            forecast = self._behind(ahead[: live.before_job], costs[:1], in_flight, rng)
        if now < live.yields_until and self._in_series and (rate := self._rate):
            most = live.even_jobs(rate, now)
            forecast = Forecast(most, now + FOLLOW_S) if forecast.count > most else forecast
        if forecast.next_at is None and self._awaits_live_reply:  # Which no runner hears of.
            forecast = replace(forecast, next_at=now + FOLLOW_S)
        if forecast.count < len(costs) and not self._waits_for_tasks(costs[forecast.count], rng):
            live.job, live.job_asks_at = costs[forecast.count], forecast.next_at or now
        else:
            live.job = None
        return forecast

    @property
    def _in_series(self) -> bool:
        """Whether a live call is waiting or in flight, or has only just ended."""
        if self._tx.now < (self.lane.live_at or 0.0) + FOLLOW_S:
            return True
        waiting = self.lane.live and self.lane.live.waiting(self._tx.now)
        return bool(waiting) or any(map(self.is_live, self.permits))

    @property
    def _awaits_live_reply(self) -> bool:
        return any(map(self.is_live, self.permits.keys() - self._streams))

    @property
    def _rate(self) -> float | None:
        return self.lane.pace.rate(self.lane.policy)

    def _waits_for_tasks(self, cost: Cost, rng: Random) -> bool:
        """Whether a job cannot start until a task that makes live calls has ended.

        It then gets no place in line, where it would stand before the calls that it waits for.
        """
        if not self._jobs_without_permit:
            return False
        forecast = self.admits([cost], self._jobs_without_permit + len(self._streams), rng)
        return not forecast.count and forecast.next_at is None

    def _behind(
        self, ahead: list[Cost], costs: Sequence[Cost], in_flight: int, rng: Random
    ) -> Forecast:
        both = self.admits([*ahead, *costs], in_flight, rng)
        if both.count < len(ahead):
            return Forecast(0, both.next_at)
        return replace(both, count=both.count - len(ahead))

    def admits(
        self, costs: Sequence[Cost], in_flight: int, rng: Random, spares: int = 0
    ) -> Forecast:
        """How many of these calls the limits let start now, and when the next could.

        The last `spares` of them are spare permits.
        """
        now, pace, holds = self._tx.now, self.lane.pace, self._shared_holds
        pace.shared_hold = holds[0].shown if holds else None
        pace.shared_failed_at = holds[0].failed_at if holds else 0.0
        unanswered, slots = self._set_streams_aside(in_flight)
        pace, policy = self._widened(self._spares + spares)
        forecast = pace.forecast(policy, costs, unanswered, now)
        if forecast.count > slots:
            forecast = Forecast(slots)
        if ledger := self._overall:
            overall = ledger.forecast(self.overall_policy, costs, 0, now)
            tied = overall.count == forecast.count and overall.impossible
            forecast = overall if tied or overall.count < forecast.count else forecast
        if holds and forecast.count:
            # A hold that waits for `resume` is looked at now and then, since any lane can end it.
            opens_at = min(max(now, self._shared_opens_at), now + SLOWEST_PROBE_S)
            return Forecast(int(opens_at == now), opens_at + rng.uniform(0, holds[0].spread_s(now)))
        return forecast

    def _widened(self, spares: int) -> tuple[Pace, Policy]:
        """A view of the lane whose ramp has a slot more for each spare permit.

        Spares count against every limit, but add nothing to the load that the ramp bounds.
        """
        pace, policy = self.lane.pace, self.lane.policy
        if not spares or policy.concurrency:
            return pace, policy
        ramp, ceiling = replace(pace.ramp, size=pace.ramp.size + spares), pace.ramp.ceiling(policy)
        return replace(pace, ramp=ramp), replace(policy, concurrency=ceiling + spares)

    def _set_streams_aside(self, in_flight: int) -> tuple[int, int]:
        """Returns the calls whose replies are awaited, and how many more a cap allows at once.

        A stream has been answered, so only a cap counts it. Otherwise a lane that waits for every
        reply, as it does to test a limit, would stand still for as long as any stream is open.
        """
        pace = self.lane.pace
        if not self._streams or isinstance(pace.learned.estimate, LearnedCap):
            return in_flight, sys.maxsize
        caps = filter(None, (self.lane.policy.concurrency, pace.reported.concurrency))
        slots = min(caps, default=sys.maxsize) - in_flight
        return max(0, in_flight - len(self._streams)), max(0, slots)

    def acquire(
        self, costs: Sequence[Cost], in_flight: int, jobs: int = 1, spares: int = 0
    ) -> list[str]:
        """Spends a permit on each call that `forecast` allowed, and returns their tokens."""
        now, pace, overall = self._tx.now, self.lane.pace, self._overall
        if jobs and self.lane.live:
            self.lane.live.note_jobs(len(costs), self._rate)
        for hold in self._shared_holds:
            hold.spend(now, lane_failed=pace.has_failed)
        # Many keys make their first calls at once, so all of those are wary, unlike a lane's own.
        wary = not overall or overall.arrival_mode.is_quick
        granted = pace.spend(self.lane.policy, costs, in_flight, now, wary)
        if (others := self._spares) or spares:  # The lane learns from the calls truly in flight.
            most = in_flight + len(costs) - spares
            granted = [
                replace(p, in_flight=max(1, min(p.in_flight, most) - others)) for p in granted
            ]
        if overall:
            overall.book(self.overall_policy, granted)
        return self._changes.add(self.name, granted, jobs, self.host if jobs else None)

    def settle(self, report: Report) -> Permit | None:
        """Ends a call's permit, and returns it if the lane should `observe` the call."""
        result, pace = report.result, self.lane.pace
        if result.blameless and result != UNSTARTED:
            self.expire(report.token)
        elif report.token not in self.permits:
            # It has expired, but a refusal still says how long the lane has to wait.
            if result.reply.retry_after_s and result.reply.outcome is not Outcome.SUCCESS:
                until = min(report.answered_at, self._tx.now) + result.reply.retry_after_s
                pace.paused_until = max(pace.paused_until, until)
        elif result.blameless:
            self.refund(report.token, live=False)
        else:
            return self.take(report.token)
        return None

    def is_live(self, token: str) -> bool:
        return token in self.permits and not self.permits[token].jobs

    def refund(self, token: str, *, live: bool) -> None:
        """Takes back a live call's permit, or a job's, whose call was never started."""
        if self.is_live(token) == live and (permit := self.take(token)):
            self.lane.pace.refund(self.lane.policy, permit)
            if overall := self._overall:
                overall.refund(self.overall_policy, permit)

    def observe(self, seen: Observation) -> Verdict:
        """Learns from a call, and returns whose fault it was if it failed."""
        if overall := self._overall:
            overall.observe(self.overall_policy, seen)
        if self.host and seen.permit.at_host:
            self.host.observe(seen)
        pace = self.lane.pace
        verdict = pace.observe(self.lane.policy, seen)
        throttled = seen.reply.overloaded and pace.learned.overloads
        for kind, hold in self.shared.items():
            if not (verdict.blame is Blame.JOB or throttled) and hold.observe(
                kind, self.name, seen
            ):
                verdict = replace(verdict, blame=Blame.LANE)
        self.lane.note(seen, verdict, self._tx.now)
        return verdict

    def expire(self, token: str) -> Permit | None:
        """Gives up on hearing of a call. It may have been made, so its cost stays spent."""
        observed = token in self._streams
        if (permit := self.take(token)) and not observed:
            self.lane.pace.abandon(self.lane.policy, permit, self._tx.now)
            if overall := self._overall:
                overall.abandon(self.overall_policy, permit, self._tx.now)
        return permit

    def expire_orphans(self, running_jobs: int) -> None:
        """Expires the overdue permits that no running job's lease will take with it."""
        orphans = sum(row.jobs for row in self.permits.values()) > running_jobs
        for row in list(self.permits.values()):
            if (orphans or not row.jobs) and row.expires_at < self._tx.now:
                self.expire(row.token)

    def expire_live(self, kept: Collection[str]) -> None:
        """Expires the overdue permits of live calls, except those that are being renewed."""
        for row in list(self.permits.values()):
            if not row.jobs and row.expires_at < self._tx.now and row.token not in kept:
                self.expire(row.token)

    def take(self, token: str) -> Permit | None:
        """Ends a permit, and returns it if it was still in flight."""
        if (row := self.permits.pop(token, None)) is None:
            return None
        self._changes.drop(token)
        self._streams.discard(token)
        permit = decode_permit(row.permit)
        if self.host and self.host.name == row.host:
            self.host.end(permit.at)
            return permit
        return replace(permit, at_host=0)  # The lane may have a target on another host.

    @property
    def _streams(self) -> set[str]:
        return self.lane.live.streams if self.lane.live else set()

    @property
    def _spares(self) -> int:
        return self.lane.live.spares(self._tx.now) if self.lane.live else 0

    @property
    def _shared_holds(self) -> list[SharedHold]:
        return [each for each in self.shared.values() if each.hold]

    @property
    def _shared_opens_at(self) -> float:
        failed = self.lane.pace.has_failed
        return max(hold.opens_at(lane_failed=failed) for hold in self._shared_holds)
