"""Packs waiting jobs into batches: the jobs that one call carries.

A batch is formed when its permit arrives. Its jobs stay together afterwards only while they are
*bound*: after a lost reply, so that the same request can be repeated, or as one half of a batch
that was refused.
"""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Final, Generic, Literal, NamedTuple, Self, TypeVar

from msgspec import Struct, json
from msgspec.structs import replace

from paceline.jobs.throttle_search import ThrottleSearch
from paceline.pacing import Cost
from paceline.pacing.policy import Limit

MAX_SIZE: Final = 5000
_REMEMBERED: Final = 5
"""The share of bad jobs is averaged over about this many batches."""
_NEWS: Final = 0.05
"""The weight of the latest batch in a moving average."""

T = TypeVar("T")
Split = Literal["refused", "failing", "throttled"]


class Batch(Struct, frozen=True, omit_defaults=True):
    """What each of a batch's jobs records of it."""

    key: str
    """Its call's `Idempotency-Key`."""
    size: int
    half_of: Split | None = None
    """Set if it is a part of a larger batch, which was refused, kept failing or was throttled."""
    lost: bool = False
    """An earlier call with this key may have taken effect."""

    @classmethod
    def of(cls, keys: Sequence[str], half_of: Split | None = None) -> Self:
        """The same jobs' idempotency keys always give the same key, and no other jobs' do."""
        if len(keys) == 1:
            return cls(keys[0], 1, half_of)
        digits = hashlib.blake2b(" ".join(keys).encode(), digest_size=16).hexdigest()
        key = f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
        return cls(key, len(keys), half_of)

    def stored(self) -> str:
        return json.encode(self).decode()


read_batch = lru_cache(256)(json.Decoder(Batch).decode)


class Item(NamedTuple):
    """What a job adds to a batch."""

    bytes: int
    records: tuple[Hashable, ...] = ()
    """Names what it changes. No two items of a batch share a name."""


class Caps(NamedTuple):
    """The most that one batch may hold. A job that exceeds a cap by itself goes alone."""

    jobs: int
    bytes: float = math.inf
    units: float = math.inf
    tokens: float = math.inf
    per_item: bool = False
    """The API's quota counts items, and not calls."""

    def units_of(self, cost: Cost) -> float:
        """What a job adds to its call's cost. Nothing, unless it counts or has a cost set."""
        return cost.units if self.per_item or cost.units != 1 else 0.0

    def cost_of(self, costs: Sequence[Cost]) -> Cost:
        return Cost(sum(map(self.units_of, costs)) or 1.0, sum(cost.tokens for cost in costs))

    def within(self, limits: Iterable[Limit]) -> Self:
        """Lowered so that a batch fits each of the limits."""
        units, tokens = self.units, self.tokens
        for limit in limits:
            units = min(units, limit.amount) if limit.counts == "units" else units
            tokens = min(tokens, limit.amount) if limit.counts == "tokens" else tokens
        return self._replace(units=units, tokens=tokens)

    def calls_for(self, jobs: int, cost: Cost) -> tuple[int, Cost]:
        """About how many calls some jobs of this cost need, and the cost of each."""
        amounts = (self.units, self.units_of(cost)), (self.tokens, cost.tokens)
        size = max(1, int(min([self.jobs, jobs, *(most / each for most, each in amounts if each)])))
        return math.ceil(jobs / size), self.cost_of([cost] * size)


class Filling(Generic[T]):
    """A batch that jobs are being added to."""

    def __init__(self, caps: Caps) -> None:
        self.jobs: list[T] = []
        self.full = False
        self._caps = caps
        self._bytes = self._units = self._tokens = 0.0
        self._records: set[Hashable] = set()

    def add(self, job: T, item: Item, cost: Cost) -> bool:
        """Returns whether the job was taken. One that is too large leaves the batch full."""
        caps = self._caps
        if self.full or not self._records.isdisjoint(item.records):
            return False
        size, tokens = self._bytes + item.bytes, self._tokens + cost.tokens
        units = self._units + caps.units_of(cost)
        if self.jobs and (size > caps.bytes or units > caps.units or tokens > caps.tokens):
            self.full = True
            return False
        self.jobs.append(job)
        self._bytes, self._units, self._tokens = size, units, tokens
        self._records.update(item.records)
        self.full = len(self.jobs) >= caps.jobs
        return True


def pack(
    jobs: Iterable[T],
    caps: Caps,
    weigh: Callable[[T], tuple[Item, Cost]],
    most: int,
    spare_bytes: float = math.inf,
) -> list[Filling[T]]:
    """Fills up to `most` batches in the order of the line. Each job takes the first with room.

    It stops early once the jobs that it has looked at exceed `spare_bytes` by a whole batch.
    """
    batches: list[Filling[T]] = []
    with_room: list[Filling[T]] = []
    for job in jobs:
        if (len(batches) == most and not with_room) or spare_bytes <= -caps.bytes:
            break
        item, cost = weigh(job)
        spare_bytes -= item.bytes
        if not any(batch.add(job, item, cost) for batch in with_room) and len(batches) < most:
            batches.append(Filling(caps))
            batches[-1].add(job, item, cost)
            with_room.append(batches[-1])
        with_room = [batch for batch in with_room if not batch.full]
    return batches


class Sizing(Struct, frozen=True, omit_defaults=True):
    """What a queue has learned about the size of its batches.

    Halving finds bad jobs in the fewest calls when half of all new batches have one. If a share p
    of the jobs is bad, that is at a size of ln 2 / p.
    """

    bad_share: float = 0.0
    """Of recent jobs, the share that would have had their whole batch refused."""
    jobs: int = 1
    """How many jobs its latest full batch had, for estimating how long a backlog will take."""
    cost: Cost = Cost()
    """That batch's cost."""
    halves: float = 0.0
    """The calls that halving has lately added to each new batch."""
    search: ThrottleSearch = ThrottleSearch()

    def size(self, most: int) -> int:
        return max(1, int(min(most, math.log(2) / (self.bad_share or 1e-9))))

    def after_jobs(self, count: int, most: int, *, bad: bool) -> Self:
        """Learns from jobs that the API took, or refused on their own."""
        kept = (1 - 1 / (_REMEMBERED * max(4, self.size(most)))) ** count
        return replace(self, bad_share=round(kept * self.bad_share + (1 - kept) * bad, 7))

    def after_call(self, batch: Batch) -> Self:
        halves = self.halves + _NEWS if batch.half_of else self.halves * (1 - _NEWS)
        return replace(self, halves=round(halves, 4))

    def calls_for(self, jobs: int) -> int:
        return math.ceil(jobs / self.jobs * (1 + self.halves))

    def stored(self) -> str:
        return json.encode(self).decode()


def read_sizing(stored: str | None) -> Sizing:
    return json.decode(stored, type=Sizing) if stored else Sizing()
