"""A schedule's definition: a `[schedules]` table of `paceline.toml`, or the same from code."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Final, Literal, Protocol

import msgspec
from msgspec import Meta, Raw, Struct, field

from paceline.base.durations import format_duration
from paceline.base.errors import ConfigError, InputError
from paceline.base.names import NAME, not_a_name
from paceline.base.tables import Duration, Flag, Invalid, Seconds, Text, Texts, read_table
from paceline.jobs import payloads
from paceline.jobs.rules import TargetRules, Targets
from paceline.jobs.submission import NewJob, Submission, prepare
from paceline.schedules.cron import looks_like_cron
from paceline.schedules.rules import ON_DEMAND, Calendar, Own, OwnTiming, Rule, Untimed, check_zone
from paceline.schedules.spread import offset_s, spread_out
from paceline.schedules.when import Every, When, joined, read_rule, to_rule

DIALECTS: Final = ("cron", "every", "year_first")
TIMING_KEYS: Final = (*DIALECTS, "on_demand")

Overlap = Annotated[
    Literal["skip", "queue", "allow"], Meta(description='"skip", "queue" or "allow"')
]
Missed = Annotated[Literal["once", "skip", "all"], Meta(description='"once", "skip" or "all"')]


class Schedule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    own: Any = None
    """The user's timing object; in a process that lacks it, the name of its class."""
    description: str = ""

    cron: Text | None = None
    every: Annotated[str | tuple[str, ...], Meta(description='words such as "2 hours"')] | None = (
        None
    )
    at: (
        Annotated[int | str | tuple[int | str, ...], Meta(description='a time such as "4:30 am"')]
        | None
    ) = None
    year_first: Text | None = None
    on_demand: Flag = False
    timezone: Text
    spread: Annotated[bool | str, Meta(description='true, or a length such as "10m"')] = False

    target: Text
    group: Text | None = None
    """The worker group that will register the target, if the file does not define it."""
    payload: Any = field(default_factory=dict)
    key: str = ""
    priority: Annotated[int, Meta(description="a whole number")] = 0

    enabled: Flag = True
    overlap: Overlap = "skip"
    missed: Missed = "once"
    grace: Duration = Seconds(60)
    retries: Annotated[int, Meta(ge=0, le=1000, description="a whole number from 0 to 1000")] = 0
    retry_gap: Duration = Seconds(60)
    gap: Duration | None = None
    depends_on: Texts = ()

    roles: Texts = ()
    output: Text | None = None
    errors: Text | None = None

    @property
    def is_window(self) -> bool:
        """Whether the timing names spans of time in which the job repeats after each `gap`."""
        return self.year_first is not None and self.gap is not None

    @property
    def rule(self) -> Rule:
        rule = self._written_rule
        return rule if self.spread is False else spread_out(rule, self.name, self.spread)

    @property
    def _written_rule(self) -> Rule:
        for key in DIALECTS:
            if (text := getattr(self, key)) is not None:
                return read_rule(key, joined(text), joined(self.at), self.timezone, self.is_window)
        if isinstance(self.own, str):
            return Untimed(f"When {self.own} says")
        return ON_DEMAND if self.own is None else Own(self.own, self.timezone)

    @property
    def zone(self) -> str:
        """The time zone that applies. A `CRON_TZ=` prefix wins over `timezone`."""
        rule = self._written_rule
        return rule.zone if isinstance(rule, Calendar) else self.timezone

    def explain(self) -> str:
        if self.is_window:
            gap = format_duration(self.gap or 0)
            return f"Within {self.year_first} ({self.zone}), again {gap} after each success"
        rule = self._written_rule
        if self.spread is False:
            return rule.explain()
        later = format_duration(offset_s(rule, self.name, self.spread))
        return f"{rule.explain()}, spread to {later} later"

    def require_a_run(self, now: float) -> None:
        if not self.on_demand and self.rule.next_after(now) is None:
            raise InputError(f"the schedule {self.name!r} would never fire: {self.explain()}")

    def to_table(self) -> dict[str, Any]:
        """Returns the table that `read_schedule` would read as this schedule."""
        if self.own is not None:
            raise ConfigError(
                f"the schedule {self.name!r} is timed by an object, which cannot leave its"
                " process; use cron or plain words, or run it in a paceline.Scheduler"
            )
        return self.settings()

    def settings(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        table: dict[str, Any] = msgspec.json.decode(self.encode())
        return {key: value for key, value in table.items() if key not in ("name", "own")}

    def encode(self) -> str:
        named = self.own is None or isinstance(self.own, str)
        plain = self if named else msgspec.structs.replace(self, own=type(self.own).__name__)
        return _encode(plain).decode()

    def job(self, target: TargetRules, id: str, due: str | None = None) -> NewJob:
        """Builds a run's job. Raises InputError if the payload does not fit the target."""
        return prepare(self.submission(id, due), target, self.payload)

    def submission(self, id: str, due: str | None) -> Submission:
        payload = Raw(payloads.encode(self.payload))
        return Submission(
            self.target, payload, id, self.key, priority=self.priority, due=due, origin="generated"
        )


_encode: Final = msgspec.json.Encoder(enc_hook=float, order="deterministic").encode
decode_schedule: Final = msgspec.json.Decoder(Schedule, dec_hook=lambda _, s: Seconds(s)).decode


class ScheduleRules(Protocol):
    """What firing schedules needs to know of the configuration."""

    @property
    def targets(self) -> Targets: ...
    @property
    def schedules(self) -> Mapping[str, Schedule]: ...


def read_schedules(
    tables: Mapping[str, Mapping[str, Any]], timezone: str, targets: Targets
) -> dict[str, Schedule]:
    try:
        check_zone(timezone)
    except ConfigError as error:
        raise Invalid("timezone", error) from None
    only_target = {"target": next(iter(targets))} if len(targets) == 1 else {}
    schedules = {
        name: read_schedule(name, only_target | dict(table), timezone)
        for name, table in tables.items()
    }
    for schedule in schedules.values():
        if schedule.group is None or schedule.target in targets:
            _check_references(schedule, schedules, targets)
    refuse_cycles(schedules)
    return schedules


def read_schedule(
    name: str, table: Mapping[str, Any], timezone: str, own: OwnTiming | None = None
) -> Schedule:
    """Reads and checks one schedule. `timezone` applies unless the table has its own."""
    where = f"schedules.{name}"
    if not NAME.fullmatch(name):
        raise ConfigError(f"schedules: {not_a_name(name)}")
    table = {"timezone": timezone, **table}
    key = "payload"
    try:
        if key in table:
            text = payloads.from_python(table[key])
            payloads.decode(text)
            table[key] = msgspec.json.decode(text)
    except InputError as error:
        raise Invalid(f"{where}.{key}", error) from None
    schedule = read_table(Schedule, table, where, name=name, own=own)
    timings = [key for key in TIMING_KEYS if getattr(schedule, key) not in (None, False)]
    if len(timings) != (own is None):
        found = " and ".join(timings) or "none"
        raise ConfigError(f"{where}: expected one of {', '.join(TIMING_KEYS)}, found {found}")
    if schedule.at is not None and schedule.every is None:
        raise Invalid(f"{where}.at", "it goes with `every`")
    try:
        key = "timezone"
        check_zone(schedule.timezone)
        key = timings[0] if timings else "timing"
        _ = schedule.zone
        key = "spread"
        if schedule.is_window and schedule.spread is not False:
            raise ConfigError("a window cannot be spread")
        _ = schedule.rule
    except ConfigError as error:
        raise Invalid(f"{where}.{key}", error) from None
    return schedule


def task_schedule(name: str, when: When | Mapping[str, Any], timezone: str) -> Schedule:
    """The schedule on a task's decorator. It has the task's name."""
    try:
        table, own = timing_table(when)
    except ConfigError as error:
        raise Invalid(f"task {name}.schedule", error) from None
    return read_schedule(name, {**table, "target": name}, timezone, own)


def timing_table(when: When | Mapping[str, Any]) -> tuple[dict[str, Any], OwnTiming | None]:
    """Returns a timing as keys of a schedule's table, or else as the user's timing object."""
    if isinstance(when, Mapping):
        words = when.get("every")
        return {**when, **(words.to_table() if isinstance(words, Every) else {})}, None
    if isinstance(when, Every):
        return when.to_table(), None
    if isinstance(when, str):
        return {"cron" if looks_like_cron(when) else "every": when}, None
    to_rule(when, "UTC")
    return {}, when


def refuse_cycles(schedules: Mapping[str, Schedule]) -> None:
    needs = {name: one.depends_on for name, one in schedules.items() if one.depends_on}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        raise Invalid(
            f"schedules.{circle[0]}.depends_on", f"they go in a circle: {' → '.join(circle)}"
        ) from None


def _check_references(
    schedule: Schedule, schedules: Mapping[str, Schedule], targets: Targets
) -> None:
    where = f"schedules.{schedule.name}"
    if schedule.target not in targets:
        raise Invalid(
            f"{where}.target",
            f"expected one of {', '.join(targets) or 'the targets'}, found {schedule.target!r};"
            ' for a task that workers register, add group = "NAME"',
        )
    try:
        schedule.job(targets[schedule.target], schedule.name)
    except InputError as error:
        raise Invalid(where, error) from None
    for name in schedule.depends_on:
        # A schedule on a task's decorator has its target's name.
        if name not in schedules and name not in targets:
            raise Invalid(f"{where}.depends_on", f"there is no schedule {name!r}")
