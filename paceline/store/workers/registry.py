"""Workers joining and leaving their groups, and the tasks and schedules that follow from it."""

from typing import Any, Final

import msgspec
from sqlalchemy import bindparam, delete, func, insert, select, update

from paceline.base.errors import InputError, NotFound, PacelineError
from paceline.base.logs import EventLog
from paceline.base.timings import WORKER_LOST_AFTER_S
from paceline.jobs.membership import REMEMBERED_S, WorkerState, local_token_name
from paceline.schedules.manifest import Manifest, combine
from paceline.store.schedules import definitions
from paceline.store.schema.jobs import queues
from paceline.store.schema.tokens import tokens
from paceline.store.schema.workers import group_tasks, registry, workers
from paceline.store.together import Query
from paceline.store.transaction import Transaction
from paceline.store.workers.groups import due_lanes

_LIVE: Final = workers.c.state == WorkerState.LIVE.value
_IN_GROUP: Final = workers.c.group_name == bindparam("group")
_BEAT: Final = (
    update(workers)
    .where(_IN_GROUP, workers.c.name == bindparam("worker"), _LIVE)
    .values(seen_at=bindparam("now"))
    .returning(workers.c.tasks)
)
_VERSION: Final = select(registry.c.version)
_TASKS: Final = (
    select(group_tasks).where(group_tasks.c.group_name.is_not(None)).order_by(group_tasks.c.name)
)
_PEERS: Final = select(func.count(), func.count(workers.c.tasks.distinct())).where(_IN_GROUP, _LIVE)

log = EventLog(__name__)


def lock(tx: Transaction) -> None:
    """Makes changes to groups and alerts happen one at a time."""
    tx.insert_missing(registry, [{"id": 1}])
    tx.execute(select(registry).with_for_update())
    tx.tick()


def version(tx: Transaction) -> int:
    """Returns a number that rises whenever a registered task changes. Ends the transaction."""
    rows = tx.end_with(Query(_VERSION))
    return rows[0].version if rows else 0


def tasks(tx: Transaction) -> list[tuple[str, str, dict[str, Any]]]:
    """Each registered task's group, name and settings."""
    return [(group, name, msgspec.json.decode(table)) for name, group, table in tx.execute(_TASKS)]


def unregistered_with_jobs(tx: Transaction, names: list[str]) -> str | None:
    """One of these targets that has jobs, though no group has ever registered it."""
    used = select(queues.c.target).where(
        queues.c.target.in_(names),
        queues.c.target.not_in(select(group_tasks.c.name)),
        queues.c.waiting + queues.c.running + queues.c.succeeded > 0,
    )
    return tx.execute(used.limit(1)).scalar()


def join(tx: Transaction, group: str, worker: str, slots: int, manifest: Manifest) -> None:
    """Marks a worker as live, and updates its group's tasks and schedules. Needs the `lock`."""
    this_one = _is(group, worker)
    alike = select(func.min(workers.c.version_since)).where(
        workers.c.group_name == group, workers.c.version == manifest.version, _LIVE | this_one
    )
    values = {
        "state": WorkerState.LIVE.value,
        "slots": slots,
        "tasks": _as_json(sorted(manifest.tasks)),
        "version": manifest.version,
        "version_since": tx.execute(alike).scalar() or tx.now,
        "manifest": manifest.as_json(),
        "seen_at": tx.now,
        "lost_at": None,
    }
    if not tx.execute(update(workers).where(this_one).values(values)).rowcount:
        new = {"group_name": group, "name": worker, "started_at": tx.now}
        tx.execute(insert(workers).values(values | new))
    _follow_live_workers(tx, group)


def heartbeat(tx: Transaction, group: str, worker: str, full: bool) -> tuple[int, list[str] | None]:
    """Returns the number of live workers and, if wake-ups may miss this one, its due lanes."""
    tasks = tx.execute(_BEAT, {"group": group, "worker": worker, "now": tx.now}).scalar()
    if tasks is None:
        raise NotFound(f"the group {group} has no live worker {worker!r}; it needs to register")
    live, kinds = tx.execute(_PEERS, {"group": group}).one()
    return live, due_lanes(tx, msgspec.json.decode(tasks)) if full or kinds > 1 else None


