"""Which schedules there are: following their owners' definitions, and an operator's changes."""

from collections.abc import Collection, Sequence
from typing import Any, Final

from sqlalchemy import bindparam, insert, select, update

from paceline.base.chunking import BATCH, chunks
from paceline.base.errors import InputError, NotFound
from paceline.jobs import payloads
from paceline.schedules.config import TIMING_KEYS, Schedule, decode_schedule, refuse_cycles
from paceline.schedules.owners import API, FILE, NameTaken, origin
from paceline.store.schedules.unit_of_work import ScheduleUnitOfWork, lock
from paceline.store.schema.schedules import firings, schedule_file, schedules
from paceline.store.transaction import Transaction

FILE_SEEN_S: Final = 12.0
"""A version of the file that no dispatcher has confirmed for this long gives way to any other."""
_UNDO_S: Final = 120.0
"""A schedule that returns this soon, as in a rolling deploy, carries on where it was."""

PRESENT: Final = schedules.c.removed_at.is_(None)
_REDEFINE: Final = update(schedules).where(schedules.c.name == bindparam("of"))
_ROWS: Final = select(*schedules.c["name", "owner", "definition", "target", "removed_at"])
_STAMP_TARGET: Final = update(firings).where(
    firings.c.schedule == bindparam("of"),
    firings.c.target.is_(None),
    firings.c.finished_at.is_not(None),
)


def sync(tx: Transaction, owner: str, wanted: Sequence[Schedule]) -> None:
    """Makes an owner's schedules equal to these. Raises ConfigError, having changed nothing."""
    lock(tx)
    held = tx.execute(select(schedules.c.name).where(schedules.c.owner == owner, PRESENT))
    gone = set(held.scalars()) - {schedule.name for schedule in wanted}
    _define(tx, owner, wanted, gone)


def put(tx: Transaction, owner: str, schedule: Schedule) -> None:
    lock(tx)
    _define(tx, owner, [schedule], ())


def remove(tx: Transaction, owner: str, name: str) -> None:
    lock(tx)
    if (holder := owner_of(tx, name)) != owner:
        raise InputError(f"{name!r} is defined {origin(holder)}; remove it there, or pause it")
    _define(tx, owner, [], [name])


def owner_of(tx: Transaction, name: str) -> str:
    query = select(schedules.c.owner).where(schedules.c.name == name, PRESENT)
    if (owner := tx.execute(query).scalar()) is None:
        raise NotFound(f"there is no schedule {name!r}")
    return str(owner)


def set_paused(tx: Transaction, name: str, paused: bool) -> None:
    """Pauses or resumes a schedule. Runs that fall due during a pause are not made up for."""
    lock(tx)
    owner_of(tx, name)
    work = ScheduleUnitOfWork(tx, [name], {})
    planner = work.planners[name]
    if planner.standing.paused != paused:
        planner.standing.paused, planner.standing.next_at = paused, None
        if paused:
            work.withdraw(name, "the schedule was paused")
        else:
            planner.restart()
        work.save(redefined=True)


def file_digest(defined: Collection[Schedule]) -> str:
    text = "".join(sorted(schedule.encode() for schedule in defined))
    return payloads.short_hash(text.encode()) if text else ""


def followed_digest(tx: Transaction) -> str:
    return tx.execute(select(schedule_file.c.digest)).scalar() or ""


def follow_file(
    tx: Transaction, defined: Collection[Schedule], digest: str, loaded_at: float, vouch: bool
) -> NameTaken | None:
    """Syncs the file's schedules, unless a dispatcher that loaded its file later is still there.

    So in a rolling deploy the versions do not take turns, and the one that stays has the last word.
    A name that another owner has is left to it, and the error returned.
    """
    followed, taken = lock(tx), None
    abandoned = followed.seen_at < tx.now - FILE_SEEN_S
    values: dict[str, Any] = {"loaded_at": max(loaded_at, followed.loaded_at)}
    if digest != followed.digest:
        partly = f"part of {digest}"
        if loaded_at <= followed.loaded_at and not abandoned and followed.digest != partly:
            return None
        try:
            sync(tx, FILE, list(defined))
        except NameTaken as error:
            sync(tx, FILE, [schedule for schedule in defined if schedule.name not in error.names])
            digest, taken = partly, error
        values = {"digest": digest, "loaded_at": 0 if taken else loaded_at}
    tx.execute(update(schedule_file).values(values | ({"seen_at": tx.now} if vouch else {})))
    return taken


