"""The transaction at the centre: a runner reports calls, renews leases and claims the next jobs.

A permit is spent here and nowhere else, under the lane's lock and just before the call.
"""

import secrets
from random import Random
from typing import Final

from msgspec import Struct
from sqlalchemy import Executable, bindparam, case, func, or_, select, update

from paceline.base.timings import MAX_PERMIT_WAIT_S, WAKE_UP_PATIENCE_S
from paceline.config.file import Config
from paceline.jobs import lifecycle
from paceline.jobs.claims import Claim, ClaimRequest, ClaimResponse
from paceline.jobs.lifecycle import READY, State
from paceline.pacing import Backlog, Cost
from paceline.pacing.hold import FEW_JOBS
from paceline.store.bulk import within_budget
from paceline.store.database import Transaction
from paceline.store.jobs.complete import Completer
from paceline.store.jobs.unit_of_work import (
    JOB_COLUMNS,
    SELECT_QUEUES,
    Queue,
    StoredJob,
    UnitOfWork,
    earliest,
)
from paceline.store.lanes.lane import Permits, as_json
from paceline.store.schema.jobs import jobs, queues
from paceline.store.scope import Scope

_POLL_S: Final = 0.5
_GATHER_S: Final = 0.05
"""Jobs that arrive while their lane is being served wait this long for company."""
_SMALL_BYTES: Final = 16_000
"""A larger payload is read only once its job is claimed."""

ACTIVE_QUEUES: Final = SELECT_QUEUES.where(
    queues.c.lane == bindparam("lane"),
    or_(queues.c.waiting > 0, queues.c.running > 0, queues.c.due_at.is_not(None)),
)
_IN_QUEUE: Final = jobs.c.queue_id == bindparam("queue")
_SIZE: Final = func.length(jobs.c.payload)
_JOBS: Final = select(
    *JOB_COLUMNS,
    *jobs.c["id", "target", "priority", "cost", "tokens", "due"],
    _SIZE,
    case((_SIZE <= _SMALL_BYTES, jobs.c.payload)),
)
_HEADS: Final = (
    _JOBS.where(_IN_QUEUE, jobs.c.wake_at == READY)
    .order_by(jobs.c.priority.desc(), jobs.c.queued_at, jobs.c.seq)
    .limit(bindparam("count"))
)
_UNTRIED: Final = _HEADS.where(jobs.c.strikes.is_(None))
_WAITING: Final = _IN_QUEUE, jobs.c.state == State.WAITING.value
_ENDS: Final = select(
    *(select(end(jobs.c.seq)).where(*_WAITING).scalar_subquery() for end in (func.min, func.max))
)
_BEFORE: Final = (
    # The sum keeps the planner to the index that is in `seq` order.
    _JOBS.where(*_WAITING, jobs.c.wake_at + 0 == READY, jobs.c.seq <= bindparam("seq"))
    .order_by(jobs.c.seq.desc())
    .limit(bindparam("count"))
)
_UNTRIED_BEFORE: Final = _BEFORE.where(jobs.c.strikes.is_(None))
_UNBLAMED_BEFORE: Final = _BEFORE.where(jobs.c.blamed.is_(None))
_UNBLAMED: Final = select(func.count()).select_from(
    select(jobs.c.seq)
    .where(jobs.c.queue_id.in_(bindparam("queues", expanding=True)), _WAITING[1])
    .where(jobs.c.blamed.is_(None))
    .limit(FEW_JOBS + 1)
    .subquery()
)
_RING_TIMERS: Final = (
    update(jobs)
    .where(_IN_QUEUE, jobs.c.wake_at > READY, jobs.c.wake_at <= bindparam("now"))
    .values(wake_at=READY)
)
_NEXT_TIMER: Final = select(func.min(jobs.c.wake_at)).where(_IN_QUEUE, jobs.c.wake_at > READY)
_PAYLOAD: Final = select(jobs.c.payload).where(jobs.c.seq == bindparam("seq"))


