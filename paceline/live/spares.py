"""Permits that a process has taken ahead, so that its next calls wait for nothing."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from paceline.live.ticket import Ticket
from paceline.pacing import Cost
from paceline.pacing.policy import ONE_CALL


class Spares:
    """One grant of spare permits. Any thread may use it, and it has no lock.

    A spare takes the slot of a call that has ended, so spares never add to the calls in flight.
    """

    def __init__(
        self, tokens: Iterable[str] = (), cost: Cost = ONE_CALL, until: float = 0.0
    ) -> None:
        self._tokens, self._cost = deque(tokens), cost
        self._slots: deque[None] = deque()
        self.until = until
        """When they lapse, on the monotonic clock. 0 once they are closed."""

    def free_slot(self) -> None:
        """Notes that a call has succeeded."""
        if self.until:
            self._slots.append(None)

    def give_to(self, ticket: Ticket) -> bool:
        """Gives a permit to a call that has just come, if there is one that fits it."""
        cost = ticket.cost
        if ticket.since >= self.until or ticket.previous or ticket.job:
            return False
        if cost.units != self._cost.units or cost.tokens > self._cost.tokens:
            return False
        try:
            self._slots.pop()
            ticket.token = self._tokens.popleft()
        except IndexError:
            return False
        return True

    def close(self) -> list[str]:
        """Returns the permits that are left. No call can get them afterwards."""
        self.until, left = 0.0, []
        with suppress(IndexError):
            while True:
                left.append(self._tokens.popleft())
        return left
