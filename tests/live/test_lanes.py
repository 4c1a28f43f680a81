"""Processes' lanes against the real store, on a clock that the test moves."""

import math

import pytest
from msgspec.structs import replace

from paceline.base.timings import LEASE_S
from paceline.jobs.permits import LiveReport, PermitRequest, Share, Want
from paceline.live.lane import LINGER_S, Ending, LiveLane
from paceline.live.line import HELD_WAIT_S
from paceline.live.outage import REJOIN_S, SILENCE_S
from paceline.live.ticket import NoPermit, Ticket
from paceline.operations.lanes import get_status
from paceline.operations.permits import take_permits
from paceline.pacing import Cost
from paceline.replies import read_reply
from paceline.store.database import POOL_SIZE
from tests.support.store import Store


class Process:
    """Plays the hub for one process."""

    cost = Cost()
    peers = ()
    """Processes that go on while this one waits."""

    def __init__(self, store, name="one", delay_s=0.0):
        self.store, self.down, self.requests, self.delay_s = store, False, 0, delay_s
        self.lane = LiveLane("api", "", name, Share(1.0), store.now)

    def step(self):
        store = self.store
        while request := self.lane.step(store.now):
            self.requests += 1
            store.now += self.delay_s
            if self.down:
                self.lane.unanswered(store.now, "it is down")
            else:
                self.lane.answered(take_permits(store.backend, request), store.now)

    def join(self, max_wait_s=math.inf):
        ticket = Ticket(self.cost, self.store.now, self.store.now + max_wait_s)
        if self.lane.spares.give_to(ticket):
            self.lane.adopt(ticket)
            ticket.resolve()
        else:
            self.lane.join(ticket, self.store.now)
        self.step()
        return ticket

    def wait(self, max_wait_s=math.inf):
        ticket, all_of = self.join(max_wait_s), self.peers or (self,)
        while not ticket.granted.done():
            self.store.now = max(self.store.now, min(each.lane.wake_at for each in all_of)) + 1e-4
            for each in all_of:
                each.step()
        ticket.granted.result()
        return ticket

    def end(self, ticket, status=200, headers=None, took_s=0.001):
        self.store.now += took_s
        now = self.store.now
        reply = read_reply(status, headers or {}, b"", now)
        self.lane.end(ticket, Ending(reply, status, now - took_s, now), now)
        if status == 200:
            self.lane.spares.free_slot()
        self.step()

    def begin_stream(self, ticket, headers=None):
        now = self.store.now
        head = Ending(read_reply(200, headers or {}, b"", now), 200, now, now)
        self.lane.begin_stream(ticket, head)
        self.step()

    def call(self, *reply, **options):
        """Returns when the call started."""
        ticket, started_at = self.wait(), self.store.now
        self.end(ticket, *reply, **options)
        return started_at

    def rest(self, seconds=1.1):
        self.store.now += seconds
        self.step()


def live(store):
    return get_status(store.backend).lanes[0].live


def busiest(times, span_s):
    return max(sum(start <= at < start + span_s for at in times) for start in times)


@pytest.mark.parametrize("delay_s", [0, 0.03])
def test_a_call_costs_one_request_and_quick_ones_share_theirs(store, delay_s):
    process = Process(store, delay_s=delay_s)
    for _ in range(50):
        process.call()
    assert process.requests == 50
    for _ in range(400):
        process.call()
    assert process.requests < 150
    process.rest()
    assert (live(store).accepted, live(store).in_flight) == (450, 0)


def test_spares_that_go_unused_are_not_spent(store):
    store.configure('limits = ["150/hour"]')
    process = Process(store)
    for _ in range(100):
        process.call()
    process.rest()
    assert max(process.call() for _ in range(50)) < store.now < 1_800_000_010
    with pytest.raises(NoPermit):
        process.wait(max_wait_s=60)


def together(store, count):
    processes = [Process(store, str(n)) for n in range(count)]
    for process in processes:
        process.peers = processes
    return processes


def with_spares(store, name):
    """A process that has just been given spares, and has no call in flight."""
    process = Process(store, name)
    for _ in range(100):
        process.call()
    asked = process.requests
    while process.requests == asked:
        process.call()
    return process


def test_many_quick_processes_each_ask_once_for_many_calls(store):
    processes = together(store, 8)
    for _ in range(100):
        for process in processes:
            process.call(took_s=0.0005)
    before, began_at = sum(process.requests for process in processes), store.now
    for _ in range(150):
        for process in processes:
            process.call(took_s=0.0005)
    assert sum(process.requests for process in processes) - before < 8 * 150 / 20
    assert store.now - began_at == pytest.approx(8 * 150 * 0.0005, rel=0.01)


