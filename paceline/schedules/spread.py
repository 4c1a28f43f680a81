"""Gives each schedule its own fixed place in its period, so that many do not fire together."""

import hashlib
from functools import lru_cache
from itertools import islice, pairwise
from typing import Final

from msgspec.structs import replace

from paceline.base.durations import format_duration, parse_duration
from paceline.base.errors import ConfigError
from paceline.schedules.rules import Calendar, Delayed, Interval, Rule, instants

_SAMPLED: Final = 100


def spread_out(rule: Rule, name: str, spread: bool | str) -> Delayed | Interval:
    offset = offset_s(rule, name, spread)
    if isinstance(rule, Interval):
        return Interval(rule.seconds, (rule.origin or 0) + offset)
    assert isinstance(rule, Calendar)
    return Delayed(rule, offset)


def offset_s(rule: Rule, name: str, spread: bool | str) -> int:
    """Depends on nothing but its arguments, so every process and release must agree on it."""
    if not isinstance(rule, Calendar | Interval):
        raise ConfigError("it goes with `cron`, `every` or `year_first`")
    period_s = rule.seconds if isinstance(rule, Interval) else _shortest_gap_s(rule)
    if isinstance(spread, bool):
        if period_s is None:
            raise ConfigError('it fires only once, so give a length such as "10m"')
        within_s = period_s
    elif (within_s := int(parse_duration(spread))) < 1 or within_s > (period_s or within_s):
        most = f"at most {format_duration(period_s)}, its period, and " if period_s else ""
        raise ConfigError(f"expected {most}at least 1 s; found {spread!r}")
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) % within_s


@lru_cache(maxsize=1024)
def _shortest_gap_s(calendar: Calendar) -> int | None:
    """Among its first instants since 1970, on a clock that never changes."""
    first = islice(instants(replace(calendar, zone="UTC"), 0), _SAMPLED)
    return min((later - earlier for earlier, later in pairwise(first)), default=None)
