from contextlib import closing

from paceline.store import database
from tests.support.store import Store


def test_sqlites_file_gives_freed_pages_back(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_CHECK_LOG_EVERY_S", 0)
    file = tmp_path / "store.db"
    store = Store(f"sqlite:///{file}")
    store.submit("large", payload="x" * 2_000_000)
    store.db.close()
    full_size = file.stat().st_size
    with closing(store.db), closing(store.db.engine.raw_connection()) as connection:
        connection.executescript("UPDATE jobs SET payload = NULL; PRAGMA incremental_vacuum")
        assert file.stat().st_size == full_size
        store.submit("small")
        assert file.stat().st_size < full_size - 1_900_000
