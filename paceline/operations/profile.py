"""What `send` needs to know about a target, in a form that a service can tell it."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Final

import msgspec
from msgspec import Struct

from paceline.calls.command.action import CommandAction
from paceline.calls.conversions import NUMBER_KINDS, Step
from paceline.calls.http.action import HttpAction
from paceline.calls.secrets import MASK
from paceline.calls.templates import Field, Shape
from paceline.config.file import later_steps
from paceline.config.targets import Target
from paceline.jobs import payloads
from paceline.jobs.callbacks import fields_used
from paceline.jobs.submission import NewJob

_SHAPE: Final = ("url", "method", "query", "body", "form", "command")
"""The settings that define a request. Headers are left out, so a new credential is no change."""
_ADDRESSING: Final = ("PUT", "PATCH", "DELETE")


class Profile(Struct, frozen=True, kw_only=True):
    name: str
    key_field: str | None
    omits_blanks: bool
    """Blank cells are to be left out of the payload."""
    refuses_blanks: bool = False
    """A blank cell is an error, since every cell is a filter in the URL's query."""
    shape_digest: str
    fields: dict[str, bool] = {}
    """The fields that its templates and settings name, and whether each is required."""
    used_fields: tuple[str, ...] | None = None
    """All that its request, key, order and callbacks read of a row. None if that is everything."""
    record_fields: tuple[Field, ...] = ()
    """The fields in the URL of a PUT, PATCH or DELETE, which name the record that it changes."""
    number_fields: dict[str, Step] = {}
    """The fields whose cells may be rewritten as plain numbers, each with its conversion."""
    patches: bool = False
    is_lookup: bool = False
    """A GET with no callback or further step. It is sent only for its reply, which goes stale."""
    batch_size: int | None = None
    price_per_call: float = 0.0
    later_steps: tuple[str, ...] = ()


def profile_of(target: Target, targets: Mapping[str, Target]) -> Profile:
    action = target.action
    http = action if isinstance(action, HttpAction) else None
    method = http.method.upper() if http else None
    shape = msgspec.to_builtins([getattr(action, name, None) for name in _SHAPE])
    if http and http.batch:
        shape += msgspec.to_builtins([http.batch.envelope, http.batch.action_line])
    steps = later_steps(target, targets)
    shape += [msgspec.to_builtins([getattr(s.action, n, None) for n in _SHAPE]) for s in steps]
    requests = [s.action for s in (target, *steps) if isinstance(s.action, HttpAction)]
    settings = filter(None, (target.key, target.order_field, target.cost))
    used = fields_used(target, targets, with_cost=False)  # A new cost makes no new request.
    address = Shape([http.url, http.query] if http and method in _ADDRESSING else []).parts()
    return Profile(
        name=target.name,
        key_field=target.key,
        omits_blanks=any(each.omits_blanks for each in requests),
        refuses_blanks=bool(http and http.refuses_blanks),
        shape_digest=payloads.digest(shape),
        fields=_read_by_steps(steps) | action.fields | dict.fromkeys(settings, True),
        used_fields=None if used is None else tuple(sorted(used)),
        record_fields=tuple(part for part in address if isinstance(part, Field)),
        number_fields=_number_fields(http) if http and not http.sends_payload else {},
        patches=method == "PATCH",
        is_lookup=method in ("GET", "HEAD")
        and not (target.on_success or target.on_failure or steps),
        batch_size=http.batch.size if http and http.batch else None,
        price_per_call=target.price.call if target.price else 0.0,
        later_steps=tuple(step.name for step in steps),
    )


def _read_by_steps(steps: Sequence[Target]) -> dict[str, bool]:
    """The fields of a row that later steps name, and whether each is required."""
    fields = [pair for step in steps for pair in step.action.fields.items()]
    fields += [(name, True) for step in steps for name in (step.key, step.cost) if name]
    # A name that is used both ways sorts with True last.
    return {n.removeprefix("input."): need for n, need in sorted(fields) if n.startswith("input.")}


def _number_fields(action: HttpAction) -> dict[str, Step]:
    """Leaves out a field that is also sent as text, unless its decimal mark is stated."""
    uses: dict[str, list[Step]] = {}
    for part in action.parts():
        if isinstance(part, Field):
            step = next((step for step in part.steps if step.kind != "trim"), Step("text"))
            uses.setdefault(part.name, []).append(step)
    found = {}
    for name, steps in uses.items():
        numbers = [step for step in steps if step.kind in NUMBER_KINDS]
        if numbers == steps or any(step.setting for step in numbers):
            found[name] = max(numbers, key=lambda step: (step.setting, step.kind))
    return found


def preview(target: Target, job: NewJob) -> str:
    """What would be done for a job, with secrets masked."""
    action, payload = target.action, bytes(job.submission.payload)
    if isinstance(action, CommandAction):
        words = action.invocation(payloads.decode(payload), job.key, lambda name: MASK).arguments
        return shlex.join(words)
    if not isinstance(action, HttpAction):
        return f"{target.name}({payload.decode()})"
    request = action.preview(payload, job.key)
    headers = [f"{name}: {value}" for name, value in request.headers.items()]
    body = [] if request.body is None else [request.body.decode()]
    return "\n".join([f"{request.method} {request.url}", *headers, *body])
