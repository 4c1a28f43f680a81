"""Tells noise from a limit. Noise is refusals that hit a share of calls at any pace.

Slowing down for noise gains nothing, so a lane that suspects it runs a `NoiseTrial`.
"""

import math

from msgspec import Struct, field

from paceline.pacing.permits import Observation

USUAL_SHARE, HIGHEST_SHARE = 0.15, 0.6
"""Bounds on the share of calls that a trial at first expects to be refused for no reason."""
MARGIN = 0.15
"""How much more than that share has to be refused to show a limit."""
FIRST_CHECK = 12
"""Refusals that a trial ignores before it checks whether going slower stops them."""
CALLS_PER_DOUBT = 30
"""A limit that has been learned refuses less often than once in this many calls."""
SURE_STREAK = 8
"""Refusals in a row that not even heavy noise is likely to give."""
PROVING_STREAK, CALLS_PER_PROOF = 12, 300
"""Once noise has had a trial, such a streak rules it out until so many calls have passed."""
FADING = 0.97
REVERSAL_S = 0.12
"""A reversal is a call that passes although it left within this long of a refusal."""
CALLS_PER_REVERSAL = 8
"""A lane that keeps to a real limit sees a reversal less often than once in this many calls."""


class SlowCheck(Struct, array_like=True):
    """Some calls at half speed. If refusals go on, they are noise."""

    first_serial: int
    gap_s: float
    next_at: float
    calls_left: int
    refusals: int = 0


class NoiseTrial(Struct, omit_defaults=True):
    """Ignores refusals while the lane speeds up. A real limit then refuses an ever larger share."""

    share: float
    """The estimated share of calls that are refused at any pace."""
    patience: float
    excess: float = 0.0
    """Refusals beyond that share and its margin, lately."""
    least_in_flight: int = field(default=0, name="least_crowd")
    """The fewest calls in flight among those refusals."""
    calls: int = 0
    refusals: int = 0
    check_after: int = FIRST_CHECK
    check: SlowCheck | None = None
    gap_s: float = 0.0
    """The recent time between accepted calls."""
    accepted_at: float = 0.0

    @property
    def slowing_helped(self) -> bool:
        return self.check is not None and self.check.calls_left <= 0

    def opens_at(self, calls: int, now: float) -> float:
        if self.check is None:
            return 0.0
        start = self.check.next_at if calls == 1 else max(self.check.next_at, now)
        return start + (calls - 1) * self.check.gap_s - 0.01

    def spend(self, calls: int, now: float) -> None:
        if self.check:
            self.check.next_at = max(self.check.next_at, now) + calls * self.check.gap_s

    def accept(self, seen: Observation) -> None:
        self.calls += 1
        self.excess = max(0.0, self.excess - self.share - MARGIN)
        if not self.excess:
            self.share += (self._share_so_far - self.share) / 20
            self.least_in_flight = 0
        gap_s = min(seen.latency_s, max(0.0, seen.answered_at - self.accepted_at))
        self.gap_s += (gap_s - self.gap_s) / min(self.calls, 2 * seen.permit.in_flight + 20)
        self.accepted_at = max(self.accepted_at, seen.answered_at)
        if self.check and seen.permit.serial >= self.check.first_serial:
            self.check.calls_left -= 1

    def refuse(self, seen: Observation, last_serial: int, streak: int) -> bool:
        """Returns whether so many are refused, or so many in a row, that there is a limit."""
        in_flight = seen.permit.in_flight
        self.calls, self.refusals = self.calls + 1, self.refusals + 1
        self.excess += 1 - self.share - MARGIN
        self.least_in_flight = min(in_flight, self.least_in_flight or in_flight)
        if self.check and seen.permit.serial >= self.check.first_serial:
            self.check.refusals += 1
            if self.check.refusals >= 2:
                self.check, self.check_after = None, 8 * self.refusals
                self.share = max(self.share, self._share_so_far)
        elif not self.check and self.refusals >= self.check_after:
            # Enough calls for seven refusals, so that fewer than two is no accident.
            calls = math.ceil(7 * self.calls / self.refusals) + 2 * in_flight
            gap_s = 2 * self.gap_s * (1 - self._share_so_far)
            self.check = SlowCheck(last_serial + 1, gap_s, seen.answered_at, calls)
        # Refusals are answered sooner, so a whole round's may come before any of its successes.
        credible = self.check_after > FIRST_CHECK or self.share > 2 * USUAL_SHARE
        bunch = self.share * in_flight if credible else 0.0
        if streak >= SURE_STREAK + math.log2(self.calls / SURE_STREAK) + bunch:
            return True
        return self.excess >= self.patience + min(4.0, self.calls / 40) + bunch

    @property
    def _share_so_far(self) -> float:
        return min(HIGHEST_SHARE, self.refusals / self.calls)


class Noise(Struct, omit_defaults=True):
    """Starts a trial after a lane's first brief throttled period, and again if more keep coming."""

    trial: NoiseTrial | None = None
    trials: int = 0
    doubt: float = 0.0
    """Counts throttled periods that came too close together for a limit to explain."""
    calls: float = 0.0
    refusals: float = 0.0
    """With `calls`, a sum in which older calls weigh less."""
    reversals: float = 0.0
    """How many more reversals there have lately been than a limit would cause."""
    refused_at: float = 0.0
    """When the latest refusal came that no reversal has followed."""
    ruled_out_for: int = 0
    """Accepted calls until noise may be suspected again."""

    @property
    def is_erratic(self) -> bool:
        """Whether the API keeps taking a call just after refusing one, as no window would."""
        return self.reversals > 2 and not self.ruled_out_for

    def accept(self, seen: Observation, streak: int) -> bool:
        """Records a call that passed after `streak` refusals. Returns whether it is a reversal."""
        proof = streak >= PROVING_STREAK and self.trials
        self.ruled_out_for = CALLS_PER_PROOF if proof else max(0, self.ruled_out_for - 1)
        self.reversals = max(0.0, self.reversals - 1 / CALLS_PER_REVERSAL)
        if reversal := 0 <= seen.sent_at - self.refused_at <= REVERSAL_S:
            self.reversals, self.refused_at = min(6.0, self.reversals + 1), 0.0
        if self.trial:
            self.trial.accept(seen)
            if self.trial.slowing_helped:
                self.trial = None
        elif self.doubt:
            self.doubt = max(0.0, self.doubt - 1 / CALLS_PER_DOUBT)
        self.count(refused=False)
        return reversal

    def note_refusal(self, seen: Observation) -> None:
        # Among many calls in flight, the latest refusal is always newer than the next to pass.
        if seen.sent_at >= self.refused_at + (REVERSAL_S if seen.permit.in_flight > 1 else 0):
            self.refused_at = seen.answered_at

    def count(self, *, refused: bool) -> None:
        self.calls = FADING * self.calls + 1
        self.refusals = FADING * self.refusals + refused

    def starts_trial(self, burst_size: int, *, at_once: bool) -> bool:
        """Records a throttled period that a probe or two ended. Returns whether a trial begins."""
        if self.ruled_out_for:
            return False
        self.doubt += 2 if burst_size <= 2 and self.trials else 1
        if self.doubt < 2 + 2 ** min(8, self.trials) and (self.trials or not at_once):
            return False
        self.start_trial(self.refusals / (self.calls + 3))
        return True

    def start_trial(self, share: float) -> None:
        """Begins to ignore about this share of refusals."""
        self.trials, self.doubt = self.trials + 1, 0.0
        self.trial = NoiseTrial(
            min(HIGHEST_SHARE, max(USUAL_SHARE, share)), 2.0 * min(4, self.trials)
        )
