"""What an API's reply means, in terms that are the same for every API."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

Blocked = Literal["credentials", "credit"]
Unit = Literal["requests", "tokens", "concurrency"]


class Outcome(StrEnum):
    SUCCESS = "success"
    THROTTLED = "throttled"
    """Refused for pace or quota."""
    RETRY = "retry"
    """A passing fault that says nothing about the quota."""
    FAIL = "fail"
    """Sending it again unchanged will not help."""


class Quota(Struct, frozen=True, omit_defaults=True):
    """One budget that a reply reports. Times are seconds from the moment of the reply."""

    name: str
    """Tells this budget from the API's others, and is the same in each of its replies."""
    unit: Unit = "requests"
    limit: float | None = None
    remaining: float | None = None
    reset_s: float | None = None
    """When the budget is back, as stated."""
    rounding_s: float = 0.0
    """How far the true reset may lie from `reset_s`, given the precision of the headers."""
    reset_stamp: float | None = None
    """The reset on the API's own clock, if stated so. Equal stamps mean the same window."""
    window_s: float | None = None
    refills: bool = False
    """The budget comes back gradually, and `reset_s` is when it is full."""


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """The tokens that a call is billed for. No token is in two of these."""

    input: float = 0.0
    output: float = 0.0
    cache_read: float = 0.0
    cache_write: float = 0.0

    @property
    def total(self) -> float:
        return self.input + self.output + self.cache_read + self.cache_write


class Reply(Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    wait_s: float | None = None
    """The wait that the reply states: 0 while quota remains, None when it states nothing."""
    limit: float | None = None
    remaining: float | None = None
    """With `limit`, describes the spent quota that resets last, or else the tightest."""
    quotas: tuple[Quota, ...] = ()
    retry_after_s: float | None = None
    """The wait that a refusal states outright. Unlike one inferred from a reset, it is binding."""
    blocked: Blocked | None = None
    """The account is at fault and not the job, so other jobs would fail alike."""
    overloaded: bool = False
    """A 503 or 529, which may be a limiter or an outage."""
    crashed: bool = False
    """A 500, an exception or a failed command: the job itself may be the cause."""
    not_found: bool = False
    """A lookup found nothing. That is an answer about the job, never a sign of a broken lane."""
    outcome_lost: bool = False
    """A POST or PATCH got neither a success nor a definite refusal, so it may have taken effect."""
    tokens_used: float | None = None
    """What the call took of the lane's limits."""
    usage: Usage | None = None
    cause: str = ""
    """A few words on why it is not a success. Alike for alike failures, and free of job data."""
    then: str | None = None
    """The step that a rule names. Empty if it says that none follows."""
