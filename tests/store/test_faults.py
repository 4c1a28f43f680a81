"""What the store does with late, odd and oversized things."""

import sqlite3
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace
from sqlalchemy import text

from paceline.base.errors import Unavailable
from paceline.base.timings import LEASE_S
from paceline.broker import messages
from paceline.broker.messages import Envelope, Message
from paceline.jobs.lifecycle import MAX_BACKOFF_S, MAX_EXPIRIES
from paceline.jobs.records import JobFilter
from paceline.operations import jobs, lanes
from paceline.store import bulk, database
from paceline.store.jobs import complete, control
from paceline.store.jobs.arrivals import PROBABLE_COPY
from paceline.store.jobs.insert import record
from paceline.store.jobs.pruning import REDELIVERY_HORIZON_S, prune
from tests.support.store import Store, ingest

PUBLISHED = "2027-01-15T08:00:00.123Z"
DIRECT = Message(b'{"n": 1}', {}, "first", PUBLISHED)
FORWARDED = Message(
    DIRECT.data, {messages.DEAD_LETTER_TIME_ATTRIBUTE: "2027-01-15T08:00:00.123+00:00"}, "second"
)


def lose_lease(store):
    store.now += LEASE_S + 1
    assert store.lapse() == 1


def test_waiting_for_permits_and_throttles_uses_no_attempts(store):
    store.configure('attempts = 1\nlimits = ["1/second"]')
    store.submit(*map(str, range(20)))
    replies = iter([(429, {"Retry-After": "1"})] * 5)
    store.drain(respond=lambda claim: next(replies, (200,)))
    assert (store.counts.succeeded, store.counts.rejected_calls) == (20, 5)


def test_a_job_throttled_for_ever_dies_at_its_deadline_with_a_bounded_history(store, monkeypatch):
    monkeypatch.setattr(complete, "FIRST_CALLS_KEPT", 2)
    monkeypatch.setattr(complete, "LAST_CALLS_KEPT", 3)
    store.configure('deadline = "10m"')
    store.submit("a")
    made = len(store.drain(respond=lambda claim: (429, {"Retry-After": "30"})))
    job = store.job("a")
    assert (job.state, job.cause, job.detail) == ("dead", "deadline passed", "last reply: HTTP 429")
    assert [call.number for call in store.calls("a")] == [1, 2, made - 2, made - 1, made]
    jobs.replay(store.backend, JobFilter(ids=("a",)))
    assert store.order() == ["a"]


def test_spent_credit_shows_at_once_and_keeps_the_backlog(store):
    store.submit(*map(str, range(50)))
    for _ in range(2):  # A second job is tried at once, in case the first was at fault.
        store.answer(*store.claim(), 429, {}, b'{"error": {"code": "insufficient_quota"}}')
    [lane] = lanes.get_status(store.backend).lanes
    assert (lane.hold.kind, lane.counts.waiting, store.claim()) == ("credit", 50, ())
    assert len(store.order()) == store.counts.succeeded == 50


def test_a_call_that_is_still_going_gets_its_lapsed_lease_back(store):
    store.submit("slow")
    claims = store.claim()
    for _ in range(2):
        lose_lease(store)
        grant = store.exchange(renew=claims, slots=5)
        assert grant.stop == grant.claims == ()
    store.answer(*claims)
    job = store.job("slow")
    assert (job.state, job.calls, job.uncertain) == ("succeeded", 1, False)


def test_a_late_report_does_not_clear_the_doubt_about_an_earlier_call(store):
    store.submit("a")
    store.claim()
    lose_lease(store)
    [second] = store.claim()
    lose_lease(store)
    store.answer(second)
    assert store.job("a").uncertain


def test_a_retry_after_that_comes_late_over_the_task_queue_holds_the_lane(store):
    store.submit("a", "b")
    [claim] = store.claim()
    refusal, refused_at = store.report(claim, 429, {"Retry-After": "60"}), store.now
    lose_lease(store)
    ingest(store, *Envelope(reports={"api": [refusal]}).messages())
    assert min(at for _, at in store.drain()) >= refused_at + 60


