"""An operator's pauses and limits follow the jobs that move to another quota."""

from collections.abc import Collection, Iterable

from sqlalchemy import bindparam, func, select, update

from paceline.jobs.submission import split_lane
from paceline.store.lanes import paused_keys
from paceline.store.lanes.inheritance import (
    INHERITED_LIMITS,
    INHERITED_PAUSE,
    KEPT_FOR_KEYS,
    create_lanes,
)
from paceline.store.lanes.overall import covered
from paceline.store.schema.jobs import lanes, queues
from paceline.store.transaction import Transaction


def pass_on_controls(
    tx: Transaction, routes: Collection[tuple[str, str]], targets: Collection[str]
) -> None:
    """Creates the lanes to which these targets' jobs move, given as pairs of old and new lanes.

    A pause on either side holds. An operator's limits hold unless the new lane has its own.
    """
    quotas = {(split_lane(old)[0], split_lane(new)[0]) for old, new in routes}
    names = {name for pair in (*routes, *quotas) for name in pair}
    inherited = INHERITED_PAUSE.label("quota_paused"), INHERITED_LIMITS.label("quota_limits")
    read = select(*lanes.c["name", "paused", "limits"], *inherited).where(lanes.c.name.in_(names))
    existed = set(tx.execute(select(lanes.c.name).where(lanes.c.name.in_(names))).scalars())
    create_lanes(tx, sorted({new for _, new in routes} - existed))
    rows = {row.name: row for row in tx.execute(read)}
    for old, new in quotas:
        if old in rows and not _has_arrivals(tx, new, targets):
            _pass_on_to_all_keys(tx, new, rows[old].quota_paused, rows[old].quota_limits)
    changes = []
    for old, new in routes:
        source, own, quota = rows[old], rows[new], rows.get(split_lane(old)[0])
        # A key that was resumed in a paused quota stays so, though the new quota is paused too.
        excepted = new not in existed and quota is not None and quota.quota_paused
        paused = source.paused or (own.paused and not excepted)
        limits = own.limits or source.limits if new in existed else source.limits or own.limits
        changes.append({"lane": new, "paused": paused, "limits": limits})
    changes.sort(key=lambda change: change["paused"])  # Where two lanes meet, a pause comes last.
    keyless = lanes.c.name.in_({new for _, new in routes if "/" not in new})
    tx.execute(update(lanes).where(keyless).values(KEPT_FOR_KEYS))
    tx.execute(update(lanes).where(lanes.c.name == bindparam("lane")), changes)


def drop_controls(tx: Transaction, quotas: Iterable[str]) -> None:
    """Lifts the pauses and limits of those quotas that no queue is left in."""
    for quota in quotas:
        if not tx.execute(
            select(queues.c.id).where(covered(queues.c.lane, quota)).limit(1)
        ).first():
            unset = dict.fromkeys(("limits", *KEPT_FOR_KEYS))
            lifted = {"paused": paused_keys.OF_PAUSED_KEY, **unset}
            tx.execute(update(lanes).where(covered(lanes.c.name, quota)).values(lifted))


def _has_arrivals(tx: Transaction, quota: str, targets: Collection[str]) -> bool:
    """Whether these targets have begun to move there, and so brought their old quota's controls."""
    arrived = queues.c.moved_at.is_not(None), covered(queues.c.lane, quota)
    theirs = func.coalesce(queues.c.step, queues.c.target).in_(targets)
    return bool(tx.execute(select(queues.c.id).where(*arrived, theirs).limit(1)).first())


def _pass_on_to_all_keys(tx: Transaction, quota: str, paused: bool, limits: str | None) -> None:
    if paused or limits:
        create_lanes(tx, [quota])
        own = {"paused": lanes.c.paused | paused, "limits": func.coalesce(lanes.c.limits, limits)}
        tx.execute(update(lanes).where(covered(lanes.c.name, quota)).values(own))
        for_keys = {
            "keys_paused": lanes.c.keys_paused | paused,
            "keys_limits": func.coalesce(lanes.c.keys_limits, limits),
        }
        apart = lanes.c.name == quota, lanes.c.keys_paused.is_not(None)
        tx.execute(update(lanes).where(*apart).values(for_keys))
