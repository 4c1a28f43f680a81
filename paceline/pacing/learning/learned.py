"""`Learned`, which stops a throttled lane, picks an estimate of its limit and paces it by that."""

from copy import deepcopy

from msgspec import Struct, field

from paceline.pacing.learning.call_log import JITTER_S, CallLog
from paceline.pacing.learning.cap import LearnedCap, as_cap
from paceline.pacing.learning.catalogue import likeliest
from paceline.pacing.learning.lockout import LearnedLockout
from paceline.pacing.learning.longer_limit import LongerLimit
from paceline.pacing.learning.noise import Noise
from paceline.pacing.learning.rate import CRAWL_RATE, LearnedRate
from paceline.pacing.learning.throttled_period import (
    BRIEF_S,
    FIRST_GAP_S,
    TRANSIT_S,
    Burst,
    LastThrottle,
    ThrottledPeriod,
    arrival,
    probe_bucket_at,
    probe_unknown_at,
    probe_window_at,
)
from paceline.pacing.learning.window import LearnedWindow, as_window
from paceline.pacing.permits import ON_REPLY, Observation, Permit, Room
from paceline.pacing.timeline import Timeline

Estimate = LearnedWindow | LearnedRate | LearnedCap | LearnedLockout

STREAK = 3
"""Refusals in a row that show a limiter, where one might be an accident."""
LONGEST_BLIP_S = 3.0
"""A longer throttled period is never taken for noise, even if the first probe ended it."""
STALE_S = 600.0
"""A lane that was idle for this long, and for three times its longest wait, starts afresh."""
MEMORY_S = 120.0
"""How long a single throttled period is remembered, to compare it with a second."""


class Prior(Struct, array_like=True):
    """What was known before the latest throttled period, so that `retract` can go back to it."""

    estimate: Estimate | None
    last_throttle: LastThrottle | None


