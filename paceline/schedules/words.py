"""Reads plain words, such as every "weekday" at "4:30 am"."""

import calendar
import re
from collections import defaultdict
from datetime import time
from typing import Final

from paceline.base.errors import ConfigError
from paceline.schedules.cron import whole_seconds
from paceline.schedules.rules import AT_BOOT, LAST_YEAR, Calendar, Interval, Rule

_DAY_S: Final = 86400
_DAYS: Final = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAY_GROUPS: Final = {"weekday": {1, 2, 3, 4, 5}, "weekend": {6, 0}}
_KEYWORDS: Final = {
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    "yearly": "year",
    "annually": "year",
}
_UNITS: Final = ("second", "minute", "hour", "day", "week", "month", "year")
_NAMED_TIMES: Final = {"noon": time(12), "midnight": time(0)}
_CLOCK: Final = re.compile(r"([0-9]{1,2})(?::([0-5][0-9]))?(?::([0-5][0-9]))? ?(?:([ap])\.?m\.?)?")
_NUMBER: Final = re.compile(r"(?:the |:)?([0-9]{1,4})(?:st|nd|rd|th)?")


def read_words(every: str, at: str, zone: str) -> Rule:
    """Parses a timing in words. `every` and `at` may each be a list, with commas or "and"."""
    every, _, inline_at = " ".join(every.lower().split()).removeprefix("every ").partition(" at ")
    if at and inline_at:
        raise ConfigError(f"the time is given twice: {inline_at!r} and {at!r}")
    moments = _split(" ".join((at or inline_at).lower().split()))
    if every in ("reboot", "midnight", "noon"):
        if moments:
            raise ConfigError(f"{every!r} takes no time; found {moments[0]!r}")
        return AT_BOOT if every == "reboot" else _at_times([every], "* * *", zone)
    every = _KEYWORDS.get(every, every)
    every = f"1 {every}" if every in _UNITS else every
    if long := re.fullmatch(r"([0-9]{1,3}) ?(month|year)s?", every):
        count = int(long[1])
        if not 1 <= count <= (120 if long[2] == "month" else 10):
            raise ConfigError(f"expected from 1 month to 10 years, found {every!r}")
        return (_months if long[2] == "month" else _years)(count, moments, zone)
    if every[:1].isdigit():
        return _interval(whole_seconds(every), moments, zone)
    days = set().union(*map(_weekdays, _split(every) or [every]))
    return _at_times(moments, f"* * {_listed(days)}", zone)


def _interval(seconds: int, moments: list[str], zone: str) -> Rule:
    """One that divides a minute, an hour or a day keeps to the clock, as cron would."""
    if seconds % _DAY_S == 0:
        days = seconds // _DAY_S
        if days == 7:
            return _at_times(moments, "* * 0", zone)
        return _at_times(moments, "* * *", zone, day_step=days)
    unit, unit_s = ("second", 1) if seconds % 60 else ("minute", 60)
    count = seconds // unit_s
    offsets = {_number(text, f"a {unit}", 0, min(count, 60) - 1) for text in moments} or {0}
    if 60 % count == 0:
        field = _listed({value for start in offsets for value in range(start, 60, count)})
        if offsets == {0} and count < 60:
            field = _stepped("*", count)
        return Calendar((f"{field} * * * * *" if unit_s == 1 else f"0 {field} * * * *",), zone)
    if seconds % 3600 == 0 and _DAY_S % seconds == 0:
        return Calendar((f"0 {_listed(offsets)} 0-23/{seconds // 3600} * * *",), zone)
    if len(offsets) > 1:
        raise ConfigError("an interval that does not divide an hour or a day takes only one `at`")
    return Interval(seconds, origin=offsets.pop() * unit_s)


def _months(count: int, moments: list[str], zone: str) -> Rule:
    # Files brought from the `whenever` gem keep their dates: it puts "12 months" in December.
    months = [12] if count == 12 else range(1, 13, count if 12 % count == 0 else 1)
    shortest = min(calendar.monthrange(2001, month)[1] for month in months)
    numbers, times = _part_numbers(moments)
    days = {_number(text, "a day that each of those months has", 1, shortest) for text in numbers}
    date = f"{_listed(days or {1})} {'*' if len(months) == 12 else _listed(set(months))} *"
    return _at_times(times, date, zone, month_step=count if 12 % count else 1)


def _years(count: int, moments: list[str], zone: str) -> Rule:
    numbers, times = _part_numbers(moments)
    months = {_number(text, "a month", 1, 12) for text in numbers}
    years = frozenset(range(2000, LAST_YEAR + 1, count)) if count > 1 else None
    return _at_times(times, f"1 {_listed(months or {1})} *", zone, years=years)


def _at_times(
    moments: list[str],
    date: str,
    zone: str,
    *,
    day_step: int = 1,
    month_step: int = 1,
    years: frozenset[int] | None = None,
) -> Calendar:
    hours = defaultdict(set)
    for moment in map(_time_of_day, moments or ["midnight"]):
        hours[f"{moment.second} {moment.minute}"].add(moment.hour)
    lines = tuple(f"{within} {_listed(those)} {date}" for within, those in hours.items())
    return Calendar(lines, zone, years, day_step=day_step, month_step=month_step)


def _time_of_day(text: str) -> time:
    if text in _NAMED_TIMES:
        return _NAMED_TIMES[text]
    if clock := _CLOCK.fullmatch(text):
        hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
        if clock[4] and 1 <= hour <= 12:
            return time(hour % 12 + (12 if clock[4] == "p" else 0), minute, second)
        if not clock[4] and clock[2] and len(clock[1]) == 1 and hour:
            raise ConfigError(f'{text!r} could be morning or evening; add "am" or "pm", or a 0')
        if not clock[4] and hour < 24:
            return time(hour, minute, second)
    raise ConfigError(f'expected a time such as "4:30 am", "16:30" or "noon", found {text!r}')


def _weekdays(text: str) -> set[int]:
    if (group := text.removesuffix("s")) in _DAY_GROUPS:
        return _DAY_GROUPS[group]
    ends = [_weekday(end) for end in re.split(r" ?- ?| to ", text, maxsplit=1)]
    return {(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)}


def _weekday(text: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(text) >= 3 and f"{name}s".startswith(text):
            return number
    raise ConfigError(
        f'expected an interval such as "2 hours", days such as "mon, fri" or "weekday",'
        f" or a cron expression; found {text!r}"
    )


def _number(text: str, what: str, least: int, most: int) -> int:
    if (number := _NUMBER.fullmatch(text)) and least <= int(number[1]) <= most:
        return int(number[1])
    raise ConfigError(f"with this interval, `at` needs {what}, {least} to {most}; it is {text!r}")


def _part_numbers(moments: list[str]) -> tuple[list[str], list[str]]:
    numbers = [text for text in moments if _NUMBER.fullmatch(text)]
    return numbers, [text for text in moments if text not in numbers]


def _split(text: str) -> list[str]:
    return re.split(r" ?, ?(?:and )?| and ", text) if text else []


def _listed(values: set[int]) -> str:
    ordered = sorted(values)
    if len(ordered) > 2 and ordered[-1] - ordered[0] == len(ordered) - 1:
        return f"{ordered[0]}-{ordered[-1]}"
    return ",".join(map(str, ordered))


def _stepped(field: str, step: int) -> str:
    return field if step == 1 else f"{field}/{step}"
