"""Operations on schedules. `settings` are the keys of a `[schedules.NAME]` table."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Final

from msgspec import Meta, Struct

from paceline.access import Role
from paceline.errors import ConfigError, Forbidden, InputError, NotFound
from paceline.operations.operation import operation
from paceline.operations.site import Site
from paceline.schedules.config import TIMING_KEYS, Schedule, read_schedule
from paceline.schedules.when import next_runs, to_rule
from paceline.store.database import Transaction
from paceline.store.schedules import definitions, views
from paceline.store.schedules.definitions import API
from paceline.store.schedules.desk import lock
from paceline.store.schedules.firing import Firer
from paceline.store.schedules.views import ScheduleRun, ScheduleView

Limit = Annotated[int, Meta(ge=1, le=1000)]
_FILE_ONLY_KEYS: Final = ("roles", "output", "errors")
_DEPENDENCYS_CAUSE: Final = re.compile(r"(its dependency .+? failed): .*", re.DOTALL)


class Preview(Struct):
    explanation: str
    runs: list[datetime]


@operation("GET", "/schedules", Role.VIEWER)
def list_schedules(site: Site, limit: Limit = 1000, after: str = "") -> list[ScheduleView]:
    """List schedules by name. For the next page, pass the last name as `after`."""
    follow_file(site)
    found = site.db.read(views.list_schedules, site.visible_targets, limit, after)
    _redact(site, *found, *(one.previous for one in found))
    return found


@operation("GET", "/schedule", Role.VIEWER)
def show_schedule(site: Site, name: str) -> ScheduleView:
    """Show a schedule, even a removed one."""
    follow_file(site)
    visible = site.visible_targets
    found = site.db.read(views.find_schedule, name, visible) if name.isprintable() else None
    if found is None:
        raise NotFound(f"there is no schedule {name!r}")
    _redact(site, found, found.previous)
    return found


@operation("GET", "/schedule/history", Role.VIEWER)
def schedule_history(
    site: Site, name: str, limit: Limit = 50, before: int | None = None
) -> list[ScheduleRun]:
    """List a schedule's runs and skips, newest first. `before` is a run's `number`."""
    show_schedule(site, name)
    runs = site.db.read(views.history, name, site.visible_targets, limit, before)
    _redact(site, *runs)
    return runs


@operation("GET", "/schedules/preview", Role.VIEWER)
def preview_schedule(
    site: Site, when: str, timezone: str | None = None, count: Limit = 5, year_first: bool = False
) -> Preview:
    """Explain a cron expression or plain words, and list the next runs."""
    zone = timezone or site.catalog.deployed.timezone
    runs = next_runs(when, datetime.now(UTC), zone, count, year_first=year_first)
    return Preview(to_rule(when, zone, year_first).explain(), runs)


@operation("POST", "/schedules", Role.ADMIN)
def add_schedule(site: Site, name: str, settings: dict[str, Any]) -> ScheduleView:
    """Add a schedule. Adding the same one again changes nothing."""
    follow_file(site)
    schedule = _checked(site, name, settings)
    visible = site.visible_targets

    def add(tx: Transaction) -> None:
        lock(tx)
        found = views.find_schedule(tx, name)
        # Even a removed schedule's name gives a hold on its last run, and on its dependents.
        if found and visible is not None and found.target not in visible:
            raise Forbidden(f"this token may not use the schedule name {name!r}; choose another")
        taken = found and found.owner == API and found.state != "removed"
        if found and taken and found.settings != schedule.settings():
            raise InputError(f"there is already a schedule {name!r}; change or remove it")
        definitions.put(tx, API, schedule)

    site.db.write(add)
    return _changed(site, name)


@operation("POST", "/schedules/change", Role.ADMIN)
def change_schedule(site: Site, name: str, settings: dict[str, Any]) -> ScheduleView:
    """Change some settings of a schedule that was added at run time. Null restores a default."""
    current = show_schedule(site, name)
    if (owner := site.db.read(definitions.owner_of, name)) != API:
        raise InputError(f"{name!r} is defined {definitions.origin(owner)}; change it there")
    retimed = any(settings.get(key) for key in TIMING_KEYS)
    dropped = (*TIMING_KEYS, "at") if retimed else ()
    kept = {key: value for key, value in current.settings.items() if key not in dropped}
    site.db.write(definitions.put, API, _checked(site, name, kept | settings))
    return _changed(site, name)


@operation("POST", "/schedules/remove", Role.ADMIN)
def remove_schedule(site: Site, name: str) -> None:
    """Remove a schedule that was added at run time. Its history is kept."""
    site.db.write(definitions.remove, API, show_schedule(site, name).name)


@operation("POST", "/schedules/pause", Role.ADMIN)
def pause_schedule(site: Site, name: str) -> ScheduleView:
    """Stop a schedule until it is resumed. A run that has begun goes on."""
    site.db.write(definitions.set_paused, show_schedule(site, name).name, True)
    return _changed(site, name)


@operation("POST", "/schedules/resume", Role.ADMIN)
def resume_schedule(site: Site, name: str) -> ScheduleView:
    """Undo a pause, from the next instant on."""
    site.db.write(definitions.set_paused, _runnable(site, name).name, False)
    return _changed(site, name)


@operation("POST", "/schedules/run", Role.ADMIN)
def run_schedule(site: Site, name: str) -> ScheduleRun:
    """Fire a schedule now, even a paused one. Its overlap rule and dependencies apply."""
    found = _runnable(site, name)
    if found.owner == API and site.catalog.config.targets:
        site.target(found.target)  # If that has been removed, the run would wait for ever.
    firing = site.db.write(Firer(site.catalog.config).run_now, name)
    site.wake()
    return views.to_run(firing)


@operation("POST", "/schedules/tick", Role.ADMIN)
def tick_schedule(site: Site, name: str) -> ScheduleRun | None:
    """For a crontab line: fire the instant of this minute, unless it has fired already."""
    _runnable(site, name)
    firing = site.db.write(Firer(site.catalog.config).run_if_due, name)
    site.wake()
    return views.to_run(firing) if firing else None


def follow_file(site: Site, loaded_at: float = 0.0) -> None:
    """Does a dispatcher's work while there is none. With `loaded_at`, even if there is one."""
    deployed = site.catalog.deployed
    with suppress(ConfigError):  # The dispatcher reports it; operators need to get in.
        if deployed.targets or deployed.schedules:  # A folder without a file says nothing.
            digest = definitions.file_digest(defined := deployed.schedules.values())
            if digest != site.db.read(definitions.followed_digest):
                site.db.write(definitions.follow_file, defined, digest, loaded_at, False)


