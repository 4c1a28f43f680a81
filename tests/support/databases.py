"""Saves each test the cost of a first use of its store, which is more than most tests take."""

import shutil
from contextlib import closing

from sqlalchemy import event, make_url

from paceline.store.database import Database


class Templates:
    """A store of each kind that Paceline has just created. Each test gets a copy of its own."""

    def __init__(self, folder):
        self._file = folder / "template.db"
        self._database = None

    def sqlite(self, folder):
        if not self._file.exists():
            _create_tables(f"sqlite:///{self._file}")
        return f"sqlite:///{shutil.copy(self._file, folder / 'store.db')}"

    def postgres(self, server):
        if not self._database:
            _create_tables(url := server.new_database())
            self._database = make_url(url).database
        return server.new_database(template=self._database)


def _create_tables(url):
    with closing(Database(url)) as db:
        db.read(lambda tx: None)


class _CompiledStatements(dict):
    """SQLAlchemy starts each key with the engine's own dialect object. This uses its name."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


_compiled = _CompiledStatements()


def share_compiled_statements(db):
    db.engine.update_execution_options(compiled_cache=_compiled)


def skip_disk_waits(db):
    """For a test on a fake clock, which may commit thousands of times. PostgreSQL has fsync off."""
    if db.is_sqlite:
        event.listen(db.engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=OFF"))
