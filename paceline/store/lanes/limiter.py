"""Gives out permits. Every call needs one, and nothing else spends a quota.

A permit has a row from `acquire` until it is settled or expires, so the calls in flight can be
counted whatever they carry. All of this happens under the lanes' locks, except `renew`.
"""

import secrets
import sys
from collections.abc import Collection, Sequence
from random import Random
from typing import Any, Final, NamedTuple, cast

import msgspec
from msgspec.structs import replace
from sqlalchemy import Row, bindparam, or_, select, update

from paceline.base.timings import LEASE_S
from paceline.jobs.claims import UNSTARTED, Report
from paceline.jobs.rules import JobRules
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
from paceline.pacing.policy import QuotaPolicy
from paceline.pacing.shared_hold import SharedHold, SharedKind
from paceline.replies import Outcome
from paceline.store.bulk import BulkDelete, BulkInsert
from paceline.store.database import Transaction
from paceline.store.jobs.unit_of_work import SELECT_QUEUES, Queue, UnitOfWork
from paceline.store.lanes.lane import Lane, as_json, save_lanes
from paceline.store.lanes.live_line import FOLLOW_S
from paceline.store.lanes.overall import OverallLedgers
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import permits, queues, quotas, shared_holds
from paceline.store.together import Query, Rows

_ANY_LEDGER: Final = select(quotas.c.name).exists().label("any_ledger")
_ACTIVE_QUEUES: Final = Lookup(
    lambda among: SELECT_QUEUES.add_columns(_ANY_LEDGER).where(
        among(queues.c.lane, "lanes"),
        or_(queues.c.waiting > 0, queues.c.running > 0, queues.c.due_at.is_not(None)),
    )
)
"""The last column spares a statement that would find nothing."""
_PERMITS: Final = Lookup(
    lambda among: select(*permits.c["lane", "token", "jobs", "expires_at", "permit"]).where(
        among(permits.c.lane, "lanes")
    )
)
_ADD_PERMITS: Final = BulkInsert(permits, ("lane", "token", "jobs", "expires_at", "permit"))
_DROP_PERMITS: Final = BulkDelete(permits, "token")
_RENEWABLE: Final = select(permits.c.token).where(
    permits.c.token.in_(bindparam("tokens", expanding=True))
)
_RENEW: Final = (
    update(permits)
    .where(permits.c.token.in_(_RENEWABLE.with_for_update(skip_locked=True)))
    .values(expires_at=bindparam("until"))
)
_SHARED_HOLDS: Final = select(shared_holds).where(
    shared_holds.c.name.in_(bindparam("names", expanding=True))
)
_SAVE_HOLD: Final = update(shared_holds).where(shared_holds.c.name == bindparam("hold"))

decode_permit = msgspec.json.Decoder(Permit).decode
_decode_hold = msgspec.json.Decoder(SharedHold).decode


class _PermitRow(NamedTuple):
    lane: str
    token: str
    jobs: int
    """How many jobs the call carries. 0 for a live call."""
    expires_at: float
    permit: str


def renew(tx: Transaction, tokens: Collection[str]) -> None:
    """Takes no lane's lock. A permit that is locked is being settled, and is passed over."""
    tx.execute(_RENEW, {"tokens": list(tokens), "until": tx.now + LEASE_S})


def open_limiter(
    work: UnitOfWork,
    names: Collection[str],
    rules: JobRules,
    targets: Collection[str] | None = None,
    also: Sequence[Query] = (),
) -> tuple["Limiter", dict[str, list[Queue]], list[Rows]]:
    """Locks lanes, and returns their limiter with each lane's queues that have work.

    With `targets`, lanes that have no work for any of them are left out. The queries in `also` run
    under the locks, in the same round trip, and their rows are returned last.
    """
    own = _ACTIVE_QUEUES.query({"lanes": names}), _PERMITS.query({"lanes": names})
    locked, rows, in_flight, *others = work.lock_and_read(names, *own, *also)
    active: dict[str, list[Queue]] = {row.name: [] for row in locked}
    target_of = {}
    # A lane that was created just after the locks were taken is not locked, and is left alone.
    for queue in work.track(cast(Any, row[:-1]) for row in rows if row.lane in active):
        active[queue.lane].append(queue)
        if targets is None or queue.target in targets:
            target_of[queue.lane] = queue.paced_as
    wanted = [row for row in locked if targets is None or row.name in target_of]
    limiter = Limiter(work.tx, wanted, rules, target_of, in_flight, not rows or rows[0].any_ledger)
    for name, lane in limiter.lanes.items():
        lane.expire_orphans(sum(queue.running for queue in active[name]))
    return limiter, active, others


