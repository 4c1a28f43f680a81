"""How a reply continues a job: with another poll, with the next step, or with the next page.

A runner decides what comes next, and puts that in the call's result. The store saves it in the
transaction that records the call, so no crash can come between the two.
"""

from decimal import Decimal
from typing import Final, Self

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from paceline.pacing import Cost
from paceline.replies.pages.page import Page
from paceline.replies.polling import Poll

MAX_STEPS: Final = 20
NOT_CONFIGURED: Final = "is no longer a target; restore it, then replay"


class Step(Struct, frozen=True, omit_defaults=True):
    """Where a job stands, once that is anywhere but at its own target's request."""

    target: str | None = None
    """The target whose request comes next, if `then` has named one."""
    cost: Cost | None = None
    after: int | None = None
    """The number of the call whose reply this step sees as `response`."""
    poll: Poll | None = None
    """The step's request was accepted, and its next call is this poll."""
    accepted_by: int | None = None
    """The number of the call whose reply stands if the polls bring no better one."""
    then: str | None = None
    """The step that follows once the polls end."""
    root: int | None = None
    """The seq of the job that stands for the fetch which this job is part of."""
    page: Page | None = None
    rekeyed: bool = False
    """A step has taken the job's key from a field, so its lane may not show the submitted one."""
    home: int | None = None
    """The id of the queue that the job began in, once a step has taken it to another lane."""

    @property
    def polls_batch(self) -> bool:
        return self.poll is not None and self.poll.place is not None

    def stored(self) -> str | None:
        return None if self == FIRST else _encode(self).decode()


FIRST: Final = Step()
_encode = json.Encoder(decimal_format="number").encode
_decode = json.Decoder(Step, float_hook=Decimal).decode


def read_step(stored: str | None) -> Step:
    return _decode(stored) if stored else FIRST


class Handover(Struct, frozen=True):
    """The next step of a job, and the lane on which it waits."""

    target: str
    lane: str
    cost: Cost
    rekeys: bool = False


class PageRead(Struct, frozen=True, omit_defaults=True):
    """What a page has shown. Its result's body is a JSON array, with one record on each line."""

    next: Page | None = None
    fingerprint: str | None = None
    mark: str | int | None = None
    """Set by a list's last page."""
    inferred: str = ""
    names: bytes = b""
    harmless: int | None = None
    """For finding records that came twice. See replies/pages/names.py."""


class Sequel(Struct, frozen=True, omit_defaults=True):
    """What a call leads to, where its reply alone does not say."""

    poll: Poll | None = None
    wait_s: float = 0.0
    then: str | None = None
    """The step that a rule has chosen. Empty if a rule has said that none follows."""
    handover: Handover | None = None
    unconfirmed: str | None = None
    """Why there is no telling how the work that the API accepted has ended."""
    keeps_reply: bool = False
    """The last poll brought nothing, so the reply before the polls stands."""
    failure: str | None = None
    """Why the job is dead, although its call went well."""
    page: PageRead | None = None
    stranded: bool = False
    """The API has the work. A replay polls again, or else repeats the request with its old key."""

    @classmethod
    def cannot_hand_over(cls, step: str, why: str) -> Self:
        return cls(then=step, failure=f"its next step, {step}, {why}", stranded=True)


def for_job(sequel: Sequel, step: Step) -> Sequel:
    """Gives a poll's sequel what is one job's own: its next step, and its place in a batch."""
    poll = sequel.poll and replace(sequel.poll, place=step.poll and step.poll.place)
    return replace(sequel, poll=poll, then=step.then if sequel.then is None else sequel.then)


def step_payload(payload: bytes, response: bytes) -> bytes:
    """What a later step's templates see."""
    return b'{"input":%b,"response":%b}' % (payload, as_json(response))


def as_json(body: bytes | None) -> bytes:
    """A reply as JSON on one line: its own value if it has one, else its text."""
    if not body:
        return b"null"
    text = body.decode(errors="backslashreplace")
    try:
        return json.format(text, indent=-1).encode()
    except (DecodeError, RecursionError):
        return json.encode(text)
