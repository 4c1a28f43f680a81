"""The calls of one process that wait for a lane's permit, and when each gives up. Pure."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Final

from paceline.jobs.permits import MOST_WANTED, PermitResponse, Share
from paceline.live.ticket import NoPermit, Ticket

HELD_WAIT_S: Final = 0.5
"""A call at a held lane waits this long to be its probe, so that a false alarm fails nothing."""
_ASK_WITHIN_S: Final = 2.0
"""However short its `max_wait`, a call waits this long for the store's first answer."""
_LEAST_RETRY_AFTER_S: Final = 0.02


class WaitingLine:
    """The waiting calls in order of arrival, with the store's last word on their lane."""

    def __init__(self, lane: str, share: Share, now: float) -> None:
        self._lane = lane
        self._tickets: dict[Ticket, None] = {}
        self.answer = PermitResponse(0.0, share=share)
        self.answered_at = now

    def __len__(self) -> int:
        return len(self._tickets)

    def __iter__(self) -> Iterator[Ticket]:
        return iter(self._tickets)

    def __contains__(self, ticket: Ticket) -> bool:
        return ticket in self._tickets

    def add(self, ticket: Ticket) -> None:
        self._tickets[ticket] = None

    def discard(self, ticket: Ticket) -> None:
        self._tickets.pop(ticket, None)

    def front(self, now: float, unheard: Collection[Ticket]) -> list[Ticket]:
        """The calls to ask for. A retry waits until the store has heard of its throttle."""
        ready = (t for t in self if t.ready_at <= now and t.previous not in unheard)
        return list(islice(ready, MOST_WANTED))

    def deadline(self, ticket: Ticket) -> float:
        if ticket.job and ticket.job.stopped:
            return 0.0
        if self.answer.stopped and ticket.turned_away:
            return min(ticket.deadline, ticket.since + HELD_WAIT_S)
        return ticket.deadline

    def refuse_overdue(self, now: float) -> float:
        """Refuses the calls that have waited long enough. Returns when to look again."""
        look_at = now + 1.0  # A task can be stopped at any time.
        for place, ticket in enumerate(list(self)):
            ticket.turned_away |= place >= MOST_WANTED and bool(self.answer.ask_in_s)
            deadline = self.deadline(ticket)
            if not ticket.turned_away:
                deadline = max(deadline, ticket.since + _ASK_WITHIN_S)
            if now >= deadline or ticket.ready_at > max(now, ticket.deadline):
                self.refuse(ticket, now, ticket.ready_at - now)
            else:
                look_at = min(look_at, deadline)
        return look_at

    def refuse(self, ticket: Ticket, now: float, least_s: float = 0.0) -> None:
        """Tells a call that it gets no permit, and to try again in `least_s` at the soonest."""
        stated_s = self.answered_at + self.answer.retry_after_s - now
        wait_s = max(stated_s, least_s, _LEAST_RETRY_AFTER_S)
        self.fail(ticket, NoPermit(self._lane, wait_s, self.answer.stopped))

    def fail(self, ticket: Ticket, error: Exception) -> None:
        if ticket in self:
            self.discard(ticket)
            ticket.resolve(error)
