"""Unstated limits drawn at random from a seed. Time is over the least, and harm is refusals."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from benchmarks.simulator.api import Dialect, SimulatedApi
from benchmarks.simulator.engine import START, Engine, Simulation, plain_jobs
from benchmarks.simulator.limiters import (
    FixedWindow,
    SimulatedLimiter,
    SlidingCounter,
    SlidingWindow,
    TokenBucket,
)
from benchmarks.simulator.unfriendly import Outcome, log_uniform
from paceline.pacing import Policy

Build = Callable[[int, float], SimulatedLimiter]

LIMITERS: dict[str, Build] = {
    "fixed window": FixedWindow,
    "window on the clock": partial(FixedWindow, aligned=True),
    "sliding window": SlidingWindow,
    "sliding-window counter": SlidingCounter,
    "token bucket": TokenBucket,
    "bucket of one call": partial(TokenBucket, depth=1),
    "window that counts rejections": partial(SlidingWindow, counts_refusals=True),
    "counter that counts rejections": partial(SlidingCounter, counts_refusals=True, origin=None),
}
PERIODS_S = (1, 1, 1, 1, 2, 5, 10, 10, 30, 60, 60, 7)


def small_limit(kind: str, seed: int, engine: Engine = Simulation) -> Outcome:
    """2 to 10 calls a period, and 20 to 50 periods' worth of jobs."""
    dice = random.Random(f"small {kind} {seed}")
    limit, period_s = dice.randint(2, 10), dice.choice(PERIODS_S)
    api = SimulatedApi([LIMITERS[kind](limit, period_s)])
    return _run(api, limit * dice.randint(20, 50), dice, seed, engine)


def large_limit(kind: str, seed: int, engine: Engine = Simulation) -> Outcome:
    """11 to 100 calls a period, and ten periods' worth of jobs."""
    dice = random.Random(f"large {kind} {seed}")
    limit, period_s = round(log_uniform(dice, 11, 100)), dice.choice(PERIODS_S)
    return _run(SimulatedApi([LIMITERS[kind](limit, period_s)]), 10 * limit, dice, seed, engine)


def two_limits(seed: int, engine: Engine = Simulation) -> Outcome:
    """A limit per second, and one per minute or hour, of which the jobs fill eight windows."""
    dice = random.Random(f"two {seed}")
    limit, period_s = dice.randint(2, 10), dice.choice([30, 60, 60, 300, 3600])
    quota = limit * dice.randint(3, 12)
    short = LIMITERS[dice.choice(["fixed window", "sliding window", "token bucket"])](limit, 1)
    long = LIMITERS[dice.choice(["fixed window", "sliding window"])](quota, period_s)
    return _run(SimulatedApi([short, long]), 8 * quota, dice, seed, engine)


def slow_api(seed: int, engine: Engine = Simulation) -> Outcome:
    """Any limiter of 2 to 100 calls a period, with calls of 0.2 to 5 s, and 30 periods of jobs."""
    dice = random.Random(f"slow {seed}")
    kind, limit, period_s = _any_limit(dice)
    api = SimulatedApi([LIMITERS[kind](limit, period_s)])
    return _named(kind, _run(api, 30 * limit, dice, seed, engine, (0.2, min(5, period_s))))


def stated_wait(seed: int, engine: Engine = Simulation) -> Outcome:
    """A window or bucket whose refusals carry `Retry-After`, and 30 periods' worth of jobs."""
    dice = random.Random(f"stated {seed}")
    kind, limit, period_s = _any_limit(dice, [kind for kind in LIMITERS if "counter" not in kind])
    api = SimulatedApi([LIMITERS[kind](limit, period_s)], "retry-after")
    return _named(kind, _run(api, 30 * limit, dice, seed, engine))


def constant_wait(seed: int, engine: Engine = Simulation) -> Outcome:
    """Any limiter, whose refusals all say `Retry-After: 1`, and 30 periods' worth of jobs."""
    dice = random.Random(f"constant {seed}")
    kind, limit, period_s = _any_limit(dice)
    api = SimulatedApi([LIMITERS[kind](limit, period_s)], "retry-after", rounding=lambda _: 1)
    return _named(kind, _run(api, 30 * limit, dice, seed, engine))


