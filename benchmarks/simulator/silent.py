"""Silent limiters drawn at random from a seed. Time is over the least, and harm is refusals."""

import random
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, Engine, Simulation, plain_jobs
from benchmarks.simulator.limiters import (
    FixedWindow,
    SimulatedLimiter,
    SlidingCounter,
    SlidingWindow,
    TokenBucket,
)
from benchmarks.simulator.unfriendly import Outcome, log_uniform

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
    return _run([LIMITERS[kind](limit, period_s)], limit * dice.randint(20, 50), dice, seed, engine)


def large_limit(kind: str, seed: int, engine: Engine = Simulation) -> Outcome:
    """11 to 100 calls a period, and ten periods' worth of jobs."""
    dice = random.Random(f"large {kind} {seed}")
    limit, period_s = round(log_uniform(dice, 11, 100)), dice.choice(PERIODS_S)
    return _run([LIMITERS[kind](limit, period_s)], 10 * limit, dice, seed, engine)


def two_limits(seed: int, engine: Engine = Simulation) -> Outcome:
    """A limit per second, and one per minute or hour, of which the jobs fill eight windows."""
    dice = random.Random(f"two {seed}")
    limit, period_s = dice.randint(2, 10), dice.choice([30, 60, 60, 300, 3600])
    quota = limit * dice.randint(3, 12)
    short = LIMITERS[dice.choice(["fixed window", "sliding window", "token bucket"])](limit, 1)
    long = LIMITERS[dice.choice(["fixed window", "sliding window"])](quota, period_s)
    return _run([short, long], 8 * quota, dice, seed, engine)


def _run(
    limiters: Sequence[SimulatedLimiter], jobs: int, dice: random.Random, seed: int, engine: Engine
) -> Outcome:
    api, latency_s = SimulatedApi(limiters), log_uniform(dice, 0.005, 0.15)
    start = START + dice.uniform(0, 3600)
    least_s = api.least_s(start, [1] * jobs)
    trace = engine(api, plain_jobs(jobs), latency_s=latency_s, start=start, seed=seed).run()
    limits = " and ".join(f"{each.limit} per {each.period_s} s" for each in limiters)
    name = f"{limits}, latency {latency_s:.3f} s"
    return Outcome(trace.duration_s / least_s, len(trace.rejected), name)


SCENARIOS: dict[str, Callable[..., Outcome]] = {
    **{f"small {kind}": partial(small_limit, kind) for kind in LIMITERS},
    **{f"large {kind}": partial(large_limit, kind) for kind in LIMITERS},
    "two limits": two_limits,
}
