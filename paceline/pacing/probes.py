"""When to see whether an API that is refusing calls has reopened."""

import math

from paceline.pacing.throttled_period import Run, ThrottledPeriod

FIRST_GAP_S, LONGEST_GAP_S = 0.1, 900.0
COMMON_PERIODS_S = (4, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1800, 3600, 86400)
ROUNDEST_PERIODS_S = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600)
SMALL_LIMIT = 20
"""Below this, each probe is a large share of a window's calls, so fewer are made."""


def for_unknown(closure: ThrottledPeriod, run: Run, now: float) -> float:
    """First as for a bucket, and then as for a window."""
    opened_at = run.opened_at or closure.at
    # The time in which a bucket would have reopened, were the run one second's worth.
    if closure.silence_s <= min(0.3, 1.2 / max(1, run.accepted)):
        return for_bucket(closure, now, FIRST_GAP_S, opened_at)
    if run.accepted >= SMALL_LIMIT:
        return _on_the_second(closure, now, opened_at)
    ends = (opened_at + s for s in ROUNDEST_PERIODS_S if opened_at + s > now)
    return next(ends, now + LONGEST_GAP_S)


def for_bucket(closure: ThrottledPeriod, now: float, first_gap_s: float, origin: float) -> float:
    """At widening gaps, since a bucket reopens as soon as it has one token."""
    gap_s = max(first_gap_s, closure.silence_s)
    if gap_s > max(1.0, 2 * first_gap_s):
        return _on_the_second(closure, now, origin)
    return now + gap_s


def for_window(
    closure: ThrottledPeriod, run: Run, now: float, period_s: float, epoch: float
) -> float:
    """Once in case it was a blip, then as the window ends, then as for a longer one."""
    if not closure.silence_s:
        return now + FIRST_GAP_S
    ends_at = (run.opened_at or closure.at) + period_s
    return ends_at if now < ends_at else _on_the_second(closure, now, epoch)


def _on_the_second(closure: ThrottledPeriod, now: float, origin: float) -> float:
    """When a window that opened at `origin` is likely to end.

    Periods are nearly always whole seconds, and mostly round ones.
    """
    age_s = now - origin
    gap_s = min(LONGEST_GAP_S, max(1.0, closure.silence_s / 2, min(age_s, 60) / 5))
    common_s = next((s for s in COMMON_PERIODS_S if s > age_s), math.inf)
    near = common_s <= age_s + 1.5 * gap_s
    return origin + (common_s if near else math.floor(age_s + gap_s))
