"""Follows work that an API has accepted with a 202: where to poll, and what each poll says."""

import re
from typing import Any, Final, Literal
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from paceline.base.tables import Duration, Seconds, Text, Texts
from paceline.replies.hidden_failures import states_error
from paceline.replies.reply import Outcome, Reply
from paceline.replies.sources import Answer, is_source

_FIRST_GAP_S: Final = 0.5
_LONGEST_GAP_S: Final = 30.0
_LEAST_GAP_S: Final = 0.05
_OPERATION_HEADERS: Final = ("header:Operation-Location", "header:Azure-AsyncOperation")
_LOCATION: Final = "header:Location"
_LATE: Final = "the work had not ended by the poll's timeout"
_FIELD: Final = re.compile(r"\{response\.([^{}]+)\}")
_DONE: Final = frozenset(
    {"succeeded", "success", "successful", "completed", "complete", "done", "finished"}
)
_FAILED: Final = frozenset(
    {"failed", "failure", "error", "errored", "canceled", "cancelled", "aborted", "timedout"}
    | {"timeout", "expired", "rejected", "declined", "denied"}
)
_RUNNING: Final = frozenset(
    {"running", "pending", "queued", "inprogress", "processing", "notstarted", "started"}
    | {"accepted", "submitted", "waiting", "scheduled", "retry", "retrying", "deferred"}
    | {"enqueued", "inqueue", "starting", "executing", "working"}
)
_HALTED: Final = re.compile(r"revoked|stopped|terminated|killed|crashed|.+(failed|failure)")
"""Failures of an operation. At a location they may be the state of what the work has made."""
_FLAWED: Final = re.compile(
    r"partial(ly)?(succe|complete|fail).*|(succe|complete|finished|done).*(error|failure)s?"
)
"""States in which work has ended, and only some of it has succeeded."""
_DOUBTFUL: Final = re.compile(r"ing$|progress|queue|retry|partial|fail|error")
"""Other states that suggest unfinished or flawed work. Such a reply is no result."""
_PROGRESS: Final = re.compile(
    r"(job|task|operation)?(status|state|phase|progress)|percent(complete|done)"
)
"""The names of fields that tell how work is going."""
_STATE_NAMES: Final = tuple(
    of + name for of in ("", "job", "task", "operation") for name in ("status", "state")
)
_WRAPPERS: Final = ("data", "attributes", "job", "task", "operation", "jobstatus")
_VERDICTS: Final = ("conclusion", "outcome", "result")


class PollSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A target's `poll` table."""

    url: Text | None = None
    """Where the 202 has the URL to poll, or a path such as `/jobs/{response.id}`."""
    status: Text | None = None
    """Where a poll's reply has the state of the work."""
    done: Texts = ()
    failed: Texts = ()
    every: Duration | None = None
    timeout: Duration = Seconds(3600)

    def __post_init__(self) -> None:
        for name, source in (("url", self.url), ("status", self.status)):
            if source and not is_source(source):
                raise ValueError(f"{name} needs a path or header:NAME; it is {source!r}")


class Poll(Struct, frozen=True, omit_defaults=True):
    """Work that is being polled. Its URLs are paths on the target's origin."""

    path: str
    started_at: float
    kind: Literal["operation", "location", "result"]
    """An operation states how the work is going. A location answers 202 until it is the result."""
    result: str | None = None
    """Where the result of an operation will be."""
    due_at: float = 0.0
    see_other: bool = False
    """A 303 has led to its path, which is how an API points at what the work has made."""
    place: tuple[int, int] | None = None
    """If the work is a whole batch, the job's place in it and the batch's size."""


class Polled(Struct, frozen=True):
    state: Literal[
        "running", "done", "failed", "unconfirmed", "unrecognised", "done without result"
    ]
    """An unrecognised reply may be the result itself, but nothing shows that it is."""
    poll: Poll | None = None
    """The next poll, while the work is running."""
    wait_s: float = 0.0
    why: str = ""


