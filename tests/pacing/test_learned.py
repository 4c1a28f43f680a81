import itertools
import random

import pytest

from benchmarks.simulator.api import Response, SimulatedApi
from benchmarks.simulator.cases import REFERENCE, Size, score
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from benchmarks.simulator.limiters import FixedWindow, TokenBucket
from paceline.pacing import Cost, Policy


@pytest.mark.parametrize(
    ("api", "estimate"),
    [
        (SimulatedApi([FixedWindow(50, 4)]), "50 per 4 s, learned from 429s"),
        (SimulatedApi([FixedWindow(30, 37)]), "30 per 37 s, learned from 429s"),
        (SimulatedApi([FixedWindow(30, 1.5)]), "30 per 1.5 s, learned from 429s"),
        (SimulatedApi([FixedWindow(40, 3600)], "retry-after"), "40 per 1 h, learned from 429s"),
        (SimulatedApi([TokenBucket(20, 10)]), "about 2 per second, learned from 429s"),
        (SimulatedApi([TokenBucket(5, 1, 10)], "nginx"), "about 5 per second, learned from 503s"),
        (SimulatedApi(concurrency=6), "6 at a time, learned from 429s"),
    ],
)
def test_the_limit_is_named(api, estimate):
    trace = Simulation(api, plain_jobs(500), latency_s=0.1).run()
    assert trace.pace.describe(Policy(), START + 1e6) == estimate
    assert not trace.dead


def test_retry_after_holds_the_whole_lane(lane):
    api = lane().warm_up()
    refused, accepted = api.start(Cost(), Cost())
    api.answer(refused, 429, {"Retry-After": "30"})
    api.answer(accepted, 200)
    assert api.wait_s() == pytest.approx(30)
    api.now += 30
    assert len(api.start(*[Cost()] * 99)) == 1


@pytest.mark.parametrize(
    ("value", "least_s", "most_s"),
    [
        ("inf", 0.05, 1),
        ("9999999999", 3600, 26 * 3600),
        ("0.25", 0.25, 0.26),
        ("Fri, 15 Jan 2027 08:01:00 GMT", 59.9, 60),
    ],
)
def test_odd_retry_after_values(lane, value, least_s, most_s):
    api = lane()
    api.call(429, {"Retry-After": value})
    assert least_s <= api.wait_s() <= most_s


def test_an_api_that_always_refuses_is_probed_ever_more_gently():
    trace = Simulation(lambda _: Response(429, {}), plain_jobs(100), give_up_s=3600).run()
    assert len(trace.rejected) < 35
    assert not trace.attempts


def test_a_probe_that_never_reports_back_is_followed_by_another(lane):
    api = lane()
    api.call(429)
    api.now += 1
    assert api.start()
    api.in_flight = 0
    assert api.wait_s() <= 1


@pytest.mark.parametrize("refusal", [(429, {}), (429, {"Retry-After": "1"}), (503, {})])
@pytest.mark.parametrize("position", [0, 3, 500])
@pytest.mark.parametrize(("latency_s", "most_s"), [(0.02, 3), (1, 34)])
def test_one_stray_refusal_is_soon_forgotten(refusal, position, latency_s, most_s):
    calls = itertools.count()

    def server(_):
        return Response(*refusal) if next(calls) == position else Response(200, {})

    assert Simulation(server, plain_jobs(1500), latency_s=latency_s).run().duration_s < most_s


@pytest.mark.parametrize("limiter", [FixedWindow, TokenBucket])
@pytest.mark.parametrize("new_limit", [25, 100])
def test_a_changed_limit_is_followed_within_five_windows(limiter, new_limit):
    api = SimulatedApi([limiter(50, 4)], changes=[(START + 22, new_limit)])
    trace = Simulation(api, plain_jobs(5000), give_up_s=63).run()
    accepted = sum(START + 42 <= at < START + 62 for at in trace.accepted)
    assert accepted / 5 == pytest.approx(new_limit, rel=0.1)


