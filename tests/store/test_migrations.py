from contextlib import closing

import pytest
from sqlalchemy import inspect, make_url, text

from benchmarks.harness import free_port
from paceline.base.errors import ConfigError, Unavailable
from paceline.store.database import Database
from paceline.store.migrations import MIGRATIONS, Migration, migrate


def upgrade(store, *steps):
    store.db.write(lambda tx: migrate(tx.connection, [*MIGRATIONS, *steps]))


def add_column(connection):
    connection.execute(text("ALTER TABLE jobs ADD COLUMN note TEXT"))


def reopen(database_url):
    db = Database(database_url)
    try:
        return db.read(lambda tx: tx.execute(text("SELECT count(*) FROM jobs")).scalar())
    finally:
        db.close()


def test_a_migration_runs_once_and_older_code_carries_on(store, database_url):
    store.submit("a")
    for _ in range(2):
        upgrade(store, Migration(add_column, oldest_reader=1))
    assert reopen(database_url) == 1
    assert store.order() == ["a"]


def test_a_new_store_has_its_partial_indexes(store):
    indexes = store.db.read(lambda tx: inspect(tx.connection).get_indexes("jobs"))
    dialect = store.db.engine.dialect.name
    partial = {
        index["name"]
        for index in indexes
        if index.get("dialect_options", {}).get(f"{dialect}_where") is not None
    }
    assert "jobs_waiting" in partial and "jobs_by_state" not in partial


def test_a_failed_upgrade_leaves_no_trace(store):
    with pytest.raises(ZeroDivisionError):
        upgrade(store, Migration(add_column, 1), Migration(lambda _: 1 / 0, 1))
    upgrade(store, Migration(add_column, 1))
    assert store.db.read(lambda tx: tx.execute(text("SELECT note FROM jobs")).all()) == []


def test_code_that_is_too_old_says_so(store, database_url):
    upgrade(store, Migration(add_column, oldest_reader=len(MIGRATIONS) + 2))
    with pytest.raises(ConfigError, match="upgrade Paceline"):
        reopen(database_url)


def test_a_store_that_is_down_is_reported_without_its_password():
    with pytest.raises(Unavailable) as caught:
        reopen(f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db")
    assert "hunter2" not in str(caught.value)


def test_a_missing_schema_or_right_is_named(postgres):
    url = make_url(postgres.new_database())
    role = f"guest_{url.database}"

    def look(options):
        limited = url.update_query_dict({"options": options})
        with closing(Database(limited.render_as_string())) as db:
            db.is_current()

    with pytest.raises(ConfigError, match="names no schema that exists"):
        look("-csearch_path=absent")
    with closing(Database(url.render_as_string())) as db:
        for statement in (
            f"CREATE ROLE {role}",
            "CREATE SCHEMA other",
            f"GRANT USAGE ON SCHEMA other TO {role}",
        ):
            db.write(lambda tx, sql: tx.execute(text(sql)), statement)
    with pytest.raises(ConfigError, match="may not create tables in the schema other"):
        look(f"-csearch_path=other -crole={role}")
    with pytest.raises(ConfigError, match="use the role that owns"):
        look(f"-crole={role}")
