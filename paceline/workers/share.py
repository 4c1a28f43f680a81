"""Keeps one worker from taking all of a lane's permits while its peers idle.

A permit is freed by a report and claimed in the same exchange, so the first worker on a lane would
keep it to itself. Instead it only replaces the calls that it finished. It takes more when a turn
reaches it, and turns go to the least busy worker first.
"""

from typing import Final

from msgspec import Struct

LEFT_TO_PEERS_S: Final = 1.0
"""What no peer has taken by then, the worker takes itself."""
GIVE_ONE_UP_EVERY_S: Final = 0.5
"""Lets a new worker in on a lane that is already at its limit."""


class Share(Struct):
    """One worker's part of one lane."""

    held: int = 0
    has_turn: bool = False
    left_at: float | None = None
    """Since when the worker has left permits to its peers."""
    gave_up_at: float = 0.0

    def slots(self, finished: int, now: float) -> int:
        """The most calls to claim, along with the report of `finished` ones."""
        unwanted = self.left_at is not None and now >= self.left_at + LEFT_TO_PEERS_S
        if self.has_turn or unwanted or not self.held:
            self.has_turn, self.left_at = False, None
            return finished + max(1, self.held)
        if finished and self.held > 1 and now >= self.gave_up_at + GIVE_ONE_UP_EVERY_S:
            self.gave_up_at = now
            return finished - 1
        return finished

    def note(self, finished: int, claimed: int, left_some: bool, now: float) -> None:
        self.held += claimed - finished
        self.left_at = (self.left_at or now) if left_some else None
