"""Queries for lists of values, which are quick for the commonest list, of one value."""

from collections.abc import Callable, Collection
from typing import Any

from sqlalchemy import ColumnElement, Executable, bindparam

from paceline.store.together import Query, Rows
from paceline.store.transaction import Transaction

Among = Callable[[ColumnElement[Any], str], ColumnElement[bool]]
"""Makes the condition that a column has one of the values of the list with this name."""


class Lookup:
    """SQLAlchemy rewrites a statement with IN on every use, which takes longer than the query."""

    def __init__(self, build: Callable[[Among], Executable]) -> None:
        self._for_one = build(lambda column, name: column == bindparam(name))
        self._for_many = build(lambda column, name: column.in_(bindparam(name, expanding=True)))

    def __call__(self, tx: Transaction, lists: dict[str, Collection[Any]], **others: Any) -> Rows:
        return tx.execute(*self.query(lists, **others)).all()

    def query(self, lists: dict[str, Collection[Any]], **others: Any) -> Query:
        if all(len(values) == 1 for values in lists.values()):
            return Query(self._for_one, {name: value for name, (value,) in lists.items()} | others)
        given = {name: list(values) for name, values in lists.items()}
        return Query(self._for_many, given | others)
