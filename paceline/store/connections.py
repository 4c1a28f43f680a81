"""Writes staged jobs through an application's own connection: psycopg, SQLAlchemy or Django.

An error of the connection itself passes through unchanged, since the application knows best what
it means for its transaction.
"""

import inspect
from collections.abc import Iterator
from typing import Any, Literal, NoReturn

import msgspec
from sqlalchemy import Connection, text

from paceline.base.errors import InputError
from paceline.store.jobs.staged import DATABASE_ID, Staging
from paceline.store.schema.submitting import staged_jobs

Library = Literal["django", "sqlalchemy", "psycopg"]


def write(connection: Any, staging: Staging) -> None:
    """Neither commits nor, if it refuses the connection, harms the transaction."""
    library, connection = identify(connection)
    if library != "psycopg":
        kind = connection.vendor if library == "django" else connection.dialect.name
        if kind != "postgresql":
            _refuse(f"a {kind} database")
    for statement, value in _statements(staging):
        if library == "sqlalchemy":
            result = connection.execute(text(statement.replace("%s", ":value")), {"value": value})
            _check(result.first())
        else:
            with connection.cursor() as cursor:
                cursor.execute(statement, [value])
                _check(cursor.fetchone())


async def write_async(connection: Any, staging: Staging) -> None:
    """As `write`, for a connection that may be asynchronous."""
    if not is_async(connection):
        write(connection, staging)
    elif comes_from(connection, "sqlalchemy"):
        await (connection() if callable(connection) else connection).run_sync(write, staging)
    else:
        for statement, value in _statements(staging):
            _check(await (await connection.execute(statement, [value])).fetchone())


def identify(connection: Any) -> tuple[Library, Any]:
    """Returns the connection's library, and the connection itself in place of a session."""
    if is_async(connection):
        raise InputError("an asynchronous connection needs paceline.AsyncClient")
    if comes_from(connection, "django") and hasattr(connection, "vendor"):
        return "django", connection
    if isinstance(connection, Connection):
        return "sqlalchemy", connection
    if comes_from(connection, "sqlalchemy") and hasattr(connection, "get_bind"):
        return "sqlalchemy", connection.connection()
    if comes_from(connection, "psycopg", "psycopg2") and hasattr(connection, "commit"):
        return "psycopg", connection
    kind = type(connection)
    raise InputError(
        "connection= needs a PostgreSQL connection: psycopg's, SQLAlchemy's Connection or Session, "
        f"or django.db.connection; found {kind.__module__}.{kind.__name__}"
    )


def _statements(staging: Staging) -> Iterator[tuple[str, str]]:
    """Each statement with its one parameter. Each returns a row if all is well.

    The check comes alone, since naming a table that is not there would abort the transaction.
    """
    yield f"SELECT 1 WHERE {DATABASE_ID} = %s", staging.database
    yield (
        f"WITH added AS (INSERT INTO {staging.schema}.{staged_jobs.name} (submitted_at, job) "
        "SELECT date_part('epoch', statement_timestamp()), decode(given, 'base64') "
        "FROM jsonb_array_elements_text(CAST(%s AS jsonb)) AS given) SELECT 1",
        msgspec.json.encode(staging.rows).decode(),
    )


def _check(row: object) -> None:
    if row is None:
        _refuse("another database")


def _refuse(found: str) -> NoReturn:
    raise InputError(
        f"connection= needs a connection to the store's own PostgreSQL database; it is to {found}"
    )


def is_async(connection: Any) -> bool:
    is_ours = comes_from(connection, "sqlalchemy", "psycopg")
    return is_ours and inspect.iscoroutinefunction(getattr(connection, "commit", None))


def comes_from(value: object, *packages: str) -> bool:
    """Looks at class names, so that no library is imported for an application that lacks it."""
    return any(kind.__module__.partition(".")[0] in packages for kind in type(value).__mro__)
