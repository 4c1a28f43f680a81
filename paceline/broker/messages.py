"""What travels over Pub/Sub: bare jobs from anyone, and Paceline's own envelopes."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Final

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from paceline.base import tracing
from paceline.base.errors import InputError, UnknownTarget
from paceline.jobs import payloads
from paceline.jobs.claims import Report
from paceline.jobs.rules import JobRules
from paceline.jobs.submission import (
    UNKNOWN_TARGET,
    Arrival,
    NewJob,
    Origin,
    Submission,
    check_options,
    misfit,
    prepare,
    refused,
    under_its_key,
)
from paceline.replies.documents import lone_surrogate

VERSION: Final = "1"
VERSION_ATTRIBUTE: Final = "paceline"
FIRST_ID_ATTRIBUTE: Final = "paceline-first-id"
FIRST_TIME_ATTRIBUTE: Final = "paceline-first-time"
DEAD_LETTER_TIME_ATTRIBUTE: Final = "CloudPubSubDeadLetterSourceTopicPublishTime"
_JOB_ATTRIBUTES: Final = (
    *("id", "target", "key", "order_key"),
    *("cost", "priority", "run_at", "deadline"),
    "replace_key",
)
MAX_ENVELOPE_BYTES: Final = 9_000_000
UNREADABLE: Final = "unreadable message"


class Message(Struct, frozen=True):
    data: bytes
    attributes: Mapping[str, str] = field(default_factory=dict)
    id: str = ""
    publish_time: str = ""

    @property
    def first_id(self) -> str:
        return self.attributes.get(FIRST_ID_ATTRIBUTE) or self.id

    @property
    def first_time(self) -> str:
        """When its publisher published it, before any republishing or forwarding."""
        stamp = self.attributes.get(FIRST_TIME_ATTRIBUTE)
        return stamp or self.attributes.get(DEAD_LETTER_TIME_ATTRIBUTE) or self.publish_time

    def stamped(self) -> "Message":
        """Ready to republish, which would otherwise give a bare job a second identity."""
        given = self.attributes
        # A publisher's other attributes could leave no room for the stamps.
        kept = (*_JOB_ATTRIBUTES, *tracing.HEADERS)
        names = given if VERSION_ATTRIBUTE in given else filter(given.__contains__, kept)
        stamps = {FIRST_ID_ATTRIBUTE: self.first_id}
        if first_time := given.get(FIRST_TIME_ATTRIBUTE) or self.publish_time:
            stamps[FIRST_TIME_ATTRIBUTE] = first_time
        return Message(self.data, {name: given[name] for name in names} | stamps)


class Envelope(Struct, omit_defaults=True):
    """An empty one, on the task queue, only wakes the dispatcher."""

    jobs: list[Submission] = []
    wake_ups: list[str] = msgspec.field(name="turns", default=[])
    """Lanes that are due. The claim picks their jobs, so a repeated wake-up is harmless."""
    reports: dict[str, list[Report]] = {}
    """By lane. One that is already recorded no longer holds its job's token, and is ignored."""
    trace: str = ""
    """The trace context of the jobs."""

    def messages(self) -> Iterator[Message]:
        data = msgspec.json.encode(self)
        reports = [(lane, report) for lane, some in self.reports.items() for report in some]
        if len(data) <= MAX_ENVELOPE_BYTES or len(self.jobs) + len(reports) < 2:
            yield Message(data, {VERSION_ATTRIBUTE: VERSION})
            return
        parts = [Envelope(jobs=[job], trace=self.trace) for job in self.jobs]
        parts += [Envelope(reports={lane: [report]}) for lane, report in reports]
        for part in (*parts, Envelope(wake_ups=self.wake_ups)):
            yield from part.messages()


class Contents(Struct):
    jobs: list[NewJob] = []
    wake_ups: list[str] = []
    reports: dict[str, list[Report]] = {}
    needs: tuple[str, str] | None = None
    """What a deployment must have to read the rest of it, and that in words."""


_decode_envelope = msgspec.json.Decoder(Envelope).decode


def abilities(rules: JobRules) -> list[str]:
    """What this deployment has, in the terms of `Contents.needs`."""
    return [f"version {VERSION}", *(f"target {name}" for name in rules.targets)]


def read(message: Message, rules: JobRules, patient: bool = True) -> Contents:
    """Never raises: what cannot be read comes back as a dead letter.

    The function and the cron service upgrade at different moments, so a `patient` reader
    leaves a newer version or an unknown target for later.
    """
    contents = _read(message, rules, patient)
    first_id, published_at = message.first_id, _published_at(message)
    for job in contents.jobs:
        job.submitted_at = published_at
        job.message_number = int(first_id) if first_id.isdecimal() and len(first_id) < 19 else 0
    return contents


