"""Any number of keys, each always ready to call, in front of one server."""

import heapq
import math
import random
from itertools import count

import pytest
from sqlalchemy import event

from benchmarks.simulator.unfriendly import log_uniform
from paceline.jobs.permits import PermitRequest, Want
from paceline.pacing import Observation, Permit
from paceline.pacing.ramp import Ramp
from paceline.pacing.shared_ramp import FIRST_SIZE, Host, SharedRamp
from paceline.replies import Outcome, Reply
from paceline.store.lanes.live import exchange

START, POLL_S, SLOTS = 1000.0, 0.5, 1024
HANGS = 300.0
"""A call that takes this long, somewhere other than on a worker."""


def deliver(works, workers=SLOTS, timeout_s=math.inf, size=FIRST_SIZE):
    """Each work is a call's seconds on a worker. Returns when each ended, and the timeouts."""
    host, now, dice, order = Host("host", SharedRamp(size)), START, random.Random(0), count()
    free_at, waiting, flying = [now] * workers, list(enumerate(works))[::-1], []
    ended_s, timeouts = {}, 0
    while waiting or flying:
        starting = min(host.room(now), SLOTS - host.in_flight, len(waiting))
        burst = [waiting.pop() for _ in range(starting)]
        for _ in burst:
            host.start(now)
        for job, work in dice.sample(burst, starting):
            if work is HANGS:
                ends_at, late = now + work, False
            else:
                done_at = max(now, free_at[0]) + work
                heapq.heapreplace(free_at, done_at)
                ends_at, late = min(done_at, now + timeout_s), done_at > now + timeout_s
            permit = Permit(now, at_host=host.in_flight)
            heapq.heappush(flying, (ends_at, next(order), job, permit, late))
        now = min(flying[0][0], now + POLL_S)
        while flying and flying[0][0] <= now:
            _, _, job, permit, late = heapq.heappop(flying)
            reply, status = (Outcome.RETRY, 504) if late else (Outcome.SUCCESS, 200)
            host.end(permit.at)
            host.observe(Observation(permit, Reply(reply), permit.at, now, status=status))
            ended_s[job], timeouts = now - START, timeouts + late
    return [ended_s[job] for job in range(len(works))], timeouts


@pytest.mark.parametrize("workers", [1, 3, 16])
def test_a_server_with_few_workers_is_kept_busy_and_never_times_out(workers):
    ended_s, timeouts = deliver([0.2] * 200 * workers, workers, timeout_s=5)
    assert timeouts == 0
    assert max(ended_s) < 1.05 * 40


@pytest.mark.parametrize("seed", range(12))
def test_so_is_one_drawn_at_random(seed):
    dice = random.Random(seed)
    workers, latency_s = round(log_uniform(dice, 2, 64)), log_uniform(dice, 0.05, 2)
    timeout_s, jitter = max(2, latency_s * dice.uniform(8, 30)), dice.choice([0.05, 0.2, 0.9])
    works = [latency_s * dice.uniform(1 - jitter, 1 + jitter) for _ in range(150 * workers)]
    ended_s, timeouts = deliver(works, workers, timeout_s)
    assert timeouts == 0
    assert max(ended_s) < 1.15 * sum(works) / workers


def test_a_ramp_that_was_learned_on_a_larger_server_recovers_from_its_timeouts():
    ended_s, timeouts = deliver([0.2] * 1200, workers=3, timeout_s=5, size=100)
    assert 0 < timeouts < 150
    assert max(ended_s) < 1.05 * 80


@pytest.mark.parametrize(("idle_s", "room"), [(60, 100), (3600, FIRST_SIZE)])
def test_a_ramp_that_has_long_been_idle_starts_afresh(idle_s, room):
    assert Host("host", SharedRamp(100, quiet_since=START)).room(START + idle_s) == room


@pytest.mark.parametrize(("latency_s", "most_s"), [(0.02, 0.15), (1, 6), (30, 40)])
def test_a_server_with_no_queue_soon_has_a_thousand_calls_at_once(latency_s, most_s):
    ended_s, _ = deliver([latency_s] * 1000)
    assert max(ended_s) < most_s


@pytest.mark.parametrize("seed", range(3))
def test_latency_that_varies_with_the_prompt_is_not_taken_for_a_queue(seed):
    dice = random.Random(seed)
    works = [log_uniform(dice, 0.2, 20) for _ in range(10_000)]
    assert max(deliver(works)[0]) < 1.15 * max(deliver(works, size=SLOTS)[0])


def test_keys_whose_calls_hang_hold_up_the_others_only_for_seconds():
    ended_s, _ = deliver([HANGS] * 50 + [0.1] * 1000)
    assert max(ended_s[50:]) < 5


@pytest.mark.parametrize("hanging", [10, 30, 100])
def test_nor_do_they_leave_a_small_server_idle_or_vouch_for_more_than_it_can_take(hanging):
    ended_s, timeouts = deliver([HANGS] * hanging + [0.2] * 1200, workers=4, timeout_s=5)
    assert timeouts == 0
    assert max(ended_s[hanging:]) < 1.15 * 60


def test_a_few_quick_keys_do_not_make_the_many_slow_ones_look_like_a_queue():
    keys = random.Random(0).sample([5] * 300 + [0.1] * 20, 320)
    assert max(deliver([0.1, *keys * 5])[0]) < 20


@pytest.mark.parametrize(("outcome", "status"), [(Outcome.THROTTLED, 429), (Outcome.RETRY, 503)])
def test_a_quick_refusal_says_nothing_about_the_workers(outcome, status):
    host = Host("host", SharedRamp())
    host.observe(Observation(Permit(0, at_host=8), Reply(outcome), 0, 0.001, status=status))
    assert host.room(0.001) == FIRST_SIZE


def test_a_new_key_is_first_in_line_then_the_longest_unserved_and_a_slow_one_is_last():
    def rank(ago_s, latency_s):
        return SharedRamp().rank(Ramp(last_start_at=START - ago_s, latency_s=latency_s))

    assert SharedRamp().rank(Ramp()) < rank(2, 0.9) < rank(1, 0.1) < rank(5, 5)
    assert rank(61, 400) < rank(0, 0.1)


def test_a_live_call_with_a_key_reads_its_hosts_hold_but_not_its_ramp(store):
    sent = []
    event.listen(store.db.engine, "before_cursor_execute", lambda *args: sent.append(args[2]))
    request = PermitRequest(quota="api", key="a", caller="me", wants=(Want(),))
    assert store.db.write(exchange, request, store.config, "api", store.rng).tokens
    assert any("shared_holds.state" in statement for statement in sent)
    assert not any("shared_holds.ramp" in statement for statement in sent)