def test_spares_add_no_calls_in_flight(store):
    process = with_spares(store, "one")
    tickets = [process.join() for _ in range(30)]
    assert 1 < sum(ticket.granted.done() for ticket in tickets) == live(store).in_flight < 10


def test_the_spares_of_a_killed_process_keep_nobody_waiting(store):
    with_spares(store, "killed")
    other, killed_at = Process(store, "other"), store.now
    while store.now < killed_at + 2 * LEASE_S:
        asked_at = store.now
        assert other.call() == asked_at
        other.rest(0.5)
    assert live(store).in_flight == 0


def test_quick_processes_keep_a_limit_and_use_all_of_it(store):
    store.configure('limits = ["300/2s"]')
    processes, times = together(store, 3), []
    for turn in range(700):
        times.append(processes[turn % 3].call())
        for process in processes:
            process.step()
    assert busiest(times, 2) == 300
    assert times[-1] - times[0] < 5


def test_a_slow_api_gets_no_spares(store):
    process = Process(store)
    for _ in range(10):
        process.call(took_s=1)
    process.rest()
    request = PermitRequest(quota="api", caller="one", wants=(Want(),), spares=10)
    assert len(take_permits(store.backend, request).tokens) == 1


def test_live_calls_go_first_and_the_backlog_keeps_a_fifth(store):
    store.configure('limits = ["1/second"]')
    store.submit(*map(str, range(40)))
    store.answer(*store.claim())
    process, order = Process(store), ""
    ticket = process.join()
    while len(order) < 15:
        store.now += 0.25
        for claim in store.claim():  # The runner always asks first.
            store.answer(claim)
            order += "j"
        process.step()
        if ticket.granted.done():
            process.end(ticket)
            order, ticket = order + "L", process.join()
    assert order == "LLLLj" * 3


def test_calls_made_in_turn_share_each_window_with_the_backlog(store):
    store.configure('limits = ["20/2s"]')
    store.submit(*map(str, range(200)))
    while claims := store.claim():
        store.now += 0.01
        store.exchange(reports=map(store.report, claims))
    process, began_at, live_at, jobs_at = Process(store), store.now, [], []
    ticket, claims = process.join(), ()
    while store.now < began_at + 5.9:
        store.now += 0.025
        claims = store.claim(reports=map(store.report, claims))  # The runner always asks first.
        jobs_at += [store.now] * len(claims)
        process.step()
        if ticket is None:
            ticket = process.join()
        elif ticket.granted.done():
            live_at.append(store.now)
            ticket = process.end(ticket)
    assert min(len(live_at), len(jobs_at)) >= 15
    assert len(live_at) + len(jobs_at) == 40


def test_processes_are_served_in_the_order_that_they_came(store):
    store.configure("concurrency = 1")
    first, second, third = (Process(store, name) for name in "zyx")
    flying = first.wait()
    earlier = second.join()
    store.now += 0.01
    later = third.join()
    first.end(flying)
    first.rest(LINGER_S + 0.001)
    third.rest(0.2)
    second.step()
    assert (earlier.granted.done(), later.granted.done()) == (True, False)


def test_a_killed_process_loses_its_permit_and_its_place(store):
    store.configure("concurrency = 1")
    killed, started_at = Process(store, "killed"), store.now
    killed.wait()
    killed.join()
    assert LEASE_S <= Process(store).call() - started_at < LEASE_S + 1


def test_a_long_call_keeps_its_slot(store):
    store.configure("concurrency = 1")
    slow, other = Process(store, "slow"), Process(store)
    slow.wait()
    waiting = other.join()
    for _ in range(15):
        slow.rest(2)
        other.step()
    assert not waiting.granted.done()


def test_an_open_stream_does_not_stop_a_lane_that_is_testing_a_learned_window(store):
    process, ends_at, used = Process(store), 0.0, 0

    def answer():
        nonlocal ends_at, used
        ends_at, used = (store.now + 2, 1) if store.now >= ends_at else (ends_at, used + 1)
        return (200,) if used <= 10 else (429, {"Retry-After": str(math.ceil(ends_at - store.now))})

    for _ in range(30):  # A program makes a call while it reads a stream.
        outer = process.wait(max_wait_s=20)
        if (reply := answer()) == (200,):
            process.begin_stream(outer)
            process.end(process.wait(max_wait_s=20), *answer())
        process.end(outer, *reply)
    assert "per 2 s, learned" in get_status(store.backend).lanes[0].belief


