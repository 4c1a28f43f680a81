"""An operator's pauses and limits follow a target to another quota, whether or not it has jobs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select, update

from paceline.base.chunking import BATCH, chunks
from paceline.jobs.submission import lane_name, split_lane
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


class _Controls(NamedTuple):
    paused: bool = False
    limits: str | None = None


class _Quota(NamedTuple):
    """A quota's controls: those that a new key gets, and by key those of each lane."""

    inherited: _Controls
    by_key: dict[str, _Controls]

    def of(self, key: str | None) -> _Controls:
        """None stands for the keys that are yet to come."""
        return self.inherited if key is None else self.by_key.get(key, self.inherited)


def pass_on_controls(tx: Transaction, routes: Collection[tuple[str, str]]) -> None:
    """Copies controls between quotas, given as pairs of old and new. All lanes must be locked."""
    # All are read first, since a quota may both lose one target and gain another.
    read = {quota: _read(tx, quota) for quota in {quota for route in routes for quota in route}}
    sources = defaultdict(list)
    for old, new in sorted(routes):
        if any(any(each) for each in (read[old].inherited, *read[old].by_key.values())):
            sources[new].append(read[old])
    for new, olds in sources.items():
        _write(tx, new, [read[new], *olds])


def drop_controls(tx: Transaction, quotas: Iterable[str]) -> None:
    """Lifts the pauses and limits of those quotas that no queue is left in."""
    for quota in quotas:
        if not tx.execute(
            select(queues.c.id).where(covered(queues.c.lane, quota)).limit(1)
        ).first():
            unset = dict.fromkeys(("limits", *KEPT_FOR_KEYS))
            lifted = {"paused": paused_keys.OF_PAUSED_KEY, **unset}
            tx.execute(update(lanes).where(covered(lanes.c.name, quota)).values(lifted))


def _read(tx: Transaction, quota: str) -> _Quota:
    inherited = select(INHERITED_PAUSE, INHERITED_LIMITS).where(lanes.c.name == quota)
    rows = tx.execute(
        select(*lanes.c["name", "paused", "limits"]).where(covered(lanes.c.name, quota))
    )
    by_key = {split_lane(name)[1]: _Controls(paused, limits) for name, paused, limits in rows}
    return _Quota(_Controls(*tx.execute(inherited).first() or ()), by_key)


def _write(tx: Transaction, name: str, quotas: Sequence[_Quota]) -> None:
    """Gives the quota of this name, which is the first, the controls of them all."""
    keys = {"", *quotas[0].by_key}
    keys.update(key for each in quotas for key in each.by_key if each.of(key) != each.inherited)
    for some in chunks(sorted(keys - quotas[0].by_key.keys()), BATCH):
        create_lanes(tx, [lane_name(name, key) for key in some])
    # A new lane may have been created paused, since its key is paused everywhere.
    pause = lanes.c.paused | bindparam("pause")
    change = update(lanes).where(lanes.c.name == bindparam("lane")).values(paused=pause)
    merged = {lane_name(name, key): _merge(quotas, key) for key in keys}
    tx.execute(
        change,
        [{"lane": lane, "pause": c.paused, "limits": c.limits} for lane, c in merged.items()],
    )
    for_keys = _merge(quotas, None)
    kept = dict(
        zip(KEPT_FOR_KEYS, for_keys if for_keys != merged[name] else (None, None), strict=True)
    )
    tx.execute(update(lanes).where(lanes.c.name == name).values(kept))


def _merge(quotas: Sequence[_Quota], key: str | None) -> _Controls:
    """Any pause holds. Limits set for this key beat a whole quota's, and then the first win."""
    ranked = sorted(quotas, key=lambda quota: quota.of(key).limits == quota.inherited.limits)
    limits = next(filter(None, (quota.of(key).limits for quota in ranked)), None)
    return _Controls(any(quota.of(key).paused for quota in quotas), limits)
