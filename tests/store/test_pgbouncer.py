from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import text

from tests.support.store import Store

CHANGED_IN_SESSION = "SELECT name FROM pg_settings WHERE source = 'session'"
PREPARED = "SELECT name FROM pg_prepared_statements"
SETTINGS = {"enable_seqscan", "idle_in_transaction_session_timeout", "jit", "lock_timeout"}


def ask(store, query):
    return set(store.db.read(lambda tx: tx.execute(text(query)).scalars().all()))


@pytest.mark.parametrize("sessions", [1, 3])
def test_jobs_go_through_pgbouncer_and_leave_its_sessions_as_they_were(postgres, sessions):
    with postgres.pgbouncer(postgres.new_database(), sessions) as url:
        store = Store(url)
        with closing(store.db), ThreadPoolExecutor(4) as threads:
            list(threads.map(store.submit, map(str, range(100))))
            assert len(set(store.order())) == store.counts.succeeded == 100
            assert ask(store, CHANGED_IN_SESSION) >= SETTINGS
            with psycopg.connect(url) as other:
                assert not SETTINGS & {name for (name,) in other.execute(CHANGED_IN_SESSION)}
                assert other.execute(PREPARED).fetchall() == []


def test_statements_are_prepared_on_a_direct_connection(postgres):
    store = Store(postgres.new_database())
    with closing(store.db):
        for number in range(10):
            store.submit(str(number))
        assert ask(store, PREPARED)
