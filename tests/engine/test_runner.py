"""A real runner on a real store, with faults on the way between them."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from paceline.base.errors import Unavailable
from paceline.config.file import parse_config
from paceline.engine import claim_size, fetch_loop, in_flight, leases, runner
from paceline.engine.outbox import Outbox
from paceline.engine.store_source import StoreSource
from paceline.jobs.claims import Report, Result
from paceline.pacing import shared_ramp
from paceline.pacing.ramp import HIGHEST_CEILING
from paceline.replies import Outcome, Reply
from tests.support.store import Store
from tests.support.waiting import wait_until


class Rig:
    """Job "slow" is answered once `release` is set. `trouble` runs before each request."""

    def __init__(self, store, api):
        self.store, self.renewals, self.handed_back = store, 0, []
        self.release = threading.Event()
        self.trouble = lambda request: None
        self.publish = self.handed_back.append
        self.replies = {}
        api.respond = self._respond
        self._config = parse_config({"targets": {"api": {"url": api.url}}})
        self._source = StoreSource(store.db, self._config, store.scope)
        self.runner = runner.Runner(
            self._config.targets, self, lambda reports: self.publish(reports)
        )

    def run_lanes(self, *lanes):
        thread = ThreadPoolExecutor(1)
        running = thread.submit(self.runner.run_lanes, lanes, 60, 90)
        thread.shutdown(wait=False)
        return running

    def await_renewals(self):
        seen = self.renewals
        wait_until(lambda: self.renewals > seen + 2)

    def _respond(self, call):
        if call.json["id"] == "slow":
            self.release.wait(60)
        return self.replies.pop(call.json["id"], (200, {}))

    def claim(self, runner, requests, slots):
        for request in requests:
            self.trouble(request)
        return self._source.claim(runner, requests, slots)

    def renew(self, leases):
        self.renewals += 1
        return self._source.renew(leases)


@pytest.fixture
def rig(tmp_path, api, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_EVERY_S", 0.05)
    rig = Rig(Store(f"sqlite:///{tmp_path}/store.db"), api)
    yield rig
    rig.release.set()
    rig.runner.stop(5)
    rig.store.db.close()


def down(*_):
    raise Unavailable("down")


def test_leases_are_renewed_while_a_publish_hangs(rig):
    rig.store.submit("slow")
    rig.store.submit("throttled", key="other")
    rig.replies["throttled"] = 429, {}, {"Retry-After": "60"}
    rig.publish = lambda reports: (rig.handed_back.append(reports), rig.release.wait(60))
    running = rig.run_lanes("api", "api/other")
    wait_until(lambda: rig.handed_back)
    rig.await_renewals()
    rig.release.set()
    running.result(30)


def test_an_unexpected_error_in_one_lane_costs_no_outcome_and_no_lease(rig):
    def trouble(request):
        if request.lane == "api/other" and request.reports:
            raise KeyError

    rig.trouble = trouble
    rig.store.submit("slow")
    rig.store.submit("odd", key="other")
    running = rig.run_lanes("api", "api/other")
    wait_until(lambda: any(batch.get("api/other") for batch in rig.handed_back))
    rig.await_renewals()
    rig.release.set()
    running.result(30)
    assert rig.store.job("slow").state == "succeeded"


def test_an_outcome_outlasts_an_outage_of_both_the_store_and_pubsub(rig, api):
    rig.store.submit("slow")
    running = rig.run_lanes("api")
    wait_until(lambda: api.calls)
    refused = threading.Event()
    rig.trouble, rig.publish = down, lambda reports: (refused.set(), down())
    rig.release.set()
    assert refused.wait(30)
    rig.publish = rig.handed_back.append
    wait_until(lambda: rig.handed_back)
    rig.trouble = lambda request: None
    running.result(30)
    assert [report.result.status for report in rig.handed_back[0]["api"]] == [200]
    assert (rig.store.job("slow").state, len(api.calls)) == ("succeeded", 1)


def test_an_outcome_goes_to_the_task_queue_while_the_store_hangs(rig, api):
    rig.store.submit("slow")
    running = rig.run_lanes("api")
    wait_until(lambda: api.calls)
    hung, unlocked = threading.Event(), threading.Event()
    rig.trouble = lambda request: (hung.set(), unlocked.wait(60))
    rig.runner.run_lanes(["api"])
    assert hung.wait(30)
    rig.await_renewals()  # A claim that hangs holds up no lease.
    rig.release.set()
    wait_until(lambda: rig.handed_back)
    assert [report.result.status for report in rig.handed_back[0]["api"]] == [200]
    unlocked.set()
    running.result(30)
    assert len(rig.handed_back) == 1


def test_a_permit_that_went_stale_in_a_stall_is_not_used(rig, api, monkeypatch):
    monkeypatch.setattr(in_flight, "LEASE_S", 1.0)
    stalls = [1.1]
    rig.trouble = lambda request: stalls and time.sleep(stalls.pop())
    rig.store.submit("a")
    rig.run_lanes("api").result(30)
    job = rig.store.job("a")
    assert (job.state, job.attempts, job.uncertain, len(api.calls)) == ("succeeded", 1, False, 1)
    assert "not called" in rig.store.calls("a")[0].cause


def test_large_replies_leave_room_for_fewer_calls(rig):
    assert rig.runner.free == runner.SLOTS
    for _ in range(50):
        rig.runner.note_reply(4_000_000)
    assert 0 < rig.runner.free * 4_000_000 < 1.1 * runner.MEMORY_BYTES


def test_an_outcome_waits_neither_for_other_news_nor_for_a_large_reply():
    release, sent = threading.Event(), []
    outbox = Outbox(lambda batch: (sent.extend(batch), release.wait(60)))
    outbox.hand_back("news")
    for lane, size in (("large", 4_000_000), ("small", 10)):
        outbox.send_unless_saved(
            lane, Report(1, "token", Result(Reply(Outcome.SUCCESS), 200, b"x" * size), 0, 0)
        )
    wait_until(lambda: len(sent) == 3)
    release.set()
    outbox.close()
    assert sorted(sent) == ["large", "news", "small"]


def test_a_reply_too_large_for_a_message_is_left_to_the_store():
    sent = []
    outbox = Outbox(sent.extend)
    for lane, size in (("huge", 17_000_000), ("large", 4_000_000)):
        outbox.send_unless_saved(
            lane, Report(1, "token", Result(Reply(Outcome.SUCCESS), 200, b"x" * size), 0, 0)
        )
    outbox.close()
    assert sent == ["large"]


def test_a_job_whose_target_is_removed_during_its_claim_goes_back_uncalled(rig, api):
    rig.store.submit("a")
    rig.runner.targets = {}
    rig.trouble = lambda request: setattr(rig.runner, "stopping", bool(request.reports))
    rig.run_lanes("api").result(30)
    job = rig.store.job("a")
    assert (job.state, job.uncertain, api.calls) == ("waiting", False, [])


@pytest.fixture
def two_lanes_a_claim(rig, monkeypatch):
    for module in (fetch_loop, claim_size):
        monkeypatch.setattr(module, "MAX_LANES", 2)
    rig.runner.claim_size.lanes = 2


def test_no_call_starts_while_many_outcomes_wait_to_be_recorded(rig, api, two_lanes_a_claim):
    keys, asked = "abcdefgh", []
    api.respond = lambda call: rig.release.wait(60) and (200, {})
    for key in keys:
        rig.store.submit(*(f"{key}{number}" for number in range(3)), key=key)

    def stall_until_all_are_answered(request):
        if request.reports and rig.release.is_set():
            wait_until(lambda: len({lane for each in rig.handed_back for lane in each}) == 8)
            asked.append(request.slots)

    rig.trouble = stall_until_all_are_answered
    running = rig.run_lanes(*(f"api/{key}" for key in keys))
    wait_until(lambda: {call.json["id"][0] for call in list(api.calls)} == set(keys))
    rig.release.set()
    running.result(60)
    assert asked[2:4] == [0, 0]
    assert len(api.calls) == 3 * len(keys)


def test_more_busy_lanes_than_one_claim_holds_starve_no_other(rig, api, two_lanes_a_claim):
    for key in "abcdef":
        rig.store.submit(*(f"{key}{number}" for number in range(60)), key=key)
    rig.store.submit("lone")
    rig.run_lanes(*(f"api/{key}" for key in "abcdef"), "api").result(60)
    order = [call.json["id"] for call in api.calls]
    assert len(order) == 361
    assert order.index("lone") < 40


def test_a_runner_with_half_a_share_leaves_the_rest_of_a_lane_and_does_not_ask_for_it(rig, api):
    asked = []
    rig.runner.share = 0.5
    rig.store.submit(*map(str, range(400)))
    rig.trouble = asked.append
    rig.run_lanes("api").result(60)
    assert len(api.calls) == 400
    assert max(request.slots for request in asked[1:]) <= HIGHEST_CEILING // 2
    assert all(request.slots or request.reports for request in asked)


@pytest.fixture
def one_at_a_time(monkeypatch):
    """The host's shared ramp allows one call."""
    monkeypatch.setattr(shared_ramp.SharedRamp, "allowed", 1)


