"""The kinds of API, the sizes at which each is run, and how a run is scored."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, Engine, SimulatedJob, Simulation, Trace, plain_jobs
from benchmarks.simulator.flaky import at_random, flaky
from benchmarks.simulator.limiters import FixedWindow, SlidingCounter, SlidingWindow, TokenBucket
from paceline.pacing import Cost, Limit, Policy
from paceline.pacing.ramp import HIGHEST_CEILING

WINDOWS = 10


class Size(NamedTuple):
    limit: int
    period_s: float
    latency_s: float


class Score(NamedTuple):
    time: float
    """From the first call to the last accepted one, over the least that the limiter allows."""
    waste: float
    """Rejected calls per job."""
    trace: Trace


REFERENCE = Size(50, 4, 0.02)

# Change the controller by what TUNING shows. Only report HELD_OUT.
TUNING = (
    Size(2, 30, 0.02),
    Size(5, 1, 0.005),
    Size(20, 10, 0.3),
    Size(30, 2, 0.1),
    Size(60, 60, 5),
    Size(100, 1, 0.02),
    Size(100, 7, 0.05),
    Size(300, 900, 0.2),
    Size(600, 60, 1),
    Size(2000, 3600, 0.1),
)
HELD_OUT = (
    Size(2, 2, 0.005),
    Size(10, 1, 0.05),
    Size(15, 900, 0.5),
    Size(40, 20, 0.1),
    Size(80, 3, 0.03),
    Size(100, 10, 1),
    Size(150, 45, 0.02),
    Size(500, 300, 5),
    Size(1000, 60, 0.2),
    Size(10_000, 3600, 0.05),
)

Build = Callable[[int, float], SimulatedApi]


def _changing(api: SimulatedApi, factor: float) -> SimulatedApi:
    limiter = api.limiters[0]
    api.changes = [(START + 3.5 * limiter.period_s, math.ceil(limiter.limit * factor))]
    return api


def _stacked(n: int, w: float) -> list[FixedWindow]:
    return [FixedWindow(n, w), FixedWindow(3 * n, 5 * w)]


KINDS: dict[str, Build] = {
    "configured, silent fixed window": lambda n, w: SimulatedApi([FixedWindow(n, w)]),
    "configured, silent sliding window": lambda n, w: SimulatedApi([SlidingWindow(n, w)]),
    "legacy headers": lambda n, w: SimulatedApi([FixedWindow(n, w)], "legacy"),
    "legacy headers, on the clock": lambda n, w: SimulatedApi([FixedWindow(n, w, True)], "legacy"),
    "legacy headers, skewed, rounded down": lambda n, w: SimulatedApi(
        [FixedWindow(n, w)], "legacy", skew_s=-20.4, rounding=math.floor
    ),
    "legacy headers, sliding window": lambda n, w: SimulatedApi([SlidingWindow(n, w)], "legacy"),
    "legacy headers, token bucket": lambda n, w: SimulatedApi([TokenBucket(n, w)], "legacy"),
    "legacy headers, two limits": lambda n, w: SimulatedApi(_stacked(n, w), "legacy"),
    "legacy headers, shared quota": lambda n, w: SimulatedApi(
        [FixedWindow(n, w)], "legacy", rival_gap_s=3.3 * w / n
    ),
    "legacy headers, limit halves": lambda n, w: _changing(
        SimulatedApi([FixedWindow(n, w)], "legacy"), 0.5
    ),
    "IETF headers": lambda n, w: SimulatedApi([FixedWindow(n, w)], "ietf"),
    "IETF headers and policy, on the clock": lambda n, w: SimulatedApi(
        [FixedWindow(n, w, True)], "ietf-policy"
    ),
    "only Retry-After": lambda n, w: SimulatedApi([FixedWindow(n, w)], "retry-after"),
    "only Retry-After, token bucket": lambda n, w: SimulatedApi([TokenBucket(n, w)], "retry-after"),
    "sliding window that counts rejections": lambda n, w: SimulatedApi(
        [SlidingWindow(n, w, True)], "retry-after"
    ),
    "silent, counts rejections": lambda n, w: SimulatedApi([SlidingWindow(n, w, True)]),
    "silent fixed window": lambda n, w: SimulatedApi([FixedWindow(n, w)]),
    "silent fixed window, on the clock": lambda n, w: SimulatedApi([FixedWindow(n, w, True)]),
    "silent sliding window": lambda n, w: SimulatedApi([SlidingWindow(n, w)]),
    "silent sliding-window counter": lambda n, w: SimulatedApi([SlidingCounter(n, w)]),
    "silent token bucket": lambda n, w: SimulatedApi([TokenBucket(n, w)]),
    "silent, two limits": lambda n, w: SimulatedApi(_stacked(n, w)),
    "silent, shared quota": lambda n, w: SimulatedApi([TokenBucket(n, w)], rival_gap_s=3.3 * w / n),
    "silent window halves": lambda n, w: _changing(SimulatedApi([FixedWindow(n, w)]), 0.5),
    "silent window doubles": lambda n, w: _changing(SimulatedApi([FixedWindow(n, w)]), 2),
    "silent bucket halves": lambda n, w: _changing(SimulatedApi([TokenBucket(n, w)]), 0.5),
    "silent bucket doubles": lambda n, w: _changing(SimulatedApi([TokenBucket(n, w)]), 2),
    "nginx, no burst": lambda n, w: SimulatedApi([TokenBucket(n, w, 1)], "nginx"),
    "nginx, burst": lambda n, w: SimulatedApi([TokenBucket(n, w, 1 + math.ceil(n / 5))], "nginx"),
    "configured, concurrency cap": lambda n, w: SimulatedApi(concurrency=min(40, math.ceil(n / 5))),
    "concurrency cap": lambda n, w: SimulatedApi(concurrency=min(40, math.ceil(n / 5))),
    "request and token buckets": lambda n, w: SimulatedApi(
        [TokenBucket(2 * n, w)], "openai", tokens=TokenBucket(max(n, 6) * 2150, w)
    ),
}
MISESTIMATES = {
    "token estimates ten times too high": 10.0,
    "token estimates ten times too low": 0.1,
}
KINDS |= dict.fromkeys(MISESTIMATES, KINDS["request and token buckets"])
NOISY = ("legacy headers", "silent fixed window", "silent token bucket")
NOISE = ", 5% refused at random"
KINDS |= {kind + NOISE: KINDS[kind] for kind in NOISY}


def score(
    kind: str, size: Size, seed: int = 0, hop_s: float = 0.0, engine: Engine = Simulation
) -> Score:
    """Run ten windows' worth of jobs."""
    dice = random.Random(f"{kind} {size} {seed}")
    api = KINDS[kind](size.limit, size.period_s)
    start = START + dice.uniform(0, size.period_s)
    number = 200 * api.concurrency if api.concurrency else WINDOWS * size.limit
    jobs = (
        sized_jobs(number, dice, MISESTIMATES.get(kind, 0.8)) if api.tokens else plain_jobs(number)
    )
    configured = kind.startswith("configured")
    limits = () if api.concurrency else (Limit(size.limit, size.period_s),)
    policy = Policy(limits, api.concurrency) if configured else Policy()
    rounds = (number - 1) // (api.concurrency or HIGHEST_CEILING)
    least_s = max(api.least_s(start, [job.tokens for job in jobs]), rounds * size.latency_s)
    if api.rival_gap_s:
        # The all-knowing client would starve its rival. Measure against what the rival leaves.
        least_s = (number / (size.limit - size.period_s / api.rival_gap_s) - 1) * size.period_s
    trace = engine(
        flaky(api, 429, at_random(0.05, seed)) if kind.endswith(NOISE) else api,
        jobs,
        policy,
        size.latency_s,
        hop_s=hop_s,
        start=start,
        seed=seed,
        give_up_s=30 * least_s + 600,
    ).run()
    time = trace.duration_s / least_s if len(trace.accepted) == number else math.inf
    return Score(time, len(trace.rejected) / number, trace)


def sized_jobs(number: int, dice: random.Random, bias: float = 0.8) -> list[SimulatedJob]:
    """Sizes vary 100-fold. Estimates are `bias` times the size, give or take 30%."""
    sizes = [round(100 * 100 ** dice.random()) for _ in range(number)]
    return [
        SimulatedJob(index, Cost(1, round(size * bias * dice.uniform(0.7, 1.3))), size)
        for index, size in enumerate(sizes)
    ]
