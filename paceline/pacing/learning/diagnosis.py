"""Decides what limit explains a throttled period, once a probe has ended it."""

from paceline.pacing.learning.cap import LearnedCap, as_cap
from paceline.pacing.learning.catalogue import likeliest
from paceline.pacing.learning.knowledge import LONGEST_BLIP_S, Knowledge
from paceline.pacing.learning.lockout import LearnedLockout
from paceline.pacing.learning.longer_limit import LongerLimit
from paceline.pacing.learning.rate import CRAWL_RATE, LARGEST_FALL, LearnedRate, rate_between
from paceline.pacing.learning.throttled_period import (
    BRIEF_S,
    Burst,
    LastThrottle,
    ThrottledPeriod,
)
from paceline.pacing.learning.window import SHORTEST_WINDOW_S, LearnedWindow, as_window
from paceline.pacing.permits import Observation

AT_ONCE_S = 0.16
"""A stop this short was ended by a first probe, too soon for a slow bucket to explain."""
ROUNDS_PER_WINDOW = 2.2
"""A window with no time for this many rounds of calls is paced evenly, which waits for no reply."""
FEW_CALLS = 8
"""If every limiter is ruled out before this many calls have passed, noise is the likely cause."""


def diagnose(
    known: Knowledge, throttled: ThrottledPeriod, probe: Observation, latency_s: float
) -> None:
    """Ends a throttled period. A lockout, a second limit, noise or a match may explain it."""
    estimate, last_throttle, burst = known.estimate, known.last_throttle, known.burst
    known.throttled_period, known.burst, known.settled_serial = None, Burst(), probe.permit.serial
    known.last_throttle = LastThrottle(
        throttled.refused_at, known.accepted, throttled.in_flight, burst.accepted
    )
    known.marks = [*known.marks[-2:], (throttled.refused_at, known.accepted)]
    closed_s = probe.sent_at - throttled.at
    known.longest_wait_s = max(known.longest_wait_s, closed_s)
    if isinstance(estimate, LearnedLockout):
        if adopt_match(known, probe.sent_at) or estimate.explains(throttled.at, closed_s):
            return
        known.estimate = estimate = known.last_throttle = last_throttle = None
    if known.outlasts_estimate(throttled, burst):
        if not adopt_match(known, probe.sent_at):
            _measure_longer(known, closed_s, probe.sent_at)
        return
    cap = as_cap(burst, throttled, last_throttle, known.depth, known.breadth, latency_s)
    # Calls in flight explain a stop that is no longer than they last, if the API has a cap.
    telling = (
        (throttled.length_s > latency_s and burst.accepted > 1)
        or isinstance(estimate, LearnedWindow | LearnedRate)
        or (last_throttle and not cap)
    )
    guessed, known.guessed = known.guessed and known.log is not None, False
    window = estimate if isinstance(estimate, LearnedWindow) else None
    leaks = window and closed_s < BRIEF_S and not throttled.stated
    age_s = probe.sent_at - (burst.opened_at or throttled.at)
    early = window and not window.stretched and age_s < 0.9 * window.period_s
    first = closed_s < BRIEF_S and not (estimate or last_throttle)
    # Some limiter matches any few refusals, so noise has its first trial before one is believed.
    if not known.noise.trials and (first or (guessed and early and closed_s < AT_ONCE_S)):
        _starts_trial(known, burst, at_once=True)
        return
    if telling and adopt_match(known, probe.sent_at):
        return
    refuted = guessed and not known.log
    if not ((leaks or (refuted and known.accepted < FEW_CALLS)) and _suspect_noise(known)):
        _measure(known, throttled, burst, last_throttle, cap, probe, latency_s)


def adopt_match(known: Knowledge, now: float, *, counting: bool = True) -> bool:
    """Takes the likeliest match as the estimate, if any.

    Unless `counting`, it passes over the limiters that count refusals.
    """
    refuted = known.estimate.refuted_rate if isinstance(known.estimate, LearnedRate) else None
    if known.log and not known.log.rule_out(refuted):
        known.log = None
    found = known.log.matches() if known.log else []
    sturdy = [m for m in found if not m.is_flimsy and (counting or not m.meter.counts_refusals)]
    if not (log := known.log) or not sturdy:
        return False
    match = likeliest(sturdy)
    former, known.guessed = known.estimate, True
    if match.is_window and match.meter.period_s > ROUNDS_PER_WINDOW * log.latency_s:
        known.estimate = window = LearnedWindow.matched(match, found, former, log)
        known.history = log.counted(match.meter, now, refusals=window.counts_refusals)
    else:
        # The newest call is in the log, but not yet in `known.accepted`.
        since = log.count_since(log.refused_at, refusals=False) - 1
        mark = log.refused_at, known.accepted - since
        known.estimate = rate = LearnedRate.matched(match, found, former, mark)
        rate.follow(match, log, now)
    return True


