"""The limiters that APIs commonly use, and which of them would have answered as an API did.

Every limiter has a meter, and refuses a call when the meter is at its capacity. So each accepted
call shows that the capacity is at least so much, and each refusal that it is at most so much. A
limiter matches a log of calls if some capacity is left between the two.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from paceline.pacing.learning.throttled_period import SMALL_LIMIT

Kind = Literal["window", "fixed window", "clock window", "counter", "clock counter", "bucket"]

PERIODS_S = (
    1,
    60,
    10,
    2,
    3,
    5,
    30,
    3600,
    15,
    4,
    20,
    300,
    900,
    120,
    600,
    45,
    1800,
    86400,
    6,
    8,
    12,
    7,
    9,
    90,
)
"""The commonest first."""
AMOUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15)
ROUND_AMOUNTS = (1, 2, 3, 5, 10)
RARITY: dict[Kind, float] = {
    "window": 0,
    "fixed window": 0.1,
    "clock window": 1,
    "bucket": 2,
    "counter": 2,
    "clock counter": 4,
}
OPTIMISM = 3
"""How much rarer a match may be for twice the rate, and still be preferred."""
CLOCK_ERROR_S = 0.03


class Calls(Struct, array_like=True):
    """Some calls that got the same answer, and reached the API between two times."""

    earliest: float
    latest: float
    accepted: bool
    count: int = 1


class Meter(NamedTuple):
    """How a limiter counts.

    A window counts the calls of the last period, or of the present one on the clock. A counter adds
    a fading share of the period before. A bucket loses `amount` calls per period.
    """

    kind: Kind
    period_s: float
    counts_refusals: bool = False
    amount: float = 0

    @property
    def is_plain(self) -> bool:
        return self.kind == "window" and not self.counts_refusals

    @property
    def is_counter(self) -> bool:
        return self.kind.endswith("counter")

    def least(self, log: Sequence[Calls], index: int) -> int:
        """The lowest that the meter can have read, once these accepted calls were counted."""
        last = log[index]
        sure = [
            (calls.earliest, calls.count)
            for calls in log[: index + 1]
            if calls.accepted or (self.counts_refusals and calls.latest < last.earliest)
        ]
        return self._read(sure, last.latest, log[0].earliest, -CLOCK_ERROR_S)

    def most(self, log: Sequence[Calls], call: Calls) -> int:
        """The highest that the meter can have read as a call came."""
        possible = [
            (min(calls.latest, call.earliest), max(0, calls.count - (calls is call)))
            for calls in log
            if calls.earliest <= call.latest and (calls.accepted or self.counts_refusals)
        ]
        return self._read(possible, call.earliest, log[0].latest, CLOCK_ERROR_S)

    def _read(
        self, calls: list[tuple[float, int]], now: float, first_at: float, lag_s: float
    ) -> int:
        """`lag_s` moves the calls later and `now` earlier, against the API's clock."""
        if self.kind == "window":
            return sum(count for at, count in calls if at > now - self.period_s)
        if self.kind == "fixed window":
            began_at, present = -math.inf, 0
            for at, count in calls:
                if at > began_at + self.period_s - CLOCK_ERROR_S:
                    began_at, present = at, 0
                present += count
            return present if now < began_at + self.period_s + max(0.0, lag_s) else 0
        if self.kind == "bucket":
            level = total = 0.0
            for at, count in reversed(calls):
                total += count
                level = max(level, total - (now - at) * self.amount / self.period_s)
            return math.ceil(level - 1e-9)
        origin = first_at if self.kind == "counter" else 0.0
        gone_s = max(0.0, now - lag_s - origin) % self.period_s
        began_at = now - lag_s - gone_s - lag_s if origin < now - self.period_s else -math.inf
        present = sum(count for at, count in calls if at >= began_at)
        if self.kind == "clock window":
            return present
        former = sum(count for at, count in calls if began_at - self.period_s <= at < began_at)
        return present + math.floor(former * (1 - gone_s / self.period_s))


