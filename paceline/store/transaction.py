"""One transaction: its statements, its clock, and how few round trips they take on PostgreSQL."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Final, NamedTuple

from sqlalchemy import Connection, CursorResult, Executable, Table

from paceline.store import together
from paceline.store.together import Query, Rows

_MOST_DEFERRED_BYTES: Final = 1_000_000
_READ_CLOCK: Final = "SELECT date_part('epoch', clock_timestamp())"

Clock = Callable[[], float]
"""Gives the time in epoch seconds."""


class Deferred(NamedTuple):
    """A PostgreSQL write that can wait, with its one parameter."""

    touches: str
    """Names the rows that it may change, usually by their table."""
    statement: str
    parameter: str
    keys: frozenset[Any] | None = None
    """The primary keys of those rows, if they are known."""
    is_history: bool = False
    """It only records calls that have ended, or jobs that are not waiting before or after it."""

    def overlaps(self, other: "Deferred") -> bool:
        if self.touches != other.touches:
            return False
        return self.keys is None or other.keys is None or not self.keys.isdisjoint(other.keys)


class Transaction:
    """One transaction, used by one thread."""

    def __init__(
        self,
        connection: Connection,
        clock: Clock | None = None,
        limits_responses: bool = False,
        opening: Sequence[str] = (),
    ) -> None:
        """`opening` begins it on PostgreSQL. It is sent when first needed, with any queries."""
        self.limits_responses = limits_responses
        self._clock = clock
        self._connection = connection
        # The clock comes first, since SQLAlchemy wants rows from a message's first statement.
        self._opening = [_READ_CLOCK, *opening] if opening else []
        self._ended = False
        self._deferred: list[Deferred] = []
        self.on_postgres = connection.dialect.name == "postgresql"
        self._now: float | None = None
        self._just_read: float | None = None
        """The clock as the last statement gave it. Any further statement may wait for a lock."""

    @property
    def connection(self) -> Connection:
        """The connection, on which every deferred write has been made."""
        self.flush()
        return self._begun()

    def execute(
        self,
        statement: Executable,
        parameters: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    ) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def read_waiting(self, query: Query) -> Rows:
        """For a query that sees only waiting jobs, which deferred history cannot change."""
        if not all(write.is_history for write in self._deferred):
            self.flush()
        return self._begun().execute(*query).all()

    def together(self, *queries: Query) -> list[Rows]:
        """Runs queries in order, in one round trip. None may have a payload as a parameter."""
        return self._run_together(queries)

    def end_with(self, query: Query) -> Rows:
        """Runs the transaction's last query. PostgreSQL commits in the same round trip."""
        [rows] = self._run_together([query], "COMMIT")
        self._ended = True
        return rows

    def insert_missing(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.execute(_insert_or_ignore(table, self.on_postgres), rows)

    def defer(self, write: Deferred) -> None:
        """Holds back a PostgreSQL write until the next read or the commit, to save a round trip.

        Deferred writes go out as one statement, and cannot see each other. So a second write to
        the same rows waits for the first.
        """
        if any(map(write.overlaps, self._deferred)) or len(write.parameter) > _MOST_DEFERRED_BYTES:
            self.flush()
        self._deferred.append(write)

    def flush(self) -> None:
        if self._deferred:
            writes, self._deferred = self._deferred, []
            parts = ", ".join(f"write{n} AS ({each.statement})" for n, each in enumerate(writes))
            parameters = tuple(each.parameter for each in writes)
            self._begun().exec_driver_sql(f"WITH {parts} SELECT", parameters)

    @property
    def now(self) -> float:
        """The store's time, which all instances share. It stays the same until `tick`."""
        if self._now is None:
            if self._clock:
                self._now = self._clock()
            elif self.on_postgres:
                self._now = self._just_read or self._send(self._opening or [_READ_CLOCK])[0][0][0]
            else:
                self._now = time.time()
        return self._now

    def tick(self) -> None:
        """Moves `now` on, to a time after the last statement."""
        self._now = None if self._clock else self._just_read

    def release_cache(self) -> None:
        """Frees the pages that SQLite has cached, after a read that will not be repeated."""
        if not self.on_postgres:
            self._connection.exec_driver_sql("PRAGMA shrink_memory")

    def _run_together(self, queries: Sequence[Query], *closing: str) -> list[Rows]:
        if not self.on_postgres:
            return [self.execute(*query).all() for query in queries]
        self.flush()
        texts = [together.as_text(self._connection, query) for query in queries]
        *found, clock = self._send([*self._opening, *texts, _READ_CLOCK, *closing])
        self._just_read = clock[0][0]
        return found[-len(queries) :]

    def _begun(self) -> Connection:
        """The connection, ready for a statement."""
        if self._opening:
            self._send(self._opening)
        self._check_open()
        self._just_read = None
        return self._connection

    def _send(self, statements: Sequence[str]) -> list[Rows]:
        """`statements` must start with any opening that has not been sent."""
        self._check_open()
        self._opening = []
        return together.send(self._connection, statements)

    def _check_open(self) -> None:
        if self._ended:
            raise RuntimeError("the transaction has had its last statement")


@cache
def _insert_or_ignore(table: Table, on_postgres: bool) -> Executable:
    if on_postgres:
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table).on_conflict_do_nothing()
    return table.insert().prefix_with("OR IGNORE")