class Head(Struct, gc=False):
    """A job near the front of its line."""

    job: StoredJob
    id: str
    target: str
    priority: int
    units: float
    tokens: float
    due: str | None
    size: int
    payload: bytes | None

    @property
    def position(self) -> tuple[int, float, int]:
        return -self.priority, self.job.progress.queued_at, self.job.seq


def exchange(
    tx: Transaction, request: ClaimRequest, config: Config, scope: Scope, rng: Random
) -> ClaimResponse:
    with UnitOfWork(tx) as changes:
        if not (locked := changes.lock_lanes([request.lane])):
            return ClaimResponse(tx.now)
        active = changes.track(tx.execute(ACTIVE_QUEUES, {"lane": request.lane}))
        if not (known := [queue for queue in active if queue.target in scope.targets]):
            return ClaimResponse(tx.now, stop=tuple(job for job, _ in request.renew))
        permits = Permits(tx, locked[0], config.policies[config.targets[known[0].target].quota])
        settlement = Completer(changes, permits, known)
        settlement.settle(request.reports, config, rng)
        stop = settlement.renew(request.renew)
        claims, wait_s = _Claimer(changes, permits, active, config, scope).claim(request)
        permits.save()
        return ClaimResponse(tx.now, claims, wait_s, stop)


def _gathered_at(in_line: list[Head], wanted: int) -> float:
    """When a short line is worth claiming. Keeping up with a feed would take an exchange a job."""
    if not 0 < len(in_line) < wanted:
        return 0.0
    return min(head.job.progress.queued_at for head in in_line) + _GATHER_S


