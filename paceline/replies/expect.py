"""A target's `expect`: what a reply needs to have, beyond reporting success."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from paceline.replies.paths import WHOLE, exact_json, follow, held_json, is_path
from paceline.replies.reply import Outcome, Reply


class Expectation(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    field: str = WHOLE
    """A path to a value that is neither null nor blank."""
    equals: str | bool | int | float | None = None
    keys: tuple[str, ...] = ()
    """The value is an object, or text that holds one as JSON, with these keys."""

    def __post_init__(self) -> None:
        if not is_path(self.field):
            raise ValueError(f"field needs to be a path such as data.id; it is {self.field!r}")
        if self.field == WHOLE and self.equals is None and not self.keys:
            raise ValueError("it needs one of field, equals or keys; it has none")
        if self.equals is not None and self.keys:
            raise ValueError("it needs either equals or keys; it has both")

    def lack(self, document: Any) -> str | None:
        """What the reply lacks. It quotes nothing of the reply, so like failures have one cause."""
        value = follow(document, self.field)
        where = "the reply" if self.field == WHOLE else self.field
        if self.equals is not None:
            return None if _equal(value, self.equals) else f"{where} to be {_text(self.equals)}"
        if self.keys:
            value = held_json(value) if isinstance(value, str) else value
            if not isinstance(value, dict):
                return f"{where} to be a JSON object"
            missing = [key for key in self.keys if key not in value]
            return f"{where} to have {', '.join(missing)}" if missing else None
        return f"a value at {where}" if value is None or not str(value).strip() else None


def check_expectations(reply: Reply, body: bytes, expectations: Sequence[Expectation]) -> Reply:
    """Turns a success that lacks something into a fault, which is retried."""
    if reply.outcome is not Outcome.SUCCESS:
        return reply
    if (document := exact_json(body)) is None:
        document = body.decode(errors="replace")
    for expectation in expectations:
        if lack := expectation.lack(document):
            # As with a 500, the job itself may be the cause.
            return replace(reply, outcome=Outcome.RETRY, crashed=True, cause=f"expected {lack}")
    return reply


def _equal(value: Any, wanted: str | float) -> bool:
    return value is not None and _text(value).strip().lower() == _text(wanted).strip().lower()


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
