"""A job as it is submitted, and the checks that make it fit to record."""

import math
import re
from contextlib import suppress
from typing import Any, Final, Literal, NamedTuple

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from paceline.base.errors import InputError
from paceline.jobs import payloads
from paceline.jobs.rules import TargetRules
from paceline.pacing import Cost

MAX_NAME_LENGTH: Final = 500
MAX_PRIORITY: Final = 1_000_000
LATEST_TIME: Final = 7_258_118_400  # The year 2200. Later means milliseconds were given.
MISFIT: Final = "the payload does not fit the target"
UNKNOWN_TARGET: Final = "unknown target"
ID_REUSED: Final = "id reused with another payload"
REPLACED: Final = "replaced by a newer job"
_INSTANT: Final = re.compile(r"[0-9-]{10}T[0-9:.]{8,15}(Z|[+-][0-9:]{5,8})")
BYTES_PER_TOKEN: Final = 4
_OUTPUT_BUDGET_FIELDS: Final = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_decode_body = json.Decoder(float_hook=str).decode

Origin = Literal["generated", "named", "file"]
"""Where a job's id came from, which decides how long it must be remembered."""


class Submission(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Times are epoch seconds."""

    target: str
    payload: Raw
    id: str = ""
    key: str = ""
    cost: float = 1.0
    priority: int = 0
    run_at: float | None = None
    deadline_at: float | None = None
    order_key: str = ""
    due: str | None = None
    """A scheduled job's instant, for the `Paceline-Due` header."""
    origin: Origin = "named"
    replace_key: str = ""


class Arrival(NamedTuple):
    """How a bare message that names no id came."""

    fingerprint: str
    """Its publish time's `stamp`, then a hash of its content."""
    dead_lettered: bool

    @staticmethod
    def stamp(published_at: float) -> str:
        """To the millisecond, which is all that a forwarded copy keeps. Sorts by time."""
        return f"{round(published_at * 1e6) // 1000:013d}"


class Original(Struct, omit_defaults=True):
    """A job as it was submitted, less its payload. It is stored while the job has yet to join a
    line, so that a replay can prepare it as if it had just arrived.
    """

    submission: Submission
    submitted_at: float | None = None
    message_number: int = 0


class NewJob(Struct, gc=False):
    """A submission, completed from its target's settings."""

    submission: Submission
    digest: str
    quota: str
    key: str = ""
    order_key: str = ""
    cost: Cost = Cost()
    lifetime_s: float | None = None
    has_callback: bool = False
    refusal: tuple[str, str] | None = None
    """Cause and detail, for a job that is recorded straight as a dead letter."""
    arrival: Arrival | None = None
    submitted_at: float | None = None
    """Set if it came by way of Pub/Sub or an application's transaction, where it can be delayed."""
    message_number: int = 0
    """Its message's id, which orders the messages of one publish, since they share their time."""
    trace: str = ""
    """The trace context that it was submitted in."""

    @property
    def lane(self) -> str:
        return lane_name(self.quota, self.key)

    @property
    def queue(self) -> tuple[str, str]:
        return self.lane, self.submission.target

    @property
    def serial_key(self) -> str:
        """Shared by the jobs of a lane that run one at a time. Blank for most jobs."""
        replaces = self.submission.replace_key and not self.refusal
        return self.order_key or (f"\n{self.slot}" if replaces else "")

    @property
    def order_group(self) -> str | None:
        """What the store keeps of its lane and serial key. None if it has no such key."""
        key = self.serial_key
        return payloads.short_hash(f"{self.lane}\n{key}".encode()) if key else None

    def original(self, now: float) -> str:
        given = replace(self.submission, payload=Raw(b"null"))
        return json.encode(Original(given, self.submitted_at or now, self.message_number)).decode()

    def deadline_from(self, starts_at: float) -> float | None:
        return self.submission.deadline_at or (self.lifetime_s and starts_at + self.lifetime_s)

    @property
    def slot(self) -> str:
        """Shared by the jobs that replace each other."""
        names = *self.queue, self.order_key, self.submission.replace_key
        return payloads.short_hash("\n".join(names).encode())


def lane_name(quota: str, key: str) -> str:
    return f"{quota}/{key}" if key else quota


def split_lane(lane: str) -> tuple[str, str]:
    """Its quota and key. A quota's name has no slash."""
    quota, _, key = lane.partition("/")
    return quota, key


def prepare(job: Submission, target: TargetRules, payload: Any = payloads.MISSING) -> NewJob:
    """Raises InputError for a job that could never be sent. Pass `payload` if already decoded."""
    if payload is payloads.MISSING:
        payload = payloads.decode(job.payload)
    check_options(job)
    key = job.key or (payloads.text_field(payload, target.key) if target.key else "")
    order_key = job.order_key or target.order_key(payload)
    check_name("key", key)
    check_name("order key", order_key)
    job.target = target.name
    body = target.action.check(payload, key)
    return NewJob(
        job,
        payloads.digest(payload),
        target.quota,
        key,
        order_key,
        _cost(job, target, payload, body),
        target.deadline,
        bool(target.on_success or target.on_failure),
    )


def prepare_or_refuse(
    job: Submission, target: TargetRules, payload: Any = payloads.MISSING
) -> NewJob:
    """For a job with no submitter to raise an error to: one that does not fit is a dead letter."""
    try:
        return prepare(job, target, payload)
    except InputError as error:
        return misfit(job, target, error)


def misfit(job: Submission, target: TargetRules, error: InputError) -> NewJob:
    """A dead letter for a job that failed `prepare`."""
    return under_its_key(refused(job, MISFIT, str(error)), target)


def under_its_key(dead: NewJob, target: TargetRules) -> NewJob:
    """Gives a dead letter the key in its payload, so that it is erased with that key."""
    with suppress(InputError):
        dead.key = printable(key_of(dead.key, target, payloads.decode(dead.submission.payload)))
    return dead


def key_of(given: str, target: TargetRules | None, payload: Any) -> str:
    """The key that a job was given, or else the one in its payload. Blank if it has neither."""
    with suppress(InputError):
        return given or (payloads.text_field(payload, target.key) if target and target.key else "")
    return ""


def refused(job: Submission, cause: str, detail: str) -> NewJob:
    """A dead letter for a submission that failed `prepare`, with nothing unstorable left in it."""
    kept = Submission(printable(job.target), job.payload, printable(job.id), origin=job.origin)
    with suppress(InputError):
        check_options(job)
        kept = replace(job, target=kept.target)
    try:
        digest = payloads.digest(payloads.decode(job.payload))
    except InputError:
        digest = payloads.short_hash(bytes(job.payload))
    quota = kept.target.replace("/", "-") or "(unreadable)"
    return NewJob(kept, digest, quota, printable(job.key), refusal=(cause, printable(detail)))


def was_refused(cause: str | None, calls: int) -> bool:
    """Whether a job was `refused` on arrival, and so lacks its target's lane and settings."""
    return cause in (MISFIT, UNKNOWN_TARGET) and not calls


def under_own_id(job: NewJob) -> NewJob:
    """Makes a dead letter, with a new id, of a job whose id belongs to another payload or key."""
    given = job.submission
    suffix = f"~{payloads.digest(given.key)[:8]}" * bool(given.key) + f"~{job.digest}"
    renamed = replace(given, id=given.id[: MAX_NAME_LENGTH - 5 - len(suffix)] + suffix)
    clash = ID_REUSED, f"the id {given.id!r} belongs to an earlier job, with another payload or key"
    return replace(job, submission=renamed, refusal=job.refusal or clash)


def check_options(job: Submission) -> None:
    """Raises InputError for what is wrong with a job, whatever its payload and its target."""
    if not job.id:
        raise InputError("a job's id cannot be blank")
    check_name("id", job.id)
    for what, name in (
        ("key", job.key),
        ("order key", job.order_key),
        ("replace key", job.replace_key),
    ):
        if name:
            check_name(what, name)
    _check_cost(job.cost)
    if abs(job.priority) > MAX_PRIORITY:
        raise InputError(f"priority needs to be within ±{MAX_PRIORITY:,}; it is {job.priority}")
    for what, time in (("run time", job.run_at), ("deadline", job.deadline_at)):
        if time is not None and not 0 <= time <= LATEST_TIME:
            raise InputError(f"the {what} needs to be between 1970 and 2200; it is {time}")
    if job.due is not None and not _INSTANT.fullmatch(job.due):
        raise InputError(
            f"due needs to be an ISO 8601 time with its offset; it is {job.due[:40]!r}"
        )


def check_name(what: str, name: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"the {what} has {len(name):,} characters; the most is {MAX_NAME_LENGTH}")
    if not name.isprintable():
        raise InputError(f"the {what} {name!r} holds a line break or other hidden character")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:MAX_NAME_LENGTH])[
        :MAX_NAME_LENGTH
    ]


def _check_cost(units: float) -> None:
    if not (math.isfinite(units) and units > 0):
        raise InputError(f"cost needs to be a number above 0; it is {units}")


def _cost(job: Submission, target: TargetRules, payload: Any, body: bytes | None) -> Cost:
    """`body` is what a template sends in place of the payload."""
    weighed = job.cost != 1 or target.cost is not None
    units = _number_in(payload, target.cost) if target.cost and job.cost == 1 else job.cost
    if weighed:
        _check_cost(units)
        return Cost(units, units)
    tokens = len(body or job.payload) / BYTES_PER_TOKEN
    if isinstance(sent := _decode_body(body) if body else payload, dict):
        for name in _OUTPUT_BUDGET_FIELDS:
            if isinstance(budget := sent.get(name), int) and 0 < budget < 10**9:
                tokens += budget
    return Cost(units, tokens)


def _number_in(payload: Any, name: str) -> float:
    text = payloads.text_field(payload, name)
    try:
        return float(text)
    except ValueError:
        raise InputError(f"the field {name!r} needs a number; it is {text[:40]!r}") from None
