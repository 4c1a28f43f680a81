"""With the store a network away, each statement is time that its caller waits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from msgspec import Raw
from sqlalchemy import event, text

from paceline.jobs.submission import Submission, prepare
from paceline.store.jobs.insert import Match, record
from paceline.store.jobs.unit_of_work import UnitOfWork
from tests.support.store import Store
from tests.support.waiting import wait_until


@pytest.fixture
def on_postgres(postgres):
    """A store on the database's own clock, and another program's connection to it."""
    store = Store(url := postgres.new_database())
    with closing(store.db), psycopg.connect(url) as other:
        store.submit("first")
        yield store, other


def statements_of(store):
    sent = []
    event.listen(store.db.engine, "before_cursor_execute", lambda *args: sent.append(args[2]))
    return sent


def test_a_new_id_needs_no_look_up_of_its_own_and_a_known_one_is_still_found(store):
    def submit(job_id, payload=b"1"):
        job = prepare(Submission("api", Raw(payload), job_id), store.config.targets["api"])
        return store.db.write(record, [job])[0]

    assert submit("first") is Match.NEW
    sent = statements_of(store)
    assert submit("second") is Match.NEW
    assert len(sent) == 4
    assert (submit("second"), submit("second", b"2")) == (Match.SAME, Match.DIFFERENT)


def test_a_lone_job_is_recorded_claimed_and_reported_in_fifteen_statements(on_postgres):
    store, _ = on_postgres
    store.answer(*store.claim())
    sent = statements_of(store)
    store.submit("lone")
    store.answer(*store.claim())
    assert len(sent) == 15  # Each of the three transactions also commits.
    assert store.counts.succeeded == 2


@pytest.mark.parametrize(
    "lock",
    [
        lambda tx: UnitOfWork(tx).lock_lanes(["api"]),
        lambda tx: UnitOfWork(tx).lock_lanes(["api", "another"]),
        lambda tx: tx.execute(text("SELECT 1 FROM lanes FOR UPDATE")),
    ],
    ids=["one lane", "several", "any statement"],
)
def test_the_time_is_from_after_the_wait_for_a_lock(on_postgres, lock):
    store, other = on_postgres
    other.execute("SELECT 1 FROM lanes FOR UPDATE")
    blocked = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as pool:
        now = pool.submit(store.db.write, lambda tx: (lock(tx), tx.now)[1])
        wait_until(lambda: other.execute(blocked).fetchone())
        [locked_until] = other.execute("SELECT date_part('epoch', clock_timestamp())").fetchone()
        other.commit()
        assert now.result() > locked_until
