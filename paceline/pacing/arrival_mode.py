"""Whether a lane can afford to doubt that a call has arrived until it is answered."""

from msgspec import Struct

from paceline.pacing.permits import Observation
from paceline.pacing.window import QUICK_S, UNHEARD_S

_FEWEST_CALLS, _MOST_CALLS = 40, 2000
"""The mean is over enough calls that one hang, or one stalled burst, does not decide it."""


class ArrivalMode(Struct, omit_defaults=True):
    usual_s: float = 0.0
    timed: int = 0
    slow_rounds: int = 0
    """With no quick reply between. A round begins with a call that left after a slow reply."""
    slow_reply_at: float = 0.0

    @property
    def is_cheap(self) -> bool:
        return self.usual_s <= QUICK_S and self.slow_rounds < 2

    def observe(self, seen: Observation) -> None:
        self.timed = min(max(self.timed + 1, _FEWEST_CALLS), _MOST_CALLS)
        self.usual_s += (min(seen.latency_s, UNHEARD_S) - self.usual_s) / self.timed
        if seen.latency_s <= QUICK_S:
            self.slow_rounds = 0
        elif not self.slow_rounds or seen.permit.at >= self.slow_reply_at:
            self.slow_rounds, self.slow_reply_at = self.slow_rounds + 1, seen.answered_at
