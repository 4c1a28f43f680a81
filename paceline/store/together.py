"""Sends PostgreSQL several queries in one message, and so in one round trip.

The server runs them in order, each with a snapshot of its own, so a query that follows a lock sees
what the lock's last holder committed. Such a message cannot carry parameters, so the driver writes
their values into its text. The server logs the text of a statement that fails: never pass a payload
or a reply here.

libpq's pipeline mode would keep parameters apart, but psycopg ends each pipeline with a Flush
message. That stops the timer of `idle_in_transaction_session_timeout`, which frees a frozen
process's locks. Nor can a COMMIT share a pipeline with the last write: psycopg sends them one by
one, and that timer does not run between them.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

from sqlalchemy import ClauseElement, Connection, Dialect, Executable, Row, exc
from sqlalchemy.sql.compiler import SQLCompiler

Rows = Sequence[Row[*tuple[Any, ...]]]


class Query(NamedTuple):
    """A statement that returns rows, with its parameters."""

    statement: Executable
    parameters: Mapping[str, Any] = {}


def as_text(connection: Connection, query: Query) -> str:
    import psycopg  # It is optional, and slow to import.

    compiled = _compile(query.statement, connection.dialect)
    expanded = compiled.construct_expanded_state(dict(query.parameters))
    cursor = psycopg.ClientCursor(cast(Any, connection.connection.driver_connection))
    try:
        return cursor.mogrify(expanded.statement, expanded.parameters)
    except psycopg.DataError as error:
        raise exc.DataError(expanded.statement, None, error) from None


def send(connection: Connection, statements: Sequence[str]) -> list[Rows]:
    """Returns the rows of each statement that is a query. The first must be one.

    A row can be read by position, or by its column's name in the database.
    """
    from psycopg.rows import namedtuple_row

    options = {"no_parameters": True}
    with connection.exec_driver_sql("; ".join(statements), execution_options=options) as result:
        cursor: Any = result.cursor
        cursor.row_factory = namedtuple_row
        found = [cursor.fetchall()]
        while cursor.nextset():
            if cursor.pgresult.nfields:
                found.append(cursor.fetchall())
        return found


@lru_cache(maxsize=256)
def _compile(statement: ClauseElement, dialect: Dialect) -> SQLCompiler:
    return cast(SQLCompiler, statement.compile(dialect=dialect))