def test_the_calls_of_a_removed_target_still_end(store):
    store.configure(more='[targets.old]\nurl = "http://127.0.0.1/"\nif_uncertain = "hold"')
    with_it = store.config, store.scope
    store.submit("reported", target="old", key="1")
    store.submit("lost", target="old", key="2")
    [reported], _ = store.claim("old/1"), store.claim("old/2")
    store.configure()
    ingest(store, *Envelope(reports={"old/1": [store.report(reported)]}).messages())
    lose_lease(store)
    assert (store.counts.succeeded, store.counts.running, store.counts.waiting) == (1, 0, 1)
    store.config, store.scope = with_it
    assert store.order("old/2") == []
    assert "may have run" in store.job("lost").cause


def test_a_cause_with_a_nul_in_it_is_recorded(store):
    store.submit("a")
    report = store.report(*store.claim(), 400)
    result = replace(report.result, reply=replace(report.result.reply, cause="a\0b"))
    store.exchange(reports=[replace(report, result=result)])
    assert store.job("a").cause == r"a\x00b"


def test_a_message_that_no_index_can_hold_does_not_block_the_others(store):
    def wide():
        return "".join(chr(store.rng.randrange(0x20000, 0x2A000)) for _ in range(500))

    odd = Message(b"not JSON", {"id": wide(), "key": wide(), "target": wide()}, "odd")
    envelope = b'{"jobs": [{"target": "\\n%s", "id": "%s", "payload": 1}]}'
    wider = Message(envelope % (wide().encode(), wide().encode()), {"paceline": "1"}, "wider")
    ingest(store, odd, wider, DIRECT)
    assert (store.counts.dead, store.order()) == (2, ["first"])


def test_large_payloads_are_written_and_claimed_a_few_at_a_time(store, monkeypatch):
    monkeypatch.setattr(bulk, "BUDGET_BYTES", 50_000)
    store.submit(*map(str, range(40)), payload="x" * 20_000)
    called = store.drain()
    times = [at for _, at in called]
    assert max(map(times.count, times)) == 3
    assert [len(claim.payload) for claim, _ in called] == [20_002] * 40


@pytest.mark.parametrize("order", [1, -1])
def test_a_bare_job_that_also_comes_as_a_dead_letter_is_called_once(store, order):
    republished = replace(DIRECT.stamped(), id="third")
    for message in [republished, FORWARDED][::order] * 2:
        ingest(store, message)
    assert store.order() == [["first", "second"][::order][0]]
    assert store.job(["first", "second"][::order][1]).cause == PROBABLE_COPY


def test_a_bare_job_that_is_dead_lettered_twice_is_called_once(store):
    for _ in range(2):
        ingest(store, FORWARDED, replace(FORWARDED, id="twin"))
    assert (store.order(), store.job("twin").cause) == (["second"], PROBABLE_COPY)
    jobs.replay(store.backend, JobFilter(ids=("twin",)))
    assert store.order() == ["twin"]


def test_equal_jobs_stay_distinct_if_neither_is_forwarded_or_their_times_differ(store):
    later = replace(DIRECT, publish_time="2027-01-15T08:00:00.124Z")
    ingest(store, later, replace(later, id="twin"), FORWARDED)
    assert store.order() == ["first", "twin", "second"]


def test_a_job_that_kills_the_function_comes_back_from_the_dead_letter_topic_once(store, caplog):
    def dead_letter():
        """Its own message yet again, and its lane's turn."""
        [turn] = Envelope(wake_ups=["api"]).messages()
        for message in (Message(b"{}", {"id": "poison"}), turn):
            ingest(store, Message(message.data, {**message.attributes, **FORWARDED.attributes}))

    dead_letter()
    assert (store.counts.waiting, "function.not_taking_messages" in caplog.text) == (1, True)
    for _ in range(MAX_EXPIRIES):
        store.now += MAX_BACKOFF_S
        assert len(store.claim()) == 1
        dead_letter()
        assert store.counts.waiting == 0
        lose_lease(store)
    dead_letter()
    assert (store.counts.dead, store.release(), store.order()) == (1, [], [])
    assert store.job("poison").cause == "the process that ran it stopped"


