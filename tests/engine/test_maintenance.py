import math
import threading
import time
from types import SimpleNamespace

import pytest

import paceline
from paceline.base.errors import Unavailable
from paceline.base.timings import EXPIRY_GRACE_S, LEASE_S, MAINTENANCE_EVERY_S
from paceline.engine import maintenance
from paceline.engine.maintenance import MaintenanceLoop, Periodic, StoreUptime
from paceline.store.database import Database
from tests.support.waiting import wait_until


@pytest.mark.parametrize(("monotonic", "wall"), [(30, 30), (1, 3600)], ids=["Ctrl-Z", "sleep"])
def test_the_time_that_the_loop_was_away_is_no_uptime(monkeypatch, monotonic, wall):
    uptime = StoreUptime()

    def seconds_at(monotonic, wall):
        clock = SimpleNamespace(monotonic=lambda: monotonic, time=lambda: wall)
        monkeypatch.setattr(maintenance, "time", clock)
        return uptime.seconds()

    assert [seconds_at(at, at) for at in range(100, 110)][-1] == 9
    assert seconds_at(109 + monotonic, 109 + wall) == 0
    assert seconds_at(111 + monotonic, 111 + wall) == 2


def test_periodic_work_asks_for_a_pass_of_its_own_only_while_it_has_more_to_do(monkeypatch):
    left = [True, False, False]
    task = Periodic(5, lambda: left.pop(0))

    def call_at(now):
        monkeypatch.setattr(maintenance, "time", SimpleNamespace(monotonic=lambda: now))
        return round(task(), 2), len(left)

    assert [call_at(at) for at in (0, 0.05)] == [(0.1, 2), (0.05, 2)]
    assert [call_at(at) for at in (1, 5.9, 6)] == [(math.inf, 1), (math.inf, 1), (math.inf, 0)]


def test_a_task_that_fails_is_counted_and_does_not_keep_the_next_from_running(tmp_path):
    def failing(uptime):
        raise Unavailable("no broker")

    db = Database(f"sqlite:///{tmp_path}/store.db")
    loop = MaintenanceLoop("test", db, [failing, lambda uptime: loop.stop() or 0])
    loop.run()
    assert (loop.failures, loop.last_failure) == (1, "no broker")
    assert loop.store_is_up.is_set()


def test_a_scheduler_that_wakes_from_sleep_does_not_start_its_job_again(tmp_path, monkeypatch):
    starts, release, slept, wall_clock = [], threading.Event(), [0.0], time.time
    monkeypatch.setattr(time, "time", lambda: wall_clock() + slept[0])
    scheduler = paceline.Scheduler(folder=tmp_path)
    scheduler.add(lambda: (starts.append(1), release.wait(60)), "@yearly", name="slow")
    with scheduler, paceline.Client(folder=tmp_path) as client:
        scheduler.schedules.run("slow")
        wait_until(lambda: starts)
        time.sleep(EXPIRY_GRACE_S)  # Until then, a new loop expires no lease anyway.
        slept[0] = 6 * LEASE_S
        time.sleep(2 * MAINTENANCE_EVERY_S)
        release.set()
        [job] = wait_until(lambda: list(client.jobs(state="succeeded")))
    assert (len(starts), job.uncertain) == (1, False)
