"""Servers drawn at random that get less done than they did, or that have next to no workers.

Time is over the least possible, and harm is timeouts.
"""

import random
from collections.abc import Callable
from dataclasses import replace

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, Engine, SimulatedJob, Simulation, plain_jobs
from benchmarks.simulator.unfriendly import Outcome, log_uniform

ROUNDS = 100


def lost_workers(seed: int, engine: Engine = Simulation) -> Outcome:
    """Between a quarter and a sixteenth of the workers are left, from the midst of a run."""
    run, left, name = _shrinking_server(seed, engine)
    assert run.workers
    jobs, loss = 30 * run.workers + ROUNDS * left, (START + 30 * run.latency_s, left)
    trace = replace(run, jobs=plain_jobs(jobs), loss=loss).run()
    # A slow start leaves more of the jobs to the few workers, which is not the loss's doing.
    done = sum(at < loss[0] for at in trace.accepted)
    least_s = (30 + (jobs - done) / left) * run.latency_s
    return Outcome((trace.ended_at - START) / least_s, trace.timeouts, name)


def lost_between_runs(seed: int, engine: Engine = Simulation) -> Outcome:
    """The same loss, in the hour between two runs. It scores the second."""
    run, left, name = _shrinking_server(seed, engine)
    assert run.workers
    first = replace(run, jobs=plain_jobs(30 * run.workers)).run()
    second = replace(run, jobs=plain_jobs(ROUNDS * left), workers=left, start=first.ended_at + 3600)
    second.trace.pace = first.pace
    trace = second.run()
    return Outcome((trace.ended_at - second.start) / (ROUNDS * run.latency_s), trace.timeouts, name)


def slow_after_quick(seed: int, engine: Engine = Simulation) -> Outcome:
    """The jobs of the second part of a run take 4 to 30 times as long as those of the first."""
    dice = random.Random(f"slower {seed}")
    workers, quick_s = round(log_uniform(dice, 2, 16)), log_uniform(dice, 0.02, 0.2)
    factor, jitter = log_uniform(dice, 4, 30), dice.choice([0.05, 0.2, 0.9])
    timeout_s = max(2.0, factor * quick_s * dice.uniform(8, 30))
    works = [1.0] * 60 * workers + [factor] * ROUNDS * workers
    jobs = [SimulatedJob(index, work=work) for index, work in enumerate(works)]
    run = engine(SimulatedApi(), jobs, latency_s=quick_s, jitter=jitter, seed=seed)
    trace = replace(run, workers=workers, timeout_s=timeout_s).run()
    name = f"{workers} workers, {quick_s:.2f} s then {factor * quick_s:.2f} s"
    time = (trace.ended_at - START) / (sum(works) * quick_s / workers)
    return Outcome(time, trace.timeouts, f"{name}, 504 after {timeout_s:.0f} s")


def tiny_server(seed: int, engine: Engine = Simulation) -> Outcome:
    """One to three workers, behind a gateway that waits for 6 to 12 times a call's work."""
    dice = random.Random(f"tiny {seed}")
    workers, latency_s = dice.randint(1, 3), log_uniform(dice, 0.2, 8)
    timeout_s, jitter = max(2.0, latency_s * dice.uniform(6, 12)), dice.choice([0.05, 0.2, 0.9])
    run = engine(SimulatedApi(), plain_jobs(150 * workers), latency_s=latency_s, jitter=jitter)
    trace = replace(run, workers=workers, timeout_s=timeout_s, seed=seed).run()
    name = f"{workers} workers of {latency_s:.2f} s ± {jitter:.0%}, 504 after {timeout_s:.0f} s"
    return Outcome((trace.ended_at - START) / (150 * latency_s), trace.timeouts, name)


def _shrinking_server(seed: int, engine: Engine) -> tuple[Simulation, int, str]:
    """Returns a run with no jobs yet, the workers that will be left, and its description."""
    dice = random.Random(f"loss {seed}")
    workers, latency_s = round(log_uniform(dice, 12, 64)), log_uniform(dice, 0.05, 1)
    left = max(1, round(workers / log_uniform(dice, 4, 16)))
    timeout_s, jitter = max(2.0, latency_s * dice.uniform(8, 30)), dice.choice([0.05, 0.2, 0.9])
    run = engine(SimulatedApi(), [], latency_s=latency_s, jitter=jitter, seed=seed)
    name = f"{workers} workers of {latency_s:.2f} s, then {left}, 504 after {timeout_s:.0f} s"
    return replace(run, workers=workers, timeout_s=timeout_s), left, name


SCENARIOS: dict[str, Callable[..., Outcome]] = {
    "lost workers": lost_workers,
    "workers lost between runs": lost_between_runs,
    "slow work after quick": slow_after_quick,
    "one to three workers": tiny_server,
}
