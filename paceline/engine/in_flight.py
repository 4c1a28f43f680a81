"""A call that a runner has been granted, with the times that bound it."""

from typing import Final, NamedTuple, Self

from paceline.base.timings import LEASE_S
from paceline.calls.action import Call
from paceline.engine.clock import Offset
from paceline.jobs.claims import Claim, Report, Result

_OVERDUE_GRACE_S: Final = 2.0
_PERMIT_KEEPS_S: Final = 2.0
_CREDENTIALS_WAIT_S: Final = 0.05
"""Short, because all the calls that wait for one token would then leave in the same instant."""


class InFlightCall(NamedTuple):
    """Times are monotonic."""

    lane: str
    call: Call
    granted_at: float
    start_by: float
    """After a stall the window may have moved on, or the job may be another runner's."""
    overdue_at: float
    offset: Offset

    @classmethod
    def granted(
        cls, lane: str, claim: Claim, timeout_s: float, asked_at: float, now: float, offset: Offset
    ) -> Self:
        start_by = min(now + _PERMIT_KEEPS_S, asked_at + LEASE_S)
        call = Call(claim, _CREDENTIALS_WAIT_S)
        return cls(lane, call, now, start_by, now + timeout_s + _OVERDUE_GRACE_S, offset)

    def report(self, result: Result, sent_at: float, answered_at: float) -> Report:
        claim = self.call.claim
        times = sent_at + self.offset.low, answered_at + self.offset.high
        return Report(claim.job, claim.token, result, *times)