class Match(NamedTuple):
    """A limiter that would have given every answer in a log."""

    meter: Meter
    capacity: int
    """The lowest that fits."""

    @property
    def rate(self) -> float:
        return (self.meter.amount or self.capacity) / self.meter.period_s

    @property
    def is_window(self) -> bool:
        """Whether it takes a whole burst once it reopens. The others take calls evenly."""
        return self.meter.kind.endswith("window") and self.capacity > 1

    @property
    def is_flimsy(self) -> bool:
        """Whether it is a counter or a clock for a single call, which fits almost any few stops."""
        return self.capacity == 1 and (self.meter.is_counter or self.meter.kind == "clock window")

    @property
    def rarity(self) -> float:
        """How unusual such a limiter is. 0 for a plain window of one second."""
        meter = self.meter
        rarity = (
            RARITY[meter.kind] + 3 * meter.counts_refusals + 0.4 * PERIODS_S.index(meter.period_s)
        )
        if meter.kind != "bucket":
            return rarity + 2 * (self.capacity == 1)
        # nginx's bucket holds one call more than its `burst`.
        depths = {1: 0.0, meter.amount + 1: 1.0, meter.amount: 0.0}
        return rarity + depths.get(self.capacity, 3.0) + 1.5 * (meter.amount not in ROUND_AMOUNTS)

    def opens_at(self, log: Sequence[Calls], now: float) -> float:
        """When it surely has room for a call."""
        closed_at, open_at = now, now + 2 * self.meter.period_s + 1
        for _ in range(24):
            at = (closed_at + open_at) / 2
            if self.meter.most(log, Calls(at, at, True)) < self.capacity:
                open_at = at
            else:
                closed_at = at
        return open_at


def matches(log: Sequence[Calls], meters: Sequence[Meter]) -> list[Match]:
    """The limiters that match a log, which is in order of time and has a refusal."""
    fitting = filter(None, (_match(meter, log) for meter in meters))
    # A large bucket's rate is no small whole number, and is soon measured.
    return [m for m in fitting if m.meter.kind != "bucket" or m.capacity < SMALL_LIMIT]


def fits_a_bucket(log: Sequence[Calls]) -> bool:
    """Whether a bucket matches that refills as fast as calls passed between the refusals."""
    refusals = [index for index, calls in enumerate(log) if not calls.accepted]
    between = log[refusals[0] : refusals[-1] + 1]
    passed = sum(calls.count for calls in between if calls.accepted)
    span_s = between[-1].latest - between[0].earliest
    amounts = (max(0.1, passed + error) for error in (0, 0.5, -0.5, 0.25, -0.25, 1, -1, 1.5))
    return any(_match(Meter("bucket", span_s, amount=amount), log) for amount in amounts)


def likeliest(found: Sequence[Match]) -> Match:
    """The match to go by: a common one, and a fast one, since a refusal soon corrects that."""
    most = 2 * min(found, key=lambda match: match.rarity).rate
    return min(found, key=lambda m: m.rarity - OPTIMISM * math.log2(min(most, m.rate)))


def _match(meter: Meter, log: Sequence[Calls]) -> Match | None:
    """Tries the newest calls first, since they are the likeliest to rule a limiter out."""
    refusals = (calls for calls in log if not calls.accepted)
    first = next(refusals, None)
    least, most = 1, meter.most(log, first) if first else sys.maxsize
    counted = sum(calls.count for calls in log if calls.accepted or meter.counts_refusals)
    for index, calls in reversed(list(enumerate(log))):
        if counted <= least or least > most:  # A meter never reads more than it has counted.
            break
        if calls.accepted:
            least = max(least, meter.least(log, index))
        counted -= calls.count * (calls.accepted or meter.counts_refusals)
    for calls in reversed(list(refusals)):
        if least > most:
            break
        most = min(most, meter.most(log, calls))
    return Match(meter, least) if least <= most else None


def _meters() -> Iterator[Meter]:
    for period_s in PERIODS_S:
        yield Meter("window", period_s)
        yield Meter("window", period_s, counts_refusals=True)
        yield Meter("fixed window", period_s)
        yield Meter("clock window", period_s)
        yield Meter("clock counter", period_s)
        yield Meter("counter", period_s)
        yield Meter("counter", period_s, counts_refusals=True)
    for period_s in PERIODS_S[:8]:
        yield from (Meter("bucket", period_s, amount=amount) for amount in AMOUNTS)


METERS = tuple(_meters())