def test_keys_take_turns_at_a_full_host_without_asking_in_between(rig, api, one_at_a_time):
    keys, asked = [f"{number:02}" for number in range(30)], []
    for key in keys:
        rig.store.submit(*(f"{key}-{number}" for number in range(3)), key=key)
    rig.trouble = asked.append
    rig.run_lanes(*(f"api/{key}" for key in keys)).result(60)
    called = [call.json["id"].partition("-")[0] for call in api.calls]
    assert (sorted(set(called[:60])), len(called)) == (keys, 90)
    assert len(set(called[:10])) < 10  # Keys that are under way do not wait for all the new ones.
    assert len(asked) < 5 * 90  # Asking for every lane at every turn would be 30 times 90.


def test_a_new_key_goes_before_those_that_have_had_a_turn(rig, api, one_at_a_time):
    def respond(call):
        if len(api.calls) == 25:
            rig.store.submit("new", key="new")
            rig.runner.run_lanes(["api/new"])
        return 200, {}

    api.respond = respond
    for key in "abcdefghij":
        rig.store.submit(*(f"{key}{number}" for number in range(9)), key=key)
    rig.run_lanes(*(f"api/{key}" for key in "abcdefghij")).result(60)
    assert [call.json["id"] for call in api.calls].index("new") in (25, 26)


