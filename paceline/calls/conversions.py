"""A field's conversions, such as `trim|lower`, `list(;)|int` or `date(%d/%m/%Y)`."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, Final, NamedTuple

from paceline.base.errors import ConfigError, InputError
from paceline.jobs import payloads

_STEP: Final = r"([a-z]+)(?:\(([^()]+)\))?"
STEPS: Final = rf"{_STEP}(?:\|{_STEP})*"
"""The pattern of what follows a field's colon."""
TEXT_KINDS: Final = ("text", "trim", "lower", "upper")
NUMBER_KINDS: Final = ("int", "number")
_NUMBER: Final = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_GROUPED: Final = re.compile(r"[+-]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})", re.ASCII)
"""Commas that can only group thousands. In 1,234 it may be a decimal comma."""
_IN_GROUPS: Final = re.compile(
    r"[+-]?[1-9]\d{0,2}([., '\xa0\u202f\u2019])\d{3}(\1\d{3})*", re.ASCII
)
_SHORTENED: Final = re.compile(r"[+-]?\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")
"""How a spreadsheet writes a number of 12 digits or more to CSV, losing most of them."""
_AS_ASCII: Final = {ord("\N{MINUS SIGN}"): "-"} | {0xFEE0 + ord(c): c for c in "0123456789+-.,"}
"""The typographic minus, and the full-width forms that East Asian keyboards type."""
_ISO_DATE: Final = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?")
_MOST_DIGITS: Final = 100
_BOOLEANS: Final = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_HINTS: Final = {
    "int": "Write it in plain digits, such as -1234",
    "number": "Write it with no unit or grouping, such as -1234.5, or -1234,5 in a column that "
    "has decimal commas",
    "bool": "Write true, false, yes, no, 1 or 0",
    "date": "Write it as 2024-03-31, or give its format, as in {NAME:date(%d/%m/%Y)}",
    "datetime": "Write it as 2024-03-31 09:05, or give its format, as in "
    "{NAME:datetime(%d/%m/%Y %H:%M)}",
}


class Step(NamedTuple):
    kind: str
    setting: str = ""


@lru_cache(1024)
def steps_of(text: str, shown: str = "") -> tuple[Step, ...]:
    """Raises ConfigError for an unknown conversion, or a setting that it cannot have.

    `shown` is the placeholder to quote in that error.
    """
    steps = tuple(Step(*found) for found in re.findall(_STEP, text))
    for kind, setting in steps:
        if kind not in KINDS:
            raise unknown(shown)
        if setting and kind in NUMBER_KINDS and setting not in (".", ","):
            raise ConfigError(f"expected a decimal mark, {kind}(.) or {kind}(,), found {shown}")
        if setting and kind in ("date", "datetime") and not _names_a_day(setting):
            raise ConfigError(f"expected a format such as {kind}(%d/%m/%Y), found {shown}")
        if setting and kind not in (*NUMBER_KINDS, "date", "datetime", "list"):
            raise ConfigError(f"expected no brackets after {kind}, found {shown}")
    return steps


def unknown(found: str) -> ConfigError:
    return ConfigError(
        f"expected one of {', '.join(KINDS)} after the colon, found {found}; "
        "write {{ and }} for plain braces"
    )


def convert(name: str, value: Any, steps: tuple[Step, ...]) -> Any:
    """Applies each step in turn, or raises InputError. Steps after `list` apply to each item."""
    if not steps or value is None:
        return value
    (kind, setting), text = steps[0], payloads.as_text(value)
    if kind == "list":
        items = [item for part in text.split(setting or ",") if (item := part.strip())]
        items = value if isinstance(value, list) else items
        return [convert(name, item, steps[1:]) for item in items]
    if kind == "int":
        refuse_shortened(name, value)
    if not isinstance(value, str) and kind in NUMBER_KINDS:
        setting = ""  # A JSON number has a decimal point.
    try:
        value = _CONVERTERS[kind](text if kind in TEXT_KINDS else text.strip(), setting)
    except (ValueError, KeyError):
        wanted = f"{kind}({setting})" if setting else kind
        hint = "" if setting else _HINTS.get(kind, "").replace("NAME", name)
        if hint and kind in NUMBER_KINDS and any(read_number(text, mark) for mark in ".,"):
            hint += f". {how_to_set_mark(name, kind)}"
        raise InputError(
            f"the field {name!r} needs to be {wanted}; it is {text[:40]!r}{hint and '. '}{hint}"
        ) from None
    return convert(name, value, steps[1:])


def how_to_set_mark(name: str, kind: str) -> str:
    return f"Or say which is the decimal mark, with {{{name}:{kind}(.)}} or {{{name}:{kind}(,)}}"


def read_number(text: str, mark: str) -> Decimal | None:
    """The number, if it is one where `mark` is the decimal mark. Thousands may be grouped."""
    whole, point, fraction = text.strip().translate(_AS_ASCII).partition(mark)
    if grouped := _IN_GROUPS.fullmatch(whole):
        whole = whole.replace(grouped[1], "")
    plain = f"{whole}.{fraction}" if point else whole
    return Decimal(plain) if "." not in whole and _NUMBER.fullmatch(plain) else None


def refuse_shortened(name: str, value: Any) -> None:
    """For a field that identifies something, where the missing digits would name another."""
    if isinstance(value, str) and _SHORTENED.fullmatch(value.strip()):
        raise InputError(
            f"the field {name!r} is {value.strip()!r}, a long number that a spreadsheet has cut "
            "short. Save it again with all its digits"
        )


def _number(text: str, mark: str) -> Decimal:
    if mark and (number := read_number(text, mark)) is not None:
        return number
    text = text.translate(_AS_ASCII)
    if not mark and _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    if not _NUMBER.fullmatch(text):
        raise ValueError
    return Decimal(text)


def _int(text: str, mark: str) -> int:
    if (number := _number(text, mark)).adjusted() > _MOST_DIGITS or number != int(number):
        raise ValueError
    return int(number)


def _moment(text: str, form: str) -> datetime:
    """ISO 8601 is read whatever the format, since a workbook's date cells are given in it."""
    if form:
        with suppress(ValueError):
            return datetime.strptime(text, form)  # noqa: DTZ007 (a cell may have no zone)
    if not _ISO_DATE.fullmatch(text):
        raise ValueError
    return datetime.fromisoformat(text)


def _names_a_day(form: str) -> bool:
    """Whether a format has a year, a month and a day, so that none would be made up."""
    sample = datetime(2024, 3, 31, tzinfo=UTC)
    try:
        return datetime.strptime(sample.strftime(form), form).date() == sample.date()  # noqa: DTZ007
    except (ValueError, re.error):
        return False


_CONVERTERS: Final[dict[str, Callable[[str, str], Any]]] = {
    "text": lambda text, _: text,
    "int": _int,
    "number": _number,
    "bool": lambda text, _: _BOOLEANS[text.lower()],
    "json": lambda text, _: payloads.decode(text.encode()),
    "date": lambda text, form: _moment(text, form).date().isoformat(),
    "datetime": lambda text, form: _moment(text, form).isoformat(),
    "trim": lambda text, _: text.strip(),
    "lower": lambda text, _: text.lower(),
    "upper": lambda text, _: text.upper(),
}
KINDS: Final = (*_CONVERTERS, "list")
