"""Turns each way of writing a timing (cron, words, `every`, an object) into a rule."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Any, Final
from zoneinfo import ZoneInfo

from msgspec import Struct

from paceline.base.errors import ConfigError
from paceline.schedules.cron import looks_like_cron, read_cron, read_year_first, split_zone
from paceline.schedules.rules import Calendar, Own, OwnTiming, Rule, check_zone, instants
from paceline.schedules.words import read_words

MAX_EXPRESSION_LENGTH: Final = 1000

At = int | str | Iterable[int | str] | None


class Every(Struct, frozen=True):
    """What `every` returns."""

    every: str
    at: str = ""
    timezone: str | None = None

    def to_table(self) -> dict[str, Any]:
        return {key: value for key in self.__struct_fields__ if (value := getattr(self, key))}


When = str | Every | OwnTiming


def every(
    interval: str | timedelta | Iterable[str], at: At = None, *, tz: str | None = None
) -> Every:
    """`every("2 hours")`, or `every(["mon", "fri"], at=["4:30 am", "noon"])`."""
    if isinstance(interval, timedelta):
        interval = f"{interval.total_seconds():f} seconds"
    words = Every(joined(interval), joined(at), tz)
    read_rule("every", words.every, words.at, tz or "UTC")
    return words


def next_runs(
    when: When,
    after: datetime | None = None,
    tz: str = "UTC",
    count: int = 1,
    *,
    year_first: bool = False,
) -> list[datetime]:
    """The next instants, in the schedule's zone; fewer than `count` if it ends first."""
    after = after or datetime.now(UTC)
    if after.tzinfo is None:
        raise ConfigError(f"after needs a time zone; it is {after}")
    if count < 0:
        raise ConfigError(f"count cannot be negative; it is {count}")
    rule = to_rule(when, tz, year_first)
    found = list(islice(instants(rule, after.timestamp()), count))
    if count and not found:
        raise ConfigError(f"nothing is due after {after:%Y-%m-%d %H:%M}: {rule.explain()}")
    zone = rule.zone if isinstance(rule, Calendar) else getattr(when, "timezone", None) or tz
    return [datetime.fromtimestamp(instant, ZoneInfo(zone)) for instant in found]


def to_rule(when: When, zone: str, year_first: bool = False) -> Rule:
    if isinstance(when, str):
        return read_rule("year_first" if year_first else "every", when, "", str(zone))
    if isinstance(when, Every):
        return read_rule("every", when.every, when.at, when.timezone or str(zone))
    if isinstance(when, OwnTiming):
        return Own(when, check_zone(str(zone)))
    raise ConfigError(
        'expected a cron expression, plain words such as "5 minutes", every(...) or an object'
        f" with a next_after method; found {type(when).__name__}"
    )


@lru_cache(maxsize=16384)
def read_rule(key: str, text: str, at: str, zone: str, window: bool = False) -> Rule:
    """Parses a timing in the dialect `key`. "every" takes cron too, as the two look different."""
    if len(text) + len(at) > MAX_EXPRESSION_LENGTH:
        raise ConfigError(f"expected at most {MAX_EXPRESSION_LENGTH:,} characters")
    text, zone = split_zone(text, zone)
    if key == "every" and not looks_like_cron(text):
        return read_words(text, at, zone)
    if at:
        raise ConfigError(f"{text!r} already says when, so it takes no `at`")
    return read_year_first(text, zone, window) if key == "year_first" else read_cron(text, zone)


def joined(parts: At) -> str:
    if parts is None:
        return ""
    return ", ".join(map(str, parts)) if not isinstance(parts, str | int | float) else str(parts)
