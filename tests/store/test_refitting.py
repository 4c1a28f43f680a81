"""A job that was refused on arrival is checked again when it is replayed."""

from datetime import UTC, datetime
from functools import partial

import pytest
from msgspec import Raw
from sqlalchemy import select

from paceline.broker.messages import Message, read
from paceline.jobs.records import JobFilter
from paceline.operations import jobs
from paceline.store.jobs import control
from paceline.store.jobs.insert import record
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.schema.jobs import jobs as table
from tests.support.store import ingest

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
LATER = '[targets.later]\nurl = "http://127.0.0.1/"'
SETTINGS = 'key = "shop"\norder_by = "order"\nquota = "shared"'


def arrive(store, target, data, **attributes):
    message = Message(data, {"id": "a", "target": target, **attributes})
    store.db.write(record, read(message, store.config, patient=False).jobs)
    assert store.job("a").state == "dead"


def replay(store):
    return jobs.replay(store.backend, JobFilter(ids=("a",)))


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


@pytest.mark.parametrize("target", ["api", "later"])
def test_one_that_still_does_not_fit_dies_again_with_no_call(store, target):
    store.configure(SETTINGS)
    arrive(store, target, b'{"order": 1}')
    replay(store)
    store.configure(SETTINGS, more=f"{LATER}\n{SETTINGS}")
    assert not store.claim(target)
    job = store.job("a")
    assert (job.state, job.cause) == ("dead", "the payload does not fit the target")
    assert "no field 'shop'" in job.detail


@pytest.mark.parametrize(("settings", "lane"), [("", "later"), (SETTINGS, "shared/s")])
def test_one_that_is_replayed_before_its_target_is_deployed_waits_for_it(store, settings, lane):
    arrive(store, "later", b'{"shop": "s", "order": 1}')
    replay(store)
    store.configure(more=f"{LATER}\n{settings}")
    assert not store.claim("later")
    store.now += 10
    assert lane in store.release()
    assert (store.order(lane), store.counts.succeeded, store.counts.dead) == (["a"], 1, 0)


def test_it_is_checked_again_though_it_was_cancelled_in_between(store):
    arrive(store, "later", b'{"shop": "s", "order": 1}')
    replay(store)
    with_another_cause = partial(control.cancel_jobs, cause="its run was cancelled")
    store.db.write(lambda tx: change_all(tx, with_another_cause))
    store.configure(more=f"{LATER}\n{SETTINGS}")
    replay(store)
    assert store.order("shared/s") == ["a"]


def change_all(tx, change):
    with UnitOfWork(tx) as work:
        change(work, work.lock_jobs(limit=10))


@pytest.mark.parametrize("target", ["api", "later"])
@pytest.mark.parametrize("serial", ["order_key", "replace_key"])
def test_it_becomes_the_job_that_it_would_have_been(store, target, serial):
    """Compares its whole row with that of an equal message that was never refused."""
    data = b'{"shop": "s",  "order": 1}'
    attributes = {serial: "k", "cost": "2.5", "priority": "7", "key": "t", "traceparent": TRACE}
    attributes |= {"run_at": iso(store.now + 60), "deadline": iso(store.now + 600)}
    store.configure('order_by = "typo"\ncost = "typo"', url="http://127.0.0.1/{typo}")
    arrive(store, target, data, **attributes)
    settings = 'quota = "shared"\non_success = "tell"'
    store.configure(settings, f'{LATER}\n{settings}\n[targets.tell]\nurl = "http://127.0.0.1/"')
    replay(store)
    refitted = row_of(store, "a")
    jobs.cancel(store.backend, JobFilter(ids=("a",)))
    ingest(store, Message(data, {"id": "b", "target": target, **attributes}))
    assert refitted == row_of(store, "b")


def row_of(store, id):
    query = select(table).where(table.c.id == id)
    row = store.db.read(lambda tx: tx.execute(query).one())._asdict()
    return {name: row[name] for name in row.keys() - {"seq", "id", "idempotency_key"}}


@pytest.mark.parametrize(("other_at", "sent"), [(-1, "a"), (1, "b")])
def test_its_replace_key_goes_by_when_it_was_published(store, other_at, sent):
    def message(id, at):
        attributes = {"id": id, "target": "api", "replace_key": "sku"}
        return Message(b"{}", attributes, id, iso(store.now + at))

    store.configure('order_by = "typo"')
    ingest(store, message("a", 0))
    store.configure()
    ingest(store, message("b", other_at))
    store.now += 5
    replay(store)
    assert (store.order(), store.counts.cancelled) == ([sent], 1)


def test_one_that_was_cancelled_on_its_way_is_not_replayed_over_a_newer_one(store):
    jobs.cancel(store.backend, JobFilter(ids=("a",)))
    ingest(store, Message(b"{}", {"id": "a", "replace_key": "sku"}, "1", iso(store.now - 1)))
    store.submit("b", replace_key="sku")
    assert store.order() == ["b"]
    replay(store)
    assert store.order() == []


def test_its_deadline_counts_once_and_a_second_replay_lifts_it(store):
    arrive(store, "later", b"{}", deadline=iso(store.now + 60))
    store.configure(more=LATER)
    store.now += 61
    replay(store)
    assert (store.order("later"), store.job("a").cause) == ([], "deadline passed")
    replay(store)
    assert store.order("later") == ["a"]


def test_a_key_from_its_payload_is_read_again(store):
    store.configure('key = "shop"\norder_by = "typo"')
    arrive(store, "api", b'{"shop": "s", "tenant": "t"}')
    assert store.job("a").key == "s"
    store.configure('key = "tenant"')
    replay(store)
    assert store.order("api/t") == ["a"]


def test_its_message_is_recognised_if_it_comes_again_once_it_fits(store):
    arrive(store, "later", b'{"b": 1, "a": 2}')
    store.configure(more=LATER)
    ingest(store, Message(b'{"b": 1, "a": 2}', {"id": "a", "target": "later"}))
    assert (store.counts.dead, store.counts.waiting) == (1, 0)


def test_a_correction_keeps_its_cost_and_order_key(store):
    store.configure(url="http://127.0.0.1/{n:int}")
    arrive(store, "api", b'{"n": "x"}', cost="3", order_key="k")
    store.submit("b", payload={"n": 2}, order_key="k")
    jobs.correct_job(store.backend, "a", Raw(b'{"n": 1}'))
    assert [claim.id for claim in store.claim()] == ["a"]
    assert row_of(store, "a")["cost"] == 3


@pytest.mark.parametrize("target", ["api", "later"])
def test_one_that_fits_by_now_gets_its_lane_and_waits_its_turn(store, target):
    store.configure(SETTINGS.replace('"shop"', '"typo"'))
    arrive(store, target, b'{"shop": "s", "order": 1}')
    store.configure(SETTINGS, more=f'[targets.later]\nurl = "http://127.0.0.1/"\n{SETTINGS}')
    store.submit("b", target=target, payload={"shop": "s", "order": 1})
    [running] = store.claim("shared/s")
    replay(store)
    assert not store.claim(target) + store.claim("shared/s")
    store.answer(running, lane="shared/s")
    assert store.order("shared/s") == ["a"]
    assert (store.counts.succeeded, store.counts.dead, store.counts.waiting) == (2, 0, 0)


def test_it_keeps_its_start_time_and_priority(store):
    starts = iso(store.now + 3600)
    arrive(store, "later", b"{}", run_at=starts, priority="5")
    store.configure(more=LATER)
    replay(store)
    assert not store.claim("later")
    store.now += 3601
    assert (store.order("later"), store.job("a").priority) == (["a"], 5)
