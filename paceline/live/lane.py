"""One process's exchange with the store about a lane: asking for permits, and reporting calls.

It does no I/O and reads no clock. `hub.py` tells it what happens, and sends its requests.
`line.py` has the waiting calls, and `outage.py` what they do while the store is down.

Three things keep the store out of a call's way. A reply is reported with the next request for a
permit, if that comes soon. Calls that wait together share one request. And a process that calls
in quick succession takes spare permits for its next calls, and soon gives back any that are left.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Final, NamedTuple

from msgspec.structs import replace

from paceline.base.errors import InputError
from paceline.base.timings import RENEW_EVERY_S
from paceline.engine.in_flight import ClockOffset
from paceline.jobs.permits import (
    MOST_WANTED,
    LiveReport,
    PermitRequest,
    PermitResponse,
    Share,
    Want,
)
from paceline.jobs.submission import lane_name
from paceline.live.line import WaitingLine
from paceline.live.outage import RETRY_STORE_S, Outage
from paceline.live.outbox import Outbox
from paceline.live.spares import Spares
from paceline.live.ticket import Ticket
from paceline.pacing import Blame, Verdict
from paceline.replies import Outcome, Reply

LINGER_S: Final = 0.02
"""How long a report waits for a request that it can travel with."""
STREAM_S: Final = 0.25
"""A reply that is still being read after this long is reported by its head, ahead of its end."""
SPARE_S: Final = 0.2
"""How long a spare permit may be used."""
_QUICK_CALLS, _QUICK_S = MOST_WANTED, 4.0
"""After this many calls within this time, with no throttle, spares are worth taking."""
_LONGEST_BACKOFF_S: Final = 60.0


class Ending(NamedTuple):
    """How a call ended. With no reply, its outcome is unknown."""

    reply: Reply | None = None
    status: int | None = None
    sent_at: float = 0.0
    answered_at: float = 0.0


class _Asked(NamedTuple):
    at: float
    request: PermitRequest
    tickets: list[Ticket]
    flushes: list[Callable[[], None]]


class LiveLane:
    def __init__(self, quota: str, key: str, caller: str, share: Share, now: float) -> None:
        """`share` is the pace to keep if the store is down from the start."""
        self.name = lane_name(quota, key)
        self._blank = PermitRequest(quota=quota, key=key, caller=caller)
        self._waiting = WaitingLine(self.name, share, now)
        self._flying: set[Ticket] = set()
        self._heads: dict[Ticket, Ending] = {}
        """The replies that are being read and are not yet reported, oldest first."""
        self.spares = Spares()
        """Callers take these by themselves. While they are open, `step` is due when they lapse."""
        self.outbox = Outbox()
        self._flushes: list[Callable[[], None]] = []
        self._throttled: dict[str, Ticket] = {}
        self._started: deque[float] = deque(maxlen=_QUICK_CALLS)
        self._stalled_s = 0.0
        """How long calls have waited for the store alone. `_started` leaves that time out, or a
        busy store would keep a process too slow ever to take the spares that relieve it."""
        self._asked: _Asked | None = None
        self._renewed_at = now
        self._ask_at = math.inf
        self._offset = ClockOffset()
        self._outage = Outage(self._waiting, self._flying)
        self._leaving = False
        self.wake_at = math.inf
        """When `step` is next needed, if nothing happens before."""

    @property
    def offline_because(self) -> str | None:
        return self._outage.cause

    @property
    def is_offline(self) -> bool:
        return self.offline_because is not None

    @property
    def unreported_calls(self) -> int:
        """The calls that an outage has kept the store from hearing of."""
        if not self.is_offline:
            return 0
        return self.outbox.count_calls(self._asked.request if self._asked else self._blank)

    @property
    def is_settled(self) -> bool:
        """Whether the store has heard all that it should, and nothing is under way."""
        return self.wake_at == math.inf and not (self._waiting or self._flying or self._asked)

    def join(self, ticket: Ticket, now: float) -> None:
        if ticket.previous:
            ticket.previous.previous = None
        self._waiting.add(ticket)
        if len(self._waiting) <= MOST_WANTED:
            self._ask_by(max(now, ticket.ready_at))

    def adopt(self, ticket: Ticket) -> None:
        """Notes a call that has started with a spare permit."""
        self._flying.add(ticket)
        self._started.append(ticket.since - self._stalled_s)

    def withdraw(self, ticket: Ticket, now: float) -> None:
        """Takes back a call that was never started, even if it has just got its permit."""
        if ticket in self._flying:
            self._flying.remove(ticket)
            self.outbox.unused += filter(None, [ticket.token])
            if self._outage.pace:
                self._outage.pace.abandon(ticket, now)
        elif ticket not in self._waiting:
            return
        self._waiting.discard(ticket)
        self._ask_by(now)

    def begin_stream(self, ticket: Ticket, head: Ending) -> None:
        if ticket in self._flying and ticket.token:
            self._heads[ticket] = head

    def end(self, ticket: Ticket, ending: Ending, now: float) -> None:
        if ticket not in self._flying:
            return
        self._heads.pop(ticket, None)
        self._flying.remove(ticket)
        reply = ending.reply
        if self._outage.pace and reply:
            self._outage.pace.observe(ticket, reply, ending.sent_at, ending.answered_at)
        elif self._outage.pace:
            self._outage.pace.abandon(ticket, now)
        if reply and reply.outcome is Outcome.THROTTLED:
            self._started.clear()
            self._return_spares()
            ticket.next_try_at = now + (reply.retry_after_s or 0.0)
            if ticket.token and not self.is_offline:
                self._throttled[ticket.token] = ticket
        if ticket.token:
            self._report(ticket, ending)
        elif reply:
            self.outbox.end_unpermitted(reply, now)
        plain = reply and reply.outcome is Outcome.SUCCESS
        pressing = self._waiting or self._waiting.answer.contended or self._leaving or not plain
        # With spares open, a plain report goes when they are used up or returned.
        if pressing or not self.spares.until:
            self._ask_by(now if pressing else now + LINGER_S)

    def flush(self, done: Callable[[], None], now: float) -> None:
        """Reports at once. Calls `done` when the store has heard, or is known to be down."""
        if self.is_offline:
            done()
        else:
            self._flushes.append(done)
            self._ask_by(now)

    def leave(self, now: float) -> None:
        """The process is exiting, so calls that are still open will never be reported."""
        self._leaving = True
        for ticket in list(self._flying):
            self.end(ticket, Ending(), now)
        self._return_spares()
        self._ask_at = now

    def step(self, now: float) -> PermitRequest | None:
        """Does what is due. Returns a request to send, whose outcome must be passed back."""
        silence_s = self._outage.silence_s
        if self._asked and now >= self._asked.at + silence_s:
            self._go_offline(self._asked.at, f"the store has been silent for {silence_s:g} s")
        self._outage.drop_pace_if_rejoined(now)
        if 0 < self.spares.until <= now:
            self._return_spares()
            self._ask_by(now)
        wake_at = self._outage.serve(self._start_unpermitted, now) if self.is_offline else math.inf
        wake_at = min(wake_at, self._report_streams(now))
        if waiting := len(self._waiting):
            wake_at = min(wake_at, self._waiting.refuse_overdue(now))
            if len(self._waiting) < waiting:
                self._ask_by(now)
        if self._flying and not self.is_offline:
            self._ask_by(self._renewed_at + RENEW_EVERY_S)
        request = None
        if self._asked is None and now >= self._ask_at:
            request = self._ask(now)
        if self._asked is None:
            wake_at = min(wake_at, self._ask_at)
        elif not self.is_offline:
            wake_at = min(wake_at, self._asked.at + silence_s)
        self.wake_at = min(wake_at, self.spares.until or math.inf)
        return request

    def answered(self, response: PermitResponse, now: float) -> None:
        self._outage.end(now)
        self.outbox.note_answer()
        asked = self._end_request()
        self._waiting.answer, self._waiting.answered_at = response, now
        if 0 < len(asked.tickets) <= len(response.tokens):
            self._stalled_s += now - asked.at
        self._offset = self._offset.narrowed(response.now, asked.at, now)
        for report in asked.request.reports:
            if throttled := self._throttled.pop(report.token, None):
                _apply_verdict(throttled, response.verdicts.get(report.token, Verdict()), now)
        if spares := response.tokens[len(asked.tickets) :]:
            self.spares = Spares(spares, asked.tickets[-1].cost, now + SPARE_S)
        for ticket, token in zip(asked.tickets, response.tokens, strict=False):
            if ticket in self._waiting:
                self._start(ticket, token, now)
            else:
                self.outbox.unused.append(token)
        if self._throttled or self._leaving:
            self._return_spares()
        rest = asked.tickets[len(response.tokens) :]
        if rest and response.impossible:
            impossible = InputError(f"the call was not made: {response.impossible}")
            self._waiting.fail(rest.pop(0), impossible)
        for ticket in rest:
            ticket.turned_away = True
            if now + response.least_wait_s > self._waiting.deadline(ticket):
                self._waiting.refuse(ticket, now)
        # The store keeps places for `rest`, so it has to hear if any of them has gone.
        gone = any(ticket not in self._waiting for ticket in rest)
        if gone or self.outbox.is_urgent:
            self._ask_by(now)
        if self._waiting:
            first = min(self._waiting, key=lambda ticket: max(now, ticket.ready_at))
            first_at = max(first.ready_at, self._outage.may_ask_at(first, now))
            self._ask_by(now + response.ask_in_s if rest else max(now, first_at))

    def unanswered(self, now: float, cause: str) -> None:
        """The store is down. What the request held is kept for the next one."""
        asked = self._end_request()
        self.outbox.take_back(asked.request)
        self._go_offline(asked.at, cause)
        self._ask_at = math.inf if self._leaving else now + RETRY_STORE_S

    def failed(self, error: Exception) -> None:
        """The request was refused, as for a wrong token. Asking again would not help."""
        self._end_request()
        self.outbox.note_answer()
        self._outage.cause = None
        self._throttled.clear()
        for ticket in list(self._waiting):
            self._waiting.fail(ticket, error)

    def _end_request(self) -> _Asked:
        assert self._asked
        asked, self._asked = self._asked, None
        for done in asked.flushes:
            done()
        return asked

    def _report(self, ticket: Ticket, ending: Ending, *, streaming: bool = False) -> None:
        times = ending.sent_at + self._offset.low, ending.answered_at + self._offset.high
        times = times if ending.reply else (0.0, 0.0)
        self.outbox.reports.append(
            LiveReport(ticket.token, ending.reply, ending.status, *times, ticket.strikes, streaming)
        )

    def _report_streams(self, now: float) -> float:
        """Reports the heads of replies that are slow to end. Returns when the next is due."""
        for ticket, head in list(self._heads.items()):
            if now < head.answered_at + STREAM_S:
                return head.answered_at + STREAM_S
            self._report(ticket, self._heads.pop(ticket), streaming=True)
            self._ask_by(now)
        return math.inf

    def _ask_by(self, at: float) -> None:
        if not self.is_offline or self._ask_at == math.inf:
            self._ask_at = min(self._ask_at, at)

    def _ask(self, now: float) -> PermitRequest:
        ready = [] if self.is_offline else self._waiting.front(now, set(self._throttled.values()))
        tickets = self._outage.within_share(ready, now)
        self._return_spares()
        renewing = now >= self._renewed_at + RENEW_EVERY_S
        if renewing or not self._flying:
            self._renewed_at = now
        own_now = now - self._stalled_s
        quick = len(self._started) == _QUICK_CALLS and self._started[0] > own_now - _QUICK_S
        lately = sum(at > own_now - 0.8 * SPARE_S for at in self._started) if quick else 0
        request = replace(
            self._blank,
            wants=tuple(Want(t.cost.units, t.cost.tokens, now - t.since) for t in tickets),
            spares=0 if self._outage.pace else min(lately, MOST_WANTED),
            renew=tuple(t.token for t in self._flying if t.token) if renewing else (),
            tasks=tuple({t.job.permit_token for t in tickets if t.job}),
            leaving=self._leaving,
        )
        request = self.outbox.fill(request, now)
        self._asked, self._ask_at = _Asked(now, request, tickets, self._flushes), math.inf
        self._flushes = []
        return request

    def _start(self, ticket: Ticket, token: str, now: float) -> None:
        self._waiting.discard(ticket)
        ticket.token = token
        if ticket.previous:
            ticket.strikes = ticket.previous.strikes
        if self._outage.pace:
            self._outage.pace.spend(ticket, ticket.cost, now)
        self._flying.add(ticket)
        self._started.append(now - self._stalled_s)
        ticket.resolve()

    def _return_spares(self) -> None:
        self.outbox.unused += self.spares.close()

    def _start_unpermitted(self, ticket: Ticket, now: float) -> None:
        self.outbox.start_unpermitted(ticket.cost, now)
        self._start(ticket, "", now)

    def _go_offline(self, down_at: float, cause: str) -> None:
        self._outage.begin(down_at, cause)
        self._throttled.clear()


def _apply_verdict(ticket: Ticket, verdict: Verdict, now: float) -> None:
    """A call that the API throttles while others pass backs off alone, as such a job would."""
    ticket.strikes = ticket.strikes if verdict.strikes is None else verdict.strikes
    if verdict.blame is Blame.JOB:
        backoff_s = min(_LONGEST_BACKOFF_S, 2.0 ** min(verdict.repeats, 10) / 2)
        ticket.next_try_at = max(ticket.next_try_at, now + backoff_s)
