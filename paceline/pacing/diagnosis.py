"""Tells what kind of limit an API has, from a burst and the throttled period that ended it."""

import math

from msgspec import Struct

from paceline.pacing.estimates import LearnedCap, LearnedWindow
from paceline.pacing.lockout import SHORTEST_LOCKOUT_S, first_lockout_test_s
from paceline.pacing.throttled_period import TRANSIT_S, Burst, ThrottledPeriod

SHORTEST_WINDOW_S = 0.9
"""Anything shorter is as well served by a rate."""


class LastThrottle(Struct, array_like=True):
    """What is kept of a throttled period, to compare with the next."""

    refused_at: float
    accepted: int
    """All the calls that the API had accepted by then."""
    in_flight: int
    burst_size: int


def as_window(
    burst: Burst,
    throttled: ThrottledPeriod,
    reopened_at: float,
    last_throttle: LastThrottle | None,
    latency_s: float,
) -> LearnedWindow | None:
    """Returns the window that fits, if a short burst was followed by a long throttled period.

    A token bucket would have reopened sooner, as soon as it had one token.
    """
    period_s = reopened_at - burst.opened_at
    too_short = period_s <= max(SHORTEST_WINDOW_S, 2 * latency_s)
    if burst.accepted < 2 or too_short or not (throttled.length_s or throttled.stated):
        return None
    if throttled.may_be_brief and last_throttle and burst.accepted < last_throttle.burst_size / 2:
        return None  # A window's second burst is as large as its first.
    quiet_s = (reopened_at if throttled.stated else throttled.refused_at) - burst.last_at
    if quiet_s < max(
        min(0.39, 1.2 / burst.accepted) * period_s, (burst.last_at - burst.opened_at) / 3
    ):
        return None
    too_short_s = max(0.0, throttled.refused_at - burst.opened_at)
    whole_s = math.floor(period_s + TRANSIT_S)
    if whole_s > too_short_s and (
        throttled.stated or period_s - whole_s < max(0.3, 0.02 * period_s)
    ):
        period_s = whole_s
    shortest_lockout_s = max(SHORTEST_LOCKOUT_S, 3 * (burst.last_at - burst.opened_at))
    if last_throttle and 0 < last_throttle.burst_size - burst.accepted <= throttled.refusals:
        # The limiter seems to count refusals, so the probes may have kept it closed.
        too_short_s = min(too_short_s, 0.6 * period_s)
        shortest_lockout_s *= 1 if throttled.stated else 4  # They also make the test dearer.
    test_s = first_lockout_test_s(period_s) if period_s >= shortest_lockout_s else 0.0
    return LearnedWindow(
        burst.accepted, period_s, too_short_s, throttled.stated, lockout_test_s=test_s
    )


def as_cap(
    burst: Burst,
    throttled: ThrottledPeriod,
    last_throttle: LastThrottle,
    depth: int,
    latency_s: float,
) -> LearnedCap | None:
    """Returns the concurrency cap that fits, if any.

    The sign is two brief throttled periods that began with about the same number of calls in
    flight, while calls with fewer in flight were accepted between them.
    """
    brief = throttled.may_be_brief or throttled.length_s <= 2 * latency_s
    same_in_flight = abs(throttled.in_flight - last_throttle.in_flight) <= max(
        1, last_throttle.in_flight / 3
    )
    fewer_pass = burst.accepted - burst.carried >= 2 * (throttled.in_flight + burst.above_cap)
    ramp_got_there = throttled.in_flight > 1 and throttled.peak <= 2 * depth
    if brief and same_in_flight and fewer_pass and ramp_got_there:
        return LearnedCap(throttled.in_flight - 1 - throttled.in_flight // 8)
    return None
