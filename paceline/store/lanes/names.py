"""Which lanes a name stands for, in filters and in controls alike."""

from sqlalchemy import ColumnElement

from paceline.store.lanes.overall import covered
from paceline.store.schema.keys import KeyOf


def named(column: ColumnElement[str], name: str) -> ColumnElement[bool]:
    """Matches "quota/key" to one lane, "quota/" to the one with no key, and "quota" to them all."""
    return column == row_name(name) if "/" in name else covered(column, name)


def of_key(column: ColumnElement[str], key: str) -> ColumnElement[bool]:
    """Matches a key's lanes, in every quota."""
    return KeyOf(column) == key


def row_name(name: str) -> str:
    """The name under which a lane is stored. The lane with no key is stored as "quota"."""
    return name.removesuffix("/") if name.count("/") == 1 else name