class _Claimer:
    def __init__(
        self,
        changes: UnitOfWork,
        permits: Permits,
        active: list[Queue],
        config: Config,
        scope: Scope,
    ) -> None:
        self._changes = changes
        self._tx = changes.tx
        self._permits = permits
        self._active = active
        self._mine = [queue for queue in active if scope.covers(queue)]
        self._config = config

    def claim(self, request: ClaimRequest) -> tuple[tuple[Claim, ...], float | None]:
        """Returns the claims, and how long until there may be more."""
        now = self._tx.now
        if self._permits.lane.paused:
            for queue in self._mine:
                queue.due_at = None
            return (), None
        in_flight = sum(queue.running for queue in self._active)
        wanted = min(request.slots, self._permits.room(in_flight)) + 1
        in_line = self._heads(wanted)
        gathered_at = _gathered_at(in_line, wanted) if request.reports else 0.0
        if now < gathered_at <= now + _GATHER_S:
            return (), self._plan(gathered_at, attended=request.slots > 0)
        if wanted > 1 and in_line:
            in_line = self._with_witnesses(in_line, wanted)
        heads = self._drop_barred(in_line)
        costs = [Cost(head.units, head.tokens) for head in heads]
        forecast = self._permits.forecast(costs, in_flight)
        count = min(forecast.count, request.slots, within_budget([head.size for head in heads]))
        claims = self._start(heads[:count], costs[:count], in_flight, request.runner)

        next_at = None
        if forecast.count > count or len(heads) < len(in_line) or count == wanted:
            next_at = now
        elif forecast.impossible:
            job = heads[count].job
            cause = "its cost can never fit the limit"
            self._changes.move(
                job, lifecycle.discard(job.progress, cause, forecast.impossible, now)
            )
            next_at = now
        elif count < len(heads):
            # With no time given, only a reply frees a permit, and it may go to another runner.
            next_at = forecast.next_at or now + _POLL_S

        return claims, self._plan(next_at, attended=forecast.count <= count and request.slots > 0)

    def _plan(self, next_at: float | None, attended: bool) -> float | None:
        """Sets when the queues need a turn, and returns how long the runner should wait.

        A runner that waits for the next permit itself needs no turn; one that is full needs help.
        """
        now = self._tx.now
        for queue in self._mine:
            queue.due_at = earliest(next_at, queue.timer_at) if queue.waiting else None
            if attended and queue.due_at is not None and queue.due_at <= now + MAX_PERMIT_WAIT_S:
                queue.due_at += WAKE_UP_PATIENCE_S
        ask_at = earliest(next_at, *(queue.timer_at for queue in self._mine))
        return None if ask_at is None else max(0.0, ask_at - now)

    def _heads(self, count: int) -> list[Head]:
        """The next jobs in line, over all the queues in scope."""
        now = self._tx.now
        heads: list[Head] = []
        for queue in self._mine:
            if queue.timer_at is not None and queue.timer_at <= now:
                self._tx.execute(_RING_TIMERS, {"queue": queue.id, "now": now})
                queue.timer_at = self._tx.execute(_NEXT_TIMER, {"queue": queue.id}).scalar()
            if queue.waiting:
                heads += self._read(_HEADS, queue=queue.id, count=count)
            else:
                queue.timer_at = None
        if len(self._mine) > 1:
            heads = sorted(heads, key=lambda head: head.position)[:count]
        return heads

    def _with_witnesses(self, heads: list[Head], count: int) -> list[Head]:
        """Puts jobs from elsewhere in the line first, where a stopped lane asks for them."""
        pace = self._permits.lane.pace
        if (position := pace.probe_position()) is None:
            return heads
        waiting = [queue for queue in self._mine if queue.waiting]
        queue = waiting[pace.serial % len(waiting)]
        found: list[Head] = []
        if position:
            first, last = self._tx.execute(_ENDS, {"queue": queue.id}).one()
            seq = round(first + position * (last - first))
            found = self._read(_UNTRIED_BEFORE, queue=queue.id, seq=seq, count=count)
        if not found:
            found = [h for q in waiting for h in self._read(_UNTRIED, queue=q.id, count=count)]
            found.sort(key=lambda head: head.position)
        if position:
            unblamed = self._tx.execute(_UNBLAMED, {"queues": [q.id for q in waiting]}).scalar_one()
            pace.note_backlog(Backlog(unblamed, bool(found)))
            found = found or self._read(_UNBLAMED_BEFORE, queue=queue.id, seq=seq, count=count)
        return list({head.job.seq: head for head in [*found, *heads]}.values())[:count]

    def _read(self, query: Executable, **parameters: int) -> list[Head]:
        rows = self._tx.execute(query, parameters).all()
        return [Head(StoredJob.from_row(row), *row[len(JOB_COLUMNS) :]) for row in rows]

    def _drop_barred(self, heads: list[Head]) -> list[Head]:
        for head in heads:
            job = head.job.progress
            if job.deadline_at or job.token or job.attempts:
                retries = self._config.targets[head.target].retries
                outage_at = self._permits.lane.pace.outage_at(self._tx.now)
                if ended := lifecycle.check_startable(job, retries, self._tx.now, outage_at):
                    self._changes.move(head.job, ended)
                elif job.attempts >= retries.attempts:
                    self._changes.move(head.job, lifecycle.refund_attempt(job, retries))
        return [head for head in heads if head.job.progress.finished_at is None]

    def _start(
        self, heads: list[Head], costs: list[Cost], in_flight: int, runner: str
    ) -> tuple[Claim, ...]:
        if not heads:
            return ()
        token, now, key = secrets.token_hex(8), self._tx.now, self._permits.lane.key
        claims = []
        for head, permit in zip(heads, self._permits.spend(costs, in_flight), strict=True):
            job = head.job
            after = lifecycle.start(job.progress, token, as_json(permit), runner, now)
            self._changes.move(job, after)
            claims.append(
                Claim(
                    job.seq,
                    token,
                    head.id,
                    head.target,
                    key,
                    head.payload or self._tx.execute(_PAYLOAD, {"seq": job.seq}).scalar_one(),
                    after.idempotency_key,
                    after.attempts + 1,
                    head.due,
                )
            )
        return tuple(claims)