def test_lanes_in_line_get_the_room_that_another_runners_call_leaves(rig, api, one_at_a_time):
    rig.store.configure(url=api.url)
    for key in "abc":
        rig.store.submit(key, key=key)
    [theirs], asked = rig.store.claim("api/a"), []
    rig.trouble = asked.append
    running = rig.run_lanes("api/b", "api/c")
    wait_until(lambda: len(asked) > 2)
    assert not api.calls
    rig.store.answer(theirs, lane="api/a")
    running.result(30)
    assert [call.json["id"] for call in api.calls] == ["b", "c"]


def test_a_runner_with_lanes_in_line_stops_at_once(rig, api, one_at_a_time):
    rig.store.configure(url=api.url)
    for key in "ab":
        rig.store.submit(key, key=key)
    rig.store.claim("api/a")
    asked = []
    rig.trouble = asked.append
    running = rig.run_lanes("api/b")
    wait_until(lambda: len(asked) > 1)
    assert rig.runner.stop(30)
    running.result(30)
    assert rig.store.job("b").state == "waiting"


def test_keys_whose_calls_hang_do_not_keep_another_key_from_its_host(rig, api):
    def respond(call):
        if call.json["id"] != "last":
            rig.release.wait(60)
        return 200, {}

    api.respond = respond
    keys = [*map(str, range(2 * shared_ramp.FIRST_SIZE)), "last"]
    for key in keys:
        rig.store.submit(key, key=key)
    running = rig.run_lanes(*(f"api/{key}" for key in keys))
    wait_until(lambda: rig.store.job("last").state == "succeeded")
    rig.release.set()
    running.result(30)
