"""The transaction at the centre: a runner reports finished calls and claims the next jobs.

It serves many lanes at once, in a number of statements that does not grow with them. A permit is
spent here and nowhere else, under its lane's lock and just before the call.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from random import Random
from typing import Final, NamedTuple

from msgspec.structs import replace

from paceline.base.timings import GATHER_S, MAX_PERMIT_WAIT_S, WAKE_UP_PATIENCE_S
from paceline.jobs import lifecycle
from paceline.jobs.claims import Claim, ClaimRequest, ClaimResponse, HostRoom
from paceline.jobs.rules import JobRules
from paceline.jobs.steps import NOT_CONFIGURED, read_step
from paceline.jobs.submission import was_refused
from paceline.pacing import Cost, Forecast
from paceline.pacing.shared_ramp import Host
from paceline.store import bulk
from paceline.store.fetches.roots import FetchGate
from paceline.store.jobs import line, poll_turns, steps
from paceline.store.jobs.complete import complete
from paceline.store.jobs.control import replay_if_fitting
from paceline.store.jobs.line import ReadyJob
from paceline.store.jobs.lookups import Lookups
from paceline.store.jobs.packing import MOST_JOBS, Load, Packer, split_to_fit
from paceline.store.jobs.spending import Spending
from paceline.store.jobs.unit_of_work import Queue, UnitOfWork, earliest
from paceline.store.lanes.lane_limiter import LaneLimiter
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction

_POLL_S: Final = 0.5
"""How soon to ask again when only a reply can free a permit. It may go to another runner."""


def claim(
    tx: Transaction,
    runner: str,
    requests: Sequence[ClaimRequest],
    slots: int,
    rules: JobRules,
    scope: Scope,
    rng: Random,
) -> list[ClaimResponse]:
    """Records the reports, then claims up to `slots` jobs in all. Answers each request in order.

    Lanes with no work for the scope's targets are left alone.
    """
    with UnitOfWork(tx) as work:
        reports = {request.lane: request.reports for request in requests}
        completed = complete(work, reports, rules, rng, scope.targets)
        limiter, spending, active, woken = completed
        claimers = [
            _Claimer(work, limiter.lanes[r.lane], spending, active[r.lane], r, scope, rules)
            for r in requests
            if r.lane in limiter.lanes
        ]
        _share_hosts(claimers, tx.now)
        _share_slots(claimers, slots)
        _share_packing(claimers)
        fronts = line.fronts(tx, [(q, each.depth) for each in claimers for q in each.queues])
        work.joined.clear()  # A job that joins a line from here on is in none of these fronts.
        spare_bytes = bulk.BUDGET_BYTES
        taken = []
        for claimer in claimers:
            taken.append(claimer.claim(fronts, spare_bytes, runner, rng))
            spare_bytes -= sum(each.size for each in taken[-1].claims)
        responses = {c.lane: c.respond(*each) for c, each in zip(claimers, taken, strict=True)}
        completed.save()
        answers = [responses.get(request.lane) or ClaimResponse(tx.now) for request in requests]
        if woken:
            answers[-1] = replace(answers[-1], woken=tuple(woken))
    if refused := [seq for claimer in claimers for seq in claimer.refused]:
        replay_if_fitting(tx, refused, rules.targets)
    return answers


def _share_hosts(claimers: Sequence["_Claimer"], now: float) -> None:
    """Divides the room in each host's shared ramp among the lanes that call it."""
    by_host: defaultdict[Host, list[_Claimer]] = defaultdict(list)
    for claimer in claimers:
        if claimer.host:
            by_host[claimer.host].append(claimer)
    for host, some in by_host.items():
        _share_slots(some, host.room(now))


def _share_slots(claimers: Sequence["_Claimer"], slots: int) -> None:
    """Gives each lane an equal share. What a small lane cannot use goes to the larger ones."""
    for done, claimer in enumerate(sorted(claimers, key=lambda claimer: claimer.need)):
        claimer.slots = min(claimer.slots, math.ceil(slots / (len(claimers) - done)))
        slots -= min(claimer.slots, claimer.need)


