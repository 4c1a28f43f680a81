"""What passes between the store and a process that makes live calls, which carry no job.

One exchange reports the calls that have ended and asks for the next permits. It holds costs, times
and what each reply meant, and never a URL, a header or a body.
"""

from typing import Annotated, Final

from msgspec import Meta, Struct

from paceline.pacing import Cost, Limit, Strikes, Verdict
from paceline.replies import Reply

MOST_WANTED: Final = 64
"""The most calls that one process has in a lane's line. It keeps any others in a line of its own.
"""
MOST_REPORTED: Final = 1000

Amount = Annotated[float, Meta(ge=0, le=1e15)]
Token = Annotated[str, Meta(max_length=64)]


class Want(Struct, frozen=True, omit_defaults=True):
    """A call that waits for a permit."""

    units: Amount = 1.0
    tokens: Amount = 1.0
    waited_s: Amount = 0.0

    @property
    def cost(self) -> Cost:
        return Cost(self.units, self.tokens)


class LiveReport(Struct, frozen=True, omit_defaults=True):
    """How a call ended. Times are on the store's clock."""

    token: Token
    reply: Reply | None = None
    """None if the outcome is unknown, as when the call was cancelled."""
    status: Annotated[int, Meta(ge=0, le=999)] | None = None
    """None with a reply is a network fault."""
    sent_at: Amount = 0.0
    answered_at: Amount = 0.0
    strikes: Strikes = {}
    """From the verdict on this call's previous try."""
    streaming: bool = False
    """Only the head of the reply has come. The call keeps its slot until a second report."""


class Unpermitted(Struct, omit_defaults=True):
    """Calls that were made at about one time, while the store was down."""

    age_s: Amount = 0.0
    calls: Annotated[int, Meta(ge=0, le=10**6)] = 0
    units: Amount = 0.0
    tokens: Amount = 0.0
    accepted: Annotated[int, Meta(ge=0, le=10**6)] = 0
    rejected: Annotated[int, Meta(ge=0, le=10**6)] = 0
    failed: Annotated[int, Meta(ge=0, le=10**6)] = 0


class PermitRequest(Struct, frozen=True, kw_only=True):
    quota: str
    key: str = ""
    caller: Token
    """Tells this process from the lane's other callers."""
    wants: Annotated[tuple[Want, ...], Meta(max_length=MOST_WANTED)] = ()
    """In order. They replace whatever the caller wanted before."""
    spares: Annotated[int, Meta(ge=0, le=MOST_WANTED)] = 0
    """More permits like the last of `wants`, for calls about to come, if the lane has plenty.

    Each may be used only in the place of a call that has ended.
    """
    reports: Annotated[tuple[LiveReport, ...], Meta(max_length=MOST_REPORTED)] = ()
    unused: tuple[Token, ...] = ()
    """Permits whose calls were never started."""
    renew: tuple[Token, ...] = ()
    """Permits whose calls are still going."""
    tasks: tuple[Token, ...] = ()
    """The permits of running tasks that take one for each call, and so do not need their own."""
    unpermitted: Annotated[tuple[Unpermitted, ...], Meta(max_length=MOST_REPORTED)] = ()
    unpermitted_serial: Annotated[int, Meta(ge=0, le=10**15)] = 0
    """Rises with each new `unpermitted`. One that is sent again keeps it, and counts only once."""
    leaving: bool = False


class Allowance(Struct, frozen=True):
    """One process's part of a configured limit, and of what remains of it."""

    limit: Limit
    left: float


class Share(Struct, frozen=True, omit_defaults=True):
    """How fast one process may go by itself, should the store not answer again."""

    per_s: float | None = None
    """Its part of the learned or reported pace. None if the API has shown no limit."""
    allowances: tuple[Allowance, ...] = ()
    concurrency: int | None = None
    closed_s: float = 0.0
    """How long the API is known to refuse calls."""


class PermitResponse(Struct, frozen=True, omit_defaults=True):
    now: float
    tokens: tuple[str, ...] = ()
    """Permits for the first of the wants, and then any spares."""
    ask_in_s: float = 0.0
    """When to ask again for the rest, which otherwise lose their places."""
    least_wait_s: float = 0.0
    """The first of the rest cannot start sooner than this."""
    retry_after_s: float = 0.0
    """When a call that gave up now could expect a permit."""
    impossible: str | None = None
    """Why the first of the rest can never start, if so."""
    stopped: str | None = None
    """Why the lane is held or paused, if it is."""
    contended: bool = False
    """Others are waiting, so reports should come at once."""
    verdicts: dict[str, Verdict] = {}
    """On the throttled calls, by token."""
    share: Share = Share()
