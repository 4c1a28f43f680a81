"""When something is next due. Instants are whole epoch seconds."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import Final, Protocol, runtime_checkable
from zoneinfo import ZoneInfo

from cronsim import CronSim
from msgspec import Struct

from paceline.base.errors import ConfigError

LAST_YEAR: Final = 2199
_SECOND: Final = timedelta(seconds=1)


class TimingFailed(ConfigError):
    """A user's timing object raised, or gave an answer that cannot be used."""


@runtime_checkable
class OwnTiming(Protocol):
    """What a user's own object provides."""

    def next_after(self, instant: datetime, /) -> datetime | None:
        """The first run after an instant, with a time zone, or None if there are no more."""


class Calendar(Struct, frozen=True):
    """The wall-clock times that match any of some cron lines, and all of the filters."""

    lines: tuple[str, ...]
    """Six fields each, seconds first."""
    zone: str
    years: frozenset[int] | None = None
    both_days: bool = False
    """Day of month and weekday must both match, where cron would take either."""
    day_step: int = 1
    month_step: int = 1

    def next_after(self, after: float, previous: float | None = None) -> int | None:
        return _next_in_calendar(self, math.floor(after))

    def explain(self) -> str:
        text = "; ".join(map(self._explain_line, self.lines))
        if self.day_step > 1:
            text = f"{text.removesuffix(' every day')}, every {self.day_step} days"
        if self.month_step > 1:
            text = text.replace("every month", f"one month in {self.month_step}")
        if self.years:
            years = list(map(str, sorted(self.years)))
            text += f", in {', '.join([*years[:2], '…', years[-1]] if years[5:] else years)}"
        return f"{text} ({self.zone})"

    def walls(self, line: str, after: datetime) -> Iterator[datetime]:
        """Yields matching wall-clock times. They are naive: cronsim errs at clock changes."""
        search = CronSim(line, after)
        search.day_and |= self.both_days
        for wall in search:
            if wall.year > (max(self.years) if self.years else LAST_YEAR):
                return
            if self.years and wall.year not in self.years:
                search.dt = datetime.combine(wall.replace(month=12, day=31), time(23, 59, 59))
            elif wall.toordinal() % self.day_step or _month_number(wall) % self.month_step:
                search.dt = datetime.combine(wall, time(23, 59, 59))
            else:
                yield wall

    def _explain_line(self, line: str) -> str:
        from cronsim.explain import explain

        line = line.removeprefix("0 ")
        rest, weekdays = line.rsplit(" ", 1)
        if not self.both_days or weekdays == "*" or rest.split()[-2] == "*":
            return explain(line)
        return f"{explain(f'{rest} *')}, only {explain(f'0 0 * * {weekdays}').split(' ', 2)[2]}"


class Interval(Struct, frozen=True):
    """Real time, whatever the clocks do."""

    seconds: int
    origin: int | None = None
    """Any one of its instants. Without one, it counts from when the schedule began."""

    def next_after(self, after: float, previous: float | None = None) -> int | None:
        origin = math.floor(after if previous is None else previous)
        origin = origin if self.origin is None else self.origin
        return origin + ((math.floor(after) - origin) // self.seconds + 1) * self.seconds

    def explain(self) -> str:
        minutes, seconds = divmod(self.seconds, 60)
        parts = zip((*divmod(minutes, 60), seconds), ("h", "min", "s"), strict=True)
        return f"Every {' '.join(f'{count} {unit}' for count, unit in parts if count)}"


class Delayed(Struct, frozen=True):
    """Each instant of a calendar, a fixed time later."""

    calendar: Calendar
    seconds: int

    def next_after(self, after: float, previous: float | None = None) -> int | None:
        instant = self.calendar.next_after(after - self.seconds)
        return None if instant is None else instant + self.seconds

    def explain(self) -> str:
        return self.calendar.explain()


class Own(Struct, frozen=True):
    """The rule of a user's timing object, whose answers it checks."""

    timing: OwnTiming
    zone: str

    def next_after(self, after: float, previous: float | None = None) -> int | None:
        asked = datetime.fromtimestamp(math.floor(after), ZoneInfo(self.zone))
        call = f"{type(self.timing).__name__}.next_after({asked.isoformat()})"
        try:
            answer = self.timing.next_after(asked)
        except Exception as error:
            raise TimingFailed(f"{call} raised {type(error).__name__}") from error
        if answer is None:
            return None
        aware = isinstance(answer, datetime) and answer.tzinfo is not None
        if not aware or answer.timestamp() <= asked.timestamp():
            raise TimingFailed(
                f"{call} needs to return None, or a later datetime with a time zone;"
                f" it returned {answer!r}"
            )
        return math.ceil(answer.timestamp())

    def explain(self) -> str:
        return f"When {type(self.timing).__name__} says"


class Untimed(Struct, frozen=True):
    explanation: str

    def next_after(self, after: float, previous: float | None = None) -> int | None:
        return None

    def explain(self) -> str:
        return self.explanation


Rule = Calendar | Delayed | Interval | Own | Untimed

AT_BOOT: Final = Untimed("When the host starts, from its crontab")
ON_DEMAND: Final = Untimed("On demand")


def check_zone(name: str) -> str:
    try:
        if name != "localtime":  # The host's zone, under another name.
            ZoneInfo(name)
            return name
    except (KeyError, ValueError, OSError):
        pass
    raise ConfigError(f'expected a time zone such as "Europe/Berlin", found {name!r}')


def instants(rule: Rule, after: float, previous: float | None = None) -> Iterator[int]:
    while (instant := rule.next_after(after, previous)) is not None:
        yield instant
        after = previous = instant


@lru_cache(maxsize=4096)
def _next_in_calendar(calendar: Calendar, after: int) -> int | None:
    found = (_next_on_line(calendar, line, after) for line in calendar.lines)
    return min((instant for instant in found if instant is not None), default=None)


def _next_on_line(calendar: Calendar, line: str, after: int) -> int | None:
    """Vixie cron's rule: a job at a fixed time of day runs once, and others keep real time."""
    zone = ZoneInfo(calendar.zone)
    frequent = any(field.startswith("*") for field in line.split()[1:3])

    def search(from_wall: datetime, after: int) -> int | None:
        for wall in calendar.walls(line, from_wall):
            first, second = _readings(wall, zone)
            if first > second:  # The clocks jump over it.
                candidates = [] if frequent else [_clock_change(second, first, zone)]
            else:
                candidates = [first, second] if frequent else [first]
            if later := [instant for instant in candidates if instant > after]:
                return later[0]
        return None

    found = search(_wall(after, zone), after)
    repeat = _readings(_wall(after, zone), zone)[1]
    if frequent and repeat > after:
        # The clocks are about to go back, so times that have passed will come again.
        change = _clock_change(after, repeat, zone)
        if found is None or found >= change:
            return search(_wall(change, zone) - _SECOND, change - 1)
    return found


def _month_number(wall: datetime) -> int:
    return wall.year * 12 + wall.month - 1


def _wall(instant: int, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(instant, zone).replace(tzinfo=None, fold=0)


def _readings(wall: datetime, zone: ZoneInfo) -> tuple[int, int]:
    """The instants of a wall-clock time by the offsets before and after a clock change."""
    first, second = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    return first, second


def _clock_change(before: int, after: int, zone: ZoneInfo) -> int:
    def has_changed(instant: int) -> bool:
        return datetime.fromtimestamp(instant, zone).utcoffset() != old_offset

    old_offset = datetime.fromtimestamp(before, zone).utcoffset()
    return before + bisect_left(range(before, after + 1), True, key=has_changed)
