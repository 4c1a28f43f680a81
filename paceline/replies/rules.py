"""A target's own rules, for what its API does that cannot be inferred."""

from collections.abc import Mapping
from typing import Any, get_args

import msgspec
from msgspec import Struct

from paceline.replies.body import MAX_SEARCHED_BYTES, dig
from paceline.replies.error_codes import FAIL, Meaning
from paceline.replies.reply import Blocked, Outcome
from paceline.replies.times import TimeFormat

# Checked here and not by the fields' types, whose errors would not list the choices.
_CHOICES = {
    "outcome": tuple(outcome.value for outcome in Outcome),
    "hold": get_args(Blocked),
    "means": ("limit", "remaining", "used", "reset", "window", "retry-after", "nothing"),
    "format": get_args(TimeFormat),
}


class Rule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Judges the replies that meet all its conditions or, with `means`, explains a header."""

    status: int | tuple[int, ...] | None = None
    header: str | None = None
    field: str | None = None
    """A path into a JSON body, such as `errors.0.code`."""
    equals: str | bool | int | float | None = None
    """The value of `field` or `header`. Without it, any value that is not empty will do."""
    text: str | None = None
    """Occurs anywhere in the body, in any case."""

    outcome: str | None = None
    wait_s: float | None = None
    """The wait, when the reply states none."""
    hold: str | None = None
    then: str | bool | None = None
    """The target that takes the job next, or false if none does."""

    means: str | None = None
    format: str | None = None
    quota: str | None = None
    """Groups the headers that describe one quota, where there are several."""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{name} needs to be one of {', '.join(choices)}; it is {value!r}")
        for name in self._given("header", "field", "text", "quota"):
            if not getattr(self, name).strip():
                raise ValueError(f"{name} needs to be some text; it is {getattr(self, name)!r}")
        if self.means is None:
            self._check_conditions()
            self._check_judgement()
        else:
            self._check_explanation()

    def matches(self, status: int, headers: Mapping[str, str], document: Any, body: bytes) -> bool:
        if self.means is not None or (self.status is not None and status not in self._statuses()):
            return False
        if self.header is not None:
            wanted = self.header.lower()
            value = next((v for name, v in headers.items() if name.lower() == wanted), None)
            if not self._accepts(value):
                return False
        if self.field is not None and not self._accepts(dig(document, *self.field.split("."))):
            return False
        if self.text is not None:
            return self.text.lower() in body[:MAX_SEARCHED_BYTES].decode(errors="replace").lower()
        return True

    def overrules(self, status: int, found: Meaning) -> bool:
        """Whether it decides a reply that it matches, and that otherwise means `found`.

        A bare `then` chooses among successes. It makes one of an error only by naming that error.
        """
        if self.then is None or self.outcome or found.outcome is Outcome.SUCCESS:
            return True
        if self.status is not None and status >= 300:
            return True
        return found == FAIL and bool(self._given("equals", "text"))

    def _accepts(self, value: Any) -> bool:
        if self.equals is None:
            return bool(value)
        # As text, so that 1006 in the file matches "1006" in a header, and 0 does not match false.
        scalar = isinstance(value, str | int | float)
        return scalar and _as_text(value) == _as_text(self.equals)

    def _statuses(self) -> tuple[int, ...]:
        return (self.status,) if isinstance(self.status, int) else self.status or ()

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]

    def _check_conditions(self) -> None:
        if not self._given("status", "header", "field", "text"):
            raise ValueError("a rule needs one of status, header, field or text; it has none")
        statuses = self._statuses()
        if self.status is not None and not (statuses and all(100 <= s <= 599 for s in statuses)):
            raise ValueError(
                f"status needs to be 100 to 599, or a list of those; it is {self.status!r}"
            )
        if self.field is not None and not all(0 < len(s) <= 200 for s in self.field.split(".")):
            raise ValueError(f"field needs to be a path such as error.code; it is {self.field!r}")
        if self.equals is not None and len(subjects := self._given("header", "field")) != 1:
            found = "both" if subjects else "neither"
            raise ValueError(f"equals needs either header or field; the rule has {found}")

    def _check_judgement(self) -> None:
        if stray := self._given("format", "quota"):
            raise ValueError(f"{stray[0]} needs means beside it; the rule has none")
        if not self._given("outcome", "hold", "then"):
            raise ValueError("a rule needs one of outcome, hold, then or means; it has none")
        if self.then is True:
            raise ValueError("then needs to be a target's name, or false; it is true")
        if self.then is not None and (self.hold or self.outcome not in (None, Outcome.SUCCESS)):
            raise ValueError("then needs outcome to be success or left out, and no hold")
        if self.hold is not None and self.outcome not in (None, Outcome.FAIL):
            raise ValueError(f"hold needs outcome to be fail or left out; it is {self.outcome}")
        if self.wait_s is None:
            return
        if not 0 <= self.wait_s < float("inf"):
            raise ValueError(f"wait_s needs to be 0 or more seconds; it is {self.wait_s!r}")
        if self.outcome not in (Outcome.THROTTLED, Outcome.RETRY):
            found = self.outcome or "left out"
            raise ValueError(f"wait_s needs outcome to be throttled or retry; it is {found}")

    def _check_explanation(self) -> None:
        if self.header is None:
            raise ValueError("means needs the header that it explains; the rule has none")
        judging = "status", "field", "equals", "text", "outcome", "wait_s", "hold", "then"
        if stray := self._given(*judging):
            raise ValueError(f"means goes only with header, format and quota; found {stray[0]}")
        if self.format is not None and self.means not in ("reset", "window", "retry-after"):
            raise ValueError(
                f"format needs means to be reset, window or retry-after; it is {self.means}"
            )


def _as_text(value: str | float) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return text.strip().lower()
