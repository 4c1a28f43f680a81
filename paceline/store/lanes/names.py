"""Which lanes a name stands for, in filters and in controls alike."""

from sqlalchemy import ColumnElement, select

from paceline.jobs.submission import split_lane
from paceline.store.lanes.overall import covered
from paceline.store.schema.jobs import PACED_AS, queues, target_quotas
from paceline.store.schema.keys import KeyOf


def named(column: ColumnElement[str], name: str) -> ColumnElement[bool]:
    """Matches "quota/key" to one lane, "quota/" to the one with no key, and "quota" to them all."""
    return column == row_name(name) if "/" in name else covered(column, name)


def queues_of(name: str) -> ColumnElement[bool]:
    """Matches the queues in the `named` lanes, and those that have yet to move there."""
    quota, key = split_lane(name)
    coming = PACED_AS.in_(select(target_quotas.c.target).where(target_quotas.c.quota == quota))
    found = covered(queues.c.lane, quota) | coming
    return of_key(queues.c.lane, key) & found if "/" in name else found


def of_key(column: ColumnElement[str], key: str) -> ColumnElement[bool]:
    """Matches a key's lanes, in every quota."""
    return KeyOf(column) == key


def row_name(name: str) -> str:
    """The name under which a lane is stored. The lane with no key is stored as "quota"."""
    return name.removesuffix("/") if name.count("/") == 1 else name
