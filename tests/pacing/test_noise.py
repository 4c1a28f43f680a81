"""Faults and refusals that have nothing to do with pace. Times are the simulator's."""

from statistics import mean

import pytest

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.cases import NOISE, NOISY, REFERENCE, score
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from benchmarks.simulator.flaky import PATTERNS, at_random, flaky
from benchmarks.simulator.limiters import TokenBucket


@pytest.mark.parametrize("status", [429, 500, 503])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_flaky_api_is_soon_called_at_full_speed(pattern, status):
    server = flaky(SimulatedApi(), status, PATTERNS[pattern](0))
    trace = Simulation(server, plain_jobs(1500), give_up_s=15).run()
    assert trace.most_in_flight >= 48
    assert len(trace.accepted) > 1400
    assert trace.pace.hold is None


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("seed", [69, 108, 1005, 1013, 1015, 1023])
def test_runs_of_bad_luck_among_heavy_noise_are_not_taken_for_a_window(status, seed):
    server = flaky(SimulatedApi(), status, at_random(0.5, seed))
    trace = Simulation(server, plain_jobs(600), seed=seed, give_up_s=15).run()
    assert len(trace.accepted) > 400


@pytest.mark.parametrize(("seed", "most_s"), [(13, 4), (22, 1)])
def test_a_limiter_that_matches_a_few_random_refusals_is_not_believed(seed, most_s):
    server = flaky(SimulatedApi(), 429, at_random(0.2, seed))
    trace = Simulation(server, plain_jobs(1000), latency_s=0.005, seed=seed, give_up_s=most_s).run()
    assert len(trace.accepted) > 900


def test_bad_luck_among_the_first_calls_seldom_slows_a_run():
    def is_slow(seed):
        server = flaky(SimulatedApi(), 429, at_random(0.2, seed))
        run = Simulation(server, plain_jobs(300), latency_s=0.005, seed=seed, give_up_s=2)
        return len(run.run().accepted) < 300

    assert sum(map(is_slow, range(40))) <= 4


@pytest.mark.parametrize("kind", NOISY)
def test_a_limit_is_still_kept_among_random_refusals(kind):
    results = [score(kind + NOISE, REFERENCE, seed) for seed in range(8)]
    assert mean(result.time for result in results) < 1.4
    assert mean(result.waste for result in results) < 0.35


@pytest.mark.parametrize("rate", [500, 1200, 1800])
def test_a_limit_near_full_speed_is_not_taken_for_noise(rate):
    trace = Simulation(SimulatedApi([TokenBucket(rate, 1, 100)]), plain_jobs(8000)).run()
    assert trace.pace.learned.estimate
    assert len(trace.rejected) < 0.08 * 8000


def test_an_outage_of_a_flaky_api_still_holds_the_lane():
    unlucky = at_random(0.5, 0)
    server = flaky(SimulatedApi(), 500, lambda request: unlucky(request) or request.now > START + 1)
    trace = Simulation(server, plain_jobs(3000), latency_s=0.1, give_up_s=300).run()
    assert trace.pace.hold
    assert not trace.dead
