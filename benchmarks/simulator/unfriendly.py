"""APIs drawn at random from a seed: ones that queue calls, share their limit, or lock clients out.

Change the controller by what `TUNING_SEEDS` show. Only report `HELD_OUT_SEEDS`.
"""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, Engine, SimulatedJob, Simulation, plain_jobs
from benchmarks.simulator.limiters import (
    FixedWindow,
    Lockout,
    SimulatedLimiter,
    SlidingWindow,
    TokenBucket,
)
from paceline.pacing import Limit, Policy

TUNING_SEEDS = (*range(160), *(at + n for at in (1000, 5000, 6000, 10000) for n in range(40)))
HELD_OUT_SEEDS = range(20000, 20040)


class Outcome(NamedTuple):
    time: float
    """The time taken, over the reference that the scenario names."""
    harm: int
    """Timeouts, lockouts or refusals, as the scenario says."""
    api: str


def few_workers(seed: int, engine: Engine = Simulation) -> Outcome:
    """Calls queue behind a gateway. Time is over the least possible, and harm is timeouts."""
    dice = random.Random(f"workers {seed}")
    workers, latency_s = round(log_uniform(dice, 1, 64)), log_uniform(dice, 0.05, 2)
    timeout_s = max(2.0, latency_s * dice.uniform(8, 30))
    jitter = dice.choice([0.05, 0.2, 0.9])
    policy = dice.choice([Policy(), Policy(), Policy((Limit(1000, 1),)), Policy(concurrency=200)])
    run = engine(SimulatedApi(), plain_jobs(150 * workers), policy, latency_s, jitter)
    trace = replace(run, workers=workers, timeout_s=timeout_s, seed=seed).run()
    api = f"{workers} workers of {latency_s:.2f} s ± {jitter:.0%}, 504 after {timeout_s:.0f} s"
    return Outcome((trace.ended_at - START) / (150 * latency_s), trace.timeouts, api)


def varied_prompts(seed: int, engine: Engine = Simulation) -> Outcome:
    """Latency varies a hundredfold by job, and not with load. Time is over `_unhindered_s`."""
    dice = random.Random(f"prompts {seed}")
    shortest_s = log_uniform(dice, 0.05, 1)
    works = [log_uniform(dice, 1, 100) for _ in range(4000)]
    order = dice.choice(["shuffled", "shuffled", "sorted", "in blocks"])
    if order != "shuffled":
        block = len(works) if order == "sorted" else 1000
        works = [w for at in range(0, len(works), block) for w in sorted(works[at : at + block])]
    jobs = [SimulatedJob(index, work=work) for index, work in enumerate(works)]
    run = engine(SimulatedApi(), jobs, latency_s=shortest_s, seed=seed)
    time = (run.run().ended_at - START) / _unhindered_s(run)
    return Outcome(time, 0, f"{shortest_s:.2f} s and up, {order}")


def noisy_client(seed: int, engine: Engine = Simulation) -> Outcome:
    """A fast API, whose replies this side notices late. Time is over `_unhindered_s`."""
    dice = random.Random(f"client {seed}")
    latency_s, lag_s = log_uniform(dice, 0.002, 0.1), log_uniform(dice, 0.05, 1.5)
    kind = dice.choice(["stalls", "jitter", "spells"])
    every_s = lag_s * dice.uniform(2, 6)

    def late_s(now: float) -> float:
        if kind == "stalls":
            return max(0.0, lag_s - now % every_s)
        if kind == "jitter":
            return lag_s * (now * 7919 % 1)
        return lag_s * (now % (10 * every_s) > 5 * every_s)

    run = engine(SimulatedApi(), plain_jobs(6000), latency_s=latency_s, lag_s=late_s, seed=seed)
    time = (run.run().ended_at - START) / _unhindered_s(run)
    return Outcome(time, 0, f"{latency_s:.3f} s, {kind} of {lag_s:.2f} s")


def passing_rival(seed: int, engine: Engine = Simulation) -> Outcome:
    """Another client takes the limit for a while. Time is over the least, and harm is refusals."""
    dice = random.Random(f"rival {seed}")
    limiter = _limiter(dice, round(log_uniform(dice, 5, 100)), dice.choice([1, 1, 1, 2, 10]))
    windows, greed = dice.uniform(2, 8), log_uniform(dice, 1, 10)
    api = SimulatedApi(
        [limiter],
        dice.choice(["silent", "silent", "retry-after"]),
        rival_gap_s=limiter.period_s / limiter.limit / greed,
        rival_until=START + windows * limiter.period_s,
    )
    api.catch_up(START - limiter.period_s)
    name = f"{_name(limiter)}, {api.dialect}, taken {greed:.1f} times for {windows:.0f} windows"
    least_s = (windows + 15) * limiter.period_s
    jobs = plain_jobs(15 * int(limiter.limit))
    trace = engine(api, jobs, latency_s=log_uniform(dice, 0.005, 0.1), seed=seed).run()
    return Outcome((trace.ended_at - START) / least_s, len(trace.rejected), name)


def lockout(
    seed: int, windows: int = 60, slack: float = 1.5, engine: Engine = Simulation
) -> Outcome:
    """One call too many shuts the API. Time is over `slack` times the least plus 3 penalties."""
    dice = random.Random(f"lockout {seed}")
    limiter = _limiter(dice, round(log_uniform(dice, 2, 50)), dice.choice([1, 1, 1, 2, 10]))
    penalty_s = dice.choice([s for s in (10, 30, 45, 60, 300) if s >= 3 * limiter.period_s])
    lock, latency_s = Lockout(limiter, penalty_s), log_uniform(dice, 0.01, 0.3)
    api = SimulatedApi([lock], dice.choice(["silent", "silent", "retry-after"]))
    jobs = plain_jobs(windows * int(limiter.limit))
    trace = engine(api, jobs, latency_s=latency_s, seed=seed).run()
    name = f"{_name(limiter)}, {api.dialect}, shut for {penalty_s} s, latency {latency_s:.2f} s"
    time = (trace.ended_at - START) / (slack * windows * limiter.period_s + 3 * penalty_s)
    return Outcome(time, lock.lockouts, name)


SCENARIOS: dict[str, Callable[..., Outcome]] = {
    "few workers": few_workers,
    "varied prompts": varied_prompts,
    "noisy client": noisy_client,
    "passing rival": passing_rival,
    "lockout": lockout,
}


def _unhindered_s(run: Simulation) -> float:
    """How long the same run takes if the ramp ignores latency, as it does below `HARMLESS_S`."""
    with patch("paceline.pacing.congestion.HARMLESS_S", 1e6):
        return replace(run).run().ended_at - START


def _limiter(dice: random.Random, limit: int, period_s: float) -> SimulatedLimiter:
    kinds: list[SimulatedLimiter] = [
        FixedWindow(limit, period_s),
        FixedWindow(limit, period_s, aligned=True),
        SlidingWindow(limit, period_s),
        TokenBucket(limit, period_s),
    ]
    return dice.choice(kinds)


def _name(limiter: SimulatedLimiter) -> str:
    return f"{type(limiter).__name__} of {limiter.limit} per {limiter.period_s} s"


def log_uniform(dice: random.Random, low: float, high: float) -> float:
    return math.exp(dice.uniform(math.log(low), math.log(high)))
