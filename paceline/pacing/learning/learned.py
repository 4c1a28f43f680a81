"""`Learned`, which paces a lane by a limit that only refusals show.

1. A refusal stops the lane, unless it is noise or the expected end of a test (`refuse`).
2. Single probes find when the API accepts calls again (`probing.py`).
3. The stop is explained by a window, a rate, a cap or a lockout (`diagnosis.py`).
4. That estimate paces the lane (`opens_at`), and now and then tests whether it could go faster.
5. A test that passes raises the estimate or drops it, and so does idleness (`revision.py`).
"""

from copy import deepcopy

from paceline.pacing.learning import revision
from paceline.pacing.learning.cap import LearnedCap
from paceline.pacing.learning.diagnosis import diagnose
from paceline.pacing.learning.knowledge import Knowledge, Prior
from paceline.pacing.learning.lockout import LearnedLockout
from paceline.pacing.learning.probing import after_a_short_wait, next_probe_at, patience_s
from paceline.pacing.learning.rate import LearnedRate
from paceline.pacing.learning.throttled_period import (
    TRANSIT_S,
    Burst,
    ThrottledPeriod,
    arrival,
)
from paceline.pacing.learning.window import LearnedWindow
from paceline.pacing.permits import ON_REPLY, Observation, Permit, Room
from paceline.pacing.ramp import SLOW_S

STREAK = 3
"""Refusals in a row that show a limiter, where one might be an accident."""


