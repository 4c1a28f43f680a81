"""With the store a network away, each statement is time that its caller waits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from msgspec import Raw
from sqlalchemy import event, select, text

from paceline.base.timings import GATHER_S
from paceline.engine.alerts import AlertMonitor
from paceline.engine.maintenance import DueJobs, StoreUptime
from paceline.engine.schedules import Ticker
from paceline.jobs.submission import Submission, prepare
from paceline.store.bulk import BulkInsert, BulkUpdate
from paceline.store.database import UNSTORABLE_ERRORS
from paceline.store.jobs.insert import Match, record
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.schema.jobs import heartbeats, lanes
from paceline.store.together import Query
from tests.support.store import Store
from tests.support.waiting import wait_until

BLOCKED = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"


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
    assert len(sent) == (4 if store.db.is_sqlite else 2)
    assert (submit("second"), submit("second", b"2")) == (Match.SAME, Match.DIFFERENT)


def test_a_lone_job_is_recorded_claimed_and_reported_in_seven_messages(on_postgres):
    store, _ = on_postgres
    store.answer(*store.claim())
    sent = statements_of(store)
    store.submit("lone")
    store.answer(*store.claim())
    assert len(sent) == 7  # Each of the three transactions also commits.
    assert store.counts.succeeded == 2


def test_a_claim_that_reports_and_starts_calls_is_three_messages_and_a_commit(store):
    if store.db.is_sqlite:
        pytest.skip("SQLite has no round trips")
    store.submit(*"abcdefgh")
    reports = [store.report(claim) for claim in store.claim()]
    store.now += 2 * GATHER_S
    sent = statements_of(store)
    assert store.exchange(reports=reports, slots=9).claims
    assert len(sent) == 3
    assert store.counts.succeeded == len(reports)


def test_the_dispatcher_looks_and_releases_a_lane_in_one_round_trip_each(on_postgres):
    store, _ = on_postgres
    woken, commits = [], []
    due_jobs = DueJobs(store.db, lambda: (store.config, store.scope), woken.extend)
    due_jobs(StoreUptime())
    store.submit("lone", key="other")
    sent = statements_of(store)

    @event.listens_for(store.db.engine, "commit")
    def note(connection):
        commits.append(connection.connection.driver_connection.info.transaction_status.name)

    Ticker(store.db, lambda: store.config, early=True)()
    due_jobs(StoreUptime())
    assert woken[-1].lane == "api/other"
    assert len(sent) == 3
    assert commits == ["IDLE"] * 3, "the driver has no COMMIT left to send"


def test_a_survey_for_alerts_is_one_message_and_a_commit(on_postgres):
    store, _ = on_postgres
    monitor = AlertMonitor(store.db, store.backend.registry)
    store.backend.registry.refresh()
    sent = statements_of(store)
    assert not monitor.look(uptime_s=0)
    assert len([text for text in sent if "FROM registry" not in text]) == 1


def test_an_unchanged_registry_is_checked_in_one_round_trip(on_postgres):
    store, _ = on_postgres
    sent = statements_of(store)
    assert store.backend.registry.refresh() is store.config
    assert [text.endswith("COMMIT") for text in sent] == [True]


def test_nothing_can_follow_a_transactions_last_query(store):
    def work(tx):
        tx.end_with(Query(select(lanes)))
        tx.execute(select(lanes))

    with pytest.raises(RuntimeError, match="last statement"):
        store.db.write(work)


@pytest.mark.parametrize("name", ["o'neil'); --", "100% %s %(lanes)s", "a\\'b $1 :x", "żółw"])
def test_any_key_and_id_can_be_written_into_a_message(store, name):
    store.submit(name, key=name)
    store.submit(name, key=name)
    assert store.order(f"api/{name}") == [name]


def test_a_nul_in_a_message_is_refused_like_one_in_a_parameter(on_postgres):
    store, _ = on_postgres
    with pytest.raises(UNSTORABLE_ERRORS):
        store.db.write(lambda tx: UnitOfWork(tx).lock_lanes(["a\0b"]))


def test_no_payload_or_reply_is_in_the_text_of_a_statement(store):
    sent = statements_of(store)
    store.submit("a", payload={"card": "4242-private"})
    store.answer(*store.claim(), 200, {}, b'"4242-private"')
    assert sent
    assert not [text for text in sent if "4242" in text]


def test_deferred_writes_to_the_same_row_are_made_in_order(store):
    update = BulkUpdate(heartbeats, ("at", "name"))

    def work(tx):
        BulkInsert(heartbeats, ("name", "at"))(tx, [("a", 0), ("b", 0)])
        for rows in ([(1, "a")], [(2, "b")], [(3, "a")]):
            update(tx, rows)

    store.db.write(work)
    ours = select(heartbeats).where(heartbeats.c.name.in_(["a", "b"]))
    assert dict(store.db.read(lambda tx: tx.execute(ours).all())) == {"a": 3, "b": 2}


def test_a_query_that_is_sent_with_a_lock_sees_what_its_last_holder_wrote(on_postgres):
    store, other = on_postgres
    other.execute("SELECT 1 FROM lanes FOR UPDATE")
    other.execute("INSERT INTO heartbeats VALUES ('holder', 1)")
    read = Query(select(heartbeats.c.at).where(heartbeats.c.name == "holder"))
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(store.db.write, lambda tx: UnitOfWork(tx).lock_and_read(["api"], read))
        wait_until(lambda: other.execute(BLOCKED).fetchone())
        other.commit()
        assert found.result()[1] == [(1,)]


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
    with ThreadPoolExecutor(1) as pool:
        now = pool.submit(store.db.write, lambda tx: (lock(tx), tx.now)[1])
        wait_until(lambda: other.execute(BLOCKED).fetchone())
        [locked_until] = other.execute("SELECT date_part('epoch', clock_timestamp())").fetchone()
        other.commit()
        assert now.result() > locked_until


def test_a_queue_that_moves_during_the_wait_for_its_lane_is_locked_where_it_went(on_postgres):
    store, other = on_postgres
    other.execute("SELECT 1 FROM lanes FOR UPDATE")
    other.execute("INSERT INTO lanes (name) VALUES ('new')")
    [queue_id] = other.execute("UPDATE queues SET lane = 'new' RETURNING id").fetchone()

    def lane_and_unlocked(tx):
        lane = UnitOfWork(tx).queue(queue_id).lane
        return lane, other.execute("SELECT name FROM lanes FOR UPDATE SKIP LOCKED").fetchall()

    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(store.db.write, lane_and_unlocked)
        wait_until(lambda: other.execute(BLOCKED).fetchone())
        other.commit()
        assert found.result() == ("new", [])