class Limiter:
    """The limits of some locked lanes, read and saved in a fixed number of statements."""

    def __init__(
        self,
        tx: Transaction,
        locked: Sequence[Row[*tuple[Any, ...]]],
        rules: JobRules,
        targets: dict[str, str],
        in_flight: Rows | None = None,
        any_ledger: bool = True,
    ) -> None:
        """`targets` names a target of each lane that has work, whose settings apply to it.

        The caller may have read, under the locks, the permits that are `in_flight`, or that no
        quota has an overall ledger.
        """
        self.tx = tx
        self.lanes = {
            row.name: LaneLimiter(self, row, rules.policy(targets.get(row.name, "")))
            for row in locked
        }
        policies = {each.lane.quota: each.overall_policy for each in self.lanes.values()}
        self.overall = OverallLedgers(tx, policies, any_ledger)
        self.added: list[_PermitRow] = []
        self.dropped: list[str] = []
        self._saved_holds = self._load_shared_holds(rules, targets)
        # Permits may have been renewed during the wait for a ledger's lock.
        if in_flight is None or self.overall.ledgers:
            in_flight = _PERMITS(tx, {"lanes": self.lanes})
        for row in map(_PermitRow._make, in_flight):
            if row.lane in self.lanes:
                self.lanes[row.lane].permits[row.token] = row

    def save(self) -> None:
        for name, (stored, hold) in self._saved_holds.items():
            if (state := as_json(hold)) != stored:
                # Without a lock, so two instances can each send the same probe.
                self.tx.insert_missing(shared_holds, [{"name": name, "state": state}])
                self.tx.execute(_SAVE_HOLD, {"hold": name, "state": state})
        self.overall.save()
        save_lanes(self.tx, [each.lane for each in self.lanes.values()])
        _DROP_PERMITS(self.tx, [(token,) for token in self.dropped])
        _ADD_PERMITS(self.tx, list(self.added))

    def _load_shared_holds(
        self, rules: JobRules, targets: dict[str, str]
    ) -> dict[str, tuple[str, SharedHold]]:
        keyed = [each for each in self.lanes.values() if each.lane.key and each.name in targets]
        shared = {each: rules.shared(targets[each.name]) for each in keyed}
        stored = {name: "{}" for names in shared.values() for name in names.values()}
        if stored:
            stored.update(self.tx.execute(_SHARED_HOLDS, {"names": list(stored)}).all())
        holds = {name: (state, _decode_hold(state)) for name, state in stored.items()}
        for each, names in shared.items():
            each.shared = {kind: holds[name][1] for kind, name in names.items()}
            if each.lane.pace.resumed:
                each.lane.pace.resumed = False
                for hold in each.shared.values():
                    hold.clear()
        return holds


class LaneLimiter:
    """One lane's part. A call needs room in the lane, its quota's overall limits and any hold."""

    def __init__(
        self, limiter: Limiter, row: Row[*tuple[Any, ...]], policies: QuotaPolicy | None
    ) -> None:
        self._limiter, self._tx = limiter, limiter.tx
        self.name: str = row.name
        self.lane = Lane(row, policies.per_key if policies else None)
        self.lane.pace.ledger.open_windows(self.lane.policy)
        self.overall_policy = (policies and policies.overall) or Policy()
        self.permits: dict[str, _PermitRow] = {}
        self.shared: dict[SharedKind, SharedHold] = {}
        self._jobs_without_permit = 0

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
        granted = pace.spend(self.lane.policy, costs, in_flight, now, not overall or overall.wary)
        if (others := self._spares) or spares:  # The lane learns from the calls truly in flight.
            most = in_flight + len(costs) - spares
            granted = [
                replace(p, in_flight=max(1, min(p.in_flight, most) - others)) for p in granted
            ]
        if overall:
            overall.book(self.overall_policy, granted)
        prefix = secrets.token_hex(8)
        rows = [
            _PermitRow(self.name, f"{prefix}{index:x}", jobs, now + LEASE_S, as_json(permit))
            for index, permit in enumerate(granted)
        ]
        self._limiter.added += rows
        return [row.token for row in rows]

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
        self._limiter.dropped.append(token)
        self._streams.discard(token)
        return decode_permit(row.permit)

    @property
    def _streams(self) -> set[str]:
        return self.lane.live.streams if self.lane.live else set()

    @property
    def _spares(self) -> int:
        return self.lane.live.spares(self._tx.now) if self.lane.live else 0

    @property
    def _overall(self) -> Ledger | None:
        return self._limiter.overall.ledgers.get(self.lane.quota)

    @property
    def _shared_holds(self) -> list[SharedHold]:
        return [each for each in self.shared.values() if each.hold]

    @property
    def _shared_opens_at(self) -> float:
        failed = self.lane.pace.has_failed
        return max(hold.opens_at(lane_failed=failed) for hold in self._shared_holds)
