"""Which lane a new job joins, while its submitter and the store differ on its target's quota.

It joins its target's other jobs, so that only `store/lanes/moves.py` ever changes their quota.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, Final, NamedTuple

from sqlalchemy import Row, bindparam, select

from paceline.jobs.submission import lane_name, split_lane
from paceline.store.jobs.unit_of_work import read_quotas
from paceline.store.lanes.overall import covered
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import queues
from paceline.store.schema.keys import KeyOf
from paceline.store.transaction import Transaction

_BUSY: Final = queues.c.waiting + queues.c.running > 0
_NONE_SENT: Final = (queues.c.dead + queues.c.cancelled > 0) & (queues.c.succeeded == 0) & ~_BUSY
# Jobs that are refused on arrival are recorded under their target's name, whatever its quota.
_SHOWS_QUOTA: Final = queues.c.step.is_(None) & (queues.c.moved_at.is_not(None) | ~_NONE_SENT)
_SIBLINGS: Final = Lookup(
    lambda among: select(
        *queues.c["id", "lane", "target", "run", "private", "former_quotas"], _BUSY.label("busy")
    ).where(among(KeyOf(queues.c.lane), "keys"), among(queues.c.target, "targets"), _SHOWS_QUOTA)
)
_SHARED: Final = queues.c.step.is_(None) & ~queues.c.private
_LAST_MOVED: Final = (
    select(*queues.c["lane", "former_quotas"])
    .where(queues.c.target == bindparam("target"), queues.c.moved_at.is_not(None), _SHARED)
    .order_by(queues.c.moved_at.desc())
    .limit(1)
)


class Place(NamedTuple):
    lane: str
    former_quotas: set[str]
    """Those in which earlier jobs of the target and key were recorded."""


def places(
    tx: Transaction, wanted: Collection[tuple[str, str]], run: str
) -> dict[tuple[str, str], Place]:
    """For lanes and targets that have no queue in this run."""
    keys, targets = {split_lane(lane)[1] for lane, _ in wanted}, {target for _, target in wanted}
    siblings = defaultdict(list)
    for row in _SIBLINGS(tx, {"keys": keys, "targets": targets}):
        siblings[split_lane(row.lane)[1], row.target].append(row)
    last_moved = {name: tx.execute(_LAST_MOVED, {"target": name}).first() for name in targets}
    return {
        (lane, target): _place(lane, run, siblings[split_lane(lane)[1], target], last_moved[target])
        for lane, target in wanted
    }


def quota_in_use(tx: Transaction, quota: str, targets: Collection[str]) -> str:
    """The quota that these targets' jobs are in, if they have yet to move to the given one."""
    theirs = select(queues.c.lane).where(queues.c.target.in_(targets), _SHOWS_QUOTA, _SHARED)
    if tx.execute(theirs.where(covered(queues.c.lane, quota)).limit(1)).first():
        return quota
    lane = tx.execute(theirs.order_by(_BUSY.desc(), queues.c.id.desc()).limit(1)).scalar()
    return split_lane(lane or quota)[0]


def _place(
    lane: str,
    run: str,
    siblings: Sequence[Row[*tuple[Any, ...]]],
    last_moved: Row[*tuple[Any, ...]] | None,
) -> Place:
    quota, key = split_lane(lane)
    if followed := [row for row in siblings if row.run == run or not row.private]:
        lane = max(followed, key=lambda row: (row.busy, row.lane == lane, row.id)).lane
    elif last_moved and quota in read_quotas(last_moved.former_quotas):
        lane = lane_name(split_lane(last_moved.lane)[0], key)
    former = {split_lane(row.lane)[0] for row in siblings}
    return Place(lane, former.union(*(read_quotas(row.former_quotas) for row in siblings)))
