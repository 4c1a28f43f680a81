"""The values that pass between a `Pace` and the code that makes the calls."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from msgspec import Struct

from paceline.pacing.policy import ONE_CALL, Cost
from paceline.replies.reply import Outcome, Reply

ON_REPLY = math.inf
"""What `opens_at` returns when waiting will not help, and only a reply can. Never stored."""


class Permit(Struct, frozen=True, array_like=True):
    """The right to make one call. It travels with the call and comes back in its `Observation`."""

    at: float
    cost: Cost = ONE_CALL
    serial: int = 0
    """Counts the lane's permits, from 1."""
    in_flight: int = 1
    """Calls in flight, this one included."""
    tokens_so_far: float = 0.0
    """The estimated tokens of all the lane's permits, up to and including this one."""
    wary: bool = False
    """Limits assume the latest possible arrival for this call until it is answered. Set for APIs
    that are usually quick; see `window.ArrivalMode`."""
    at_host: int = 0
    """Calls in flight to its host over all keys, once it had left. 0 if it shares no ramp."""


class Strike(Struct, frozen=True, array_like=True):
    """A job's record of one kind of failure, which `blame.py` weighs."""

    serial: int
    """The permit of the first call that failed this way."""
    last_serial: int
    """The lane's latest permit when the job last failed. A higher serial was sent after that."""
    at: float
    """When it first failed this way."""
    repeats: int = 0
    """How often it has done so again while other jobs worked."""
    blamed: bool = False


Strikes = dict[str, Strike]
"""A job's strikes, by `blame.failure_kind`."""

Room = Literal["none", "little", "plenty"]
"""How much the learned limit had to spare for a call."""


class Backlog(Struct, frozen=True, array_like=True):
    """What the store found when it searched the line for a witness."""

    waiting: int = 0
    """How many jobs wait, not counting those that are already blamed."""
    untried: bool = True
    """The witness has never failed. False means that no such job was left."""


class Observation(Struct, frozen=True):
    """How one call ended."""

    permit: Permit
    reply: Reply
    sent_at: float
    """The call left no sooner than this."""
    answered_at: float
    """The reply, or the error, came no later than this."""
    answered: bool = True
    """False for a network fault."""
    job: int = 0
    faults: int = 0
    """The job's earlier faults, even those blamed on the lane. Throttles are not faults."""
    strikes: Strikes = {}
    target: str = ""
    status: int | None = None
    costly: bool = False
    """The call may have taken effect, and its job will not be repeated unless a person says so."""
    pooled: bool = False
    """It is one answer for many jobs, from an API that has taken others. Any one may be why."""

    @property
    def latency_s(self) -> float:
        return max(0.0, self.answered_at - self.sent_at)

    @property
    def passed_the_limiter(self) -> bool:
        """Whether the call reached the application, and so counts against the API's limit."""
        answered = self.reply.outcome in (Outcome.SUCCESS, Outcome.FAIL) and not self.reply.blocked
        return answered or (self.answered and self.status in (500, 504))

    @property
    def given_up(self) -> bool:
        """Whether a gateway or this side stopped waiting for the reply, or the network failed."""
        return self.status == 504 or not self.answered


class Forecast(Struct, frozen=True):
    """Which waiting jobs may start now, and when the next one could."""

    count: int
    """How many of the waiting jobs, from the front, may start now."""
    next_at: float | None = None
    """When the first of the rest could start. None if it needs a reply, or there is no rest."""
    impossible: str | None = None
    """Why the first of the rest can never start, if so."""


class Demand(NamedTuple):
    """The sum of some calls that would start together. Fields are named as in `Limit.counts`."""

    requests: int
    units: float
    tokens: float


def count_open(most: int, now: float, start_of: Callable[[int], float]) -> int:
    """How many of `most` calls may start now, given when the call at each index could.

    A paced lane can seldom start more than one, so the first two are asked before any search.
    """
    for index in range(min(2, most)):
        if start_of(index) > now:
            return index
    return bisect_right(range(most), now, lo=min(2, max(0, most)), key=start_of)


def forecast_queue(
    costs: Sequence[Cost],
    now: float,
    opens_at: Callable[[Demand], float],
    impossible: Callable[[Cost], str | None],
) -> Forecast:
    """Find the longest front of a queue for which `opens_at` gives a time not after `now`."""
    units = list(accumulate(cost.units for cost in costs))
    tokens = list(accumulate(cost.tokens for cost in costs))

    def start_of(index: int) -> float:
        return opens_at(Demand(index + 1, units[index], tokens[index]))

    count = count_open(len(costs), now, start_of)
    for index, cost in enumerate(costs[: count + 1]):
        if (index == 0 or cost != costs[index - 1]) and (reason := impossible(cost)):
            return Forecast(index, None, reason)
    if count == len(costs):
        return Forecast(count)
    next_at = start_of(count)
    return Forecast(count, None if next_at == ON_REPLY else next_at)