def test_a_cancel_that_races_the_arrival_of_its_job_wins(store):
    cancelling = threading.Thread(
        target=jobs.cancel, args=(store.backend, JobFilter(ids=("first",)))
    )

    def arrive(tx):
        record(tx, messages.read(DIRECT, store.config).jobs)
        cancelling.start()
        cancelling.join(0.3)

    store.db.write(arrive)
    cancelling.join()
    assert (store.order(), store.counts.cancelled) == ([], 1)
    store.db.write(control.leave_tombstones, ["late"])
    ingest(store, replace(DIRECT, id="late"))
    assert (store.order(), store.counts.cancelled) == ([], 2)


def test_pruning_spares_dead_letters_and_files_and_forgets_no_id_too_soon(store):
    store.submit("named", "dead")
    store.submit("row", origin="file")
    ingest(store, DIRECT)
    store.drain(respond=lambda claim: (400 if claim.id == "dead" else 200,))
    assert store.db.write(prune, 3600) == 0
    store.now += 3601
    assert store.db.write(prune, 3600) == 2
    assert [len(store.calls(id)) for id in ("named", "first", "dead", "row")] == [0, 0, 1, 1]
    ingest(store, DIRECT)
    store.now += REDELIVERY_HORIZON_S
    assert store.db.write(prune, 3600) == 2  # The generated id, and how it arrived.
    store.submit("named")
    assert store.order() == []
    assert {job.id for job in jobs.list_jobs(store.backend, JobFilter())} == {
        "named",
        "dead",
        "row",
    }


@contextmanager
def no_space_for(store, table):
    """Puts an empty table on /dev/full, where PostgreSQL gets the kernel's own ENOSPC."""
    where = text("SELECT current_setting('data_directory'), pg_relation_filepath(:table)")
    file = Path(*store.db.read(lambda tx: tx.execute(where, {"table": table}).one()))
    aside = file.rename(file.with_suffix(".aside"))
    file.symlink_to("/dev/full")
    store.db.close()  # Its sessions have the old file open.
    try:
        yield
    finally:
        aside.rename(file)
        store.db.close()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_postgresqls_full_disk_is_an_outage_and_no_fault_of_the_message(store):
    full = pytest.raises(Unavailable, match=r"could not extend file .* No space left on device")
    with no_space_for(store, "jobs"), full:
        ingest(store, DIRECT)
    ingest(store, DIRECT)

    [claim] = store.claim()
    [outcome] = Envelope(reports={"api": [store.report(claim)]}).messages()
    with no_space_for(store, "calls"):
        with full:
            store.answer(claim)
        with full:
            ingest(store, outcome)
    ingest(store, outcome)
    job = store.job("first")
    assert (job.state, job.calls, job.uncertain, store.counts.dead) == ("succeeded", 1, False, 0)


def test_sqlites_log_shrinks_once_a_long_reader_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_LONG_LOG_BYTES", 1_000_000)
    monkeypatch.setattr(database, "_CHECK_LOG_EVERY_S", 0)
    store, log = Store(f"sqlite:///{tmp_path}/store.db"), Path(tmp_path, "store.db-wal")
    store.submit("small")
    with closing(sqlite3.connect(tmp_path / "store.db")) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM jobs")
        store.submit("large", payload="x" * 2_000_000)
        store.submit("while it reads")
        assert log.stat().st_size > 2_000_000
    store.submit("after")
    assert log.stat().st_size < 1_000_000
    store.db.close()
