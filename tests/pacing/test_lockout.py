"""APIs that shut a client out for one call too many."""

import pytest

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from benchmarks.simulator.limiters import (
    FixedWindow,
    Lockout,
    SlidingCounter,
    SlidingWindow,
    TokenBucket,
)
from benchmarks.simulator.unfriendly import lockout
from paceline.pacing import Policy


def run(lock, jobs, pace=None, **options):
    simulation = Simulation(SimulatedApi([lock]), plain_jobs(jobs), **options)
    simulation.trace.pace = pace or simulation.trace.pace
    return simulation.run()


@pytest.mark.parametrize("limiter", [FixedWindow, SlidingWindow])
@pytest.mark.parametrize("latency_s", [0.02, 0.1, 0.2])
def test_five_a_second_or_thirty_seconds_shut(limiter, latency_s):
    lock = Lockout(limiter(5, 1), 30)
    trace = run(lock, 200, latency_s=latency_s)
    assert len(trace.accepted) == 200
    assert trace.duration_s < 150
    assert lock.lockouts <= 3
    assert "per second, or a lockout of 30 s" in trace.pace.describe(Policy(), trace.ended_at)


@pytest.mark.parametrize("seed", range(10))
def test_a_long_run_stops_paying_penalties(seed):
    outcome = lockout(seed, windows=300, slack=1)
    assert outcome.time < 1.5
    assert outcome.harm == lockout(seed, windows=150).harm


@pytest.mark.parametrize("latency_s", [0.02, 0.06])
@pytest.mark.parametrize("limit", [3, 5, 9])
@pytest.mark.parametrize("kind", ["counter", "bucket"])
def test_a_limiter_that_hides_a_rate_too_high_is_still_kept_below_it(kind, limit, latency_s):
    haproxy = SlidingCounter(limit, 1, counts_refusals=True, origin=None)
    lock = Lockout(haproxy if kind == "counter" else TokenBucket(limit, 1), 30)
    trace = run(lock, 100 * limit, latency_s=latency_s)
    assert 0.9 * limit < trace.pace.rate(Policy()) < limit
    # A bucket refills during the first burst, which can then pass for a higher limit.
    assert lock.lockouts <= (2 if kind == "counter" else 3)


@pytest.mark.parametrize("seed", [1008, 1018])
def test_the_burst_after_a_lockout_does_not_empty_a_bucket_again(seed):
    outcome = lockout(seed)
    assert outcome.time < 1.3
    assert outcome.harm <= 4


def test_a_test_that_sets_off_a_lockout_does_not_double_the_penalty():
    assert lockout(1007).time < 1.3


def test_nor_does_it_if_the_window_was_guessed_shorter_than_the_penalty():
    assert lockout(6039).time < 1.5


@pytest.mark.parametrize("seed", [53, 6032])
def test_a_lockout_is_found_although_the_first_test_came_within_the_limits_period(seed):
    assert lockout(seed).time < 1.3


def test_a_later_run_remembers():
    pace = run(Lockout(SlidingWindow(5, 1), 30), 200).pace
    lock = Lockout(SlidingWindow(5, 1), 30)
    assert run(lock, 200, pace, start=START + 86400).duration_s < 1.25 * 40
    assert lock.lockouts == 0


def test_a_limit_that_is_raised_is_found_in_the_end():
    pace = run(Lockout(SlidingWindow(2, 1), 10), 100).pace
    trace = run(Lockout(SlidingWindow(20, 1), 10), 6000, pace, start=START + 86400)
    assert trace.pace.rate(Policy()) > 15


def test_a_limit_that_is_lowered_is_followed():
    pace = run(Lockout(SlidingWindow(10, 1), 30), 400).pace
    lock = Lockout(SlidingWindow(5, 1), 30)
    run(lock, 2000, pace, start=START + 86400)
    assert lock.lockouts <= 4


def test_a_long_window_is_not_taken_for_a_lockout():
    trace = run(FixedWindow(5, 30), 50)
    assert trace.pace.describe(Policy(), trace.ended_at) == "5 per 30 s, learned from 429s"