class Learned(Knowledge):
    """Is told of each call as it starts and ends, and says when the next may start."""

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
            case LearnedRate() as rate:
                return rate.opens_at(calls, in_flight, now)
            case LearnedLockout() as lockout:
                return lockout.opens_at(calls, now)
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
        """Before a call, drops what idleness has made stale. Returns whether to ramp up anew."""
        return revision.after_idleness(self, idle_s, now)

    def spend(self, calls: int, now: float, latency_s: float) -> None:
        if stop := self.throttled_period:
            stop.probe_at = now + patience_s(self, stop, latency_s)
        if self.noise.trial:
            self.noise.trial.spend(calls, now)
        if isinstance(self.estimate, LearnedRate | LearnedLockout):
            self.estimate.spend(calls, now)

    def refund(self, permit: Permit) -> None:
        if self.throttled_period and self.throttled_period.is_probe(permit):
            self.probe_now()

    def probe_now(self) -> None:
        if self.throttled_period:
            self.throttled_period.probe_at = 0.0

    def room_for(self, permit: Permit) -> Room:
        """How much the estimate had to spare for a call. With "plenty", a throttle is suspect."""
        rate = self.estimate if isinstance(self.estimate, LearnedRate) else None
        if self.throttled_period or (rate and (rate.unpaced or rate.is_testing)):
            return "none"
        if isinstance(self.estimate, LearnedWindow):
            # A window that has held before is real, and its last places are never certain.
            margin = 2 if self.estimate.cycles else 0
            fits = 0 < self.burst.accepted <= self.estimate.limit - permit.in_flight - margin
            return "plenty" if fits and (self.estimate.cycles or self.prior) else "none"
        proven_throttle = self.last_throttle and not self.prior
        return "little" if self.estimate or proven_throttle else "plenty"

    def distrust_rate(self) -> None:
        """Forgets a rate that one job's own throttles may have dragged down."""
        if isinstance(self.estimate, LearnedRate):
            self.forget()

    def retract(self) -> bool:
        """Forgets the last throttled period, whose refusals proved to be their jobs' own."""
        if not self.prior:
            return False
        self.log, self.burst = None, Burst()
        self.estimate = None if self.noise.trial else self.prior.estimate
        self.last_throttle, self.prior = self.prior.last_throttle, None
        return True

    def accept(self, seen: Observation, latency_s: float) -> bool:
        """Records an accepted call. Returns whether the lane should ramp up anew."""
        streak, self.streak = self.streak, 0
        erratic = self.noise.accept(seen, streak) and self.noise.is_erratic
        if erratic and isinstance(self.estimate, LearnedWindow) and not self.throttled_period:
            self.suspect_noise()
        if "throttle" in seen.strikes:
            self.prior = None  # A refused job has passed, so the limit was the lane's.
        throttled, ramp_anew = self.throttled_period, False
        arrived_at = arrival(seen, latency_s)
        if self.log:
            self.log.latency_s = round(latency_s, 4)
        self._log_call(seen, accepted=True)
        if throttled is None:
            revision.after_accepted(self, seen, latency_s)
        elif throttled.is_probe(seen.permit):
            at_rest = not self.marks or isinstance(self.estimate, LearnedWindow)
            burst = self.burst
            diagnose(self, throttled, seen, latency_s)
            if isinstance(self.estimate, LearnedRate):
                self.estimate.plan_spot_check(throttled, burst, seen.sent_at, latency_s)
            paced = self.settled_window or not isinstance(self.estimate, LearnedWindow | None)
            paced = paced or (self.guessed and latency_s > SLOW_S)
            told = throttled.stated and not throttled.may_be_brief
            surely_window = self.estimate and told and at_rest
            ramp_anew = not (paced or surely_window or throttled.leaky)
        elif throttled.is_stray(seen) and not (self.estimate or throttled.passed_in_trial):
            self.throttled_period = None
            self.noise.starts_trial(self.burst.accepted, at_once=True)
        revision.count_towards_longer(self, seen, arrived_at)
        self.accepted += 1
        window = self.estimate if isinstance(self.estimate, LearnedWindow) else None
        arrived_at = window.counts_from(arrived_at) if window else arrived_at
        self.burst.accept(
            seen.permit, arrived_at, self.last_throttle.in_flight if self.last_throttle else None
        )
        if window and self.burst.accepted == window.limit:
            window.avoid_the_tick(self.burst)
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
            self._log_wait(seen, wait_s)
        if seen.permit.serial <= self.settled_serial:
            return True
        trial = self.noise.trial
        if trial and not trial.refuse(seen, last_serial, self.streak):
            return True
        self.noise.trial = None
        # A limiter's refusals come in streaks. Until a trial has failed, each streak counts once.
        retrying = not self.throttled_period or self.throttled_period.is_early_probe(seen)
        if retrying and (self.streak == 1 or self.noise.trials):
            self.noise.count(refused=True)
        if not self.throttled_period:
            if not (self.limit_seen or self.burst.refused or self.least_rate):
                self.depth = max(self.depth, seen.permit.serial - (self.burst.first_serial or 1))
                self.breadth = seen.permit.in_flight
            self.burst.refused = True
            if not (trial or self._alarmed(seen, bool(wait_s), guarded)):
                return False
            if self._failed_test(seen):
                return True
            self.prior = Prior(deepcopy(self.estimate), self.last_throttle)
            self.overloads = seen.reply.overloaded
            if self.log:
                self.log.note_stop(self.burst.accepted)
            self.throttled_period = ThrottledPeriod.begin(seen, last_serial)
            if trial:
                self.throttled_period.least_in_flight = trial.least_in_flight
                self.throttled_period.passed_in_trial = trial.calls - trial.refusals
        if wait_s and seen.sent_at < self.burst.last_at + 1:
            self.history.add(seen.answered_at, 1)  # Some limiters count refusals.
        stop = self.throttled_period
        if stop.refuse(seen, wait_s):
            stop.probe_at = next_probe_at(self, stop, seen.answered_at)
        elif stop.is_probe(seen.permit):
            stop.probe_at = after_a_short_wait(self, stop, seen.sent_at)
        return True

    def note_refusal(self, seen: Observation) -> None:
        """Records a refusal where a limiter may have counted it, without acting on it."""
        self._log_call(seen, accepted=False)
        self.noise.note_refusal(seen)
        if isinstance(self.estimate, LearnedWindow) and self.estimate.counts_refusals:
            self.history.add(min(seen.answered_at, seen.sent_at + TRANSIT_S), 1)

    def _log_call(self, seen: Observation, *, accepted: bool) -> None:
        if self.log and not self.log.add(seen, self.burst.accepted, accepted=accepted):
            self.log = None

    def _log_wait(self, seen: Observation, wait_s: float) -> None:
        stop = self.throttled_period
        if self.log and not stop and wait_s > 1:
            self.log.note_closed(seen.sent_at + wait_s - 1)  # The wait may be rounded up.
        # A probe that is refused after its wait has met a rival, whose calls the log lacks.
        # But some APIs answer with one second, however long they stay shut after a burst.
        if stop and stop.is_probe(seen.permit) and (wait_s > 1 or self.burst.accepted < 2):
            self.log = None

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
            if self.estimate.stretched and self.log and self.log.matches():
                return False  # The log explains the extra calls, so its match will take over.
            return self.estimate.explains(seen, self.burst, self.history)
        if isinstance(self.estimate, LearnedRate):
            return self.estimate.explains()
        return isinstance(self.estimate, LearnedCap) and self.estimate.explains(seen)
