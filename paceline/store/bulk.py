"""Inserts and updates of many rows, which are most of what a job costs the store.

SQLAlchemy's handling of parameters takes longer than the databases do, so rows go to the driver
as plain tuples for SQLite, and as one JSON array for PostgreSQL. Either gets many in a statement.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import Any, Final, TypeVar

import msgspec
from sqlalchemy import LargeBinary, Table

from paceline.base.caching import cached_property
from paceline.store.transaction import Deferred, Transaction

BUDGET_BYTES: Final = 16_000_000
"""About the most payloads and replies that one statement or claim should hold in memory."""
_ROWS_AT_ONCE: Final = 25
"""SQLite opens every index anew for each statement. One size keeps its cache of them small."""

T = TypeVar("T")


def within_budget(sizes: Sequence[int]) -> int:
    """Counts the leading items that fit BUDGET_BYTES, including the one that crosses it."""
    return min(len(sizes), bisect_left(list(accumulate(sizes)), BUDGET_BYTES) + 1)


def _in_full_statements(rows: list[T]) -> tuple[list[list[T]], list[T]]:
    """Returns lists of _ROWS_AT_ONCE rows, and the rows that are left over."""
    end = len(rows) - len(rows) % _ROWS_AT_ONCE
    return [rows[at : at + _ROWS_AT_ONCE] for at in range(0, end, _ROWS_AT_ONCE)], rows[end:]


def _slots(count: int) -> str:
    return f"({', '.join('?' * count)})"


class _Bulk(ABC):
    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self._table = table
        self._touches = table.name
        self._columns = [table.c[key].name for key in columns]
        self._kinds = kinds = [table.c[key].type for key in columns]
        self._blob = next(
            (n for n, kind in enumerate(kinds) if isinstance(kind, LargeBinary)), None
        )

    def __call__(
        self, tx: Transaction, rows: list[tuple[Any, ...]], *, is_history: bool = False
    ) -> None:
        """Each row has a value for each column, in order. For `is_history`, see `Deferred`."""
        if rows and not tx.on_postgres:
            self._on_sqlite(tx, rows)
            return
        while rows:  # PostgreSQL refuses a JSON value of 256 MB.
            count = len(rows)
            if self._blob is not None:
                count = within_budget([len(row[self._blob] or b"") for row in rows])
            some, rows = rows[:count], rows[count:]
            text = msgspec.json.encode(some).decode()
            tx.defer(Deferred(self._touches, self._postgres, text, self._keys(some), is_history))

    def _keys(self, rows: list[tuple[Any, ...]]) -> frozenset[Any] | None:
        """The primary keys of the rows that are written, if they are known."""
        return None

    def _on_sqlite(self, tx: Transaction, rows: list[tuple[Any, ...]]) -> None:
        tx.connection.exec_driver_sql(self._sqlite, rows)

    @property
    @abstractmethod
    def _sqlite(self) -> str: ...

    @property
    @abstractmethod
    def _postgres(self) -> str: ...

    def _from_json(self) -> list[str]:
        from sqlalchemy.dialects.postgresql import base

        values = []
        for index, kind in enumerate(self._kinds):
            if isinstance(kind, LargeBinary):
                values.append(f"decode(given ->> {index}, 'base64')")
            else:
                values.append(f"(given ->> {index})::{kind.compile(base.PGDialect())}")  # type: ignore[no-untyped-call]
        return values


class BulkInsert(_Bulk):
    def _on_sqlite(self, tx: Transaction, rows: list[tuple[Any, ...]]) -> None:
        full, rest = _in_full_statements(rows)
        if full:
            statement = self._sqlite + f", {_slots(len(self._columns))}" * (_ROWS_AT_ONCE - 1)
            tx.connection.exec_driver_sql(statement, [tuple(chain(*some)) for some in full])
        if rest:
            super()._on_sqlite(tx, rest)

    @cached_property
    def _sqlite(self) -> str:
        return f"{self._into} VALUES {_slots(len(self._columns))}"

    @cached_property
    def _postgres(self) -> str:
        values = ", ".join(self._from_json())
        return f"{self._into} SELECT {values} FROM jsonb_array_elements(%s::jsonb) AS given"

    @property
    def _into(self) -> str:
        return f"INSERT INTO {self._table.name} ({', '.join(self._columns)})"


class BulkUpdate(_Bulk):
    """Updates rows by one column, which is the last of those given. No two rows share its value."""

    def _keys(self, rows: list[tuple[Any, ...]]) -> frozenset[Any] | None:
        by_primary_key = [column.name for column in self._table.primary_key] == self._columns[-1:]
        return frozenset(row[-1] for row in rows) if by_primary_key else None

    def _on_sqlite(self, tx: Transaction, rows: list[tuple[Any, ...]]) -> None:
        """Neighbours that get the same values, as the jobs of a batch do, share statements."""
        shared: list[tuple[Any, ...]] = []
        single: list[tuple[Any, ...]] = []
        for values, alike in groupby(rows, key=itemgetter(slice(-1))):
            full, rest = _in_full_statements(list(alike))
            shared += [(*values, *(row[-1] for row in some)) for some in full]
            single += rest
        if shared:
            statement = f"{self._sqlite.removesuffix('= ?')}IN {_slots(_ROWS_AT_ONCE)}"
            tx.connection.exec_driver_sql(statement, shared)
        if single:
            super()._on_sqlite(tx, single)

    @cached_property
    def _sqlite(self) -> str:
        *changes, key = (f"{name} = ?" for name in self._columns)
        return f"UPDATE {self._table.name} SET {', '.join(changes)} WHERE {key}"

    @cached_property
    def _postgres(self) -> str:
        return self._update_from_json()

    def _update_from_json(self) -> str:
        pairs = zip(self._columns, self._from_json(), strict=True)
        *changes, key = (f"{name} = {value}" for name, value in pairs)
        return (
            f"UPDATE {self._table.name} SET {', '.join(changes)} "
            f"FROM jsonb_array_elements(%s::jsonb) AS given WHERE {key}"
        )


class BulkUpdateUnlessLocked(BulkUpdate):
    """Passes over the rows that another transaction is writing, for values that may be lost."""

    @cached_property
    def _postgres(self) -> str:
        same_key = f"{self._columns[-1]} = {self._from_json()[-1]}"
        unlocked = f"SELECT FROM {self._table.name} WHERE {same_key} FOR UPDATE SKIP LOCKED"
        return f"{self._update_from_json()} AND EXISTS ({unlocked})"


class BulkDelete(_Bulk):
    """Deletes rows by one column. They must not be written earlier in the same transaction."""

    def __init__(self, table: Table, key: str) -> None:
        super().__init__(table, [key])
        self._touches = f"deleted {table.name}"

    @cached_property
    def _sqlite(self) -> str:
        return f"DELETE FROM {self._table.name} WHERE {self._columns[0]} = ?"

    @cached_property
    def _postgres(self) -> str:
        return (
            f"DELETE FROM {self._table.name} USING jsonb_array_elements(%s::jsonb) AS given "
            f"WHERE {self._columns[0]} = {self._from_json()[0]}"
        )
