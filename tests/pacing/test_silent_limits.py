"""Limits that only bare refusals show: small ones, ones that count refusals, and two at once."""

import pytest

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.cases import Size, score
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from benchmarks.simulator.flaky import at_random, flaky
from benchmarks.simulator.limiters import FixedWindow, SlidingCounter, SlidingWindow, TokenBucket
from benchmarks.simulator.on_the_store import StoreSimulation
from benchmarks.simulator.silent import LIMITERS, large_limit, slow_api, small_limit, two_limits
from paceline.pacing import Policy


def run(limiters, jobs, start=START + 0.37, **options):
    api = SimulatedApi(limiters)
    least_s = api.least_s(start, [1] * jobs)
    trace = Simulation(api, plain_jobs(jobs), start=start, **options).run()
    return trace, trace.duration_s / least_s


@pytest.mark.parametrize("kind", LIMITERS)
@pytest.mark.parametrize("limit", [2, 3, 5, 10])
def test_a_few_calls_a_second_cost_little_time_and_few_refusals(kind, limit):
    trace, time = run([LIMITERS[kind](limit, 1)], 40 * limit)
    assert len(trace.accepted) == 40 * limit
    assert time <= 1.1
    assert len(trace.rejected) <= 15


@pytest.mark.parametrize("period_s", [1.5, 11, 13, 37])
def test_a_period_that_is_not_in_the_catalogue_is_measured(period_s):
    assert run([FixedWindow(6, period_s)], 180)[1] < 1.25


@pytest.mark.parametrize(("limit", "period_s"), [(20, 10), (100, 1), (60, 60)])
def test_probes_do_not_keep_a_limiter_shut_that_counts_them(limit, period_s):
    assert run([SlidingWindow(limit, period_s, counts_refusals=True)], 10 * limit)[1] < 1.2


@pytest.mark.parametrize("short", [FixedWindow, TokenBucket])
@pytest.mark.parametrize(("period_s", "name"), [(60, "1 min"), (3600, "1 h")])
def test_a_second_limit_is_learned_and_shown(short, period_s, name):
    trace, time = run([short(5, 1), FixedWindow(60, period_s)], 6 * 60)
    pace = trace.pace
    assert f" and 60 per {name}, learned from 429s" in pace.describe(Policy(), trace.ended_at)
    assert pace.rate(Policy()) == 60 / period_s
    assert pace.seconds_for(Policy(), 100, trace.ended_at) == pytest.approx(2 * period_s, abs=15)
    assert time < 1.05
    # By its third window, the lane stops by itself.
    assert sum(at > START + 2 * period_s + 20 for at in trace.rejected) <= 3


@pytest.mark.parametrize(("limit", "period_s"), [(20, 10), (60, 60), (100, 10)])
def test_a_large_counter_that_counts_refusals_is_matched(limit, period_s):
    counter = SlidingCounter(limit, period_s, counts_refusals=True, origin=None)
    trace, time = run([counter], 10 * limit)
    assert trace.pace.rate(Policy()) == limit / period_s
    assert time < 1.2


@pytest.mark.parametrize("phase_s", [0.5, 2, 3.5, 3.85, 3.92, 3.96])
def test_a_counter_is_found_wherever_in_its_period_the_run_starts(phase_s):
    assert run([SlidingCounter(50, 4)], 500, START + phase_s)[1] < 1.2


def test_late_calls_do_not_slow_the_pace_under_a_counter(monkeypatch):
    monkeypatch.setattr("benchmarks.simulator.engine.WAKE_NOISE_S", 0.05)
    assert run([LIMITERS["counter that counts rejections"](5, 1)], 300)[1] < 1.06


def test_a_second_limit_that_slides_is_not_run_into_early():
    trace, time = run([FixedWindow(6, 1), SlidingWindow(18, 30)], 8 * 18, latency_s=0.13)
    assert time < 1.05
    assert len(trace.rejected) < 40


def test_a_window_is_found_although_the_ramp_takes_most_of_its_period():
    assert run([SlidingWindow(80, 10)], 800, latency_s=1)[1] < 1.3


def test_a_slow_api_does_not_ramp_up_again_once_its_window_is_matched():
    outcome = slow_api(56)
    assert outcome.time < 1.15
    assert outcome.harm < 50


def test_one_long_stop_holds_no_later_call_back():
    limiters = [FixedWindow(5, 1), FixedWindow(60, 60)]
    first = Simulation(SimulatedApi(limiters), plain_jobs(70)).run()
    assert first.pace.learned.longer
    second = Simulation(SimulatedApi(limiters[:1]), plain_jobs(200), start=first.ended_at + 1)
    second.trace.pace = first.pace
    assert second.run().duration_s < 45
    assert not second.trace.pace.learned.longer


@pytest.mark.parametrize("seed", [2, 23])
def test_random_503s_do_not_drag_a_slow_estimate_ever_lower(seed):
    server = flaky(SimulatedApi(), 503, at_random(0.5, seed))
    trace = Simulation(server, plain_jobs(600), seed=seed, give_up_s=30).run()
    assert len(trace.accepted) > 450


