"""The mark that a fetch leaves for the next one to start from."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from string import digits
from typing import Any, Final
from urllib.parse import parse_qsl, urlsplit

from paceline.replies.pages.records import Misfit, is_id, serial_of
from paceline.replies.paths import LAST, follow
from paceline.replies.sources import HEADER, Answer

Mark = str | int
_LONGEST: Final = 4000
_CLOCK_SLACK_S: Final = 2.0
_YEAR_2000: Final = 946_684_800
_WIDEST_OFFSET_S: Final = 14 * 3600
_QUARTER_S: Final = 900
_SORT: Final = re.compile("sort|order", re.IGNORECASE)


def carry(
    source: str, mark: Mark | None, answer: Answer, records: list[Any], began_at: float | None
) -> Mark | None:
    """The mark after one more page.

    Of a value in the reply the earliest counts, so that changes during the fetch come next time.
    A path to the last record gives the latest, and a field of the records their greatest.
    That leaves out times after `began_at`, when the first page was read. A record on an earlier
    page may have changed before such a time, and the next fetch would start after its change.
    A counter has no clock to go by, so scouting.py fixes its mark beforehand.
    """
    if (value := _as_mark(answer.read(source), source)) is not None:
        return value if mark is None or LAST in source.split(".") else mark
    values = values_in(source, answer, records)
    if mark is None:
        return greatest(values) if values else None
    until = answer.at + _CLOCK_SLACK_S
    settled = (value for value in values if not (began_at and _is_time_in(value, began_at, until)))
    return greatest([mark, *settled])


def values_in(source: str, answer: Answer, records: list[Any]) -> list[Mark]:
    """The records' own marks, in their order. There are none if the source is in the reply."""
    if source.startswith(HEADER) or answer.read(source) is not None:
        return []
    given = (_as_mark(follow(record, source), source) for record in records)
    return [value for value in given if value is not None]


def are_counters(source: str, values: list[Mark], url: str, now: float) -> bool:
    """Whether later pages could raise the mark past an edit, with no clock to tell by.

    They cannot in a list that is sorted by the mark, where an edit moves a record to one end.
    A page in that order proves it only for ids: other counters look so until the first edit.
    """
    if not values or _is_time(greatest(values), now):
        return False
    field, given = source.rpartition(".")[2], parse_qsl(urlsplit(url).query)
    by_field = re.compile(rf"[-+ ]?({re.escape(source)}|{re.escape(field)})([ ,:]|\.asc|\.desc|$)")
    is_asked = any(_SORT.search(name) and by_field.match(value) for name, value in given)
    is_in_order = sorted(values, key=_order) in (values, values[::-1])
    return not (is_in_order and (is_asked or is_id(source)))


def any_before(mark: Mark | None, values: list[Mark]) -> bool:
    return mark is not None and bool(values) and _order(least(values)) < _order(mark)


def greatest(values: list[Mark]) -> Mark:
    return max(values, key=_order)


def least(values: list[Mark]) -> Mark:
    return min(values, key=_order)


def as_number(mark: Mark) -> int | None:
    """The whole number that it is, or that it ends in, as "v0042" does."""
    serial = serial_of(mark)
    return serial[1] if serial and "." not in serial[0] else None


def with_number(mark: Mark, number: int) -> Mark:
    """A mark of the same form, with another number."""
    if isinstance(mark, int):
        return number
    prefix = mark.rstrip(digits)
    return prefix + str(number).zfill(len(mark) - len(prefix))


def _is_time(mark: Mark, now: float) -> bool:
    return bool(_as_time(mark)) or _is_time_in(mark, _YEAR_2000, now + _WIDEST_OFFSET_S)


def _as_time(mark: Mark) -> datetime | None:
    """None for a number, though some would pass for a date."""
    with suppress(ValueError):
        return None if str(mark).isdigit() else datetime.fromisoformat(str(mark))
    return None


def _is_time_in(mark: Mark, start: float, end: float) -> bool:
    """A number may count the seconds, milliseconds or microseconds since 1970.

    A time with no offset may be in any zone, and those lie whole quarters of an hour apart.
    """
    number = float(_order(mark)[0])
    if (time := _as_time(mark)) and time.tzinfo is None:
        is_near = start - _WIDEST_OFFSET_S < number <= end + _WIDEST_OFFSET_S
        return is_near and 0 < (number - start) % _QUARTER_S <= end - start
    return any(start < number / scale <= end for scale in (1, 1e3, 1e6))


def _as_mark(value: Any, source: str) -> Mark | None:
    if isinstance(value, bool | dict | list) or len(str(value)) > _LONGEST:
        raise Misfit(f"{source} is no mark: expected a number, or text of up to {_LONGEST:,}")
    return None if value in (None, "") else value if isinstance(value, int) else str(value)


def _order(mark: Mark) -> tuple[Decimal, str]:
    """Numbers compare as numbers, and times as instants whatever their offsets."""
    with suppress(ArithmeticError):
        if (number := Decimal(mark)).is_finite():
            return number, ""
    with suppress(ValueError, OverflowError):
        if time := _as_time(mark):
            return Decimal(time.replace(tzinfo=time.tzinfo or UTC).timestamp()), str(mark)
    return Decimal("-Infinity"), str(mark)
