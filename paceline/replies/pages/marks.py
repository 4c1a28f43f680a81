"""The mark that a fetch leaves for the next one to start from."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Final

from paceline.replies.pages.records import Misfit
from paceline.replies.paths import LAST, follow
from paceline.replies.sources import HEADER, Answer

Mark = str | int
_LONGEST: Final = 4000
_CLOCK_SLACK_S: Final = 2.0


def carry(
    source: str, mark: Mark | None, answer: Answer, records: list[Any], began_at: float | None
) -> Mark | None:
    """The mark after one more page.

    Of a value in the reply the earliest counts, so that changes during the fetch come next time.
    A path to the last record gives the latest, and a field of the records their greatest.
    That leaves out times after `began_at`, when the first page was read. A record on an earlier
    page may have changed before such a time, and the next fetch would start after its change.
    """
    if (value := _as_mark(answer.read(source), source)) is not None:
        return value if mark is None or LAST in source.split(".") else mark
    if source.startswith(HEADER):
        return mark
    given = (_as_mark(follow(record, source), source) for record in records)
    values = [value for value in given if value is not None]
    if mark is None:
        return max(values, key=_order, default=None)
    until = answer.at + _CLOCK_SLACK_S
    settled = (value for value in values if not (began_at and _is_time_in(value, began_at, until)))
    return max([mark, *settled], key=_order)


def _is_time_in(mark: Mark, start: float, end: float) -> bool:
    """A number may count the seconds, milliseconds or microseconds since 1970."""
    number = float(_order(mark)[0])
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
        time = datetime.fromisoformat(str(mark))
        return Decimal(time.replace(tzinfo=time.tzinfo or UTC).timestamp()), str(mark)
    return Decimal("-Infinity"), str(mark)