def needs(schedule: Schedule) -> str:
    return schedule.target if schedule.own is None else f"timing of {schedule.name}"


def _define(tx: Transaction, owner: str, wanted: Sequence[Schedule], gone: Collection[str]) -> None:
    rows: dict[str, Any] = {}
    for batch in chunks([schedule.name for schedule in wanted], BATCH):
        rows |= {row.name: row for row in tx.execute(_ROWS.where(schedules.c.name.in_(batch)))}
    if taken := {n: r.owner for n, r in rows.items() if r.owner != owner and not r.removed_at}:
        raise NameTaken(owner, taken)
    changed = {
        schedule.name: schedule
        for schedule in wanted
        if not (row := rows.get(schedule.name))
        or row.removed_at
        or row.definition != schedule.encode()
    }
    if any(schedule.depends_on for schedule in changed.values()):
        stored = tx.execute(select(schedules.c.name, schedules.c.definition).where(PRESENT))
        others = {name: decode_schedule(text) for name, text in stored if name not in gone}
        refuse_cycles(others | changed)

    if added := [_columns(owner, one) | {"name": n} for n, one in changed.items() if n not in rows]:
        tx.execute(insert(schedules), added)
    if redefined := [_columns(owner, one) | {"of": n} for n, one in changed.items() if n in rows]:
        tx.execute(_REDEFINE, redefined)
    for name, schedule in changed.items():
        if name in rows and rows[name].target != schedule.target:
            # The history so far is the old target's, and only its tokens may read it.
            tx.execute(_STAMP_TARGET, {"of": name, "target": rows[name].target})
            tx.execute(_REDEFINE, {"of": name, "outcome": None, "cause": None})
    if gone:
        # Its last run must still be followed to its end, and that needs no timing object.
        removal = _REDEFINE.values(removed_at=tx.now, needs=schedules.c.target)
        tx.execute(removal, [{"of": name} for name in gone])
    for batch in chunks([*changed, *gone], BATCH):
        work = ScheduleUnitOfWork(tx, batch, {})
        for name in batch:
            _adjust(work, name, owner, rows.get(name), name in gone)
        work.save(redefined=True)


def _adjust(work: ScheduleUnitOfWork, name: str, owner: str, row: Any, removed: bool) -> None:
    planner = work.planners[name]
    schedule, standing = planner.schedule, planner.standing
    if removed:
        work.withdraw(name, "the schedule was removed")
        return
    before = decode_schedule(row.definition) if row else None
    if row and row.removed_at:
        undone = row.owner == owner != API and row.removed_at > planner.now - _UNDO_S
        if not undone:
            before, standing.paused, standing.outcome, standing.cause = None, False, None, None
    if before and before.depends_on != schedule.depends_on:
        for firing in planner.runs.firings:
            firing.passed = 0
    if before is None or _timing(before) != _timing(schedule):
        standing.next_at = None
        if not schedule.enabled:
            work.withdraw(name, "the schedule was disabled")
        elif not standing.paused:
            planner.restart()


def _timing(schedule: Schedule) -> tuple[object, ...]:
    keys = (*TIMING_KEYS, "at", "timezone", "spread", "own", "is_window", "enabled")
    return tuple(getattr(schedule, key) for key in keys)


def _columns(owner: str, schedule: Schedule) -> dict[str, Any]:
    return {
        "owner": owner,
        "definition": schedule.encode(),
        "target": schedule.target,
        "needs": needs(schedule),
        "enabled": schedule.enabled,
        "removed_at": None,
    }
