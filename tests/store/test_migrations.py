import pytest
from sqlalchemy import inspect, text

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
