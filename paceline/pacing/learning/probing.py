"""When a stopped lane sends its next probe: when the likeliest limit would reopen."""

import math

from paceline.pacing.learning.call_log import JITTER_S
from paceline.pacing.learning.catalogue import CLOCK_ERROR_S
from paceline.pacing.learning.knowledge import Knowledge
from paceline.pacing.learning.lockout import LearnedLockout
from paceline.pacing.learning.rate import LearnedRate
from paceline.pacing.learning.throttled_period import (
    ROUNDEST_PERIODS_S,
    SMALL_LIMIT,
    TRANSIT_S,
    Burst,
    ThrottledPeriod,
)
from paceline.pacing.learning.window import LearnedWindow

FIRST_GAP_S, LONGEST_GAP_S = 0.1, 900.0
COMMON_PERIODS_S = (4, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1800, 3600, 86400)
MARGIN_S = CLOCK_ERROR_S + 2 * JITTER_S
"""A probe that is refused any closer to a period's end does not rule that period out."""
ROUNDING_S = 0.2
"""A stated wait that ends this soon after a likely moment to reopen is taken to mean that one."""
PROBES_IN_NOISE = 3
"""An erratic API gets this many probes at each time, so that bad luck seldom doubles the wait."""


def next_probe_at(known: Knowledge, throttled: ThrottledPeriod, now: float) -> float:
    if known.noise.is_erratic and throttled.refused_probes % PROBES_IN_NOISE:
        return now
    if known.longer and known.longer.is_reached(known.accepted_since_epoch):
        ends_at = known.epoch + known.longer.period_s
        if now < ends_at and known.outlasts_estimate(throttled, known.burst):
            return ends_at
    window = known.estimate if isinstance(known.estimate, LearnedWindow) else None
    if window and throttled.refused_probes and now < window.tested_at + window.period_s:
        return window.tested_at + window.period_s  # The test may have set off a lockout.
    if known.limit_seen and known.log and (probe_at := known.log.probe_at(now)):
        if known.log.is_large and throttled.refused_probes:
            # For any moment there is some large limiter that reopens just after it.
            probe_at = max(probe_at, now + min(1.0, max(FIRST_GAP_S, throttled.length_s)))
        # A match may be a coincidence, so the wait grows no faster than the stops seen.
        return min(probe_at, now + 2 * max(known.longest_wait_s, throttled.length_s))
    if isinstance(known.estimate, LearnedRate):
        return _bucket_at(throttled, now, known.estimate.first_gap_s, known.epoch)
    if isinstance(known.estimate, LearnedLockout):
        return _bucket_at(throttled, now, FIRST_GAP_S, throttled.at + TRANSIT_S)
    if window := known.settled_window or known.repeated_window:
        return _window_at(throttled, known.burst, now, window.period_s, known.epoch)
    return _unknown_at(throttled, known.burst, now)


def after_a_short_wait(known: Knowledge, throttled: ThrottledPeriod, now: float) -> float:
    """When to probe once a stated wait has proved too short, since the next one may be too.

    Probes at every such wait would keep a limiter shut for ever, if it counts them.
    """
    usual_at = next_probe_at(known, throttled, throttled.probe_at - ROUNDING_S)
    return max(throttled.probe_at, min(usual_at, now + throttled.length_s))


def patience_s(known: Knowledge, throttled: ThrottledPeriod, latency_s: float) -> float:
    """How long after a probe the next one goes, if no reply has come by then."""
    wait_s, rate = max(1.0, 2 * latency_s, throttled.length_s / 2), known.estimate
    if isinstance(rate, LearnedRate) and rate.proven and not throttled.refused_probes:
        # Refusals come quickly, so a probe that is still out has probably passed.
        return min(wait_s, max(1 / (0.9 * rate.rate), 2 * throttled.refusal_s))
    return wait_s


def _unknown_at(throttled: ThrottledPeriod, burst: Burst, now: float) -> float:
    """When to probe a limit of unknown kind: first as for a bucket, and then as for a window."""
    opened_at = (burst.opened_at or throttled.at) + MARGIN_S
    # The time in which a bucket would have reopened, were the burst one second's worth.
    if throttled.length_s <= min(0.3, 1.2 / max(1, burst.accepted)):
        return _bucket_at(throttled, now, FIRST_GAP_S, opened_at)
    if throttled.length_s > max(10.0, 50 * (throttled.at - opened_at)):
        # A lockout is timed from the refusal, and for a window this is at most 2% late.
        opened_at, now = throttled.at + TRANSIT_S, now + throttled.length_s / 25
    if burst.accepted >= SMALL_LIMIT:
        # If the clock ticked during the burst, a window on the clock may have opened only then.
        tick_at = math.floor(throttled.at) + MARGIN_S
        if throttled.at < opened_at + 1 <= now < tick_at + 1:
            return tick_at + 1
        return _on_the_second(throttled, now, opened_at)
    ends = (opened_at + s for s in ROUNDEST_PERIODS_S if opened_at + s > now)
    return next(ends, now + LONGEST_GAP_S)


def _bucket_at(throttled: ThrottledPeriod, now: float, first_gap_s: float, origin: float) -> float:
    """When to probe a bucket: at widening gaps, since it reopens as soon as it has one token."""
    gap_s = max(first_gap_s, throttled.length_s)
    if gap_s > max(1.0, 2 * first_gap_s):
        return _on_the_second(throttled, now, origin)
    return now + gap_s


def _window_at(
    throttled: ThrottledPeriod, burst: Burst, now: float, period_s: float, epoch: float
) -> float:
    """When to probe a known window: once soon, then at its end, then as for a longer window."""
    if not throttled.length_s:
        return now + FIRST_GAP_S
    ends_at = (burst.opened_at or throttled.at) + period_s
    return ends_at if now < ends_at else _on_the_second(throttled, now, epoch)


def _on_the_second(throttled: ThrottledPeriod, now: float, origin: float) -> float:
    """When a window that opened at `origin` is likely to end.

    Periods are nearly always whole seconds, and mostly round ones.
    """
    age_s = now - origin
    gap_s = min(LONGEST_GAP_S, max(1.0, throttled.length_s / 2, min(age_s, 60) / 5))
    common_s = next((s for s in COMMON_PERIODS_S if s > age_s), math.inf)
    near = common_s <= age_s + 1.5 * gap_s
    return origin + (common_s if near else math.floor(age_s + gap_s))
