"""`connection=` in the sandbox follows the application's transaction, on any database."""

import asyncio
from contextlib import suppress

import psycopg
import pytest
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

import paceline


@pytest.fixture
def submit(sandbox):
    sandbox.configure('[targets.crm]\nurl = "https://crm.example/"')
    return lambda payload, connection: sandbox.client.submit("crm", payload, connection=connection)


@pytest.fixture
def url(postgres):
    return postgres.new_database().replace("+psycopg", "")


def inputs(sandbox):
    return [job.input for job in sandbox.jobs()]


@pytest.mark.parametrize("library", ["psycopg", "connection", "session"])
def test_only_what_commits_is_submitted(url, sandbox, submit, library):
    engine = create_engine("sqlite://")
    opened = {
        "psycopg": lambda: psycopg.connect(url),
        "connection": engine.connect,
        "session": lambda: Session(engine),
    }[library]
    with opened() as connection:
        savepoint = connection.transaction if library == "psycopg" else connection.begin_nested
        handle = submit("rolled back", connection)
        connection.rollback()
        submit("first", connection)
        with suppress(ZeroDivisionError), savepoint():
            submit("in a savepoint that is rolled back", connection)
            raise ZeroDivisionError
        with savepoint():
            submit("second", connection)
        assert inputs(sandbox) == []
        connection.commit()
    assert inputs(sandbox) == ["first", "second"]
    with pytest.raises(TimeoutError, match="committed"):
        handle.wait()
    engine.dispose()


def test_an_asynchronous_connection(url, sandbox, submit):
    async def main():
        async with await psycopg.AsyncConnection.connect(url) as connection:
            await paceline.AsyncClient().submit("crm", "lost", connection=connection)
            await connection.rollback()
            await paceline.AsyncClient().submit("crm", "kept", connection=connection)

    asyncio.run(main())
    assert inputs(sandbox) == ["kept"]
