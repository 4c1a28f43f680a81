"""`connection=`: jobs submitted in an application's own transaction."""

import asyncio
import sqlite3

import psycopg
import pytest
from psycopg.rows import dict_row
from sqlalchemy import create_engine, insert
from sqlalchemy.orm import Session

import paceline
from paceline.client.async_client import AsyncClient
from paceline.store.jobs import staged
from paceline.store.schema.submitting import staged_jobs
from tests.support.project import TOKEN
from tests.support.service import Service

CONFIG = '[targets.mine]\nurl = "http://127.0.0.1/"'


@pytest.fixture
def url(postgres):
    return postgres.new_database().replace("+psycopg", "")


@pytest.fixture
def client(project, url):
    project.configure(CONFIG)
    project.env["PACELINE_DATABASE_URL"] = url
    return project.client()


@pytest.fixture
def engine(url):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    yield engine
    engine.dispose()


def inputs(client):
    return [job.input for job in client.jobs()][::-1]


@pytest.mark.parametrize("library", ["psycopg", "dict rows", "connection", "session"])
def test_a_commit_submits_and_a_rollback_does_not(client, url, engine, library):
    opened = {
        "psycopg": lambda: psycopg.connect(url),
        "dict rows": lambda: psycopg.connect(url, row_factory=dict_row),
        "connection": engine.connect,
        "session": lambda: Session(engine),
    }[library]
    with opened() as connection:
        client.submit("mine", "lost", connection=connection)
        connection.rollback()
        client.submit("mine", {"text": "100% :sure \0 é"}, connection=connection, priority=3)
        client.submit_many("mine", [1, 2], connection=connection)
        assert inputs(client) == []
        connection.commit()
    assert inputs(client) == [{"text": "100% :sure \0 é"}, 1, 2]
    assert [job.priority for job in client.jobs()] == [0, 0, 3]


def test_status_counts_committed_jobs_while_nothing_is_running(client, url):
    with psycopg.connect(url) as connection:
        client.submit_many("mine", [1, 2], connection=connection)
    assert client.status().counts.waiting == 2


def test_an_open_transaction_holds_up_no_other_job(client, url):
    with psycopg.connect(url) as slow, psycopg.connect(url) as quick:
        client.submit("mine", "slow", connection=slow, order_key="a")
        client.submit("mine", "quick", connection=quick, order_key="a")
        quick.commit()
        client.submit("mine", "direct", order_key="a")
        client.pause("mine")
        assert inputs(client) == ["quick", "direct"]
    assert inputs(client) == ["quick", "direct", "slow"]


def test_a_late_commit_does_not_replace_a_newer_job(client, url):
    with psycopg.connect(url) as slow:
        client.submit("mine", "old", connection=slow, replace_key="a")
        client.submit("mine", "new", replace_key="a")
    assert [job.input for job in client.jobs(state="waiting")] == ["new"]


def test_another_database_is_refused_and_its_transaction_goes_on(client, postgres):
    with psycopg.connect(postgres.new_database().replace("+psycopg", "")) as other:
        with pytest.raises(paceline.InputError, match="another database"):
            client.submit("mine", {}, connection=other)
        assert other.execute("SELECT 1").fetchone() == (1,)


def test_anything_but_a_postgresql_connection_is_refused(client, engine, url):
    lite, raw = create_engine("sqlite://"), sqlite3.connect(":memory:")
    with lite.connect() as connection, Session(lite) as session:
        for wrong in (connection, session, raw, engine, url, False):
            with pytest.raises(paceline.InputError, match="PostgreSQL"):
                client.submit("mine", {}, connection=wrong)
    raw.close()
    lite.dispose()
    assert inputs(client) == []


def test_a_store_on_sqlite_refuses_a_connection(project, url):
    project.configure(CONFIG)
    with psycopg.connect(url) as connection, pytest.raises(paceline.InputError, match="SQLite"):
        project.client().submit("mine", {}, connection=connection)


def test_the_store_may_have_a_schema_of_its_own(project, url):
    project.configure(CONFIG)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute('CREATE SCHEMA "Queue"')
        project.env["PACELINE_DATABASE_URL"] = f'{url}?options=-csearch_path%3D"Queue"'
        client = project.client()
        client.submit("mine", "apart", connection=connection)
    assert inputs(client) == ["apart"]


def test_a_reused_id_is_refused_or_else_becomes_a_dead_letter(client, url):
    client.submit("mine", 1, id="known")
    with psycopg.connect(url) as connection:
        with pytest.raises(paceline.InputError, match="another payload"):
            client.submit("mine", 2, id="known", connection=connection)
        client.submit("mine", 1, id="known", connection=connection)
        client.submit("mine", 3, id="raced", connection=connection)
        client.submit("mine", 4, id="raced")
    found = [(job.input, job.cause) for job in client.jobs()]
    assert found == [(3, "id reused with another payload"), (4, None), (1, None)]


def test_an_unreadable_row_holds_up_no_other(client, url):
    db = client.backend.db
    db.write(lambda tx: tx.execute(insert(staged_jobs).values(submitted_at=1, job=b"\xff{")))
    with psycopg.connect(url) as connection:
        client.submit("mine", "sound", connection=connection)
    assert db.write(staged.take) == 2
    assert [job.state for job in client.jobs()] == ["waiting", "dead"]


def test_a_client_of_a_service_uses_a_connection_too(tmp_path, url):
    service = Service(tmp_path, url)
    with service.listening() as address, paceline.Client(address, TOKEN) as client:
        with psycopg.connect(url) as connection:
            client.submit("mine", "through REST", connection=connection)
            scoped = paceline.Client(address, service.token("submitter", ("mine",)))
            with scoped, pytest.raises(paceline.Forbidden):
                scoped.submit("theirs", 1, connection=connection)
            assert inputs(client) == []
        assert inputs(client) == ["through REST"]
    service.db.close()


def test_an_async_connection_needs_the_async_client(client, project, url, monkeypatch):
    monkeypatch.setenv("PACELINE_DATABASE_URL", url)

    async def main():
        async with (
            AsyncClient(folder=project.folder) as ours,
            await psycopg.AsyncConnection.connect(url) as connection,
        ):
            with pytest.raises(paceline.InputError, match="AsyncClient"):
                client.submit("mine", "blocking", connection=connection)
            await ours.submit("mine", "lost", connection=connection)
            await connection.rollback()
            await ours.submit("mine", "kept", connection=connection)
            await ours.submit_many("mine", [1], connection=connection)

    asyncio.run(main())
    assert inputs(client) == ["kept", 1]
