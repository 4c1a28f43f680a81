"""The quota that each target has in the store, which binds processes whose files disagree."""

from collections.abc import Collection, Mapping
from typing import Final, NamedTuple

from sqlalchemy import delete, or_, select, text

from paceline.jobs.rules import JobRules
from paceline.store.bulk import BulkInsert, BulkUpdate
from paceline.store.lanes.inheritance import INHERITED_LIMITS, INHERITED_PAUSE
from paceline.store.lanes.overall import covered
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import PACED_AS, lanes, queues, target_quotas
from paceline.store.together import Query, Rows
from paceline.store.transaction import Transaction

REMOVED_AFTER_S: Final = 7 * 86400.0
"""A target that no process has served for this long is taken to have been removed."""

_OF_TARGETS: Final = Lookup(
    lambda among: select(*target_quotas.c["target", "quota"]).where(
        among(target_quotas.c.target, "targets")
    )
)
_LOCK: Final = text(f"LOCK TABLE {target_quotas.name} IN EXCLUSIVE MODE")
_ADD: Final = BulkInsert(target_quotas, ("quota", "confirmed_at", "target"))
_CHANGE: Final = BulkUpdate(target_quotas, ("quota", "confirmed_at", "target"))
_HAS_JOBS: Final = queues.c.waiting + queues.c.running + queues.c.dead > 0
_HAS_CONTROLS: Final = or_(
    lanes.c.paused, lanes.c.limits.is_not(None), INHERITED_PAUSE, INHERITED_LIMITS.is_not(None)
)


class Recorded(NamedTuple):
    quota: str
    confirmed_at: float


def query(targets: Collection[str]) -> Query:
    """Reads `target` and `quota`. A target that no maintenance loop has served yet has no row."""
    return _OF_TARGETS.query({"targets": targets})


def in_use(tx: Transaction, rules: JobRules, targets: Collection[str]) -> dict[str, str]:
    """By target. This process's file may be older or newer than the one that decides them."""
    return over_file(rules, targets, *tx.together(query(targets))) if targets else {}


def over_file(rules: JobRules, targets: Collection[str], rows: Rows) -> dict[str, str]:
    """`in_use`, for a caller that has run the `query` along with others."""
    configured = {name: rules.targets[name].quota for name in targets if name in rules.targets}
    return configured | {row.target: row.quota for row in rows if row.target not in rules.ad_hoc}


def lock(tx: Transaction) -> dict[str, Recorded]:
    """Returns every target's record, and keeps other transactions from changing any."""
    if tx.on_postgres:
        tx.execute(_LOCK)
    return {name: Recorded(quota, at) for name, quota, at in tx.execute(select(target_quotas))}


def confirm(tx: Transaction, quotas: Mapping[str, str], recorded: Mapping[str, Recorded]) -> None:
    """Gives targets these quotas as of now. `recorded` is what `lock` returned."""
    _ADD(tx, [(quota, tx.now, name) for name, quota in quotas.items() if name not in recorded])
    _CHANGE(tx, [(quota, tx.now, name) for name, quota in quotas.items() if name in recorded])


def forget_removed(tx: Transaction, rules: JobRules, recorded: Mapping[str, Recorded]) -> None:
    """A record stays while a return under another quota would have jobs or controls to move."""
    for name, (quota, confirmed_at) in recorded.items():
        if name not in rules.targets and confirmed_at < tx.now - REMOVED_AFTER_S:
            jobs = select(queues.c.id).where(PACED_AS.in_([name]), _HAS_JOBS)
            controls = select(lanes.c.name).where(covered(lanes.c.name, quota), _HAS_CONTROLS)
            own = target_quotas.c.target == name
            tx.execute(delete(target_quotas).where(own, ~jobs.exists(), ~controls.exists()))
