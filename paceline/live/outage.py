"""When a process takes the store to be down, and which calls it then starts by itself. Pure."""

import math
from collections.abc import Callable, Sized
from typing import Final

from paceline.live.line import WaitingLine
from paceline.live.offline import OfflinePace
from paceline.live.ticket import Ticket

SILENCE_S: Final = 5.0
"""A store that has not answered for this long is taken to be down."""
_FIRST_SILENCE_S: Final = 15.0
"""The first request may have to create or upgrade the store."""
RETRY_STORE_S: Final = 1.0
REJOIN_S: Final = 3 * RETRY_STORE_S
"""After an outage, a process keeps to its share for this long, even with permits.

Until the other processes are back too, the store does not know of their calls.
"""
_UNSEEN_S: Final = 2.0
"""A process that waits asks at least this often. Others may spend in between, unseen by it."""


class Outage:
    """Follows one lane through the store's outages. `flying` is the lane's calls in flight."""

    def __init__(self, line: WaitingLine, flying: Sized) -> None:
        self._line, self._flying = line, flying
        self.cause: str | None = None
        """Why the store is taken to be down. None while it is up."""
        self.pace: OfflinePace | None = None
        """Applies while the store is down, and for `REJOIN_S` after."""
        self._rejoined_at = 0.0

    @property
    def silence_s(self) -> float:
        """How long a request may go unanswered before the store is taken to be down."""
        return SILENCE_S if self._line.answer.now else _FIRST_SILENCE_S

    def begin(self, down_at: float, cause: str) -> None:
        known_at = self._line.answered_at
        if not self.pace:
            spent_at = min(down_at, known_at + _UNSEEN_S)
            self.pace = OfflinePace(self._line.answer.share, known_at, spent_at)
        self.cause = cause

    def end(self, now: float) -> None:
        """Notes that the store has answered."""
        if self.cause is not None:
            self.cause, self._rejoined_at = None, now + REJOIN_S

    def drop_pace_if_rejoined(self, now: float) -> None:
        if self.cause is None and now >= self._rejoined_at:
            self.pace = None

    def within_share(self, tickets: list[Ticket], now: float) -> list[Ticket]:
        """Those of the calls that the store may be asked for: one at a time, until rejoined."""
        if not self.pace:
            return tickets
        return [ticket for ticket in tickets[:1] if self._turn_at(ticket, now) <= now]

    def may_ask_at(self, ticket: Ticket, now: float) -> float:
        return min(self._turn_at(ticket, now), self._rejoined_at)

    def serve(self, start: Callable[[Ticket, float], None], now: float) -> float:
        """Starts the calls that this process's share allows. Returns when the next could start."""
        line = self._line
        for ticket in [each for each in line if each.ready_at <= now]:
            ticket.turned_away = True
            if (opens_at := self._turn_at(ticket, now)) <= now:
                start(ticket, now)
            elif line.deadline(ticket) < opens_at < math.inf:
                line.refuse(ticket, now, opens_at - now)
            else:
                return opens_at
        return min((ticket.ready_at for ticket in line), default=math.inf)

    def _turn_at(self, ticket: Ticket, now: float) -> float:
        return self.pace.opens_at(ticket.cost, len(self._flying), now) if self.pace else 0.0
