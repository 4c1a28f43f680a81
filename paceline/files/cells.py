"""Writes a spreadsheet's numbers, dates and times as text, independent of locale."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import lru_cache
from typing import Final

_DECORATION: Final = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_DIGIT_MASK: Final = re.compile(r"[0#+() /-]*0[0#() /-]*")
_ESCAPED: Final = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
"""How a workbook holds a character that XML cannot."""
_HALF_SECOND: Final = timedelta(milliseconds=500)


def cell_text(value: object, number_format: str) -> str:
    """The whole value. A format may pad it, as `0.00` does 1.1, and never rounds it.

    Parts of a second are kept only if the format shows them, since sums of times leave noise there.
    """
    match value:
        case str():
            return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)
        case float():
            return _number(value, number_format, rounded=False)
        case datetime() | time() if value.microsecond and "s.0" in number_format.lower():
            return str(value).removesuffix("000")
        case datetime() if (moment := _to_the_second(value)).time() != time():
            return moment.isoformat(" ")
        case time() if value.second or value.microsecond:
            return _to_the_second(datetime.combine(date.min, value)).time().isoformat()
        case timedelta() if value.microseconds and "s.0" in number_format.lower():
            seconds, milliseconds = divmod(round(abs(value.total_seconds()) * 1000), 1000)
            return f"{'-' * (value.days < 0)}{_duration(seconds)}.{milliseconds:03}"
    return rounded_text(value, number_format)


def rounded_text(value: object, number_format: str) -> str:
    """The value with only the digits that its format shows."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, number_format, rounded=True)
        case datetime():
            value = _to_the_second(value)
            shows_time = "h" in _DECORATION.sub("", number_format).lower()
            return value.isoformat(" ") if shows_time else value.date().isoformat()
        case time():
            return value.isoformat("seconds" if "s" in number_format.lower() else "minutes")
        case date():
            return value.isoformat()
        case timedelta():
            return "-" * (value.days < 0) + _duration(round(abs(value.total_seconds())))
    return str(value).replace("_x000D_", "\r")


def _to_the_second(moment: datetime) -> datetime:
    return (moment + _HALF_SECOND).replace(microsecond=0)


def _duration(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _number(value: float, number_format: str, rounded: bool) -> str:
    # Spreadsheets show 15 digits, which hides the noise in 0.1 + 0.2.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    mask, places, percent = _read_format(number_format)
    if percent:
        number = number.scaleb(2)
    text = f"{number:f}"
    if places is not None and (rounded or len(text.partition(".")[2]) < places):
        with localcontext(rounding=ROUND_HALF_UP):
            text = f"{number:.{places}f}"
    if mask and number >= 0:
        whole, point, fraction = text.partition(".")
        return _fill(mask, whole) + point + fraction
    return text + "%" * percent


@lru_cache
def _read_format(number_format: str) -> tuple[str | None, int | None, bool]:
    """Its mask of digits (as in 000-00-0000), its decimal places, and whether it is a percent."""
    sections = number_format.split(";")
    # Excel's own formats for phone numbers and postcodes put a condition first.
    section = sections[-1] if sections[0].startswith("[<") else sections[0]
    plain = _DECORATION.sub("", section)
    mask = re.sub(r'\[[^\]]*\]|_.|["\\]', "", section).strip()
    if _DIGIT_MASK.fullmatch(mask.replace("#", "0")) and "/" not in plain:
        return mask, 0, False
    digits = re.search(r"0(?:\.(0*)([#?]*))?(?![0#,.])", plain)
    fixed = digits and not digits[2] and not re.search(r"[eE/]|[0#],(?![0#])", plain)
    return None, len(digits[1] or "") if digits and fixed else None, "%" in plain


def _fill(mask: str, digits: str) -> str:
    """Puts digits into a mask from the right: 1234 in 000-000 gives 001-234."""
    left, filled = list(digits), []
    first = min(mask.index(mark) for mark in "0#" if mark in mask)
    for mark in reversed(mask[first:]):
        filled.append(mark if mark not in "0#" else left.pop() if left else mark.strip("#"))
    return mask[:first] + "".join(left) + "".join(reversed(filled))
