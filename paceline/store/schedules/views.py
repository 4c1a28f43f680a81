"""Reading schedules and their history. `targets` limits what is seen; None means everything."""

from collections.abc import Collection, Iterable
from typing import Any, Final, Literal

from sqlalchemy import and_, select, true, tuple_

from paceline.schedules.config import Schedule, decode_schedule
from paceline.schedules.firings import Firing, FiringState
from paceline.schedules.owners import API, PROGRAM
from paceline.schedules.records import ScheduleRun, ScheduleView
from paceline.store.schedules.definitions import PRESENT
from paceline.store.schedules.unit_of_work import FIRING_COLUMNS, ITS_JOB, firing_from_row
from paceline.store.schema.jobs import jobs
from paceline.store.schema.schedules import firings, schedules
from paceline.store.transaction import Transaction

_MOST_LISTED: Final = 20
_RUNS: Final = select(*FIRING_COLUMNS, jobs.c.cause).select_from(firings.outerjoin(jobs, ITS_JOB))


def list_schedules(
    tx: Transaction, targets: Collection[str] | None, limit: int, after: str = ""
) -> list[ScheduleView]:
    return _views(tx, [PRESENT, schedules.c.name > after], targets, limit)


def find_schedule(
    tx: Transaction, name: str, targets: Collection[str] | None = None
) -> ScheduleView | None:
    """Finds a schedule by name, even a removed one, whose history is kept."""
    return next(iter(_views(tx, [schedules.c.name == name], targets, 1)), None)


def targets_reached(tx: Transaction, names: Iterable[str]) -> set[str]:
    """The targets of these schedules and of all that they depend on, directly or not."""
    found: dict[str, Schedule] = {}
    while unseen := set(names) - found.keys():
        query = select(schedules.c.definition).where(PRESENT, schedules.c.name.in_(unseen))
        level = [decode_schedule(text) for text in tx.execute(query).scalars()]
        found |= {schedule.name: schedule for schedule in level}
        names = [name for schedule in level for name in schedule.depends_on]
    return {schedule.target for schedule in found.values()}


def removed_targets(tx: Transaction, names: Collection[str]) -> dict[str, str]:
    """For each of these names that a removed schedule had, that schedule's target."""
    query = select(*schedules.c["name", "target"]).where(~PRESENT, schedules.c.name.in_(names))
    return {row.name: row.target for row in tx.execute(query)}


def program_targets(tx: Transaction) -> set[str]:
    """The targets of Schedulers' schedules, which may be functions that only that program has."""
    query = select(schedules.c.target).where(PRESENT, schedules.c.owner.startswith(PROGRAM))
    return set(tx.execute(query).scalars())


def without_target(
    tx: Transaction, known: Collection[str], among: Collection[str] | None
) -> dict[str, str]:
    """Active schedules that have outlived their target, as only those added at run time can."""
    active = PRESENT, schedules.c.enabled, ~schedules.c.paused, schedules.c.owner == API
    query = select(*schedules.c["name", "target"]).where(*active, schedules.c.target.not_in(known))
    if among is not None:
        query = query.where(schedules.c.target.in_(among))
    rows = tx.execute(query.order_by(schedules.c.name).limit(_MOST_LISTED))
    return {row.name: row.target for row in rows}


def history(
    tx: Transaction,
    name: str,
    targets: Collection[str] | None,
    limit: int,
    before: int | None = None,
) -> list[ScheduleRun]:
    query = _RUNS.where(firings.c.schedule == name, _fired_for(targets))
    query = query.order_by(firings.c.number.desc()).limit(limit)
    if before is not None:
        query = query.where(firings.c.number < before)
    return [to_run(firing_from_row(row), row[-1]) for row in tx.execute(query)]


def to_run(firing: Firing, job_cause: str | None = None) -> ScheduleRun:
    run = ScheduleRun(**{name: getattr(firing, name) for name in ScheduleRun.__struct_fields__})
    if run.state is FiringState.RUNNING:
        run.cause = job_cause
    return run


def _fired_for(targets: Collection[str] | None) -> Any:
    """Leaves out the firings from a time when the schedule, or its name, had another target.

    A firing with no target of its own belongs to the schedule's present one.
    """
    return true() if targets is None else firings.c.target.is_(None) | firings.c.target.in_(targets)


def _views(
    tx: Transaction, wanted: list[Any], targets: Collection[str] | None, limit: int
) -> list[ScheduleView]:
    if targets is not None:
        wanted = [*wanted, schedules.c.target.in_(targets)]
    begun = and_(firings.c.state != FiringState.SKIPPED.value, firings.c.due <= tx.now)
    own = and_(firings.c.schedule == schedules.c.name, _fired_for(targets))
    latest = select(firings.c.number).where(own, begun).order_by(firings.c.number.desc()).limit(1)
    query = select(schedules, latest.scalar_subquery().label("latest")).where(*wanted)
    rows = tx.execute(query.order_by(schedules.c.name).limit(limit)).all()
    keys = [(row.name, row.latest) for row in rows if row.latest]
    of_those = firings.c.schedule.in_([name for name, _ in keys])
    runs = tx.execute(_RUNS.where(of_those, tuple_(firings.c.schedule, firings.c.number).in_(keys)))
    previous = {row[0]: to_run(firing_from_row(row), row[-1]) for row in runs}
    return [_view(row, previous.get(row.name), tx.now) for row in rows]


def _view(row: Any, previous: ScheduleRun | None, now: float) -> ScheduleView:
    schedule = decode_schedule(row.definition)
    state: Literal["active", "paused", "disabled", "removed"] = "paused" if row.paused else "active"
    state = "removed" if row.removed_at else state if row.enabled else "disabled"
    next_at = row.last_due if (row.last_due or 0) > now else row.next_at
    return ScheduleView(
        name=row.name,
        owner=row.owner,
        state=state,
        target=row.target,
        description=schedule.description,
        when=schedule.explain(),
        timezone=schedule.zone,
        settings=schedule.settings(),
        next_at=next_at if state == "active" else None,
        previous=previous,
        outcome=row.outcome and FiringState(row.outcome),
        cause=row.cause,
    )