def _read(message: Message, rules: JobRules, patient: bool) -> Contents:
    version = message.attributes.get(VERSION_ATTRIBUTE)
    try:
        if version is None:
            envelope = Envelope(
                jobs=[_bare_job(message)], trace=tracing.from_headers(message.attributes)
            )
        elif version == VERSION:
            envelope = _decode_envelope(message.data)
        else:
            problem = f"message version {version[:20]!r} is unknown; this one reads {VERSION}"
            if patient and version.isdecimal():
                return Contents(needs=(f"version {version}", problem))
            raise InputError(problem)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        return Contents([unreadable(message, str(error), rules)])

    contents = Contents(wake_ups=envelope.wake_ups, reports=envelope.reports)
    for job in envelope.jobs:
        try:
            payload = payloads.decode(job.payload)
            check_options(job)
        except InputError as error:
            if version is None:
                detail = _flaw(bytes(job.payload)) or str(error)
                return Contents([unreadable(message, detail, rules)])
            contents.jobs.append(_of_no_target(job, str(error), rules))
            continue
        try:
            target = rules.target(job.target)
            job.target = target.name
            contents.jobs.append(prepared := prepare(job, target, payload))
            if version is None and job.origin == "generated":
                prepared.arrival = _arrival(message, prepared.digest)
        except UnknownTarget as error:
            if patient and job.target.isprintable() and (job.target or not rules.targets):
                contents.needs = (f"target {job.target}", str(error))
            else:
                contents.jobs.append(refused(job, UNKNOWN_TARGET, str(error)))
        except InputError as error:
            contents.jobs.append(dead := misfit(job, target, error))
            dead.has_callback = bool(target.on_failure)  # Its publisher got no error.
    for new in contents.jobs:
        new.trace = tracing.from_headers(tracing.to_headers(envelope.trace))
    return contents


def unreadable(message: Message, detail: str, rules: JobRules) -> NewJob:
    """A dead letter, whose detail keeps the attributes that a mended message needs."""
    given = message.attributes
    origin: Origin = "named" if given.get("id") else "generated"
    job_id = given.get("id") or message.first_id
    target, key = given.get("target", ""), given.get("key", "")
    job = Submission(target, Raw(message.data), job_id, key, origin=origin)
    names = [name for name in _JOB_ATTRIBUTES if given.get(name) and name not in ("id", "key")]
    if names:
        detail += "; the message had " + ", ".join(f"{name}={given[name]!r}" for name in names)
    return _of_no_target(job, detail, rules)


def _of_no_target(job: Submission, detail: str, rules: JobRules) -> NewJob:
    """No replay could send it as it was meant, and this leaves its id free for a mended one."""
    dead = refused(replace(job, target=""), UNREADABLE, detail)
    with suppress(UnknownTarget):
        return under_its_key(dead, rules.target(job.target))
    return dead


def _as_utf8(data: bytes) -> bytes:
    """Windows programs write a byte-order mark, or UTF-16. JSON's first bytes show which."""
    if (encoding := json.detect_encoding(data)) != "utf-8":
        with suppress(UnicodeError):
            return data.decode(encoding).encode()
    return data


def _flaw(data: bytes) -> str | None:
    """Names what is wrong with a payload, where the parser's own words would mislead."""
    if not data.strip():
        return "the message has no data; for a job that needs no payload, publish {}"
    if data.startswith(b"\x1f\x8b"):
        return "the payload is compressed with gzip; publish plain JSON"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return f"the payload is not UTF-8 text, from byte {error.start:,}"
    escape = lone_surrogate(data)
    return escape and f"a text in the payload holds {escape}, which is half of a character"


def _bare_job(message: Message) -> Submission:
    given = message.attributes

    def attribute(name: str, read: Any, expected: str, default: Any) -> Any:
        try:
            return read(given[name]) if given.get(name) else default
        except ValueError:
            raise InputError(
                f"the attribute {name} needs to be {expected}; it is {given[name][:40]!r}"
            ) from None

    instant = "an ISO 8601 time with its offset"
    return Submission(
        id=given.get("id") or message.first_id,
        origin="named" if given.get("id") else "generated",
        target=given.get("target", ""),
        payload=Raw(_as_utf8(message.data)),
        key=given.get("key", ""),
        order_key=given.get("order_key", ""),
        replace_key=given.get("replace_key", ""),
        cost=attribute("cost", float, "a number", 1.0),
        priority=attribute("priority", int, "a whole number", 0),
        run_at=attribute("run_at", _instant, instant, None),
        deadline_at=attribute("deadline", _instant, instant, None),
    )


def _arrival(message: Message, digest: str) -> Arrival | None:
    if (at := _published_at(message)) is None:
        return None
    given = message.attributes
    # A replace key counts only where there is one, so that stored fingerprints still match.
    names = [name for name in _JOB_ATTRIBUTES if name != "replace_key" or name in given]
    content = payloads.encode([digest, *map(given.get, names)])
    forwarded = bool(given.get(DEAD_LETTER_TIME_ATTRIBUTE))
    return Arrival(Arrival.stamp(at) + payloads.short_hash(content), forwarded)


def _published_at(message: Message) -> float | None:
    try:
        return _instant(message.first_time)
    except ValueError:
        return None


def _instant(text: str) -> float:
    if (time := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError
    return time.timestamp()
