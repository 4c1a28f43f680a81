"""A burst keeps wake-ups from the function on Cloud Run, so it must not need them then."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from paceline.broker import topology
from paceline.broker.messages import Message
from paceline.config.settings import Settings
from paceline.emulator import Emulator
from paceline.pipeline import burst_watch
from paceline.pipeline.burst_watch import LATE_IN_A_ROW, BurstWatch
from paceline.pipeline.function import Function
from paceline.pipeline.services import Services
from paceline.store.jobs.dispatch import DueLanes
from tests.support.waiting import wait_until

LONG_AGO, AHEAD = "2020-01-01T00:00:00.123456789Z", "2199-01-01T00:00:00Z"
LATE, PROMPT = Message(b"", publish_time=LONG_AGO), Message(b"", publish_time=AHEAD)


def test_after_a_burst_due_lanes_run_though_nothing_is_pushed(store, database_url, tmp_path, api):
    targets = f'[targets.api]\nurl = "{api.url}"\n[targets.bulk]\nurl = "{api.url}"'
    (tmp_path / "paceline.toml").write_text(targets)
    with Emulator() as emulator, ThreadPoolExecutor(1) as request:
        place = {"folder": tmp_path, "database_url": database_url, "emulator_host": emulator.host}
        services = Services(Settings(**place, on_gcp=True))
        services.broker.create(topology.TASK_QUEUE)
        with closing(services.db):
            store.now = services.db.read(lambda tx: tx.now)
            store.submit("first")
            release = DueLanes(store.scope).release
            assert services.db.write(release, store.now + 0.7), "its wake-up is out"
            function, later = Function(services), {"target": "bulk", "run_at": AHEAD}
            burst = [Message(b"{}", later, str(n), LONG_AGO) for n in range(LATE_IN_A_ROW)]
            for message in burst[1:]:
                function.handle(message)
            assert not api.calls, "a few late messages cost no look at the store"
            watch = request.submit(function.handle, burst[0])
            try:
                wait_until(lambda: api.calls)
                store.submit("second")
                wait_until(lambda: len(api.calls) == 2)
            finally:
                function.runner.stop(60)
            watch.result(60)
    assert [call.json["id"] for call in api.calls] == ["first", "second"]


def test_only_an_unbroken_row_of_late_messages_starts_a_watch_and_it_ends():
    ran = []
    watch = BurstWatch(list, lambda lanes, used_s: ran.extend(lanes), bool, longest_s=0.01)
    nearly = [LATE] * (LATE_IN_A_ROW - 1)
    for message in (*nearly, PROMPT, *nearly, Message(b""), *nearly):
        assert not watch.keep_if_needed(message, ["not its to run"])
    assert watch.keep_if_needed(LATE, ["its own"])
    assert ran == ["its own"]


def test_a_newer_request_relieves_the_watch_which_still_outlasts_its_lanes(monkeypatch):
    monkeypatch.setattr(burst_watch, "LATE_IN_A_ROW", 1)
    monkeypatch.setattr(burst_watch, "RELIEF_AFTER_S", 3600)
    running, finish, stop = threading.Event(), threading.Event(), threading.Event()
    watch = BurstWatch(list, lambda *_: running.set() or finish.wait(60), stop.is_set, 3600)
    with ThreadPoolExecutor(2) as requests:
        try:
            first = requests.submit(watch.keep_if_needed, LATE, ["slow"])
            assert running.wait(60)
            assert not watch.keep_if_needed(LATE, [])
            monkeypatch.setattr(burst_watch, "RELIEF_AFTER_S", 0)
            second = requests.submit(watch.keep_if_needed, LATE, [])
            assert not first.done()
            finish.set()
            assert first.result(60) and not second.done()
        finally:
            stop.set()
        assert second.result(60)
