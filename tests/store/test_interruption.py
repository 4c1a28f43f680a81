import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event, text

from tests.support.store import Store


def test_ctrl_c_inside_a_statement_leaves_sqlite_unlocked(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    store.submit("a", "b", "c")

    @event.listens_for(store.db.engine, "do_execute")
    def interrupt(cursor, statement, parameters, context):
        if statement == "SELECT id FROM jobs":
            cursor.execute(statement)
            raise KeyboardInterrupt

    # The traceback, and so the cursor, lives for as long as the interrupt is being handled.
    with pytest.raises(KeyboardInterrupt) as still_handling:
        store.db.write(lambda tx: tx.execute(text("SELECT id FROM jobs")))
    with closing(sqlite3.connect(tmp_path / "store.db", timeout=0)) as other:
        assert other.execute("UPDATE jobs SET priority = 1").rowcount == 3
    assert still_handling.traceback
    store.db.close()