def test_one_lean_window_does_not_lower_the_limit_for_long():
    api = SimulatedApi([FixedWindow(50, 4)], changes=[(START + 14, 2), (START + 18, 50)])
    assert Simulation(api, plain_jobs(500)).run().duration_s < 48


def run_again_tomorrow(pace):
    simulation = Simulation(SimulatedApi(), plain_jobs(1000), start=START + 86400)
    simulation.trace.pace = pace
    return simulation.run()


@pytest.mark.parametrize(
    "api",
    [
        SimulatedApi([FixedWindow(5, 30)]),
        SimulatedApi([TokenBucket(5, 30)]),
        SimulatedApi(concurrency=2),
    ],
)
def test_a_limit_that_was_lifted_overnight_does_not_slow_the_next_run(api):
    pace = Simulation(api, plain_jobs(60)).run().pace
    assert pace.learned.estimate
    assert run_again_tomorrow(pace).duration_s < 2


def test_a_run_that_stopped_while_refused_does_not_teach_a_limit_per_day():
    pace = Simulation(SimulatedApi([FixedWindow(50, 60)]), plain_jobs(99), give_up_s=10).run().pace
    assert pace.learned.throttled_period
    assert run_again_tomorrow(pace).duration_s < 2


def test_503s_from_a_limit_of_one_a_minute_kill_no_job():
    trace = Simulation(
        SimulatedApi([TokenBucket(1, 60, 1)], "nginx"), plain_jobs(40), latency_s=0.5
    ).run()
    assert len(trace.accepted) == 40


def test_a_daily_limit_is_not_mistaken_for_the_one_per_second():
    api = SimulatedApi(
        [FixedWindow(10, 1), FixedWindow(300, 86400, used=295, ends_at=START + 36000)]
    )
    api.dialect = "retry-after"
    assert Simulation(api, plain_jobs(250)).run().duration_s < 36000 + 60


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "time", "waste"),
    [
        ("legacy headers", 1.04, 0.01),
        ("legacy headers, on the clock", 1.04, 0.01),
        ("legacy headers, skewed, rounded down", 1.04, 0.01),
        ("legacy headers, shared quota", 1.04, 0.01),
        ("IETF headers", 1.04, 0.01),
        ("only Retry-After", 1.05, 0.05),
        ("sliding window that counts rejections", 1.08, 0.05),
        ("silent fixed window", 1.09, 0.06),
        ("silent sliding window", 1.09, 0.06),
        ("silent token bucket", 1.02, 0.06),
        ("silent, two limits", 1.10, 0.12),
        ("nginx, no burst", 1.20, 0.12),
        ("nginx, burst", 1.20, 0.12),
        ("request and token buckets", 1.10, 0.05),
    ],
)
def test_time_and_waste_at_the_reference_size(kind, time, waste, seed):
    result = score(kind, REFERENCE, seed)
    assert result.time <= time
    assert result.waste <= waste
    assert not result.trace.holds


def test_a_learned_rate_makes_up_for_claims_that_a_slow_store_delays(monkeypatch):
    monkeypatch.setattr("benchmarks.simulator.engine.WAKE_NOISE_S", 0.1)
    assert score("silent token bucket", Size(100, 2, 0.2)).time < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_a_fast_limit_that_starts_in_mid_run_is_not_run_into_every_second(seed):
    api, dice = SimulatedApi([FixedWindow(10**7, 1, True)]), random.Random(seed)
    api.changes = [(START + 0.5, 200)]
    run = Simulation(api, plain_jobs(8000), latency_s=0.005, seed=seed)
    run.lag_s = lambda now: dice.expovariate(100)
    trace = run.run()
    late = [at for at in trace.accepted if at > START + 10]
    assert sum(at > START + 10 for at in trace.rejected) < 0.04 * len(late)
    assert late[-1] - late[0] < 1.1 * len(late) / 200
