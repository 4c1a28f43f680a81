"""Which lane a job joins, while a process and the store differ on its target's quota.

The store decides, so that only `store/lanes/moves.py` ever changes a target's quota.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Final, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Row, select

from paceline.jobs.claims import Report, Result
from paceline.jobs.submission import lane_name, split_lane
from paceline.store.jobs.unit_of_work import read_quotas
from paceline.store.lanes import target_quotas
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

_redirected: Final[set[tuple[str, str]]] = set()
"""The quotas and targets whose last jobs from this process went to another quota.

It is only a guess at which lanes to lock, and decides no job's place.
"""


class Place(NamedTuple):
    lane: str
    former_quotas: set[str]
    """Those in which earlier jobs of the target and key were recorded."""


def places(
    tx: Transaction, wanted: Collection[tuple[str, str]], run: str
) -> dict[tuple[str, str], Place]:
    """Where the jobs go that are meant for these lanes and targets."""
    keys, targets = {split_lane(lane)[1] for lane, _ in wanted}, {target for _, target in wanted}
    siblings = defaultdict(list)
    of_keys = _SIBLINGS.query({"keys": keys, "targets": targets})
    rows, recorded = tx.together(of_keys, target_quotas.query(targets))
    for row in rows:
        siblings[split_lane(row.lane)[1], row.target].append(row)
    quotas = {row.target: row.quota for row in recorded}
    found = {
        (lane, target): _place(lane, run, siblings[split_lane(lane)[1], target], quotas.get(target))
        for lane, target in wanted
    }
    _redirected.difference_update(set(map(_quota_and_target, wanted)))
    _redirected.update({_quota_and_target(one) for one in wanted if found[one].lane != one[0]})
    return found


def lately_redirected(wanted: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those lanes and targets whose jobs `places` will likely send elsewhere. It reads nothing."""
    return {each for each in wanted if _redirected and _quota_and_target(each) in _redirected}


def next_steps(reports: Mapping[str, Sequence[Report]]) -> set[str]:
    """The targets to which these reports hand their jobs."""
    results = (report.result for some in reports.values() for report in some)
    sequels = (each.sequel for one in results for each in one.items or (one,))
    return {sequel.handover.target for sequel in sequels if sequel and sequel.handover}


def with_steps_in(
    quotas: Mapping[str, str], reports: Mapping[str, Sequence[Report]]
) -> Mapping[str, Sequence[Report]]:
    """The reports, with each next step in the quota that `quotas` gives its target."""

    def placed(result: Result) -> Result:
        if result.items:
            return replace(result, items=tuple(map(placed, result.items)))
        if not (sequel := result.sequel) or not (to := sequel.handover) or to.target not in quotas:
            return result
        to = replace(to, lane=lane_name(quotas[to.target], split_lane(to.lane)[1]))
        return replace(result, sequel=replace(sequel, handover=to))

    if not quotas:
        return reports
    return {
        lane: [replace(report, result=placed(report.result)) for report in some]
        for lane, some in reports.items()
    }


def _place(
    lane: str, run: str, siblings: Sequence[Row[*tuple[Any, ...]]], quota: str | None
) -> Place:
    """The job joins those of its target and key, even if they have yet to move to the `quota`."""
    if followed := [row for row in siblings if row.run == run or not row.private]:
        lane = max(followed, key=lambda row: (row.busy, row.lane == lane, row.id)).lane
    elif quota:
        lane = lane_name(quota, split_lane(lane)[1])
    former = {split_lane(row.lane)[0] for row in siblings}
    return Place(lane, former.union(*(read_quotas(row.former_quotas) for row in siblings)))


def _quota_and_target(queue: tuple[str, str]) -> tuple[str, str]:
    return split_lane(queue[0])[0], queue[1]
