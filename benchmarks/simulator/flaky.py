"""APIs that fail some calls for reasons that have nothing to do with pace."""

import math
import random
from collections.abc import Callable
from itertools import count

from benchmarks.simulator.api import Response, Server, SimulatedApi, SimulatedRequest
from benchmarks.simulator.engine import Engine, Simulation, Trace, plain_jobs

Picker = Callable[[SimulatedRequest], bool]
"""Says which calls fail."""


def at_random(share: float, seed: int) -> Picker:
    dice = random.Random(f"faults {seed}")
    return lambda _: dice.random() < share


def every_third(_seed: int) -> Picker:
    calls = count(1)
    return lambda _: next(calls) % 3 == 0


def first_tries(_seed: int) -> Picker:
    tried: set[int] = set()

    def is_first(request: SimulatedRequest) -> bool:
        first = request.job not in tried
        tried.add(request.job)
        return first

    return is_first


PATTERNS: dict[str, Callable[[int], Picker]] = {
    "1% of calls": lambda seed: at_random(0.01, seed),
    "5% of calls": lambda seed: at_random(0.05, seed),
    "20% of calls": lambda seed: at_random(0.2, seed),
    "50% of calls": lambda seed: at_random(0.5, seed),
    "every third call": every_third,
    "each job's first try": first_tries,
}


def flaky(server: Server, status: int, fails: Picker) -> Server:
    return lambda request: Response(status, {}) if fails(request) else server(request)


def slowdown(
    pattern: str,
    status: int,
    jobs: int,
    latency_s: float,
    seed: int = 0,
    engine: Engine = Simulation,
) -> float:
    """The time until every job has been called, over that of as many calls to a sound API.

    What follows is the backoff of the jobs that failed, which says nothing about the lane.
    """

    def run(server: Server, jobs: int) -> Trace:
        return engine(
            server, plain_jobs(jobs), latency_s=latency_s, seed=seed, give_up_s=3600
        ).run()

    server, calls = flaky(SimulatedApi(), status, PATTERNS[pattern](seed)), []

    def watched(request: SimulatedRequest) -> Response:
        calls.append(request)
        return server(request)

    run(watched, jobs)
    # Probes take jobs from the end of the line, so the last job need not be the last one tried.
    first_calls = {call.job: number for number, call in reversed(list(enumerate(calls)))}
    if len(first_calls) < jobs:
        return math.inf
    last = max(first_calls.values())
    return (calls[last].now - calls[0].now) / run(SimulatedApi(), last + 1).duration_s