def _measure_longer(known: Knowledge, closed_s: float, now: float) -> None:
    accepted, span_s = known.accepted_since_epoch, now - known.epoch
    known.longer = LongerLimit.measure(accepted, span_s, closed_s, known.longer)
    known.epoch, known.log = 0.0, None


def _measure(
    known: Knowledge,
    throttled: ThrottledPeriod,
    burst: Burst,
    last_throttle: LastThrottle | None,
    cap: LearnedCap | None,
    probe: Observation,
    latency_s: float,
) -> None:
    """Picks what explains the shape of a throttled period: noise, window, cap or rate."""
    estimate, closed_s = known.estimate, probe.sent_at - throttled.at
    proven_rate = isinstance(estimate, LearnedRate) and (estimate.proven or throttled.may_be_brief)
    window = (
        None
        if proven_rate
        else as_window(burst, throttled, probe.sent_at, last_throttle, latency_s)
    )
    provoked = isinstance(estimate, LearnedRate) and estimate.starved
    blip = throttled.length_s < BRIEF_S and closed_s < LONGEST_BLIP_S and not provoked
    if throttled.stated and known.noise.trials:
        blip = False  # Each refusal stops the lane for its wait, so a trial would gain nothing.
    at_once = throttled.leaky or (closed_s < BRIEF_S and not (estimate or window))
    if (blip or throttled.leaky) and _starts_trial(known, burst, at_once=at_once):
        return
    if known.settled_window and _keep_window(known, known.settled_window, burst, probe.sent_at):
        return
    if window:
        if len(known.marks) > 1:
            # A limiter that was not at rest may have taken the burst over several periods.
            shut_s = max(SHORTEST_WINDOW_S, throttled.refused_at - burst.last_at)
            window.too_short_s = min(window.too_short_s, shut_s)
        window.follow(estimate)
        known.estimate = window
        return
    known.cap_failures += isinstance(estimate, LearnedCap)
    # A cap that is slower than the pace just reached cannot be what refused it.
    reached = 0.85 * estimate.pace * latency_s if isinstance(estimate, LearnedRate) else 0.0
    if cap and cap.cap >= reached and known.cap_failures < 2:
        known.estimate = cap
        return
    if last_throttle is None:
        return
    _measure_rate(known, throttled, burst, last_throttle, probe.sent_at, latency_s)


def _measure_rate(
    known: Knowledge,
    throttled: ThrottledPeriod,
    burst: Burst,
    last_throttle: LastThrottle,
    now: float,
    latency_s: float,
) -> None:
    estimate, pause_s = known.estimate, now - burst.last_at
    if not isinstance(estimate, LearnedRate):
        # The lane paused for a window that was none, so the measured rate would be too low.
        guess = 1 / max(1e-3, pause_s) if isinstance(estimate, LearnedWindow) else 0.0
        if len(known.marks) > 2 and (guess or throttled.stated or now - throttled.at > BRIEF_S):
            # A sliding window may have freed only one place since the burst that filled it.
            guess = max(guess, rate_between(known.marks[0], known.marks[-1]) / LARGEST_FALL)
        guess, known.least_rate = max(guess, known.least_rate), 0.0
        marks = [(last_throttle.refused_at, last_throttle.accepted)]
        known.estimate = estimate = LearnedRate(guess, known.depth, marks)
    estimate.remeasure(throttled, burst, known.accepted, pause_s, latency_s)
    estimate.spend(1, now)
    if estimate.sinking and burst.accepted <= 3 and not throttled.stated and _suspect_noise(known):
        return
    if estimate.collapsed:
        known.forget()
        known.noise.ruled_out_for = 0
        known.false_alarms = min(3, known.false_alarms + 1)


def _starts_trial(known: Knowledge, burst: Burst, *, at_once: bool) -> bool:
    if started := known.noise.starts_trial(burst.accepted, at_once=at_once):
        known.estimate = known.longer = None
        known.burst, burst.carried = burst, burst.accepted
    return started


def _suspect_noise(known: Knowledge) -> bool:
    """Drops a slow estimate for a noise trial, since few calls would take long to refute it."""
    estimate = known.estimate
    slow = isinstance(estimate, LearnedWindow | LearnedRate) and estimate.rate < CRAWL_RATE
    if not slow or known.noise.trials >= 4 or known.noise.ruled_out_for:
        return False
    known.suspect_noise()
    return True


def _keep_window(known: Knowledge, window: LearnedWindow, burst: Burst, reopened_at: float) -> bool:
    """Adjusts a settled window to a throttled period. False if it cannot explain it."""
    window.on_the_clock = False  # The API's clock may have drifted from this one.
    window.stretches = 0  # A rival may be about, so the limit is tested again soon.
    if 1 < burst.accepted < window.limit and reopened_at - burst.opened_at > 0.9 * window.period_s:
        window.lower(burst.accepted)
    elif window.stretched:
        window.lower(window.limit - window.stretched)
    elif window.blips < 2:
        window.blips += 1
        known.burst = burst
    else:
        return False
    return True
