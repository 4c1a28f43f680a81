"""A call that a runner has claimed, and the clock readings that bound it."""

import math
from typing import Final, NamedTuple, Self

from paceline.base.timings import LEASE_S
from paceline.calls.action import Call
from paceline.jobs.claims import Claim, Report, Result

_OVERDUE_GRACE_S: Final = 2.0
_START_WITHIN_S: Final = LEASE_S / 5
"""A call that has not started this long after its claim gives its permit back."""
_CREDENTIALS_WAIT_S: Final = 0.05
"""Short, because all the calls that wait for one token would then leave in the same instant."""
_DRIFT: Final = 1e-3
"""The most that two clocks part in a second, even while one is being slewed."""


class ClockOffset(NamedTuple):
    """Converts this process's monotonic time to the store's clock, without asking the store.

    Add `low` and `high` to get the least and the most that the store's clock could show. One
    reading is as vague as its transaction was slow, so each new one narrows the earlier ones.
    """

    low: float = -math.inf
    high: float = math.inf
    at: float = 0.0

    def narrowed(self, clock: float, asked_at: float, now: float) -> Self:
        """Takes in that the store showed `clock` at some moment between `asked_at` and `now`."""
        drift = _DRIFT * abs(now - self.at)
        low, high = max(self.low - drift, clock - now), min(self.high + drift, clock - asked_at)
        stepped = low > high
        return type(self)(*((clock - now, clock - asked_at) if stepped else (low, high)), now)


class InFlightCall(NamedTuple):
    """A claimed job on its way to a result. Times are monotonic."""

    lane: str
    call: Call
    claimed_at: float
    start_by: float
    """After a stall the limit's window may have moved on, or the job may be another runner's."""
    overdue_at: float
    offset: ClockOffset

    @classmethod
    def claimed(
        cls, lane: str, claim: Claim, timeout_s: float, asked_at: float, offset: ClockOffset
    ) -> Self:
        now = offset.at
        start_by = min(now + _START_WITHIN_S, asked_at + LEASE_S)
        call = Call(claim, _CREDENTIALS_WAIT_S)
        return cls(lane, call, now, start_by, now + timeout_s + _OVERDUE_GRACE_S, offset)

    def report(self, result: Result, sent_at: float, answered_at: float) -> Report:
        claim = self.call.claim
        times = sent_at + self.offset.low, answered_at + self.offset.high
        members = tuple(each.job for each in claim.members) if claim.members else ()
        return Report(claim.job, claim.token, result, *times, members)
