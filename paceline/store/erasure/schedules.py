"""Deletes the schedules that make a key's jobs, with their history."""

from collections.abc import Mapping

from msgspec import json
from sqlalchemy import delete, select

from paceline.base.chunking import BATCH, chunks
from paceline.jobs.rules import JobRules
from paceline.jobs.submission import key_of
from paceline.schedules.config import decode_schedule
from paceline.schedules.owners import API, origin
from paceline.store.schedules.unit_of_work import ScheduleUnitOfWork
from paceline.store.schema.schedules import firings, schedules
from paceline.store.transaction import Transaction


def delete_all(tx: Transaction, key: str, rules: JobRules) -> dict[str, str]:
    """Returns each deleted schedule's owner, by name. The caller holds the schedules' lock."""
    mentions_key = schedules.c.definition.contains(json.encode(key)[1:-1].decode(), autoescape=True)
    owners = {}
    for row in tx.execute(select(schedules).where(mentions_key)).all():
        schedule = decode_schedule(row.definition)
        if key_of(schedule.key, rules.targets.get(schedule.target), schedule.payload) == key:
            owners[row.name] = API if row.removed_at else row.owner
    for names in chunks(list(owners), BATCH):
        ScheduleUnitOfWork(tx, names, {}).save(redefined=True)  # Wakes those that depend on them.
        tx.execute(delete(firings).where(firings.c.schedule.in_(names)))
        tx.execute(delete(schedules).where(schedules.c.name.in_(names)))
    return owners


def still_defined(owners: Mapping[str, str]) -> dict[str, str]:
    return {name: origin(owner) for name, owner in sorted(owners.items()) if owner != API}
