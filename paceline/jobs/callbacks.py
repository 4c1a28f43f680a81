"""The job that a finished job makes for its target's `on_success` or `on_failure`."""

from typing import Any, Final

import msgspec
from msgspec import Raw

from paceline.base.errors import InputError
from paceline.jobs import payloads
from paceline.jobs.lifecycle import State
from paceline.jobs.records import Job
from paceline.jobs.rules import TargetRules, Targets
from paceline.jobs.submission import MISFIT, NewJob, Submission, prepare, refused

_TOO_LARGE: Final = (
    "the job's payload and reply are over the 5 MB that a callback may carry; "
    "give its target a template that names only the fields it needs"
)
_LARGE: Final = ("input", "response")
_TOLD: Final = ("id", "target", "key", "state", "status", "attempts", "cause", *_LARGE)
_outer_level = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode


def callback_for(job: Job, targets: Targets) -> NewJob | None:
    """None if the job's target has no callback for the way that it ended."""
    source = targets[job.target]
    name = {State.SUCCEEDED: source.on_success, State.DEAD: source.on_failure}.get(job.state)
    if name is None:
        return None
    told = {field: getattr(job, field) for field in _TOLD}
    target = targets[name]
    submission = Submission(
        name, Raw(b"null"), f"callback-{job.seq}-{job.finished_at}", origin="generated"
    )
    try:
        submission.payload = Raw(payloads.encode(_trimmed(told, fields_used(target, targets))))
        return prepare(submission, target)
    except InputError as error:
        cause = _TOO_LARGE if len(submission.payload) > payloads.MAX_PAYLOAD_BYTES else MISFIT
        # Kept whole, so that it can be replayed once the template is corrected.
        submission.payload = Raw(payloads.encode(told))
        return refused(submission, cause, str(error))


def fields_used(target: TargetRules, targets: Targets, with_cost: bool = True) -> set[str] | None:
    """The fields that a target and its own callbacks read from its payload. None means all."""
    if target.action.sends_payload:
        return None
    settings = target.key, target.order_by, target.cost if with_cost else None
    used = {*target.action.fields, *filter(None, settings)}
    for name in filter(None, (target.on_success, target.on_failure)):
        later = fields_used(targets[name], targets, with_cost)
        for field in {"input"} if later is None else later:
            head, _, rest = field.partition(".")
            if payloads.loose_name(head) == "input":  # Where a callback has the job's payload.
                if not rest:
                    return None
                used.add(rest)
    return used


def _trimmed(told: dict[str, Any], used: set[str] | None) -> dict[str, Any]:
    """Cuts `input` and `response` down to the fields that are used."""
    if used is None:
        return told
    levels = max((field.count(".") for field in used), default=0)
    large = {name: _opened(told[name], levels) for name in _LARGE}
    small = {name: value for name, value in told.items() if name not in _LARGE}
    return small | dict(payloads.only_fields(large, sorted(used)))


def _opened(text: Raw, levels: int) -> Any:
    """Decodes only the outer levels of a JSON value, which is quick however large it is."""
    try:
        value = _outer_level(text) if levels else text
    except (msgspec.DecodeError, UnicodeDecodeError):  # Neither an object nor a list.
        return text
    if isinstance(value, dict):
        return {name: _opened(item, levels - 1) for name, item in value.items()}
    return [_opened(item, levels - 1) for item in value] if isinstance(value, list) else value
