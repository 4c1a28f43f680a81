"""How long a runner waits for more calls to end, so that one claim can report and replace them all.

Fuller claims cost the store less. But a slot is empty from its reply until the next claim, which
slows a lane that may have only a few calls in flight. It reads no clock.
"""

from typing import Final

LONGEST_S: Final = 0.02
_REST_PER_CLAIM: Final = 4
"""After a claim, the next may linger until this many times the claim's length has passed."""
_SHARE_OF_A_CALL: Final = 0.02
"""A wait of this share of a call's length is always worth a fuller claim."""


class Linger:
    def __init__(self) -> None:
        self._rested_at = 0.0
        self._call_s = 0.0

    def note_claim(self, asked_at: float, answered_at: float) -> None:
        self._rested_at = answered_at + _REST_PER_CLAIM * (answered_at - asked_at)

    def note_call(self, length_s: float) -> None:
        self._call_s += (length_s - self._call_s) / 8

    def until(self, now: float) -> float:
        """The latest time for the next claim, given that a call has just ended."""
        return min(now + LONGEST_S, max(self._rested_at, now + _SHARE_OF_A_CALL * self._call_s))
