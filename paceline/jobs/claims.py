"""What passes between the store and whoever runs jobs: one exchange reports, renews and claims."""

from typing import Final

from msgspec import Struct

from paceline.replies.reply import Outcome, Reply


class Claim(Struct, frozen=True, gc=False):
    """Leave to make one call, at once."""

    job: int
    token: str
    id: str
    target: str
    key: str
    payload: bytes
    idempotency_key: str
    attempt: int
    due: str | None = None


class Result(Struct, frozen=True, omit_defaults=True, gc=False):
    reply: Reply
    status: int | None = None
    body: bytes = b""
    truncated: bool = False
    answered: bool = True
    outcome_lost: bool = False
    """The call may have taken effect, but no answer says so."""
    blameless: bool = False
    """The fault was on Paceline's side, so it says nothing about the job or the lane."""


INTERRUPTED: Final = Result(
    Reply(Outcome.RETRY, cause="interrupted by a shutdown"),
    answered=False,
    outcome_lost=True,
    blameless=True,
)


UNSTARTED: Final = Result(
    Reply(Outcome.RETRY, cause="not called, since its permit had gone stale"),
    answered=False,
    blameless=True,
)


class Report(Struct, frozen=True, gc=False):
    """Times are on the store's clock, rounded outwards."""

    job: int
    token: str
    result: Result
    sent_at: float
    answered_at: float


class ClaimRequest(Struct, frozen=True, omit_defaults=True):
    lane: str
    runner: str = ""
    reports: tuple[Report, ...] = ()
    renew: tuple[tuple[int, str], ...] = ()
    """The job and token of each call in flight whose lease should be extended."""
    slots: int = 0
    """How many more calls the runner can start."""


class ClaimResponse(Struct, frozen=True):
    now: float
    claims: tuple[Claim, ...] = ()
    wait_s: float | None = None
    """When to ask again, if no reply comes first. None when nothing waits."""
    stop: tuple[int, ...] = ()
    """Calls in flight that were cancelled, or whose lease has passed to someone else."""
