"""Tells, from the shape of a run and the closure that ended it, what kind of limit an API has."""

import math

from msgspec import Struct

from paceline.pacing.learned_cap import LearnedCap
from paceline.pacing.learned_window import LearnedWindow
from paceline.pacing.throttled_period import TRANSIT_S, Run, ThrottledPeriod

SHORTEST_WINDOW_S = 0.9
"""Anything shorter is as well served by a rate."""


class LastThrottle(Struct, array_like=True):
    """What is kept of a closure, to compare with the next."""

    refused_at: float
    accepted: int
    """All the calls that the API had accepted by then."""
    crowd: int
    run_size: int


def as_window(
    run: Run,
    closure: ThrottledPeriod,
    reopened_at: float,
    clue: LastThrottle | None,
    latency_s: float,
) -> LearnedWindow | None:
    """A short run and a long silence show a window: a bucket reopens as soon as it has a token."""
    period_s = reopened_at - run.opened_at
    too_short = period_s <= max(SHORTEST_WINDOW_S, 2 * latency_s)
    if run.accepted < 2 or too_short or not (closure.silence_s or closure.stated):
        return None
    if closure.may_be_brief and clue and run.accepted < clue.run_size / 2:
        return None  # A window's second burst is as large as its first.
    silence_s = (reopened_at if closure.stated else closure.refused_at) - run.last_at
    if silence_s < max(min(0.4, 1.2 / run.accepted) * period_s, (run.last_at - run.opened_at) / 3):
        return None
    too_short_s = max(0.0, closure.refused_at - run.opened_at)
    whole_s = math.floor(period_s + TRANSIT_S)
    if whole_s > too_short_s and (closure.stated or period_s - whole_s < max(0.3, 0.02 * period_s)):
        period_s = whole_s
    if clue and 0 < clue.run_size - run.accepted <= closure.refusals:
        # The limiter seems to count refusals, so the probes may have kept it closed.
        too_short_s = min(too_short_s, 0.6 * period_s)
    return LearnedWindow(run.accepted, period_s, too_short_s, closure.stated)


def as_cap(
    run: Run, closure: ThrottledPeriod, clue: LastThrottle, depth: int, latency_s: float
) -> LearnedCap | None:
    """Two brief closures at the same crowd, with smaller crowds accepted between, show a cap."""
    brief = closure.may_be_brief or closure.silence_s <= 2 * latency_s
    same_crowd = abs(closure.crowd - clue.crowd) <= max(1, clue.crowd / 3)
    smaller_crowds_pass = run.accepted - run.carried >= 2 * (closure.crowd + run.crowded)
    ramp_got_there = closure.crowd > 1 and closure.peak <= 2 * depth
    if brief and same_crowd and smaller_crowds_pass and ramp_got_there:
        return LearnedCap(closure.crowd - 1 - closure.crowd // 8)
    return None
