"""Turns the front of a lane's line into calls, where a target sends many jobs in one."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from paceline.jobs import batch_outcomes, lifecycle
from paceline.jobs.batches import Batch, Caps, Item, pack, read_batch, read_sizing
from paceline.jobs.claims import Claim
from paceline.jobs.rules import JobRules
from paceline.jobs.steps import read_step
from paceline.pacing import Cost
from paceline.pacing.policy import Limit
from paceline.pacing.reported import TOKEN_MARGIN
from paceline.store import bulk
from paceline.store.jobs import line
from paceline.store.jobs.line import ReadyJob
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.lanes.lane_limiter import LaneLimiter

MOST_JOBS: Final = 2000
"""About the most jobs that one claim packs, which bounds how long it holds its locks."""


class Load(Struct, gc=False):
    """The jobs that one call would carry."""

    jobs: list[ReadyJob]
    cost: Cost
    caps: Caps | None = None
    """Set if it is a batch, even of one job."""
    bound: bool = False

    @property
    def size(self) -> int:
        return sum(each.size for each in self.jobs) if self.caps else self.jobs[0].size

    @classmethod
    def single(cls, ready: ReadyJob) -> Self:
        return cls([ready], cost_of(ready))

    @classmethod
    def batch(cls, jobs: list[ReadyJob], caps: Caps, bound: bool = False) -> Self:
        """Its jobs are in the order of their submission, so that a repeat has the same body."""
        in_order = sorted(jobs, key=lambda ready: ready.job.seq)
        cost = Cost() if jobs[0].job.progress.polling else caps.cost_of(list(map(cost_of, jobs)))
        return cls(in_order, cost, caps, bound)


class _Binding(NamedTuple):
    """What the jobs that have to go in one call have in common."""

    batch: str
    queue_id: int
    target: str
    polling: bool

    @classmethod
    def of(cls, ready: ReadyJob) -> Self:
        job = ready.job.progress
        target = read_step(job.step).target or ready.target
        return cls(job.batch or "", ready.job.queue_id, target, job.polling)


def cost_of(ready: ReadyJob) -> Cost:
    """A poll is one plain call, whatever its request weighed."""
    step = read_step(ready.job.progress.step)
    return Cost() if step.poll else step.cost or Cost(ready.units, ready.tokens)


class Packer:
    """Packs the jobs of one locked lane. A batch has jobs of one queue, at one step."""

    def __init__(self, work: UnitOfWork, limiter: LaneLimiter, rules: JobRules) -> None:
        self._work, self._limiter, self._rules = work, limiter, rules
        self._held = limiter.lane.pace.hold is not None
        self._claims: dict[int, Claim] = {}

    def loads(
        self,
        ready: list[ReadyJob],
        front: Sequence[ReadyJob],
        most: int,
        may_start: Callable[[ReadyJob], bool],
    ) -> list[Load]:
        """Makes up to `most` calls of `ready`, which are the jobs of `front` that may start."""
        loads: list[Load] = []
        loose: dict[tuple[int, str], list[ReadyJob]] = {}
        bound: dict[_Binding, list[ReadyJob]] = {}
        for each in ready:
            job = each.job.progress
            step = read_step(job.step)
            target = step.target or each.target
            if (step.poll and not step.polls_batch) or target not in self._rules.batching:
                loads.append(Load.single(each))
            # A held lane probes with single jobs, except where that would cost a lost call its key.
            elif job.batch and (job.uncertain or step.poll or not self._held):
                bound.setdefault(_Binding.of(each), []).append(each)
            elif step.poll:  # It was replayed, and has left its batch.
                loads.append(Load.batch([each], self._rules.batching[target].caps, bound=True))
            else:
                loose.setdefault((each.job.queue_id, target), []).append(each)
        for (queue_id, target), jobs in loose.items():
            loads += self._fill(queue_id, target, jobs, most)
        first = dict(list(bound.items())[:most])
        short = [b.batch for b, jobs in first.items() if len(jobs) < read_batch(b.batch).size]
        seen = {each.job.seq for each in front}
        others = [each for each in line.bound(self._work.tx, short) if each.job.seq not in seen]
        for binding, jobs in first.items():
            rest = [other for other in others if _Binding.of(other) == binding]
            caps = self._rules.batching[binding.target].caps
            loads.append(Load.batch([*jobs, *filter(may_start, rest)], caps, bound=True))
        place = {each.job.seq: place for place, each in enumerate(ready)}
        loads.sort(key=lambda load: min(place.get(each.job.seq, len(place)) for each in load.jobs))
        return loads[:most]

    def start(self, load: Load, token: str, runner: str) -> Claim:
        """Starts a batch's jobs under one permit."""
        states = [each.job.progress for each in load.jobs]
        former = read_batch(states[0].batch) if load.bound and states[0].batch else None
        batch = Batch.of([job.idempotency_key for job in states])
        if former:
            batch = former if former.key == batch.key else replace(batch, half_of=former.half_of)
        members = tuple(map(self._claim_of, load.jobs))
        stored, now = batch.stored(), self._work.tx.now
        for each, job in zip(load.jobs, states, strict=True):
            self._work.move(each.job, lifecycle.start(job, token, runner, now, stored))
        whole = replace(members[0], token=token, idempotency_key=batch.key, payload=b"", due=None)
        return replace(whole, members=members)

    def halve(self, load: Load) -> None:
        """Parts a batch that can never fit a limit."""
        halves = batch_outcomes.halve([each.job.progress for each in load.jobs], "refused")
        for each, after in zip(load.jobs, halves, strict=True):
            self._work.move(each.job, after)

    def _claim_of(self, ready: ReadyJob) -> Claim:
        """The job as its caller will see it, still without a token."""
        if (claim := self._claims.get(ready.job.seq)) is None:
            claim = ready.claim(self._work.tx, "", self._limiter.lane.key)
            self._claims[ready.job.seq] = claim
        return claim

    def _fill(self, queue_id: int, target: str, jobs: list[ReadyJob], most: int) -> list[Load]:
        batching, queue = self._rules.batching[target], self._work.queue(queue_id)
        sizing, caps = read_sizing(queue.sizing), batching.caps.within(self._limits())
        caps = caps._replace(jobs=1 if self._held else sizing.size(caps.jobs))

        def weigh(ready: ReadyJob) -> tuple[Item, Cost]:
            return batching.weigh(self._claim_of(ready)), cost_of(ready)

        batches = pack(jobs, caps, weigh, most, spare_bytes=bulk.BUDGET_BYTES)
        loads = [Load.batch(batch.jobs, caps) for batch in batches]
        if not self._held and (batches[0].full or len(loads[0].jobs) > sizing.jobs):
            queue.sizing = replace(sizing, jobs=len(loads[0].jobs), cost=loads[0].cost).stored()
        return loads

    def _limits(self) -> list[Limit]:
        """Those that one call has to fit: the configured ones, and the API's on tokens."""
        lane = self._limiter.lane
        reported = lane.pace.reported
        scale = reported.token_scale * TOKEN_MARGIN
        gauges = [each for each in reported.gauges.values() if each.unit == "tokens"]
        told = [Limit(each.limit / scale, 1, "tokens") for each in gauges if each.limit]
        return [*lane.policy.limits, *self._limiter.overall_policy.limits, *told]


def split_to_fit(load: Load, fits: Callable[[Cost], bool]) -> list[Load]:
    """Where the quota counts items, parts off as many of a batch's jobs as it has room for."""
    if not (load.caps and load.caps.per_item) or load.bound:
        return [load]
    batch = partial(Load.batch, caps=load.caps)
    jobs = sorted(load.jobs, key=ReadyJob.position)
    count = bisect_left(range(1, len(jobs)), True, key=lambda n: not fits(batch(jobs[:n]).cost))
    return [batch(jobs[:count]), batch(jobs[count:])] if count else [load]