def test_a_streams_quota_headers_count_before_it_ends(store):
    process = Process(store)
    process.begin_stream(
        process.wait(), {"RateLimit-Policy": '"a";q=5;w=60', "RateLimit": '"a";r=0;t=60'}
    )
    process.rest(1)
    with pytest.raises(NoPermit):
        process.wait(max_wait_s=30)


@pytest.mark.parametrize(("used", "left"), [(900, 100), (None, 500), (100, 900)])
def test_a_long_stream_keeps_its_slot_counts_once_and_settles_its_tokens(store, used, left):
    store.configure('concurrency = 1\nlimits = ["1000 tokens/hour"]')
    process, now = Process(store), store.now
    process.cost = Cost(1, 500)
    process.begin_stream(ticket := process.wait())
    process.rest(1)
    store.submit("job")
    assert not store.claim()
    with pytest.raises(NoPermit):
        process.wait(max_wait_s=15)
    reply = replace(read_reply(200, {}, b"", now), tokens_used=used)
    process.lane.end(ticket, Ending(reply, 200, now, now), store.now)
    process.rest(2)
    assert (live(store).accepted, live(store).in_flight) == (1, 0)
    share = take_permits(store.backend, PermitRequest(quota="api", caller="one")).share
    assert share.allowances[0].left == left


def test_an_outage_fails_calls_fast_until_one_of_them_finds_it_over(store):
    process, refused = Process(store), 0
    for _ in range(30):
        asked_at = store.now
        try:
            process.call(502, took_s=0.5)
        except NoPermit as error:
            assert "HTTP 502" in error.stopped
            assert store.now - asked_at < HELD_WAIT_S + 0.01
            refused, retry_after_s = refused + 1, error.retry_after_s
    assert refused > 10
    assert get_status(store.backend).held_lanes == 1
    process.rest(retry_after_s + 0.01)
    process.call()
    process.rest()
    assert get_status(store.backend).held_lanes == 0


@pytest.mark.parametrize("status", [400, 401, 403])
def test_a_callers_refusals_neither_begin_a_hold_nor_end_one(store, status):
    process = Process(store)
    for _ in range(45):
        process.call(status)
    assert get_status(store.backend).held_lanes == 0
    store.submit("job")
    store.answer(*store.claim(), 401)
    process.call(status)
    assert get_status(store.backend).held_lanes == 1


def test_a_task_trades_its_permit_for_those_of_its_calls(store):
    store.configure('concurrency = 1\nlimits = ["1/hour"]')
    store.submit("task", "next")
    [claim] = store.claim()
    request = PermitRequest(quota="api", caller="task", wants=(Want(),))
    assert not take_permits(store.backend, request).tokens
    assert take_permits(store.backend, replace(request, tasks=(claim.token,))).tokens
    store.answer(claim)
    assert store.job("task").state == "succeeded"


def test_a_tasks_calls_do_not_yield_to_a_job_that_waits_for_that_task(store):
    store.configure("concurrency = 1")
    store.submit("task", "next")
    [claim] = store.claim()
    take_permits(store.backend, PermitRequest(quota="api", caller="task", tasks=(claim.token,)))
    process = Process(store)
    for _ in range(12):
        assert not store.claim()
        ticket = process.join()
        assert ticket.granted.done()
        assert not store.claim()
        process.end(ticket)


def test_while_the_store_is_down_each_process_keeps_to_its_share(store):
    store.configure('limits = ["20/minute"]')
    one, other = Process(store), Process(store, "other")
    times = [process.call() for process in (other, one, other, one)]
    one.rest()
    one.down, began_at = True, store.now
    alone = [one.call() for _ in range(25)]
    assert sum(at < began_at + 60 for at in alone) == 8
    assert busiest([*times[1::2], *alone], 60) <= 10
    one.down = False
    one.rest(2)
    assert live(store).accepted == 28
    again = [one.call() for _ in range(20)]
    assert busiest(alone + again, 60) <= 20


def test_while_the_store_is_down_the_reported_pace_and_throttles_are_kept(store):
    process = Process(store)
    quota = {"RateLimit-Policy": '"a";q=120;w=60', "RateLimit": '"a";r=100;t=60'}
    process.call(200, quota)
    process.rest()
    process.down = True
    times = [process.call() for _ in range(3)]
    assert times[2] - times[0] == pytest.approx(1, abs=0.01)
    assert -process.call(429, {"Retry-After": "40"}) + process.call() >= 40


