from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from msgspec.structs import replace

from paceline.engine import maintenance, waiting_workers
from paceline.engine.in_process import InProcessEngine
from paceline.engine.waiting_workers import WaitingWorkers
from paceline.jobs.claims import ClaimRequest
from paceline.operations import workers
from paceline.store.jobs.dispatch import DueLane, DueLanes, put_back
from paceline.store.jobs.watch import StoreWatch
from paceline.store.scope import Scope
from tests.support.project import Project
from tests.support.store import Store
from tests.support.waiting import wait_until

GROUP = '[targets.invoice]\ngroup = "billing"'


def check_the_watch(url):
    store = Store(url)
    store.submit("later", run_at=4e9)
    watch = StoreWatch(store.db)
    assert not watch.has_news()
    store.submit("a")
    assert [watch.has_news(), watch.has_news()] == [True, False]
    store.submit("b", key="other")
    assert watch.has_news()
    assert len(store.release()) == 2
    assert not watch.has_news()
    store.submit("c")
    assert watch.has_news()
    store.db.close()


def test_a_due_job_is_news_once(database_url):
    check_the_watch(database_url)


def test_a_backlog_that_a_full_runner_leaves_due_is_news_only_when_it_grows(database_url):
    store = Store(database_url)
    store.submit(*map(str, range(60)))
    watch, claims = StoreWatch(store.db), ()
    for _ in range(20):  # Until the lane allows more calls than the runner has slots.
        claims = store.claim(reports=map(store.report, claims), slots=1)
    assert watch.has_news()
    store.claim(reports=map(store.report, claims), slots=1)
    assert not watch.has_news()
    store.submit("more")
    assert watch.has_news()
    store.db.close()


def test_the_watch_works_through_pgbouncer(postgres):
    with postgres.pgbouncer(postgres.new_database()) as url:
        check_the_watch(url)


def test_a_commit_alone_wakes_a_waiting_worker(database_url, monkeypatch):
    monkeypatch.setattr(maintenance, "MAINTENANCE_EVERY_S", 3600)
    store, line = Store(database_url), WaitingWorkers()
    store.configure(more=GROUP)
    engine = InProcessEngine(store.db, lambda: store.config, lambda t: not t.group, workers=line)
    engine.start()
    with ThreadPoolExecutor() as threads:
        for key in ("a", "b"):
            woken = threads.submit(line.wait, frozenset(["invoice"]), 45, engine.wake, bool)
            wait_until(lambda: line.tasks)
            store.submit(key, target="invoice", key=key)
            assert f"invoice/{key}" in woken.result()
    engine.stop(0)
    store.db.close()


def test_a_commit_in_an_applications_transaction_wakes_the_engine(
    postgres, api, monkeypatch, tmp_path
):
    monkeypatch.setattr(maintenance, "MAINTENANCE_EVERY_S", 3600)
    url = postgres.new_database()
    with Project(tmp_path, url) as project, psycopg.connect(url) as connection:
        project.configure(f'[targets.api]\nurl = "{api.url}"')
        client = project.client()
        db, config = client.backend.db, client.backend.registry.deployed
        engine = InProcessEngine(db, lambda: config, bool, workers=WaitingWorkers())
        engine.start()
        for number in range(2):
            handle = client.submit("api", {"n": number}, connection=connection)
            connection.commit()
            wait_until(lambda: api.calls[number:])  # noqa: B023
            handle.result(45)
        engine.stop(45)


def test_a_lane_is_released_only_where_it_can_be_run(store):
    store.configure(more=GROUP)
    store.submit("a", target="invoice")
    without_workers = DueLanes(store.scope, Scope(frozenset(["api"])))
    assert store.db.read(without_workers.next_due).wake_up_at is None
    assert store.db.write(without_workers.release, store.now) == []
    assert [store.release(), store.release()] == [["invoice"], []]
    store.db.write(put_back, [DueLane("invoice", "invoice")])
    assert store.release() == ["invoice"]


def test_after_a_start_waiting_lanes_come_due_a_few_at_a_time(store):
    keys = [f"shop-{n}" for n in range(230)]
    for key in keys:
        store.submit(key, key=key, run_at=store.now + 86400)
    store.db.write(DueLanes(store.scope).reconsider)
    store.submit("new", key="new")
    released = store.release()
    assert "api/new" in released and len(released) == 101
    store.now += 1
    assert sorted([*released, *store.release()]) == sorted(f"api/{key}" for key in [*keys, "new"])


def test_a_paused_service_gives_workers_nothing(store):
    store.configure(more=GROUP)
    store.submit("a", target="invoice")
    asking = "billing", "w", ("invoice",), (ClaimRequest("invoice", (), 1),), 1
    [refused] = workers.claim_jobs(replace(store.backend, paused=True), *asking)
    assert (refused.claims, refused.wait_s) == ((), None)
    assert workers.claim_jobs(store.backend, *asking)[0].claims


@pytest.fixture
def line():
    line = WaitingWorkers()
    with ThreadPoolExecutor(4) as threads:

        def join(*tasks, is_gone=bool):
            waiting = threads.submit(line.wait, frozenset(tasks), 45, bool, is_gone)
            wait_until(lambda: any(waiter.tasks == set(tasks) for waiter in line._line))
            return waiting

        line.join = join
        yield line
        line.close()


def test_a_wake_up_goes_to_the_first_live_worker_that_has_the_task(line):
    hung_up = []
    gone = line.join("a", "x", is_gone=lambda: hung_up)
    other, first, second = line.join("b"), line.join("a"), line.join("a", "b")
    hung_up.append(True)
    assert line.tasks == {"a", "b"}
    assert line.hand_out([DueLane("a/1", "a"), DueLane("c", "c")]) == [DueLane("c", "c")]
    assert (gone.result(), first.result()) == ([], ["a/1"])
    line.close()
    assert (other.result(), second.result()) == ([], [])


def test_too_many_workers_take_turns(line, monkeypatch):
    monkeypatch.setattr(waiting_workers, "MOST_WAITING", 1)
    first, _ = line.join("a"), line.join("b")
    assert (first.result(), line.tasks) == ([], {"b"})
