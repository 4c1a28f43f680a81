"""Whose fault a failure is, judged over whole runs in virtual time."""

from collections import Counter
from random import Random

import pytest

from benchmarks.simulator.api import Response, SimulatedApi
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from benchmarks.simulator.limiters import FixedWindow, SlidingWindow


def run(jobs, bad, status, headers=None, outage=None, api=None, give_up_s=400, seed=0):
    """`outage` is a status with its start and end. Returns the trace and each job's calls."""
    calls, api = Counter(), api or SimulatedApi()

    def server(request):
        calls[request.job] += 1
        if outage and outage[1] <= request.now - START < outage[2]:
            return Response(outage[0], {})
        response = api(request)
        refused = response.status == 200 and request.job in bad
        return Response(status, headers or {}) if refused else response

    return Simulation(server, plain_jobs(jobs), give_up_s=give_up_s, seed=seed).run(), calls


def last_success_s(trace):
    return trace.accepted[-1] - START


@pytest.mark.parametrize("row", [0, 1, 20, 150])
@pytest.mark.parametrize("wait_s", [0, 5, 60])
def test_a_job_that_is_always_throttled_backs_off_alone(row, wait_s):
    trace, calls = run(300, {row}, 429, {"Retry-After": str(wait_s)} if wait_s else {})
    assert len(trace.accepted) == 299
    assert last_success_s(trace) < wait_s + 1  # Its first refusal could have been anyone's.
    assert calls[row] < 15
    assert not trace.dead
    assert trace.pace.learned.estimate is None


@pytest.mark.parametrize("status", [429, 503])
def test_a_block_of_throttled_jobs_is_not_taken_for_a_limit(status):
    trace, _ = run(1000, range(100, 300), status)
    assert len(trace.accepted) == 800
    assert last_success_s(trace) < 10
    assert trace.pace.learned.estimate is None


@pytest.mark.parametrize("seed", range(6))
def test_enough_good_jobs_are_kept_back_to_blame_a_whole_block_of_throttled_ones(seed):
    def server(request):
        return Response(429 if 100 <= request.job < 200 else 200, {})

    simulation = Simulation(server, plain_jobs(400), jitter=0.9, seed=seed, give_up_s=60)
    simulation.run()
    assert all(simulation._progress[job].blamed for job in range(100, 200))


@pytest.mark.parametrize("status", [401, 402])
@pytest.mark.parametrize("bad", [{0}, {50}, {190}, range(20, 120), range(7, 150, 20)])
def test_jobs_that_alone_get_an_account_s_refusal_die_alone(status, bad):
    trace, _ = run(200, bad, status)
    assert sorted(trace.dead) == list(bad)
    assert last_success_s(trace) < 5


@pytest.mark.parametrize("status", [500, 502])
@pytest.mark.parametrize("bad", [range(300), range(100, 300), range(400, 900)])
def test_a_block_of_failing_jobs_delays_no_other(status, bad):
    trace, _ = run(1000, bad, status)
    assert sorted(trace.dead) == list(bad)
    assert last_success_s(trace) < 30


def test_a_few_good_jobs_behind_many_bad_ones_go_within_seconds():
    trace, _ = run(45, range(40), 500)
    assert last_success_s(trace) < 5
    assert sorted(trace.dead) == list(range(40))
    assert set(trace.attempts.values()) == {8}


@pytest.mark.parametrize("status", [400, 403, 404, 422])
@pytest.mark.parametrize("first", [30, 1000])
def test_a_refusal_that_every_job_gets_stops_the_lane(status, first):
    trace, _ = run(3000, range(first, 3000), status, give_up_s=5)
    assert trace.pace.hold.kind == ("credentials" if status == 403 else "refusals")
    assert len(trace.dead) <= 50
    assert len(trace.rejected) <= 100


def test_a_lane_stopped_by_refusals_goes_on_once_a_probe_passes():
    trace, _ = run(3000, (), 200, outage=(403, 0.2, 100))
    assert len(trace.dead) <= 50
    assert len(trace.accepted) + len(trace.dead) == 3000


@pytest.mark.parametrize("bad", [range(400), range(100, 400), range(970, 1000), range(0, 1000, 2)])
def test_refused_rows_among_good_ones_stop_nothing(bad):
    trace, _ = run(1000, bad, 422)
    assert sorted(trace.dead) == list(bad)
    assert not trace.holds
    assert trace.ended_at < START + 5


@pytest.mark.parametrize("seed", range(3))
def test_a_throttle_amid_an_outage_does_not_hide_it(seed):
    late_calls = []

    def server(request):
        if request.job >= 100 and request.now < START + 200:
            late_calls.append(request.now)
            return Response(429 if late_calls[0] + 0.05 < request.now < START + 2 else 502, {})
        return Response(200, {})

    trace = Simulation(server, plain_jobs(600), seed=seed).run()
    assert (len(trace.accepted), trace.dead) == (600, [])
    assert len(late_calls) < 80


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_bad_jobs_and_an_outage_kills_only_the_bad_jobs(seed):
    dice = Random(seed)
    status = dice.choice([401, 422, 429, 500, 502])
    start = dice.randrange(300)
    bad = {*dice.sample(range(450), dice.randrange(8)), *range(start, start + dice.randrange(100))}
    if status == 500:  # No other failure at the tail can be told from an outage.
        bad |= set(range(600 - dice.randrange(30), 600))
    began_s = dice.uniform(0, 4)
    outage = dice.choice([401, 500, 502, 503]), began_s, began_s + dice.choice([3, 20, 200])
    api = SimulatedApi([FixedWindow(50, 1)])
    trace, _ = run(600, bad, status, outage=outage, api=api, give_up_s=1500, seed=seed)
    assert len(trace.accepted) == 600 - len(bad)
    assert set(trace.dead) == (set() if status == 429 else bad)
    assert sum(began_s + 5 < at - START < outage[2] for at in trace.rejected) < 40


@pytest.mark.parametrize("seed", range(20))
def test_jobs_that_are_always_throttled_under_a_real_limit_keep_no_bad_job_from_dying(seed):
    dice, api = Random(seed), SimulatedApi([SlidingWindow(50, 1)])
    crashing = range(start := dice.randrange(150), start + 10)
    throttled = dice.sample([job for job in range(195) if job not in crashing], 3)

    def server(request):
        response = Response(429, {}) if request.job in throttled else api(request)
        return Response(500, {}) if response.status == 200 and request.job in crashing else response

    trace = Simulation(server, plain_jobs(200), seed=seed, give_up_s=400).run()
    assert (len(trace.accepted), sorted(trace.dead)) == (187, list(crashing))


@pytest.mark.parametrize("seed", range(10))
def test_a_short_limit_does_not_excuse_a_job_near_the_end_that_is_always_throttled(seed):
    row, api = 199 - Random(seed).randrange(3, 20), SimulatedApi([SlidingWindow(50, 1)])

    def server(request):
        return Response(429, {}) if request.job == row else api(request)

    simulation = Simulation(server, plain_jobs(200), seed=seed, give_up_s=70)
    assert len(simulation.run().accepted) == 199
    assert simulation._progress[row].blamed == "throttle"


@pytest.mark.parametrize("seed", range(5))
def test_the_last_jobs_under_a_long_limit_are_not_blamed_for_waiting(seed):
    api = SimulatedApi([FixedWindow(15, 900)])
    simulation = Simulation(api, plain_jobs(33), jitter=0.9, seed=seed)
    assert len(simulation.run().accepted) == 33
    assert not any(job.blamed for job in simulation._progress.values())