def leave(tx: Transaction, group: str, worker: str) -> None:
    lock(tx)
    stopped = {"state": WorkerState.STOPPED.value, "manifest": None, "lost_at": None}
    tx.execute(update(workers).where(_is(group, worker)).values(seen_at=tx.now, **stopped))
    _follow_after_departure(tx, group)


def has_silent(tx: Transaction) -> bool:
    overdue = _silent(tx) | _forgettable(tx)
    return tx.execute(select(workers.c.name).where(overdue).limit(1)).first() is not None


def mark_silent(tx: Transaction) -> list[tuple[str, str]]:
    """Marks silent workers as lost, and returns each one's group and name. Needs the `lock`."""
    named = workers.c.group_name, workers.c.name
    mark = update(workers).values(state=WorkerState.LOST.value, lost_at=tx.now, manifest=None)
    lost = [(row[0], row[1]) for row in tx.execute(mark.where(_silent(tx)).returning(*named))]
    for group in {group for group, _ in lost}:
        _follow_after_departure(tx, group)
    _forget(tx, _forgettable(tx))
    return lost


def remove_group(tx: Transaction, group: str) -> None:
    lock(tx)
    if live := tx.execute(_PEERS, {"group": group}).one()[0]:
        raise InputError(f"the group {group} still has live workers ({live}); stop them first")
    release = update(group_tasks).where(group_tasks.c.group_name == group).values(group_name=None)
    if not tx.execute(release).rowcount + _forget(tx, workers.c.group_name == group):
        raise NotFound(f"no worker of a group {group!r} has registered")

    definitions.sync(tx, f"group:{group}", [])
    _announce_change(tx)


def _follow_live_workers(tx: Transaction, group: str) -> None:
    """Updates a group's tasks and schedules to match its live workers.

    With none alive, everything stays as it is, and jobs pile up for the next worker.
    """
    versions = select(workers.c.manifest).where(workers.c.group_name == group, _LIVE)
    texts = tx.execute(versions.order_by(workers.c.version_since, workers.c.version)).scalars()
    if not (manifests := [msgspec.json.decode(t, type=Manifest) for t in dict.fromkeys(texts)]):
        return
    wanted = combine(manifests)
    rows = {name: (name, group, _as_json(settings)) for name, settings in wanted.tasks.items()}
    stored = tx.execute(select(group_tasks).where(group_tasks.c.name.in_(rows)))
    if changed := set(rows.values()) - {tuple(row) for row in stored}:
        tx.execute(delete(group_tasks).where(group_tasks.c.name.in_([row[0] for row in changed])))
        tx.execute(insert(group_tasks).values(sorted(changed)))
        _announce_change(tx)

    definitions.sync(tx, f"group:{group}", list(wanted.read_schedules().values()))


def _follow_after_departure(tx: Transaction, group: str) -> None:
    # An older version may now be the newest, and someone may have taken a name that it uses.
    try:
        with tx.connection.begin_nested():
            _follow_live_workers(tx, group)
    except PacelineError as error:
        log.warning("group.not_updated", group=group, error=str(error))


def _forget(tx: Transaction, condition: Any) -> int:
    gone = tx.execute(
        delete(workers).where(condition).returning(workers.c.group_name, workers.c.name)
    ).all()
    # A local worker that was killed could not revoke the token that it had made itself.
    tx.execute(delete(tokens).where(tokens.c.name.in_([local_token_name(*row) for row in gone])))
    return len(gone)


def _announce_change(tx: Transaction) -> None:
    tx.execute(update(registry).values(version=registry.c.version + 1))


def _is(group: str, worker: str) -> Any:
    return (workers.c.group_name == group) & (workers.c.name == worker)


def _silent(tx: Transaction) -> Any:
    return _LIVE & (workers.c.seen_at < tx.now - WORKER_LOST_AFTER_S)


def _forgettable(tx: Transaction) -> Any:
    return ~_LIVE & (func.coalesce(workers.c.lost_at, workers.c.seen_at) < tx.now - REMEMBERED_S)


def _as_json(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
