"""What passes between the store and whoever runs jobs: claims, and reports of their calls."""

from collections.abc import Sequence
from typing import Final, Protocol

from msgspec import Raw, Struct, json

from paceline.jobs.steps import Sequel, Step
from paceline.replies.reply import Outcome, Reply

MAX_LANES: Final = 200
"""The most lanes that one claim serves, which bounds how long it holds their locks."""

_members = json.Decoder(dict[str, Raw]).decode


class Claim(Struct, frozen=True, gc=False):
    """A job that its runner must call at once. `token` names its lease and its permit."""

    job: int
    token: str
    id: str
    target: str
    key: str
    payload: bytes
    idempotency_key: str
    attempt: int
    due: str | None = None
    step: Step | None = None
    """Set after a job's first call has succeeded. `target` and `payload` are then the step's."""
    members: tuple["Claim", ...] = ()
    """The jobs of a batch. The claim then has the first one's names, and no payload of its own."""
    trace: str = ""
    """The trace context that the job was submitted in."""
    waited_s: float = 0.0
    """For a job with a trace, the time since it was recorded, or since its last reply."""

    @property
    def size(self) -> int:
        return sum(each.size for each in self.members) if self.members else len(self.payload)

    @property
    def is_later_step(self) -> bool:
        return bool(self.step and self.step.target)

    @property
    def input(self) -> bytes:
        """The job's own payload."""
        return bytes(_members(self.payload)["input"]) if self.is_later_step else self.payload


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
    sequel: Sequel | None = None
    items: tuple["Result", ...] = ()
    """One for each job of a batch, unless the call failed as a whole."""
    misfit: bool = False
    """The reply does not fit the target's settings, so the lane has to stop."""
    headers: dict[str, str] = {}
    """Those that may be stored, by lower-case name. A batch's items share the call's."""

    @property
    def size(self) -> int:
        return sum(len(each.body) for each in self.items) if self.items else len(self.body)


INTERRUPTED: Final = Result(
    Reply(Outcome.RETRY, cause="interrupted by a shutdown"),
    answered=False,
    outcome_lost=True,
    blameless=True,
)


UNSTARTED: Final = Result(
    Reply(Outcome.RETRY, cause="not called, since it could not start in time"),
    answered=False,
    blameless=True,
)


class Report(Struct, frozen=True, omit_defaults=True, gc=False):
    """Times are on the store's clock, rounded outwards."""

    job: int
    token: str
    result: Result
    sent_at: float
    answered_at: float
    members: tuple[int, ...] = ()
    """The jobs of a batch, in the order of the result's items."""

    @property
    def jobs(self) -> tuple[int, ...]:
        return self.members or (self.job,)


class ClaimRequest(Struct, frozen=True, omit_defaults=True):
    """One lane's part in a claim."""

    lane: str
    reports: tuple[Report, ...] = ()
    slots: int = 0
    """The most jobs to claim from this lane."""


class HostRoom(Struct, frozen=True):
    """How a claim left the ramp that a lane shares with the other keys that call its host."""

    name: str
    room: int
    turned_away: bool
    """The lane could have made another call, but for that ramp."""
    rank: float
    """Orders the lanes that wait for a turn, lowest first. See `SharedRamp.rank`."""


class ClaimResponse(Struct, frozen=True):
    now: float
    claims: tuple[Claim, ...] = ()
    wait_s: float | None = None
    """When to ask again, if no reply comes first. None when nothing waits."""
    stop: tuple[int, ...] = ()
    """In answer to a worker's renewal: the jobs whose calls should stop."""
    woken: tuple[str, ...] = ()
    """The lanes on which the reports have put work, such as a job's next step."""
    ceiling: int = 0
    """The most calls that the lane lets all runners together have in flight. 0 if not told."""
    host: HostRoom | None = None


Lease = tuple[int, str]
"""A claim's job and token."""


class JobSource(Protocol):
    """Where a runner gets its jobs: the store itself, or a service in front of it."""

    def claim(
        self, runner: str, requests: Sequence[ClaimRequest], slots: int
    ) -> Sequence[ClaimResponse]:
        """Records the reports, then claims up to `slots` jobs in all. Answers each request."""

    def renew(self, leases: Sequence[Lease], /) -> Sequence[Lease]:
        """Extends leases. Returns those that were cancelled, or have passed to another runner."""
