"""Revises an estimate between throttled periods, as calls pass or the lane lies idle."""

from paceline.pacing.learning.call_log import LARGEST_BURST, CallLog
from paceline.pacing.learning.cap import LearnedCap
from paceline.pacing.learning.diagnosis import adopt_match
from paceline.pacing.learning.knowledge import Knowledge
from paceline.pacing.learning.lockout import LearnedLockout
from paceline.pacing.learning.rate import OUTGROWN_BY, SPOT_CHECK_CALLS, LearnedRate
from paceline.pacing.learning.throttled_period import Burst
from paceline.pacing.learning.window import LearnedWindow
from paceline.pacing.permits import Observation
from paceline.pacing.timeline import Timeline

STALE_S = 600.0
"""A lane that was idle for this long, and for three times its longest wait, starts afresh."""
MEMORY_S = 120.0
"""How long a single throttled period is remembered, to compare it with a second."""


def after_accepted(known: Knowledge, seen: Observation, latency_s: float) -> None:
    if isinstance(known.estimate, LearnedRate):
        known.estimate.accept(seen, latency_s)
        if known.estimate.unpaced > SPOT_CHECK_CALLS:
            known.start_afresh(log=None)
            # The burst begins with the spot check, and not with the paced calls before it.
            began_at = seen.sent_at - SPOT_CHECK_CALLS * latency_s
            known.burst = Burst(began_at, accepted=SPOT_CHECK_CALLS)
        elif known.estimate.outgrown:
            known.burst, known.least_rate = Burst(), OUTGROWN_BY * known.estimate.rate
            known.forget()
    elif isinstance(known.estimate, LearnedCap | LearnedLockout):
        known.estimate.accept(seen)
    elif isinstance(known.estimate, LearnedWindow):
        _revise_window(known, known.estimate, seen)
    elif not known.estimate and seen.sent_at > known.burst.opened_at + MEMORY_S:
        known.burst, known.last_throttle = Burst(), None


def _revise_window(known: Knowledge, window: LearnedWindow, seen: Observation) -> None:
    """A test that has passed is news, which the log may explain better than the window does."""
    period_s = window.period_s
    if window.begins_cycle(seen, known.burst):
        known.burst = Burst()
        if window.doubted and not adopt_match(known, seen.sent_at):
            known.forget()
        elif window.period_s < period_s:
            # A test that set off a lockout looks like a refusal that was counted.
            adopt_match(known, seen.sent_at, counting=window.counts_refusals)
    elif lockout := window.as_lockout():
        known.estimate = lockout
        lockout.spend(known.burst.accepted - lockout.burst_size, seen.answered_at)
    elif window.outgrown:
        known.forget()


def count_towards_longer(known: Knowledge, seen: Observation, arrived_at: float) -> None:
    longer = known.longer
    if longer and seen.sent_at >= known.epoch + longer.period_s:
        if known.epoch and not longer.rest and longer.is_reached(known.accepted_since_epoch):
            known.longer = None  # The lane was free to run into it, and was not stopped.
        longer.rest, known.epoch = max(0, longer.rest - 1), 0.0
    if not known.epoch:
        known.epoch, known.accepted_by_epoch = arrived_at, known.accepted
        if longer and known.since_epoch:
            longer.pattern = known.since_epoch
        known.since_epoch = Timeline()
        if longer and isinstance(known.estimate, LearnedRate):
            known.estimate.resume(seen.sent_at, known.accepted)  # The wait has filled the bucket.
    if known.since_epoch and (known.estimate or known.accepted_since_epoch < LARGEST_BURST):
        known.since_epoch.add(max(0.001, arrived_at - known.epoch), 1)
    if longer and isinstance(known.estimate, LearnedWindow) and known.estimate.rate > longer.rate:
        known.estimate.put_off_stretch()  # It is the second limit that sets the pace.
    if longer and longer.is_exceeded(known.accepted_since_epoch):
        known.longer = None


def after_idleness(known: Knowledge, idle_s: float, now: float) -> bool:
    """Before a call, drop what idleness has made stale. Returns whether to ramp up anew."""
    throttled, estimate = known.throttled_period, known.estimate
    if throttled and throttled.probe_at and now > throttled.probe_at + max(2.0, throttled.length_s):
        # No job was there to probe with, so how long the API stayed closed is unknown.
        known.drop_throttled_period()
        return True
    if throttled or (known.longer and now < known.epoch + known.longer.period_s + STALE_S):
        return False  # The lane was waiting, and not idle.
    if idle_s > MEMORY_S and not estimate:
        known.log = CallLog()
    if not estimate or isinstance(estimate, LearnedLockout) or idle_s < STALE_S:
        return False
    if isinstance(estimate, LearnedWindow):
        if idle_s > 3 * estimate.period_s:
            known.burst = Burst()
            estimate.retest()
    elif isinstance(estimate, LearnedCap) or idle_s > 30 / estimate.rate:
        known.start_afresh(CallLog())
        known.burst = Burst()
        return True
    return False
