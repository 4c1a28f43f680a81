"""Picking out the few headers that matter, and reading the wait they ask for."""

from collections.abc import Mapping, Sequence
from typing import cast

from msgspec import Struct

from paceline.replies.header_names import RETRY_AFTER_FORMATS, QuotaHeader, Role, purpose_of
from paceline.replies.rules import Rule
from paceline.replies.times import ApiClock, TimeFormat, read_time

_MAX_VALUE_CHARS = 2048
_YEAR_S = 365 * 86400


class Headers(Struct):
    named: dict[str, str]
    """By lower-case name."""
    of_quotas: list[tuple[QuotaHeader, str]]
    declared_wait: tuple[str, TimeFormat | None] | None = None
    """The value of a header that a rule says is a Retry-After."""

    def retry_after_s(self, clock: ApiClock) -> float | None:
        stated = [self.declared_wait] if self.declared_wait else []
        for name, format in RETRY_AFTER_FORMATS.items():
            if name in self.named:
                stated.append((self.named[name], format))
        for text, format in stated:
            if time := read_time(text, clock, format):
                # Some APIs send an epoch here, but one from long ago is really an absurd wait.
                if time.stamp and time.stamp < clock.now - _YEAR_S and text.isdecimal():
                    return time.stamp
                return time.seconds_away
        return None


def pick_headers(headers: Mapping[str, str], rules: Sequence[Rule]) -> Headers:
    picked = Headers({}, [])
    declared = {r.header.lower(): r for r in rules if r.header and r.means} if rules else None
    for name in headers.keys():  # noqa: SIM118 (iterating Werkzeug's headers gives pairs)
        purpose = purpose_of(name)
        if declared and (rule := declared.get(name.lower())):
            _pick_declared(picked, rule, purpose, _text(headers[name]))
        elif purpose is None:
            continue
        elif isinstance(purpose, str):
            picked.named[purpose] = _text(headers[name])
        else:
            picked.of_quotas.append((purpose, _text(headers[name])))
    return picked


def _pick_declared(
    picked: Headers, rule: Rule, inferred: QuotaHeader | str | None, value: str
) -> None:
    format = cast(TimeFormat | None, rule.format)
    if rule.means == "retry-after":
        picked.declared_wait = (value, format)
    elif rule.means != "nothing":
        role = cast(Role, rule.means)
        # Unless the rule names a quota, the header stays with those that are named like it.
        base = inferred if isinstance(inferred, QuotaHeader) else QuotaHeader(role)
        header = QuotaHeader(role, rule.quota or base.quota, base.prefix, format or base.format)
        picked.of_quotas.append((header, value))


def _text(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    return text.strip() if len(text) <= _MAX_VALUE_CHARS else ""