def _share_packing(claimers: Sequence["_Claimer"]) -> None:
    """Bounds the jobs that lanes with batches read. Each may start at least one batch."""
    packing = [claimer for claimer in claimers if claimer.batch_size]
    for claimer in packing:
        claimer.most_batches = max(1, MOST_JOBS // len(packing) // claimer.batch_size)


class _Taken(NamedTuple):
    claims: list[Claim]
    next_at: float | None
    """When the lane's next job could start."""
    left_some: bool = False
    """Its own limits allowed more calls than it had slots for."""


class _Claimer:
    """Claims the jobs of one locked lane."""

    def __init__(
        self,
        work: UnitOfWork,
        limiter: LaneLimiter,
        spending: Spending,
        active: list[Queue],
        request: ClaimRequest,
        scope: Scope,
        rules: JobRules,
    ) -> None:
        self._rules, self._spending = rules, spending
        self._work, self._limiter, self._now = work, limiter, work.tx.now
        self._reported = bool(request.reports)
        self.lane, self.slots, self.host = request.lane, request.slots, limiter.host
        self.queues = [queue for queue in active if scope.covers(queue)]
        if limiter.lane.paused:
            for queue in self.queues:
                queue.due_at = None
            self.queues = []
        waiting = sum(queue.waiting for queue in self.queues)
        self._in_flight = limiter.in_flight(sum(queue.running for queue in active))
        self._room = limiter.room(self._in_flight) if waiting else 0
        self._startable = min(self._room, waiting)
        sizes = (rules.batch_sizes.get(queue.target, 0) for queue in self.queues)
        self.batch_size, self.most_batches = max(sizes, default=0), self.slots
        self._fetches = FetchGate(work, rules.targets)
        self._packer = Packer(work, limiter, rules)
        self._lookups = Lookups(work, rules)
        self.refused: list[int] = []

    @property
    def need(self) -> int:
        """The most calls that it could start."""
        return min(self.slots, self._startable)

    @property
    def wanted(self) -> int:
        """How many calls to plan: one more than can start, to learn whether more are ready."""
        return min(self.slots, self._room) + 1

    @property
    def depth(self) -> int:
        """How many jobs to read."""
        if not self.batch_size:
            return self.wanted
        return min(self.wanted, self.most_batches) * self.batch_size

    def claim(
        self, fronts: dict[int, list[ReadyJob]], spare_bytes: int, runner: str, rng: Random
    ) -> _Taken:
        now, depth = self._now, self.depth
        if not (front := self._spending.affordable(self._in_order(fronts))[:depth]):
            return _Taken([], None)
        # Keeping up with a steady feed would otherwise take a transaction for each job.
        gathered_at = min(each.job.progress.queued_at for each in front) + GATHER_S
        if self._reported and len(front) < depth and now < gathered_at <= now + GATHER_S:
            return _Taken([], gathered_at)
        if self.wanted > 1:
            probes = line.witnesses(self._work.tx, self._limiter.lane.pace, self.queues, depth)
            front = list({each.job.seq: each for each in probes + front}.values())
            front = self._spending.affordable(front)[:depth]
        ready = list(filter(self._may_start, front))
        if blocked := self._work.blocked:  # A fetch further back may have replayed earlier jobs.
            ready = [each for each in ready if each.job.seq not in blocked]
        loads, forecast = self._plan(ready, front, rng)
        count = 0
        while count < min(forecast.count, self.slots) and spare_bytes > 0:
            spare_bytes -= loads[count].size
            count += 1
        claims = self._start(loads[:count], runner)

        next_at = None
        if forecast.count > count or len(ready) < len(front):
            next_at = now
        elif forecast.impossible:
            self._drop(loads[count], forecast.impossible)
            next_at = now
        elif count < len(loads):
            next_at = forecast.next_at or now + _POLL_S
        elif self._spending.refused_batch(self.queues):
            pass  # Only a reply or a larger budget can make room for it.
        elif len(front) == depth or any(each.job.progress.wake_at is not None for each in ready):
            next_at = now
        return _Taken(claims, next_at, left_some=forecast.count > count)

    def _in_order(self, fronts: dict[int, list[ReadyJob]]) -> list[ReadyJob]:
        """Merges the fronts of the lane's queues."""
        merged, tx = [], self._work.tx
        for queue in self.queues:
            front = poll_turns.past_polls(tx, queue, fronts[queue.id], self.depth, self.batch_size)
            merged += self._lookups.distinct(queue, front)
        merged.sort(key=ReadyJob.position)
        return poll_turns.take_turns(
            merged, self._limiter.lane.pace.serial, self._rules.batch_sizes
        )

    def _plan(
        self, ready: list[ReadyJob], front: list[ReadyJob], rng: Random
    ) -> tuple[list[Load], Forecast]:
        """Makes calls of the jobs, and says how many of those may start."""

        def forecast_of(costs: list[Cost]) -> Forecast:
            return self._limiter.forecast(costs, self._in_flight, rng)

        if not self.batch_size:
            loads = list(map(Load.single, ready))
            return loads, forecast_of([load.cost for load in loads])
        loads = self._packer.loads(ready, front, self.wanted, self._may_start)
        loads = self._spending.affordable_calls(loads)
        costs = [load.cost for load in loads]
        if (at := (forecast := forecast_of(costs)).count) < min(len(loads), self._room):
            parts = split_to_fit(
                loads[at], lambda cost: forecast_of([*costs[:at], cost]).count > at
            )
            loads = self._spending.affordable_calls([*loads[:at], *parts, *loads[at + 1 :]])
            forecast = forecast_of([load.cost for load in loads])
        return loads, forecast

    def _drop(self, load: Load, why: str) -> None:
        """Deals with a call whose cost can never fit a limit."""
        if len(load.jobs) > 1:
            self._packer.halve(load)
        else:
            job, cause = load.jobs[0].job, lifecycle.NEVER_FITS
            self._work.move(job, lifecycle.discard(job.progress, cause, why, self._now))

    def _may_start(self, ready: ReadyJob) -> bool:
        """Ends a job that does not fit, is past its deadline, out of attempts or held."""
        job, now = ready.job.progress, self._now
        if ready.job.seq in self._work.blocked:
            return False
        if job.step and (step := read_step(job.step).target) and step not in self._rules.targets:
            cause = f"its next step, {step}, {NOT_CONFIGURED}"
            self._work.move(ready.job, lifecycle.strand(job, cause, now))
            return False
        if job.cause and was_refused(job.cause, job.calls):
            self._work.move(ready.job, lifecycle.discard(job, job.cause, job.detail, now))
            self.refused.append(ready.job.seq)
            return False
        if job.deadline_at or job.token or job.attempts:
            retries = steps.retries_of(self._rules, ready.target, job)
            outage_at = self._limiter.lane.pace.outage_at(now)
            if ended := lifecycle.check_startable(job, retries, now, outage_at):
                self._work.move(ready.job, ended)
                return False
            if job.attempts >= retries.attempts and not job.polling:
                self._work.move(ready.job, lifecycle.refund_attempt(job, retries))
        return self._fetches.lets_call(ready.job, ready.target)

    def _start(self, loads: list[Load], runner: str) -> list[Claim]:
        tokens: list[str] = []
        for jobs, alike in groupby(loads, key=lambda load: len(load.jobs)):
            costs = [load.cost for load in alike]
            tokens += self._limiter.acquire(costs, self._in_flight + len(tokens), jobs)
        self._spending.reserve(load.jobs for load in loads)
        self._lookups.lead(load.jobs[0] for load in loads)
        claims, key = [], self._limiter.lane.key
        for load, token in zip(loads, tokens, strict=True):
            if load.caps:
                claims.append(self._packer.start(load, token, runner))
                continue
            [each] = load.jobs
            self._work.move(each.job, lifecycle.start(each.job.progress, token, runner, self._now))
            claims.append(each.claim(self._work.tx, token, key))
        return claims

    def respond(self, claims: list[Claim], next_at: float | None, left_some: bool) -> ClaimResponse:
        """Sets when the lane needs a wake-up, and tells the runner when to ask again.

        A runner with room waits for a permit that is near, so the wake-up is put off. If it had
        to leave jobs that could start, the lane is due at once, for another runner to take,
        unless the host has no room for any.
        """
        now, host = self._now, None
        runner_has_room = self.slots > 0 and not left_some
        if self.host:
            room, ramp = self.host.room(now), self._limiter.lane.pace.ramp
            host = HostRoom(self.host.name, room, left_some and not room, self.host.ramp.rank(ramp))
            if host.turned_away:
                next_at, runner_has_room, ramp.turned_away_at = now + _POLL_S, True, now
        joined = any(queue.id in self._work.joined for queue in self.queues)
        if joined or self._lookups.moved or (claims and self._lookups.held_back):
            next_at = now
        if self._spending.may_free_up(self.queues):
            next_at = earliest(next_at, now + _POLL_S)
        for queue in self.queues:
            queue.due_at = earliest(next_at, queue.timer_at) if queue.waiting else None
            if (
                runner_has_room
                and queue.due_at is not None
                and queue.due_at <= now + MAX_PERMIT_WAIT_S
            ):
                queue.due_at += WAKE_UP_PATIENCE_S
            queue.gathers_until = None
            if runner_has_room and (claims or next_at) and not queue.run:  # Files come in bulk.
                queue.gather(next_at or now, now)
        ask_at = earliest(next_at, *(queue.timer_at for queue in self.queues))
        wait_s, lane = None if ask_at is None else max(0.0, ask_at - now), self._limiter.lane
        ceiling = lane.pace.ramp.ceiling(lane.policy)
        return ClaimResponse(now, tuple(claims), wait_s, ceiling=ceiling, host=host)