def any_bucket(dialect: Dialect, seed: int, engine: Engine = Simulation) -> Outcome:
    """A bucket of 2 to 100 that gains 0.2 to 20 calls a second, and 600 jobs more than it holds."""
    dice = random.Random(f"bucket {seed}")
    rate, depth = round(log_uniform(dice, 0.2, 20), 2), round(log_uniform(dice, 2, 100))
    api = SimulatedApi([TokenBucket(rate, 1, depth)], dialect)
    return _named(f"depth {depth}", _run(api, depth + 600, dice, seed, engine))


def changed_limit(seed: int, engine: Engine = Simulation) -> Outcome:
    """Any limiter, whose limit halves or doubles after 3 to 10 of 30 periods."""
    dice = random.Random(f"changed {seed}")
    kind, limit, period_s = _any_limit(dice)
    periods, later = dice.uniform(3, 10), dice.choice([math.ceil(limit / 2), 2 * limit])
    jobs = round(periods * limit + (30 - periods) * later)
    api = SimulatedApi([LIMITERS[kind](limit, period_s)], changes=[(periods * period_s, later)])
    return _named(f"{kind}, later {later}", _run(api, jobs, dice, seed, engine))


def concurrency_cap(seed: int, engine: Engine = Simulation) -> Outcome:
    """1 to 40 calls at a time, for 200 rounds. Time is over that with the cap configured."""
    dice = random.Random(f"cap {seed}")
    cap, latency_s = round(log_uniform(dice, 1, 40)), log_uniform(dice, 0.03, 5)
    jitter, jobs = dice.choice([0.05, 0.2, 0.9]), plain_jobs(200 * cap)
    run = engine(SimulatedApi(concurrency=cap), jobs, latency_s=latency_s, jitter=jitter, seed=seed)
    trace, told = run.run(), replace(run, policy=Policy(concurrency=cap)).run()
    name = f"{cap} at a time, of {latency_s:.2f} s ± {jitter:.0%}"
    return Outcome(trace.duration_s / told.duration_s, len(trace.rejected), name)


def _any_limit(dice: random.Random, kinds: Sequence[str] = (*LIMITERS,)) -> tuple[str, int, int]:
    return dice.choice(kinds), round(log_uniform(dice, 2, 100)), dice.choice(PERIODS_S)


def _named(kind: str, outcome: Outcome) -> Outcome:
    return outcome._replace(api=f"{kind}: {outcome.api}")


def _run(
    api: SimulatedApi,
    jobs: int,
    dice: random.Random,
    seed: int,
    engine: Engine,
    latencies_s: tuple[float, float] = (0.005, 0.15),
) -> Outcome:
    """The API's `changes` are timed from the start, which is drawn here."""
    latency_s, start = log_uniform(dice, *latencies_s), START + dice.uniform(0, 3600)
    limits = " and ".join(f"{each.limit} per {each.period_s} s" for each in api.limiters)
    api.changes = [(start + after_s, limit) for after_s, limit in api.changes]
    least_s = api.least_s(start, [1] * jobs)
    trace = engine(api, plain_jobs(jobs), latency_s=latency_s, start=start, seed=seed).run()
    name = f"{limits}, latency {latency_s:.3f} s"
    return Outcome(trace.duration_s / least_s, len(trace.rejected), name)


SCENARIOS: dict[str, Callable[..., Outcome]] = {
    **{f"small {kind}": partial(small_limit, kind) for kind in LIMITERS},
    **{f"large {kind}": partial(large_limit, kind) for kind in LIMITERS},
    "two limits": two_limits,
    "slow API": slow_api,
    "stated wait": stated_wait,
    "constant wait": constant_wait,
    "any bucket": partial(any_bucket, "silent"),
    "any bucket, stated wait": partial(any_bucket, "retry-after"),
    "changed limit": changed_limit,
    "concurrency cap": concurrency_cap,
}
