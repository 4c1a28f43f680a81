"""The ramp follows latency where load causes it, and only there."""

import random
from dataclasses import replace

import pytest

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, SimulatedJob, Simulation, plain_jobs
from benchmarks.simulator.overload import lost_between_runs, slow_after_quick, tiny_server
from benchmarks.simulator.unfriendly import few_workers, log_uniform, noisy_client, varied_prompts


def behind_a_gateway(jobs, workers, latency_s=0.2, timeout_s=5):
    return Simulation(
        SimulatedApi(), jobs, latency_s=latency_s, workers=workers, timeout_s=timeout_s
    )


@pytest.mark.parametrize("workers", [1, 2, 4, 16])
def test_an_api_with_few_workers_is_kept_busy_and_never_times_out(workers):
    trace = behind_a_gateway(plain_jobs(150 * workers), workers).run()
    assert trace.timeouts == 0
    assert trace.ended_at - START < 1.15 * 30


@pytest.mark.parametrize("seed", [*range(8), 1012, 1031])
def test_so_is_one_drawn_at_random(seed):
    outcome = few_workers(seed)
    assert outcome.harm == 0
    assert outcome.time < 1.15


def test_a_slow_first_reply_is_not_taken_for_the_usual_latency():
    cold_start = SimulatedJob(0, work=9)
    assert behind_a_gateway([cold_start, *plain_jobs(600)[1:]], 4, timeout_s=2).run().timeouts == 0


def test_calls_to_one_slow_worker_do_not_pile_up_while_the_lane_waits():
    assert behind_a_gateway(plain_jobs(60), 1, latency_s=3, timeout_s=15).run().timeouts == 0


def test_the_ramp_shrinks_when_the_api_slows_down():
    jobs = [replace(job, work=1 + min(9, max(0, job.id - 300) / 30)) for job in plain_jobs(900)]
    trace = behind_a_gateway(jobs, 4, latency_s=0.05, timeout_s=4).run()
    assert trace.timeouts == 0
    assert trace.ended_at - START < 1.15 * sum(job.work for job in jobs) * 0.05 / 4


def test_when_most_workers_are_lost_the_calls_that_time_out_are_not_replaced():
    run = replace(behind_a_gateway(plain_jobs(1100), 24, timeout_s=3), loss=(START + 8, 2))
    trace = run.run()
    assert 0 < trace.timeouts < trace.most_in_flight


@pytest.mark.parametrize("seed", [6, 20])
def test_a_run_does_not_start_at_the_size_that_a_larger_server_bore_an_hour_ago(seed):
    outcome = lost_between_runs(seed)
    assert outcome.harm == 0
    assert outcome.time < 1.05


@pytest.mark.parametrize("seed", [2, 4])
def test_slow_work_that_follows_quick_work_does_not_time_out(seed):
    outcome = slow_after_quick(seed)
    assert outcome.harm == 0
    assert outcome.time < 1.15


@pytest.mark.parametrize("seed", [5, 52])
def test_a_lucky_reply_does_not_hide_the_queue_at_a_tiny_server(seed):
    outcome = tiny_server(seed)
    assert outcome.harm == 0
    assert outcome.time < 1.15


@pytest.mark.parametrize("seed", range(6))
def test_latency_that_varies_with_the_prompt_does_not_slow_the_lane(seed):
    outcome = varied_prompts(seed)
    # Where jobs are in order of length, each rise in latency has to be tested for being a queue.
    assert outcome.time < (1.05 if "shuffled" in outcome.api else 1.2)


def test_the_long_calls_that_end_a_run_are_not_taken_for_a_queue():
    dice = random.Random(0)
    jobs = [replace(job, work=log_uniform(dice, 1, 100)) for job in plain_jobs(300)]
    ramp = Simulation(SimulatedApi(), jobs, latency_s=0.2).run().pace.ramp
    assert ramp.size > 100
    assert not ramp.congestion.halved_from


@pytest.mark.parametrize("seed", range(4))
def test_nor_do_delays_on_this_side(seed):
    assert noisy_client(seed).time < 1.05
