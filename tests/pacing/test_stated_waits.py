"""Limits whose refusals carry only `Retry-After`, which may be right, rounded or a constant."""

from statistics import mean

import pytest

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from benchmarks.simulator.limiters import FixedWindow, SlidingCounter, SlidingWindow
from benchmarks.simulator.silent import any_bucket
from benchmarks.simulator.unfriendly import lockout


def run(limiter, jobs, start=START + 0.37, latency_s=0.02, **told):
    api = SimulatedApi([limiter], "retry-after", **told)
    least_s = api.least_s(start, [1] * jobs)
    options = {"start": start, "latency_s": latency_s, "give_up_s": 5 * least_s}
    trace = Simulation(api, plain_jobs(jobs), **options).run()
    assert len(trace.accepted) == jobs
    return trace.duration_s / least_s


@pytest.mark.parametrize("kind", [SlidingWindow, SlidingCounter])
@pytest.mark.parametrize(("limit", "period_s"), [(3, 5), (5, 10), (20, 60)])
def test_a_constant_short_wait_does_not_keep_a_limiter_shut_that_counts_refusals(
    kind, limit, period_s
):
    assert run(kind(limit, period_s, counts_refusals=True), 30 * limit, rounding=lambda _: 1) < 2


@pytest.mark.parametrize("phase_s", [0.2, 0.6, 1.0, 1.4, 1.8])
def test_a_window_on_the_clock_is_found_from_any_phase(phase_s):
    assert run(FixedWindow(10, 2, aligned=True), 300, START + phase_s) < 1.1


@pytest.mark.parametrize(("period_s", "phase_s"), [(2, 1.613), (10, 9.513)])
def test_a_burst_across_a_tick_is_not_taken_for_a_longer_window(period_s, phase_s):
    assert run(FixedWindow(5, period_s, aligned=True), 150, START + phase_s, 0.12) < 1.1


def test_a_window_is_matched_although_a_call_takes_half_its_period():
    starts = [START + n / 6 + 0.013 for n in range(12)]
    assert mean(run(FixedWindow(10, 2, aligned=True), 170, start, 1) for start in starts) < 1.45


@pytest.mark.parametrize("seed", [34, 53])
def test_the_calls_that_a_wait_has_refilled_do_not_drop_a_buckets_rate(seed):
    outcome = any_bucket("retry-after", seed)
    assert outcome.time < 1.1
    assert outcome.harm < 50


@pytest.mark.parametrize("seed", [2, 24, 44])
def test_a_lockout_that_ends_near_a_tick_is_still_found(seed):
    assert lockout(seed).time < 1.1