def start(
    settings: PollSettings, answer: Answer, method: str, retry_after_s: float | None, now: float
) -> Polled:
    """Reads a 202."""
    sources = (settings.url,) if settings.url else (*_OPERATION_HEADERS, _LOCATION)
    found = ((source, _link(answer, source)) for source in sources)
    source, link = next((pair for pair in found if pair[1]), ("", None))
    if link is None:
        where = f"nothing at {settings.url}" if settings.url else "no URL"
        return Polled("unconfirmed", why=f"the 202 has {where} to poll")
    if (path := answer.on_origin(link)) is None:
        return Polled("unconfirmed", why="the URL to poll is on another origin")
    poll = Poll(path, now, "location")
    if source in _OPERATION_HEADERS:
        results = {"PUT": answer.url, "PATCH": answer.url, "POST": _link(answer, _LOCATION)}
        result = (link := results.get(method)) and answer.on_origin(link)
        poll = Poll(path, now, "operation", result if result != path else None)
    return _again(settings, poll, retry_after_s, now)


def advance(
    settings: PollSettings,
    poll: Poll,
    answer: Answer | None,
    reply: Reply,
    retry_after_s: float | None,
    now: float,
) -> Polled:
    """Reads the reply to a poll. `answer` is None if no whole reply came."""
    passing = reply.outcome in (Outcome.RETRY, Outcome.THROTTLED) and not reply.blocked
    if answer is None or answer.status >= 300 or reply.blocked:
        if passing:
            return _again(settings, poll, retry_after_s, now)
        if answer and not reply.blocked and (polled := _read_refusal(settings, poll, answer)):
            return polled if now < poll.started_at + settings.timeout else _given_up(poll, _LATE)
        return _given_up(poll, f"the poll was refused: {reply.cause}")
    if poll.kind == "result":
        return _again(settings, poll, retry_after_s, now) if passing else Polled("done")
    state = _state(settings, answer)
    done = state in _words(settings.done, _DONE)
    if state in _words(settings.failed, _FAILED):
        return _ended_as(state)
    if not settings.done and (ended := _read_bad_end(settings, poll, answer, state)):
        return ended
    states_progress = poll.kind == "operation" or settings.status or settings.done
    if not done and (
        answer.status == 202 or passing or state in _RUNNING or (state and states_progress)
    ):
        if poll.kind == "location" and (link := _link(answer, _LOCATION)):
            poll = replace(poll, path=answer.on_origin(link) or poll.path)
        poll = replace(poll, see_other=False)
        return _again(settings, poll, retry_after_s, now)
    if reply.outcome is Outcome.FAIL:
        return Polled("failed", why=f"the accepted work failed: {reply.cause}")
    if not done and states_progress:
        return _given_up(poll, f"the poll's reply has nothing at {settings.status or 'status'}")
    if not done and _DOUBTFUL.search(state):
        return _given_up(poll, _unknown(state))
    if not done and answer.document is None and "html" in answer.headers.get("content-type", ""):
        return _given_up(poll, "the poll's reply is a web page")
    link = _link(answer, "resourceLocation")
    if result := (link and answer.on_origin(link)) or poll.result:
        return Polled("running", Poll(result, poll.started_at, "result"))
    if done or _is_result(poll, answer, state):
        return Polled("done")
    return Polled("unrecognised", why=_unknown(state))


def _read_bad_end(settings: PollSettings, poll: Poll, answer: Answer, state: str) -> Polled | None:
    """Reads the ends that are neither a plain success nor a plain failure."""
    if _FLAWED.fullmatch(state):
        return Polled("unrecognised", why=_unknown(state))
    if poll.kind == "operation" and not settings.failed and _HALTED.fullmatch(state):
        return _ended_as(state)
    if state not in _DONE or settings.status or poll.see_other:
        return None
    work = _work_in(answer.document)
    verdicts = (_word(work[name]) for name in _VERDICTS if isinstance(work.get(name), str))
    if verdict := next(filter(_FAILED.__contains__, verdicts), None):
        return _ended_as(verdict)
    if states_error(work.get("error")):
        return Polled("failed", why="the accepted work ended with an error")
    return None


def _ended_as(state: str) -> Polled:
    return Polled("failed", why=f"the accepted work ended as {state}")


