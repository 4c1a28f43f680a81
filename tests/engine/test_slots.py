"""A runner with few slots prefetches jobs while its calls are very short."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from paceline.calls.action import Call
from paceline.config.file import parse_config
from paceline.engine import runner, slots
from paceline.engine.in_flight import ClockOffset, InFlightCall
from paceline.engine.slots import MOST_CLAIMED, PATIENCE_S, REST_S, SOON_S, ClaimedCall, Slots
from paceline.engine.store_source import StoreSource
from paceline.jobs.membership import Member, RunningJob
from tests.support.store import Store
from tests.support.waiting import wait_until

SLOTS, JOBS, STALLS_AT = 2, 300, 150


def claimed_call(claimed_at=0.0):
    return ClaimedCall(InFlightCall("lane", Call(None), claimed_at, 9, 9, ClockOffset()), print)


def after_calls(count, length_s, size=16):
    some = Slots(size)
    for _ in range(count):
        some.note_end(-length_s, 0.0, succeeded=True)
    return some


@pytest.mark.parametrize(
    ("size", "calls", "length_s", "prefetched"),
    [
        (16, 0, 0.001, 0),
        (16, 10, 0.001, 10),
        (16, 500, 0.001, MOST_CLAIMED - 16),
        (16, 500, 2 * SOON_S, 0),
        (MOST_CLAIMED, 500, 0.001, 0),
    ],
)
def test_it_prefetches_as_many_as_it_has_just_finished(size, calls, length_s, prefetched):
    some = after_calls(calls, length_s, size)
    assert (some.prefetch(0.0), some.prefetch(SOON_S)) == (prefetched, 0)


def test_waiting_calls_get_a_slot_in_order_and_one_that_was_given_up_frees_it_once():
    some, calls = Slots(1), [claimed_call() for _ in range(3)]
    assert [some.take(each) for each in calls] == [True, False, False]
    assert some.pass_on(calls[0].flight.call, 0.01) is calls[1]
    assert some.pass_on(calls[0].flight.call, 0.02) is None
    assert some.pass_on(calls[1].flight.call, 0.03) is calls[2]


def test_a_call_that_has_waited_too_long_gets_no_slot_and_prefetching_rests():
    some, first, second = Slots(1), claimed_call(), claimed_call()
    some.take(first), some.take(second)
    assert (some.expires_at, some.expire(PATIENCE_S / 2)) == (PATIENCE_S, [])
    assert some.pass_on(first.flight.call, PATIENCE_S) is None
    assert some.expire(PATIENCE_S) == [second]
    for now, prefetched in ((REST_S, 0), (REST_S + 1, 1)):
        some.note_end(now, now, succeeded=True)
        assert some.prefetch(now) == prefetched


class Rig:
    """A real runner, for which every call counts as short. Calls stall from STALLS_AT on."""

    def __init__(self, store, api):
        self.store, self.api, self.release = store, api, threading.Event()
        self.last_reply, self.most_claimed = (200, {}), 0
        self._counting, self._seen, self._at_once, self.most_at_once = threading.Lock(), 0, 0, 0
        api.respond = self._respond
        store.submit(*map(str, range(JOBS)))

    def start(self, **settings):
        config = parse_config({"targets": {"api": {"url": self.api.url, **settings}}})
        self._source = StoreSource(self.store.db, config, self.store.scope)
        self.runner = runner.Runner(config.targets, self, lambda _: None, SLOTS)
        thread = ThreadPoolExecutor(1)
        self.running = thread.submit(self.runner.run_lanes, ["api"], 60, 90)
        thread.shutdown(wait=False)
        wait_until(lambda: len(self.api.calls) == STALLS_AT + SLOTS)

    def start_with_full_claim(self):
        self.start()
        wait_until(lambda: self.runner.in_flight > 2 * SLOTS)

    def jobs(self):
        return [self.store.job(str(number)) for number in range(JOBS)]

    def claim(self, runner, requests, slots):
        self.most_claimed = max(self.most_claimed, self.runner.in_flight + slots)
        return self._source.claim(runner, requests, slots)

    def renew(self, leases):
        return self._source.renew(leases)

    def _respond(self, call):
        with self._counting:
            self._seen, self._at_once = self._seen + 1, self._at_once + 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            stalls = self._seen > STALLS_AT
        if stalls:
            self.release.wait(60)
        with self._counting:
            self._at_once -= 1
        return self.last_reply if stalls else (200, {})


@pytest.fixture
def rig(tmp_path, api, monkeypatch):
    monkeypatch.setattr(slots, "SOON_S", 100)
    monkeypatch.setattr(slots, "PATIENCE_S", 100)
    monkeypatch.setattr("paceline.engine.in_flight._START_WITHIN_S", 100)
    rig = Rig(Store(f"sqlite:///{tmp_path}/store.db"), api)
    yield rig
    rig.release.set()
    rig.runner.stop(5)
    rig.store.db.close()


def test_no_more_run_at_once_than_there_are_slots_and_each_runs_once(rig, api):
    rig.start_with_full_claim()
    rig.release.set()
    rig.running.result(60)
    assert (rig.most_at_once, rig.most_claimed) == (SLOTS, MOST_CLAIMED)
    assert sorted(int(call.json["id"]) for call in api.calls) == list(range(JOBS))


def test_jobs_behind_calls_that_turn_slow_go_back_for_another_runner(rig, monkeypatch):
    rig.start_with_full_claim()
    monkeypatch.setattr(slots, "PATIENCE_S", 0.01)
    monkeypatch.setattr(slots, "REST_S", 100)
    wait_until(lambda: sum(job.state == "running" for job in rig.jobs()) == SLOTS)
    waiting = [job for job in rig.jobs() if job.state == "waiting"]
    assert len(waiting) == JOBS - STALLS_AT - SLOTS
    assert not any(job.attempts or job.uncertain for job in waiting)


def test_no_prefetched_call_follows_a_throttle(rig, api):
    rig.start_with_full_claim()
    rig.last_reply = 429, {}, {"Retry-After": "600"}
    rig.release.set()
    rig.running.result(60)
    assert len(api.calls) == STALLS_AT + SLOTS


def test_a_shutdown_leaves_only_the_calls_that_had_begun_uncertain(rig, api):
    rig.start_with_full_claim()
    rig.runner.stop(0)
    rig.running.result(60)
    assert sum(job.uncertain for job in rig.jobs()) == SLOTS
    assert len(api.calls) == STALLS_AT + SLOTS


def test_nothing_is_prefetched_that_a_crash_would_make_a_person_decide_on(rig):
    rig.start(if_uncertain="hold")
    assert rig.most_claimed == SLOTS


@pytest.mark.parametrize(("claimed", "busy"), [(3, 3), (MOST_CLAIMED, 16)])
def test_prefetched_jobs_do_not_show_as_busy_slots(claimed, busy):
    names = {"group": "billing", "name": "a", "state": "live", "tasks": [], "version": "1"}
    times = {"started_at": 0, "seen_at": 0, "lost_at": None}
    running = [RunningJob(str(number), "api", 1, 0) for number in range(claimed)]
    assert Member(**names, **times, slots=16, running=running).busy_slots == busy
