"""Learns a limit from refusals that no reported quota explains."""

from copy import deepcopy

from msgspec import Struct, field

from paceline.pacing import probes
from paceline.pacing.diagnosis import LastThrottle, as_cap, as_window
from paceline.pacing.learned_cap import LearnedCap
from paceline.pacing.learned_rate import LearnedRate
from paceline.pacing.learned_window import LearnedWindow
from paceline.pacing.noise import Noise
from paceline.pacing.permits import ON_REPLY, Observation, Permit, Room
from paceline.pacing.throttled_period import BRIEF_S, Run, ThrottledPeriod, arrival
from paceline.pacing.timeline import Timeline

STREAK = 3
"""Refusals in a row that show a limiter, where one might be an accident."""
LONGEST_BLIP_S = 3.0
"""A closure that lasted longer is no sign of noise, even if the first probe ended it."""
STALE_S = 600.0
"""A lane that was idle for this long, and for three times its longest wait, starts afresh."""
MEMORY_S = 120.0
"""How long a lone closure is remembered, waiting for a second to compare it with."""


class Prior(Struct, array_like=True):
    """What was believed before the latest closure."""

    belief: LearnedWindow | LearnedRate | LearnedCap | None
    clue: LastThrottle | None


class Learned(Struct, omit_defaults=True):
    """A refusal closes the lane until a probe is accepted. The closure's shape gives a belief."""

    belief: LearnedWindow | LearnedRate | LearnedCap | None = None
    closure: ThrottledPeriod | None = None
    clue: LastThrottle | None = None
    run: Run = field(default_factory=Run)
    history: Timeline = field(default_factory=Timeline)
    """When recent calls reached the API."""
    accepted: int = 0
    epoch: float = 0.0
    """When a second, longer limit would last have opened."""
    settled_serial: int = 0
    """Refusals of permits up to this one belong to a closure that is over."""
    streak: int = 0
    noise: Noise = field(default_factory=Noise)
    false_alarms: int = 0
    """Beliefs dropped because slowing down did not help. Each makes the lane harder to alarm."""
    overloads: bool = False
    """The refusals are 503s."""
    depth: int = 1
    """How many calls went through before the first refusal."""
    cap_failures: int = 0
    prior: Prior | None = None

    def opens_at(self, calls: int, in_flight: int, now: float) -> float:
        if self.closure:
            return self.closure.probe_at if calls == 1 else ON_REPLY
        match self.belief:
            case LearnedWindow() as window:
                return window.opens_at(calls, in_flight, self.run, self.history)
            case LearnedRate() as rate:
                return rate.opens_at(calls, now)
            case LearnedCap() as cap:
                return cap.opens_at(calls, in_flight)
        return self.noise.trial.opens_at(calls, now) if self.noise.trial else 0.0

    def wake(self, idle_s: float, now: float) -> bool:
        """Before a call, drop what idleness has made stale. Return whether to ramp up anew."""
        closure, belief = self.closure, self.belief
        if closure and closure.probe_at and now > closure.probe_at + max(2.0, closure.silence_s):
            # No job was there to probe with, so how long the API stayed closed is unknown.
            self.drop_closure()
            return True
        if not belief or idle_s < STALE_S:
            return False
        if isinstance(belief, LearnedWindow):
            if idle_s > 3 * belief.period_s:
                self.run = Run()
                belief.retest()
        elif isinstance(belief, LearnedCap) or idle_s > 30 / belief.rate:
            self._forget()
            self.run, self.noise, self.cap_failures = Run(), Noise(), 0
            return True
        return False

    def spend(self, calls: int, now: float, latency_s: float) -> None:
        if self.closure:
            # The probe's reply brings this forward. Should it never come, another probe follows.
            self.closure.probe_at = now + max(1.0, 2 * latency_s, self.closure.silence_s / 2)
        if self.noise.trial:
            self.noise.trial.spend(calls, now)
        if isinstance(self.belief, LearnedRate):
            self.belief.spend(calls, now)
            if self.belief.outgrown:
                self._forget()

    def refund(self, permit: Permit) -> None:
        if self.closure and permit.serial > self.closure.last_serial:
            self.probe_now()

    def probe_now(self) -> None:
        if self.closure:
            self.closure.probe_at = 0.0

    def room_for(self, permit: Permit) -> Room:
        if self.closure:
            return "none"
        if isinstance(self.belief, LearnedWindow):
            fits = 0 < self.run.accepted <= self.belief.limit - permit.crowd
            return "plenty" if fits else "none"
        proven_closure = self.clue and not self.prior
        return "little" if self.belief or proven_closure else "plenty"

    def retract(self) -> bool:
        """Forgets the last closure, whose refusals have turned out to be their jobs' own."""
        if not self.prior:
            return False
        self.belief, self.clue, self.prior = self.prior.belief, self.prior.clue, None
        return True

    def drop_closure(self) -> None:
        """The closure says nothing of a limit."""
        self.closure, self.run, self.clue = None, Run(), None

    def accept(self, seen: Observation, latency_s: float) -> bool:
        """Take in an accepted call. Return whether the lane should ramp up anew."""
        self.streak = 0
        self.noise.accept(seen)
        if "throttle" in seen.strikes:
            self.prior = None  # A refused job has passed, so the closure was the lane's.
        closure, ramp_anew = self.closure, False
        if closure is None:
            self._test_belief(seen, latency_s)
        elif seen.permit.serial > closure.last_serial:
            self._reopen(closure, seen, latency_s)
            paced = self._settled or isinstance(self.belief, LearnedRate | LearnedCap)
            surely_window = self.belief and closure.stated and not closure.may_be_brief
            ramp_anew = not (paced or surely_window or closure.leaky)
        elif closure.is_stray(seen) and not self.belief:
            self.closure = None
            self.noise.calls_for_trial(self.run.accepted, first_impression=True)
        arrived_at = arrival(seen, latency_s)
        self.accepted += 1
        self.epoch = self.epoch or arrived_at
        self.run.accept(seen.permit, arrived_at, self.clue.crowd if self.clue else None)
        period_s = self.belief.period_s if isinstance(self.belief, LearnedWindow) else 0.0
        self.history.forget(min(self.run.opened_at, arrived_at - period_s))
        self.history.add(arrived_at, 1)
        return ramp_anew

    def refuse(
        self, seen: Observation, wait_s: float | None, last_serial: int, guarded: bool
    ) -> bool:
        """Take in a refusal or a 503. Return whether it is taken as a limiter's.

        `guarded` says that a known limit had room for the call.
        """
        self.streak += 1
        if seen.permit.serial <= self.settled_serial:
            return True
        if (trial := self.noise.trial) and not trial.refuse(seen, last_serial):
            return True
        self.noise.trial = None
        # A limiter's refusals come in streaks. Until a trial has failed, each streak counts once.
        retrying = not self.closure or self.closure.is_early_probe(seen)
        if retrying and (self.streak == 1 or self.noise.trials):
            self.noise.count(refused=True)
        if not self.closure:
            if not (self.belief or self.clue or self.run.refused):
                self.depth = max(1, seen.permit.serial - (self.run.first_serial or 1))
            self.run.refused = True
            if not (trial or self._alarmed(seen, bool(wait_s), guarded)):
                return False
            if self._failed_test(seen):
                return True
            self.prior = Prior(deepcopy(self.belief), self.clue)
            self.overloads = seen.reply.overloaded
            self.closure = ThrottledPeriod.begin(seen, last_serial)
            self.closure.least_crowd = trial.least_crowd if trial else 0
        if wait_s and seen.sent_at < self.run.last_at + 1:
            self.history.add(seen.answered_at, 1)  # Some limiters count refusals.
        if self.closure.refuse(seen, wait_s):
            self.closure.probe_at = self._next_probe(self.closure, seen.answered_at)
        return True

    @property
    def _settled(self) -> LearnedWindow | None:
        """The believed window, if it has held for a whole cycle."""
        belief = self.belief
        if isinstance(belief, LearnedWindow) and belief.cycles and not belief.doubted:
            return belief
        return None

    def _forget(self) -> None:
        self.belief = self.clue = None

    def _alarmed(self, seen: Observation, stated: bool, guarded: bool) -> bool:
        """A lone refusal closes the lane only if nothing that is known speaks against a limit."""
        belief = self.belief
        if belief and (self.overloads or not seen.reply.overloaded):
            had_room = isinstance(belief, LearnedWindow) and self.run.accepted < belief.limit
            return stated or not had_room or self.streak >= 2 + bool(self.noise.trials)
        needed = STREAK if seen.reply.overloaded or (guarded and not stated) else 1
        return self.streak >= needed + 2 * self.false_alarms

    def _failed_test(self, seen: Observation) -> bool:
        if isinstance(self.belief, LearnedWindow):
            return self.belief.explains(seen, self.run, self.history)
        return isinstance(self.belief, LearnedCap) and self.belief.explains(seen)

    def _test_belief(self, seen: Observation, latency_s: float) -> None:
        if isinstance(self.belief, LearnedRate):
            self.belief.accept(seen, latency_s)
        elif isinstance(self.belief, LearnedCap):
            self.belief.accept(seen)
        elif isinstance(self.belief, LearnedWindow):
            if self.belief.begins_cycle(seen, self.run):
                self.run = Run()
                if self.belief.doubted:
                    self._forget()
            elif self.belief.outgrown:
                self._forget()
        elif not self.belief and seen.sent_at > self.run.opened_at + MEMORY_S:
            self.run, self.clue = Run(), None

    def _next_probe(self, closure: ThrottledPeriod, now: float) -> float:
        if isinstance(self.belief, LearnedRate):
            return probes.for_bucket(closure, now, self.belief.first_gap_s, self.epoch)
        if window := self._settled:
            return probes.for_window(closure, self.run, now, window.period_s, self.epoch)
        return probes.for_unknown(closure, self.run, now)

    def _reopen(self, closure: ThrottledPeriod, probe: Observation, latency_s: float) -> None:
        belief, clue, run = self.belief, self.clue, self.run
        self.closure, self.run, self.settled_serial = None, Run(), probe.permit.serial
        self.clue = LastThrottle(closure.refused_at, self.accepted, closure.crowd, run.accepted)
        proven_rate = isinstance(belief, LearnedRate) and (belief.proven or closure.may_be_brief)
        window = None if proven_rate else as_window(run, closure, probe.sent_at, clue, latency_s)
        closed_s = probe.sent_at - closure.at
        if (closure.silence_s < BRIEF_S and closed_s < LONGEST_BLIP_S) or closure.leaky:
            brief = not (belief or window) and closed_s < BRIEF_S
            if self.noise.calls_for_trial(run.accepted, first_impression=brief or closure.leaky):
                self.belief, self.run, run.carried = None, run, run.accepted
                return
        if self._settled and self._keep_window(self._settled, run, closure, probe.sent_at):
            return
        if window:
            self.belief = window
            return
        if clue is None:
            return
        self.cap_failures += isinstance(belief, LearnedCap)
        cap = as_cap(run, closure, clue, self.depth, latency_s) if self.cap_failures < 2 else None
        # A cap that is slower than the pace just reached cannot be what refused it.
        if cap and not (
            isinstance(belief, LearnedRate) and cap.cap < 0.85 * belief.pace * latency_s
        ):
            self.belief = cap
            return
        pause_s = probe.sent_at - run.last_at
        if not isinstance(belief, LearnedRate):
            # What passed for a window gave nothing back for a while, so a measure would read low.
            guess = 1 / max(1e-3, pause_s) if isinstance(belief, LearnedWindow) else 0.0
            marks = [(clue.refused_at, clue.accepted)]
            self.belief = belief = LearnedRate(guess, self.depth, marks)
        belief.remeasure(closure, self.accepted, pause_s, latency_s)
        belief.spend(1, probe.sent_at)
        if closure.silence_s > max(2.0, 3 / belief.rate):
            self.epoch = probe.sent_at
        if belief.collapsed:
            self._forget()
            self.false_alarms = min(3, self.false_alarms + 1)

    def _keep_window(
        self, window: LearnedWindow, run: Run, closure: ThrottledPeriod, reopened_at: float
    ) -> bool:
        """Fit a closure to a window that has held before. Return False if it does not fit."""
        full = run.accepted >= window.limit
        if closure.silence_s > window.period_s * (0.5 if full else 1):
            self.epoch = reopened_at  # A second, longer limit, which is waited out each time.
        elif not full and run.accepted > 1 and reopened_at - run.opened_at > 0.9 * window.period_s:
            window.lower(run.accepted)
        elif window.blips < 2:
            window.blips += 1
            self.run = run
        else:
            return False
        return True