def _is_result(poll: Poll, answer: Answer, state: str) -> bool:
    """Whether a location's success, which has no known state, is what the work has made."""
    if answer.status == 201 or poll.see_other:
        return True
    return state == "ok" or not (state or any(map(_PROGRESS.fullmatch, _work_in(answer.document))))


def _unknown(state: str) -> str:
    if state:
        return f"the poll's state is {state[:40]}; set poll.done and poll.failed"
    return "the poll's reply does not say that the work has ended; set poll.status"


def _read_refusal(settings: PollSettings, poll: Poll, answer: Answer) -> Polled | None:
    """Reads a redirect to the result, and an error that is the work's own."""
    link = _link(answer, _LOCATION) if answer.status < 400 else None
    if link and (path := answer.on_origin(link)):
        return Polled(
            "running", replace(poll, path=path, see_other=answer.status == 303), _LEAST_GAP_S
        )
    is_verdict = answer.status in (400, 409, 422) and poll.kind != "result"
    if is_verdict and (state := _state(settings, answer)) in _words(settings.failed, {"failed"}):
        return _ended_as(state)
    return None


def _again(settings: PollSettings, poll: Poll, retry_after_s: float | None, now: float) -> Polled:
    """Polls once more. The gaps grow with the age of the work, and the last ends at the timeout."""
    age_s = now - poll.started_at
    if age_s >= settings.timeout:
        return _given_up(poll, _LATE)
    gap_s = settings.every or min(_LONGEST_GAP_S, max(_FIRST_GAP_S, age_s / 2))
    if retry_after_s is not None:
        if age_s + retry_after_s > settings.timeout:
            return _given_up(poll, "the API asked for a wait beyond the poll's timeout")
        gap_s = max(retry_after_s, _LEAST_GAP_S)
    # A plain float, since a message cannot carry a setting's own type.
    gap_s = float(min(gap_s, settings.timeout - age_s))
    return Polled("running", replace(poll, due_at=now + gap_s), gap_s)


def _given_up(poll: Poll, why: str) -> Polled:
    return Polled("done without result" if poll.kind == "result" else "unconfirmed", why=why)


def _state(settings: PollSettings, answer: Answer) -> str:
    """The state of the work, as a word in lower case. Empty if the reply states none."""
    if settings.status:
        value = answer.read(settings.status)
        return _word(value) if isinstance(value, str | int) else ""
    return _state_in(_work_in(answer.document))


def _work_in(document: Any, depth: int = 2) -> dict[str, Any]:
    """The object that tells of the work, by plain names. It may be wrapped, as in `data`."""
    if not isinstance(document, dict):
        return {}
    fields = {_word(name): value for name, value in document.items()}
    outer = _state_in(fields)
    if not depth or outer not in ("", "ok", "success"):
        return fields
    for name in fields if len(fields) == 1 else _WRAPPERS:
        inner = _work_in(fields.get(name), depth - 1)
        state = _state_in(inner)
        # An envelope's "success" is about the poll, if the work inside it has not succeeded.
        if state in _RUNNING or state in _FAILED or _DOUBTFUL.search(state):
            return inner
        if state in _DONE or (not outer and any(map(_PROGRESS.fullmatch, inner))):
            return inner
    return fields


def _state_in(work: dict[str, Any]) -> str:
    if isinstance(done := work.get("done"), bool):  # Google's operations.
        return "failed" if work.get("error") else "done" if done else "running"
    values = map(work.get, _STATE_NAMES)
    return next((_word(value) for value in values if isinstance(value, str)), "")


def _words(configured: tuple[str, ...], usual: frozenset[str] | set[str]) -> set[str]:
    return set(map(_word, configured or usual))


def _word(value: Any) -> str:
    return re.sub(r"[\s_-]+", "", str(value)).lower()


def _link(answer: Answer, source: str) -> str | None:
    if not source.startswith("/"):
        link = answer.read(source)
        return link if isinstance(link, str) and link.strip() else None
    if not all(isinstance(answer.read(path), str | int) for path in _FIELD.findall(source)):
        return None
    return _FIELD.sub(lambda field: quote(str(answer.read(field[1])), safe=""), source)
