"""What an earlier release stored still opens. Add a file to released/ with each new version."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from paceline.broker.messages import Message, read
from paceline.config.file import parse_config
from paceline.store.database import Transaction
from paceline.store.jobs import dispatch
from tests.store.conftest import Store

RELEASED = Path(__file__).parent / "released"
COLUMNS_AND_INDEXES = """
    SELECT m.type, m.name, c.name, c.type, c."notnull"
    FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c
"""


def shape(path):
    with closing(sqlite3.connect(path)) as connection:
        return set(connection.execute(COLUMNS_AND_INDEXES))


@pytest.mark.parametrize("dump", sorted(RELEASED.glob("store-*.sql")), ids=lambda path: path.name)
def test_a_store_migrates_to_the_current_schema_with_its_jobs(dump, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(dump.read_text())
    old, new = (Store(f"sqlite:///{tmp_path}/{name}.db") for name in ("old", "new"))
    monkeypatch.setattr(Transaction, "now", property(lambda _: old.now))
    assert (old.counts.succeeded, old.counts.dead, new.counts.waiting) == (1, 1, 0)
    assert shape(tmp_path / "old.db") == shape(tmp_path / "new.db"), "this needs a migration"

    old.configure('limits = ["3/hour"]')
    old.now += 60
    old.db.write(dispatch.expire_leases, old.config, old.rng)
    assert old.claim() == ()  # The quota that it had spent is remembered.
    assert old.order() == ["running", "waiting"]
    assert bytes(old.job("dead").response) == b'{"n":1}'
    for store in (old, new):
        store.db.close()


def test_a_message_of_version_1_is_read():
    config = parse_config({"targets": {"api": {"url": "http://127.0.0.1/"}}})
    data = (RELEASED / "message-1.json").read_bytes()
    contents = read(Message(data, {"paceline": "1"}, "1"), config)
    [job], [report] = contents.jobs, contents.reports["api"]
    assert (job.submission.id, job.lane, job.refusal) == ("a", "api/tenant", None)
    assert (report.result.reply.retry_after_s, report.result.body) == (30, b"slow down")
    assert contents.turns == ["api"]
