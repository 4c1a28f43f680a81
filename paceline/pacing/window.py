"""A sliding window over a lane's own calls, timed as the API sees them."""

from msgspec import Struct, field

from paceline.base.timings import LEASE_S
from paceline.pacing.permits import Observation, Permit
from paceline.pacing.timeline import Timeline
from paceline.replies.reply import Outcome

QUICK_S = 0.25
LONGEST_TRANSIT_S = 2.0
UNHEARD_S = LEASE_S
"""The latest that a call can leave after its permit, which is when its lease ends."""


class Window(Struct, omit_defaults=True):
    """Keeps the calls that reach the API in any span of `period_s` within a limit.

    A call reaches the API at some unknown moment between leaving and being answered. It is booked
    at the latest likely moment, and moved when its reply tells better. The replies of a slow API
    tell little about that moment, so there a margin stands in for all but the unusually late ones.
    """

    period_s: float
    spent: Timeline = field(default_factory=Timeline)
    fastest_s: float | None = None
    """The lowest latency seen, nearly all of which every call spends whatever its transit."""
    spread_s: float = 0.0
    """By how much a slow API's replies usually exceed that."""
    first_reply_at: float = 0.0

    @property
    def _longest_transit_s(self) -> float:
        return min(LONGEST_TRANSIT_S, max(QUICK_S, 0.02 * self.period_s))

    @property
    def _margin_s(self) -> float:
        return min(2.0, max(0.03, 0.015 * self.period_s))

    @property
    def _slow(self) -> bool:
        return self.fastest_s is not None and self.fastest_s > self._longest_transit_s

    @property
    def _span_s(self) -> float:
        return self.period_s - (self._longest_transit_s - self._margin_s if self._slow else 0.0)

    def used(self, now: float) -> float:
        # The microsecond keeps float rounding from counting what `opens_at` has let go.
        return self.spent.since(now - self._span_s + 1e-6)

    def opens_at(self, need: float, limit: float) -> float:
        return self.spent.opens_at(need, limit, self._span_s)

    def usually_empty_at(self, now: float) -> float:
        return now + self._longest_transit_s + self._span_s

    def spend(self, amount: float, now: float, *, wary: bool = False) -> None:
        """Books calls at their latest likely arrival or, if `wary`, their latest possible one."""
        self.spent.forget(now - self.period_s)
        self.spent.add(now + self._booked_in_s(wary), amount)

    def refund(self, permit: Permit, amount: float, *, wary: bool = False) -> None:
        self.spent.remove(permit.at + self._booked_in_s(wary), amount)

    def write_off(self, permit: Permit, amount: float, now: float) -> None:
        """Books an abandoned wary call at about now, the latest that it can have been sent."""
        self.refund(permit, amount, wary=True)
        self.spent.add(min(now + self._longest_transit_s, permit.at + UNHEARD_S), amount)

    def settle(self, seen: Observation, booked: float, used: float, *, wary: bool = False) -> None:
        """Replace a call's booking with what its reply shows.

        If `wary`, a late reply means that the call may have arrived that late, as it does when
        either end stalls. Being rare, such calls cost the lane little.
        """
        transit_s = self._longest_transit_s
        if wary and seen.latency_s > transit_s:
            transit_s = min(seen.latency_s, UNHEARD_S)
        elif seen.answered and not self._slow:
            unavoidable_s = max(0.0, (self.fastest_s or 0.0) - self._margin_s)
            transit_s = min(transit_s, max(self._margin_s, seen.latency_s - unavoidable_s))
            transit_s = min(transit_s, seen.latency_s)
        elif seen.answered:
            transit_s += self._note_lateness_s(seen)
        self.first_reply_at = self.first_reply_at or seen.answered_at
        if seen.reply.outcome is Outcome.SUCCESS:
            # Refusals are left out: a gateway answers them faster than the API can.
            self.fastest_s = min(seen.latency_s, self.fastest_s or seen.latency_s)
        self.refund(seen.permit, booked, wary=wary)
        self.spent.add(seen.sent_at + transit_s, used)

    def _note_lateness_s(self, seen: Observation) -> float:
        """Returns how much later than the margin a call may have reached a slow API."""
        excess_s = max(0.0, seen.latency_s - (self.fastest_s or 0.0))
        most_usual_s = 3 * self.spread_s + self._margin_s
        self.spread_s += (min(excess_s, most_usual_s) - self.spread_s) / 20
        late_s = min(excess_s, LONGEST_TRANSIT_S) if excess_s > most_usual_s else 0.0
        # The first calls all wait for a connection, which no comparison among them can show.
        connecting = seen.sent_at < self.first_reply_at
        return max(late_s, self._longest_transit_s - self._margin_s) if connecting else late_s

    def _booked_in_s(self, wary: bool) -> float:
        return UNHEARD_S if wary else self._longest_transit_s


_FEWEST_CALLS, _MOST_CALLS = 40, 2000
"""The mean is over enough calls that one hang, or one stalled burst, does not decide it."""


class ArrivalMode(Struct, omit_defaults=True):
    """Tracks whether an API is quick enough for its permits to be wary.

    A wary call is booked as if it arrived `UNHEARD_S` after its permit, until its reply shows
    better. That keeps the limit even when either end stalls, and costs little if replies are quick.
    """

    usual_s: float = 0.0
    timed: int = 0
    slow_rounds: int = 0
    """Rounds of slow replies in a row. A call sent after a slow reply begins a new round."""
    slow_reply_at: float = 0.0

    @property
    def is_quick(self) -> bool:
        return self.usual_s <= QUICK_S and self.slow_rounds < 2

    def observe(self, seen: Observation) -> None:
        self.timed = min(max(self.timed + 1, _FEWEST_CALLS), _MOST_CALLS)
        self.usual_s += (min(seen.latency_s, UNHEARD_S) - self.usual_s) / self.timed
        if seen.latency_s <= QUICK_S:
            self.slow_rounds = 0
        elif not self.slow_rounds or seen.permit.at >= self.slow_reply_at:
            self.slow_rounds, self.slow_reply_at = self.slow_rounds + 1, seen.answered_at