class Learned(Struct, omit_defaults=True):
    """A lane's estimate of an unstated limit, and the evidence for the next estimate."""

    estimate: Estimate | None = field(default=None, name="belief")
    throttled_period: ThrottledPeriod | None = field(default=None, name="closure")
    last_throttle: LastThrottle | None = field(default=None, name="clue")
    burst: Burst = field(default_factory=Burst, name="run")
    history: Timeline = field(default_factory=Timeline)
    """When recent calls reached the API."""
    accepted: int = 0
    epoch: float = 0.0
    """When a second, longer limit would last have opened. Probes for it are timed from here."""
    accepted_by_epoch: int = 0
    longer: LongerLimit | None = None
    settled_serial: int = 0
    """Refusals of permits up to this one belong to a throttled period that is over."""
    streak: int = 0
    noise: Noise = field(default_factory=Noise)
    false_alarms: int = 0
    """Estimates dropped because slowing down did not help. Each raises the streak needed."""
    overloads: bool = False
    """The refusals are 503s."""
    depth: int = 1
    """How many calls went through before the first refusal."""
    cap_failures: int = 0
    prior: Prior | None = None
    longest_wait_s: float = 0.0
    """The longest throttled period that has ended in a reopening."""
    log: CallLog | None = None
    """The calls since the lane was last idle, until they are many or match no limiter."""
    guessed: bool = False
    """The estimate is a match for that log, and not a measurement."""

    @property
    def limit_seen(self) -> bool:
        """Whether the lane has been throttled and has reopened before."""
        return bool(self.estimate or self.last_throttle)

    @property
    def accepted_since_epoch(self) -> int:
        return self.accepted - self.accepted_by_epoch

    def explains_wait(self, wait_s: float) -> bool:
        """Whether a limit that was met before could refuse calls for this long.

        The margin is wide, since an earlier wait may have begun late in its window.
        """
        return self.limit_seen and wait_s < 10 * self.longest_wait_s

    def opens_at(self, calls: int, in_flight: int, now: float) -> float:
        if self.throttled_period:
            return self.throttled_period.probe_at if calls == 1 else ON_REPLY
        opens_at = self._estimate_opens_at(calls, in_flight, now)
        if self.longer:
            number = self.accepted_since_epoch + in_flight + calls
            return max(opens_at, self.longer.opens_at(number, self.epoch))
        return opens_at

    def _estimate_opens_at(self, calls: int, in_flight: int, now: float) -> float:
        match self.estimate:
            case LearnedWindow() as window:
                return window.opens_at(calls, in_flight, self.burst, self.history)
            case LearnedRate() | LearnedLockout() as rate:
                return rate.opens_at(calls, now)
            case LearnedCap() as cap:
                return cap.opens_at(calls, in_flight)
        return self.noise.trial.opens_at(calls, now) if self.noise.trial else 0.0

    def seconds_for_longer(self, jobs: int, now: float) -> float | None:
        """How long a second limit holds up the last of some jobs."""
        if not self.longer:
            return None
        used = self.accepted_since_epoch if now < self.epoch + self.longer.period_s else 0
        return self.longer.seconds_for(used + jobs, self.epoch if used else now, now)

    def wake(self, idle_s: float, now: float) -> bool:
        """Before a call, drop what idleness has made stale. Returns whether to ramp up anew."""
        throttled, estimate = self.throttled_period, self.estimate
        if (
            throttled
            and throttled.probe_at
            and now > throttled.probe_at + max(2.0, throttled.length_s)
        ):
            # No job was there to probe with, so how long the API stayed closed is unknown.
            self.drop_throttled_period()
            return True
        if throttled or (self.longer and now < self.epoch + self.longer.period_s + STALE_S):
            return False  # The lane was waiting, and not idle.
        if idle_s > MEMORY_S and not estimate:
            self.log = CallLog()
        if not estimate or isinstance(estimate, LearnedLockout) or idle_s < STALE_S:
            return False
        if isinstance(estimate, LearnedWindow):
            if idle_s > 3 * estimate.period_s:
                self.burst = Burst()
                estimate.retest()
        elif isinstance(estimate, LearnedCap) or idle_s > 30 / estimate.rate:
            self._forget()
            self.burst, self.noise, self.cap_failures = Burst(), Noise(), 0
            self.log = CallLog()
            return True
        return False

    def spend(self, calls: int, now: float, latency_s: float) -> None:
        if self.throttled_period:
            # The probe's reply brings this forward. Should it never come, another probe follows.
            self.throttled_period.probe_at = now + max(
                1.0, 2 * latency_s, self.throttled_period.length_s / 2
            )
        if self.noise.trial:
            self.noise.trial.spend(calls, now)
        if isinstance(self.estimate, LearnedRate | LearnedLockout):
            self.estimate.spend(calls, now)
        if isinstance(self.estimate, LearnedRate) and self.estimate.outgrown:
            if not self.estimate.contested:
                self._forget()
            elif not self.throttled_period:
                self._forget()
                self.burst = Burst()

    def refund(self, permit: Permit) -> None:
        if self.throttled_period and permit.serial > self.throttled_period.last_serial:
            self.probe_now()

    def probe_now(self) -> None:
        if self.throttled_period:
            self.throttled_period.probe_at = 0.0

    def room_for(self, permit: Permit) -> Room:
        """How much the estimate had to spare for a call. With "plenty", a throttle is suspect."""
        if self.throttled_period:
            return "none"
        if isinstance(self.estimate, LearnedWindow):
            # A window that has held before is real, and its last places are never certain.
            margin = 2 if self.estimate.cycles else 0
            fits = 0 < self.burst.accepted <= self.estimate.limit - permit.in_flight - margin
            return "plenty" if fits else "none"
        proven_throttle = self.last_throttle and not self.prior
        return "little" if self.estimate or proven_throttle else "plenty"

    def distrust_rate(self) -> None:
        """Forgets a rate that one job's own throttles may have dragged down."""
        if isinstance(self.estimate, LearnedRate):
            self._forget()

    def retract(self) -> bool:
        """Forgets the last throttled period, whose refusals proved to be their jobs' own."""
        if not self.prior:
            return False
        self.log = None
        self.estimate, self.last_throttle, self.prior = (
            self.prior.estimate,
            self.prior.last_throttle,
            None,
        )
        return True

    def drop_throttled_period(self) -> None:
        """Ends the throttled period without learning from it."""
        self.throttled_period, self.burst, self.last_throttle = None, Burst(), None
        self.log = None

    def accept(self, seen: Observation, latency_s: float) -> bool:
        """Records an accepted call. Returns whether the lane should ramp up anew."""
        self.streak = 0
        self.noise.accept(seen)
        if "throttle" in seen.strikes:
            self.prior = None  # A refused job has passed, so the limit was the lane's.
        throttled, ramp_anew = self.throttled_period, False
        arrived_at = arrival(seen, latency_s)
        if self.log:
            self.log.latency_s = round(latency_s, 4)
        self._log_call(seen, accepted=True)
        if throttled is None:
            self._test_estimate(seen, latency_s)
        elif seen.permit.serial > throttled.last_serial:
            self._reopen(throttled, seen, latency_s)
            paced = self._settled or not isinstance(self.estimate, LearnedWindow | None)
            surely_window = self.estimate and throttled.stated and not throttled.may_be_brief
            ramp_anew = not (paced or surely_window or throttled.leaky)
        elif throttled.is_stray(seen) and not self.estimate:
            self.throttled_period = None
            self.noise.starts_trial(self.burst.accepted, at_once=True)
        self._count_towards_longer(seen, arrived_at)
        self.accepted += 1
        self.burst.accept(
            seen.permit, arrived_at, self.last_throttle.in_flight if self.last_throttle else None
        )
        window = self.estimate if isinstance(self.estimate, LearnedWindow) else None
        if window and self.prior and self.burst.accepted >= window.limit:
            window.lockout_test_s = 0.0  # The refusal may be its job's own, and not worth a pause.
        period_s = window.period_s if window else 0.0
        self.history.forget(min(self.burst.opened_at, arrived_at - period_s))
        self.history.add(arrived_at, 1)
        return ramp_anew

    def refuse(
        self, seen: Observation, wait_s: float | None, last_serial: int, guarded: bool
    ) -> bool:
        """Records a refusal or a 503. Returns whether it is taken as a limiter's.

        `guarded` says that a known limit had room for the call.
        """
        self.streak += 1
        self.note_refusal(seen)
        if wait_s:
            self.log = None  # An API that says how long to wait leaves little to guess.
        if seen.permit.serial <= self.settled_serial:
            return True
        if (trial := self.noise.trial) and not trial.refuse(seen, last_serial):
            return True
        self.noise.trial = None
        # A limiter's refusals come in streaks. Until a trial has failed, each streak counts once.
        retrying = not self.throttled_period or self.throttled_period.is_early_probe(seen)
        if retrying and (self.streak == 1 or self.noise.trials):
            self.noise.count(refused=True)
        if not self.throttled_period:
            if not (self.limit_seen or self.burst.refused):
                self.depth = max(1, seen.permit.serial - (self.burst.first_serial or 1))
            self.burst.refused = True
            if not (trial or self._alarmed(seen, bool(wait_s), guarded)):
                return False
            if self._failed_test(seen):
                return True
            self.prior = Prior(deepcopy(self.estimate), self.last_throttle)
            self.overloads = seen.reply.overloaded
            self.throttled_period = ThrottledPeriod.begin(seen, last_serial)
            self.throttled_period.least_in_flight = trial.least_in_flight if trial else 0
        if wait_s and seen.sent_at < self.burst.last_at + 1:
            self.history.add(seen.answered_at, 1)  # Some limiters count refusals.
        if self.throttled_period.refuse(seen, wait_s):
            self.throttled_period.probe_at = self._next_probe(
                self.throttled_period, seen.answered_at
            )
        return True

    @property
    def _settled(self) -> LearnedWindow | None:
        """The estimated window, if it has held for a whole cycle."""
        estimate = self.estimate
        if isinstance(estimate, LearnedWindow) and estimate.cycles and not estimate.doubted:
            return estimate
        return None

    def note_refusal(self, seen: Observation) -> None:
        """Records a refusal where a limiter may have counted it, without acting on it."""
        self._log_call(seen, accepted=False)
        if isinstance(self.estimate, LearnedWindow) and self.estimate.counts_refusals:
            self.history.add(min(seen.answered_at, seen.sent_at + TRANSIT_S), 1)

    def _log_call(self, seen: Observation, *, accepted: bool) -> None:
        if self.log and not self.log.add(seen, self.burst.accepted, accepted=accepted):
            self.log = None

    def _adopt_match(self, now: float, above: float = 0.0) -> bool:
        """Takes the likeliest match with a rate `above` this one as the estimate, if any."""
        if self.log and not self.log.rule_out():
            self.log = None
        found = self.log.matches() if self.log else []
        if not (log := self.log) or not (faster := [m for m in found if m.rate > above]):
            return False
        match = likeliest(faster)
        former, self.guessed = self.estimate, True
        if match.is_window:
            self.estimate = window = LearnedWindow.matched(match, found, former, log)
            self.history = log.counted(match.meter, now, refusals=window.counts_refusals)
        else:
            mark = log.refused_at, self.accepted
            self.estimate = rate = LearnedRate.matched(match, found, former, mark)
            rate.next_at = match.opens_at(log.calls, now) + JITTER_S
        return True

    def _forget(self) -> None:
        self.estimate = self.last_throttle = self.longer = None

    def _count_towards_longer(self, seen: Observation, arrived_at: float) -> None:
        longer = self.longer
        if longer and seen.sent_at >= self.epoch + longer.period_s:
            longer.rest, self.epoch = max(0, longer.rest - 1), 0.0
        if not self.epoch:
            self.epoch, self.accepted_by_epoch = arrived_at, self.accepted
        if longer and longer.is_exceeded(self.accepted_since_epoch):
            self.longer = None

    def _outlasts_estimate(self, throttled: ThrottledPeriod, burst: Burst) -> bool:
        """Whether the API has been closed for so long that a second limit must be the cause."""
        estimate = self.estimate
        if window := self._settled:
            full = burst.accepted >= window.limit
            return throttled.length_s > window.period_s * (0.5 if full else 1)
        if isinstance(estimate, LearnedWindow):
            several = self.accepted_since_epoch > 2 * estimate.limit
            return several and throttled.length_s > max(LONGEST_BLIP_S, 3 * estimate.period_s)
        if isinstance(estimate, LearnedRate) and not estimate.contested:
            return throttled.length_s > max(LONGEST_BLIP_S, 4 / estimate.rate)
        return False

    def _alarmed(self, seen: Observation, stated: bool, guarded: bool) -> bool:
        """Whether to stop the lane. One refusal is enough, unless a known limit had room."""
        estimate = self.estimate
        if estimate and (self.overloads or not seen.reply.overloaded):
            had_room = isinstance(estimate, LearnedWindow) and self.burst.accepted < estimate.limit
            sure = stated or not had_room or self.streak >= 2 + bool(self.noise.trials)
            return sure or bool(self.log and self.log.matches())
        needed = STREAK if seen.reply.overloaded or (guarded and not stated) else 1
        return self.streak >= needed + 2 * self.false_alarms

    def _failed_test(self, seen: Observation) -> bool:
        if isinstance(self.estimate, LearnedWindow):
            return self.estimate.explains(seen, self.burst, self.history)
        return isinstance(self.estimate, LearnedCap) and self.estimate.explains(seen)

    def _test_estimate(self, seen: Observation, latency_s: float) -> None:
        if isinstance(self.estimate, LearnedRate):
            self.estimate.accept(seen, latency_s)
        elif isinstance(self.estimate, LearnedCap | LearnedLockout):
            self.estimate.accept(seen)
        elif isinstance(self.estimate, LearnedWindow):
            period_s = self.estimate.period_s
            if self.estimate.begins_cycle(seen, self.burst):
                self.burst = Burst()
                if self.estimate.doubted:
                    self._forget()
                elif self.estimate.period_s < period_s:
                    self._adopt_match(seen.sent_at, above=0.999 * self.estimate.rate)
            elif lockout := self.estimate.as_lockout():
                self.estimate, self.log = lockout, None
                lockout.spend(self.burst.accepted - lockout.burst_size, seen.answered_at)
            elif self.estimate.outgrown:
                self._forget()
            elif self.estimate.doubted and self.estimate.stretched > 2:
                self.log = None  # The limit has changed, or a rival had a part of it.
        elif not self.estimate and seen.sent_at > self.burst.opened_at + MEMORY_S:
            self.burst, self.last_throttle = Burst(), None

    def _next_probe(self, throttled: ThrottledPeriod, now: float) -> float:
        if self.longer and self.longer.is_reached(self.accepted_since_epoch):
            ends_at = self.epoch + self.longer.period_s
            if now < ends_at and self._outlasts_estimate(throttled, self.burst):
                return ends_at
        if self.limit_seen and self.log and (probe_at := self.log.probe_at(now)):
            # A match may be a coincidence, so the wait grows no faster than the stops seen.
            return min(probe_at, now + 2 * max(self.longest_wait_s, throttled.length_s))
        if isinstance(self.estimate, LearnedRate):
            return probe_bucket_at(throttled, now, self.estimate.first_gap_s, self.epoch)
        if isinstance(self.estimate, LearnedLockout):
            return probe_bucket_at(throttled, now, FIRST_GAP_S, throttled.at + TRANSIT_S)
        if window := self._settled:
            return probe_window_at(throttled, self.burst, now, window.period_s, self.epoch)
        probe_at = probe_unknown_at(throttled, self.burst, now)
        if self.log and throttled.length_s > BRIEF_S:
            on_the_clock_at = self.log.straddled_at(now, self.burst.accepted) or probe_at
            return on_the_clock_at if now + 0.1 < on_the_clock_at < probe_at - 0.3 else probe_at
        return probe_at

    def _reopen(self, throttled: ThrottledPeriod, probe: Observation, latency_s: float) -> None:
        """Ends a throttled period. A lockout, a second limit or a match may explain it."""
        estimate, last_throttle, burst = self.estimate, self.last_throttle, self.burst
        self.throttled_period, self.burst, self.settled_serial = None, Burst(), probe.permit.serial
        self.last_throttle = LastThrottle(
            throttled.refused_at, self.accepted, throttled.in_flight, burst.accepted
        )
        closed_s = probe.sent_at - throttled.at
        self.longest_wait_s = max(self.longest_wait_s, closed_s)
        if isinstance(estimate, LearnedLockout):
            if estimate.explains(closed_s):
                return
            self.estimate = estimate = self.last_throttle = last_throttle = None
        if self._outlasts_estimate(throttled, burst):
            self._measure_longer(closed_s, probe.sent_at)
            return
        # Calls in flight explain a stop that is no longer than they last, if the API has a cap.
        telling = (
            (throttled.length_s > latency_s and burst.accepted > 1)
            or isinstance(estimate, LearnedWindow | LearnedRate)
            or (
                last_throttle and not as_cap(burst, throttled, last_throttle, self.depth, latency_s)
            )
        )
        guessed, self.guessed = self.guessed and self.log is not None, False
        if telling and self._adopt_match(probe.sent_at):
            return
        refuted = guessed and not self.log
        if refuted and isinstance(estimate, LearnedRate):
            estimate.depth = max(estimate.depth, self.depth)
        leaks = isinstance(estimate, LearnedWindow) and closed_s < BRIEF_S and not throttled.stated
        if refuted and isinstance(estimate, LearnedRate) and closed_s > 2 / estimate.rate:
            self._forget()  # It may be an unusual window, whose shape even calls would hide.
        elif not (leaks and self._suspect_noise()):
            self._measure(throttled, burst, last_throttle, probe, latency_s)

    def _measure_longer(self, closed_s: float, now: float) -> None:
        accepted, span_s = self.accepted_since_epoch, now - self.epoch
        self.longer = LongerLimit.measure(accepted, span_s, closed_s, self.longer)
        self.epoch, self.log = 0.0, None
        if isinstance(self.estimate, LearnedRate):
            self.estimate.resume(now, self.accepted)

    def _measure(
        self,
        throttled: ThrottledPeriod,
        burst: Burst,
        last_throttle: LastThrottle | None,
        probe: Observation,
        latency_s: float,
    ) -> None:
        """Picks what explains the shape of a throttled period: noise, window, cap or rate."""
        estimate, closed_s = self.estimate, probe.sent_at - throttled.at
        proven_rate = isinstance(estimate, LearnedRate) and (
            estimate.proven or throttled.may_be_brief
        )
        window = (
            None
            if proven_rate
            else as_window(burst, throttled, probe.sent_at, last_throttle, latency_s)
        )
        provoked = isinstance(estimate, LearnedRate) and estimate.contested
        blip = throttled.length_s < BRIEF_S and closed_s < LONGEST_BLIP_S and not provoked
        if blip or throttled.leaky:
            brief = not (estimate or window) and closed_s < BRIEF_S
            if self.noise.starts_trial(burst.accepted, at_once=brief or throttled.leaky):
                self.estimate, self.burst, burst.carried = None, burst, burst.accepted
                return
        if self._settled and self._keep_window(self._settled, burst, throttled, probe.sent_at):
            return
        if window:
            window.follow(estimate)
            self.estimate = window
            return
        if last_throttle is None:
            return
        self.cap_failures += isinstance(estimate, LearnedCap)
        cap = (
            as_cap(burst, throttled, last_throttle, self.depth, latency_s)
            if self.cap_failures < 2
            else None
        )
        # A cap that is slower than the pace just reached cannot be what refused it.
        if cap and not (
            isinstance(estimate, LearnedRate) and cap.cap < 0.85 * estimate.pace * latency_s
        ):
            self.estimate = cap
            return
        pause_s = probe.sent_at - burst.last_at
        if not isinstance(estimate, LearnedRate):
            # The lane paused for a window that was none, so the measured rate would be too low.
            guess = 1 / max(1e-3, pause_s) if isinstance(estimate, LearnedWindow) else 0.0
            marks = [(last_throttle.refused_at, last_throttle.accepted)]
            self.estimate = estimate = LearnedRate(guess, self.depth, marks)
        estimate.remeasure(throttled, self.accepted, pause_s, latency_s)
        estimate.spend(1, probe.sent_at)
        if throttled.length_s > max(2.0, 3 / estimate.rate):
            self.epoch = 0.0
        if estimate.sinking and burst.accepted <= 3 and self._suspect_noise():
            return
        if estimate.collapsed:
            self._forget()
            self.false_alarms = min(3, self.false_alarms + 1)

    def _suspect_noise(self) -> bool:
        """Drops a slow estimate for a noise trial, since few calls would take long to refute it."""
        estimate = self.estimate
        slow = isinstance(estimate, LearnedWindow | LearnedRate) and estimate.rate < CRAWL_RATE
        if not slow or self.noise.trials >= 4:
            return False
        self.estimate = self.log = self.longer = None
        self.noise.start_trial(share=0.5)
        return True

    def _keep_window(
        self, window: LearnedWindow, burst: Burst, throttled: ThrottledPeriod, reopened_at: float
    ) -> bool:
        """Adjusts a settled window to a throttled period. False if it cannot explain it."""
        if (
            1 < burst.accepted < window.limit
            and reopened_at - burst.opened_at > 0.9 * window.period_s
        ):
            window.lower(burst.accepted)
        elif window.blips < 2:
            window.blips += 1
            self.burst = burst
        else:
            return False
        return True
