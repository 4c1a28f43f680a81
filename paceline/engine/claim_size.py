"""How many calls one claim may start, so that outcomes do not pile up unrecorded.

A crash repeats every call whose outcome is only in memory. An outcome waits for the claim that is
under way and then for its own, so claims must be short. Each lane in one adds to its length, and
so does each call that competes with it for the interpreter. It reads no clock.
"""

import math
from typing import Final

from paceline.jobs.claims import MAX_LANES

FEWEST_LANES: Final = 20
FEWEST_CALLS: Final = 128
"""With FEWEST_LANES, the smallest size. Smaller claims would be slower in all, and no shorter."""
USUAL_S: Final = 0.04
_TIMES_THE_QUICKEST: Final = 3
"""A claim may take this much more than usual. On a distant store even a small one is long."""


class ClaimSize:
    """Starts small, and after each claim at most doubles or halves."""

    def __init__(self) -> None:
        self.lanes = FEWEST_LANES
        self._quickest_s = math.inf

    @property
    def calls(self) -> int:
        return FEWEST_CALLS * self.lanes // FEWEST_LANES

    def note_claim(self, length_s: float) -> None:
        self._quickest_s = min(self._quickest_s, length_s)
        allowed_s = USUAL_S + _TIMES_THE_QUICKEST * self._quickest_s
        change = max(0.5, allowed_s / max(length_s, allowed_s / 2))
        self.lanes = min(MAX_LANES, max(FEWEST_LANES, round(self.lanes * change)))
