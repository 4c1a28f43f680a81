"""How erasing a key covers each table. Every table needs a line here, which a test checks."""

from collections.abc import Collection
from typing import Final

from msgspec import Struct
from sqlalchemy import delete

from paceline.store.schema import metadata
from paceline.store.transaction import Transaction


class ByColumn(Struct, frozen=True):
    """Rows are deleted by the value in this column."""

    column: str


class ByJob(ByColumn, frozen=True):
    """The column holds a job's seq."""


class ByLane(ByColumn, frozen=True):
    """The column holds a lane's name."""


class ByKey(ByColumn, frozen=True):
    """The column holds the key itself."""


class ByRun(ByColumn, frozen=True):
    """The column holds a run's id. Rows go if all of that run's rows were the key's."""


class ByCode(Struct, frozen=True):
    """This module of the erasure package finds the key's rows."""

    module: str


class Keyless(Struct, frozen=True):
    """The table holds nothing that names a key, or that came from its jobs."""

    reason: str


TABLES: Final[dict[str, ByColumn | ByCode | Keyless]] = {
    "alerts": ByCode("mentions"),
    "arrivals": Keyless("Pub/Sub's message ids, with hashes"),
    "budgets": ByRun("run"),
    "calls": ByJob("job"),
    "dead_letter_marks": Keyless("a count for each target"),
    "erased_keys": Keyless("what erasure leaves: a hash and a time"),
    "erased_lanes": Keyless("what erasure leaves: a hash and the spent quota"),
    "fetches": ByJob("job"),
    "firings": ByCode("schedules"),
    "group_tasks": Keyless("the settings of tasks"),
    "heartbeats": ByCode("erase"),
    "jobs": ByJob("seq"),
    "lanes": ByLane("name"),
    "marks": ByKey("key"),
    "paceline_schema": Keyless("version numbers"),
    "pages": ByJob("root"),
    "parked_messages": ByCode("mentions"),
    "paused_keys": ByKey("key"),
    "permits": ByLane("lane"),
    "queues": ByLane("lane"),
    "quotas": Keyless("what all keys have spent together"),
    "registry": Keyless("a version number"),
    "replaceable": ByJob("job"),
    "replicas": Keyless("the service's processes"),
    "reservations": ByJob("job"),
    "row_versions": ByJob("job"),
    "run_rows": ByCode("runs"),
    "runs": ByCode("runs"),
    "schedule_file": Keyless("a hash of the file's schedules"),
    "schedules": ByCode("schedules"),
    "shared_holds": ByCode("mentions"),
    "sign_in_links": Keyless("hashes of the owner's links"),
    "staged_jobs": ByCode("erase"),
    "target_quotas": Keyless("the names of targets and quotas"),
    "task_outlines": Keyless("the settings and schedules that the deployed code defines"),
    "tokens": ByCode("mentions"),
    "workers": Keyless("workers, and what their code defines"),
}


def delete_rows(tx: Transaction, kind: type[ByColumn], values: Collection[object]) -> None:
    """Deletes the rows with these values, from every table that is covered in that way."""
    for name, rule in TABLES.items() if values else ():
        if isinstance(rule, kind):
            table = metadata.tables[name]
            tx.execute(delete(table).where(table.c[rule.column].in_(values)))