def test_a_burst_across_a_tick_of_the_clock_does_not_double_the_period():
    assert small_limit("window on the clock", 1036).time <= 1.1


@pytest.mark.parametrize("seed", [6028, 6031])
def test_nor_does_it_pass_for_a_limit_that_has_risen(seed):
    assert small_limit("window on the clock", seed).time <= 1.1


def test_a_large_window_on_the_clock_is_matched_although_every_burst_straddles_a_tick():
    assert large_limit("window on the clock", 9).time < 1.2


def test_a_minute_on_the_clock_is_not_taken_for_a_lockout():
    trace, time = run([FixedWindow(12, 60, aligned=True)], 120, START + 29.42, latency_s=0.005)
    assert trace.pace.describe(Policy(), trace.ended_at) == "12 per 1 min, learned from 429s"
    assert time < 1.05
    assert len(trace.rejected) < 25


def test_a_match_is_soon_tested_while_a_faster_one_fits_too():
    assert small_limit("sliding-window counter", 1010).time <= 1.1
    assert large_limit("sliding-window counter", 1022).time < 1.3


def test_a_stop_that_one_limiter_explains_is_no_second_limit():
    assert small_limit("sliding-window counter", 1014).harm <= 20


def test_a_limit_is_not_tested_again_for_each_guess_at_its_period():
    assert small_limit("sliding window", 31).harm < 20
    assert large_limit("fixed window", 1037).time < 1.2


@pytest.mark.parametrize("seed", [27, 1038])
def test_waiting_for_a_second_limit_does_not_outgrow_the_first(seed):
    assert two_limits(seed).time < 1.05


@pytest.mark.parametrize("limiter", [FixedWindow, TokenBucket])
def test_the_production_claim_loop_paces_as_the_simulators_own_does(limiter):
    own, stored = (
        engine(SimulatedApi([limiter(5, 1)]), plain_jobs(75), start=START + 0.37).run()
        for engine in (Simulation, StoreSimulation)
    )
    assert len(stored.accepted) == 75
    assert stored.duration_s == pytest.approx(own.duration_s, rel=0.05)
    assert len(stored.rejected) <= 15


@pytest.mark.parametrize(
    "kind", ["configured, silent fixed window", "legacy headers", "request and token buckets"]
)
def test_so_it_does_under_limits_that_are_configured_or_reported(kind):
    own, stored = (score(kind, Size(8, 2, 0.02), engine=e) for e in (Simulation, StoreSimulation))
    assert stored.time == pytest.approx(own.time, rel=0.05)
    assert stored.waste == pytest.approx(own.waste, abs=0.05)


def test_a_match_that_is_refused_at_its_own_pace_is_not_adopted_again():
    assert small_limit("bucket of one call", 76).harm < 25


def test_calls_that_slow_replies_space_out_are_no_spot_check():
    result = score("nginx, no burst", Size(60, 60, 5), seed=5)
    assert result.time < 1.75
    assert result.waste < 0.2


def test_a_second_limit_is_told_from_a_matched_window_that_has_yet_to_settle():
    assert score("silent, two limits", Size(2, 2, 0.005)).time < 1.2


@pytest.mark.parametrize("limiter", [FixedWindow, SlidingWindow])
@pytest.mark.parametrize("limit", [2, 3, 5, 10])
@pytest.mark.parametrize("period_s", [10, 60])
def test_a_few_calls_in_a_long_window_cost_few_refusals(limiter, limit, period_s):
    trace, time = run([limiter(limit, period_s)], 50 * limit, latency_s=0.01)
    assert time <= 1.05
    assert len(trace.rejected) <= 15


@pytest.mark.parametrize("phase_s", [1, 4, 8])
def test_each_burst_under_a_window_on_the_clock_begins_at_the_tick(phase_s):
    trace, _ = run([FixedWindow(5, 10, aligned=True)], 100, START + phase_s)
    assert all(at % 10 < 0.2 for at in trace.accepted[-50:])


@pytest.mark.parametrize(("limit", "period_s"), [(10, 10), (9, 4), (10, 1)])
@pytest.mark.parametrize("latency_s", [0.005, 0.07])
def test_a_counter_that_passed_for_a_window_is_matched_by_its_test(limit, period_s, latency_s):
    counter = SlidingCounter(limit, period_s, counts_refusals=True, origin=None)
    trace, time = run([counter], 30 * limit, latency_s=latency_s)
    assert time < 1.2
    assert len(trace.rejected) < 25


@pytest.mark.parametrize("limit", [8, 9, 10])
def test_a_test_at_the_very_end_of_a_cycle_does_not_raise_the_limit(limit):
    trace, time = run([SlidingWindow(limit, 10, counts_refusals=True)], 30 * limit)
    assert time < 1.1
    assert len(trace.rejected) < 20