@pytest.mark.parametrize("streams", [False, True])
def test_calls_whose_permits_expire_in_an_outage_are_counted_once(store, streams):
    process = Process(store)
    ticket = process.wait()
    if streams:
        process.begin_stream(ticket)
        process.rest()
    process.down = True
    process.end(ticket)
    process.rest(2 * LEASE_S)
    Process(store, "back first").call(404)
    process.down = False
    process.rest(2)
    late = LiveReport(ticket.token, read_reply(200, {}, b"", store.now), 200)
    take_permits(store.backend, PermitRequest(quota="api", caller="one", reports=(late,)))
    assert (live(store).accepted, live(store).failed) == (1, 1)


@pytest.mark.parametrize("then_down_s", [0, 3000])
def test_an_outages_calls_count_once_if_the_answer_to_their_report_is_lost(store, then_down_s):
    store.configure('limits = ["100/day"]')
    process = Process(store)
    process.call()
    process.rest()
    process.down = True
    for _ in range(5):
        process.call()
    for _ in range(3):
        store.now += 1.1
        request = process.lane.step(store.now)
        take_permits(store.backend, request)
        process.lane.unanswered(store.now, "the connection broke at the commit")
        process.call()
    process.rest(then_down_s)
    Process(store, "back first").call(404)
    process.down = False
    process.rest(2)
    late_copy = take_permits(store.backend, request)
    assert live(store).accepted == 9
    [allowance] = late_copy.share.allowances
    assert allowance.left / allowance.limit.amount == pytest.approx(0.9)


@pytest.mark.parametrize(("began_s", "lasts_s"), [(1.1, 0.4), (1.3, 2.2), (1.9, 3.6)])
def test_busy_processes_keep_the_limit_as_the_store_goes_and_returns(store, began_s, lasts_s):
    store.configure('limits = ["10/second"]')
    processes, zero, times = together(store, 3), store.now, []
    tickets = [process.join() for process in processes]
    while (at := store.now - zero) < began_s + lasts_s + REJOIN_S + 1:
        store.now += 0.02
        for n, process in enumerate(processes):
            process.down = began_s <= at < began_s + lasts_s + 0.4 * n
            process.step()
            while tickets[n].granted.done():
                times.append(store.now)
                process.end(tickets[n])
                tickets[n] = process.join()
    assert busiest(times, 1) == 10
    assert len(times) > 7 * at
    for process in processes:
        process.rest(0.05)
    assert live(store).accepted == len(times)


def test_while_the_store_is_down_a_stalled_call_counts_from_its_reply(store):
    store.configure('limits = ["10/second"]')
    process, arrivals = Process(store), []
    process.call()
    process.down = True
    for n in range(35):
        process.call(took_s=0.4 if n == 10 else 0.001)
        arrivals.append(store.now)
    assert busiest(arrivals, 1) == 10


def test_while_the_store_is_down_a_share_of_half_a_call_takes_two_periods(store):
    store.configure('limits = ["1/minute"]')
    one, other = together(store, 2)
    one.call()
    other.call()
    other.down, other.peers = True, ()
    first_at = other.call()
    assert other.call() - first_at == pytest.approx(120, abs=1)


def test_a_store_that_hangs_is_taken_to_be_down(store):
    process = Process(store)
    process.call()
    process.rest()
    ticket = Ticket(Cost(), store.now, math.inf)
    process.lane.join(ticket, store.now)
    assert process.lane.step(store.now)
    while not ticket.granted.done():
        process.lane.step(now := process.lane.wake_at)
    assert ticket.granted.result() is None
    assert now - store.now == pytest.approx(SILENCE_S)


def test_a_jobs_write_waits_for_the_disk_even_right_after_a_live_calls(database_url, request):
    store = Store(database_url)  # The fixture's store has its waits for the disk turned off.
    request.addfinalizer(store.db.close)

    def waits_for_disk(tx):
        ask = "SHOW synchronous_commit" if tx.on_postgres else "PRAGMA synchronous"
        return tx.connection.exec_driver_sql(ask).scalar() not in ("off", 0, 1)

    usually = store.db.write(waits_for_disk)  # A test's PostgreSQL may never wait.
    assert usually or not store.db.is_sqlite
    for _ in range(POOL_SIZE + 1):
        assert not store.db.write_unsynced(waits_for_disk)
    for _ in range(POOL_SIZE + 1):
        assert store.db.write(waits_for_disk) == usually