def redacted(site: Site, text: str) -> str:
    """Tells a scoped token that a dependency failed but not why, as it may be another target's."""
    return _DEPENDENCYS_CAUSE.sub(r"\1", text) if site.access.scoped else text


def _redact(site: Site, *records: ScheduleView | ScheduleRun | None) -> None:
    for record in filter(None, records):
        record.cause = record.cause and redacted(site, record.cause)


def _checked(site: Site, name: str, settings: dict[str, Any]) -> Schedule:
    table = {key: value for key, value in settings.items() if value is not None}
    for key in _FILE_ONLY_KEYS:
        if key in table:
            raise InputError(f"{key} is for crontab lines, which come only from paceline.toml")
    if not table.get("target"):
        table["target"] = site.target(None).name
    schedule = read_schedule(name, table, site.catalog.deployed.timezone)
    schedule.job(site.target(schedule.target), name)
    schedule.require_a_run(time.time())
    for dependency in schedule.depends_on:
        if dependency != name and show_schedule(site, dependency).state == "removed":
            raise NotFound(f"there is no schedule {dependency!r}")
    _require_reach(site, name, schedule.depends_on)
    return schedule


def _runnable(site: Site, name: str) -> ScheduleView:
    """Returns the schedule, if the token may cause every call that a run of it can lead to."""
    found = show_schedule(site, name)
    _require_reach(site, name, [name])
    return found


def _require_reach(site: Site, name: str, schedules: Iterable[str]) -> None:
    """A run starts its dependencies, and they theirs, so the token must cover all their targets."""
    visible = site.visible_targets
    if visible is not None and site.db.read(views.targets_reached, schedules) - set(visible):
        raise Forbidden(f"{name!r} depends on a schedule whose target this token may not touch")


def _changed(site: Site, name: str) -> ScheduleView:
    site.wake()
    return show_schedule(site, name)
