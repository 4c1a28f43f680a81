"""Configured limits: N at once, and never more than N in any span of the period."""

import math
import sys
from collections.abc import Iterable, Sequence
from operator import sub
from typing import Self

from msgspec import Struct, field

from paceline.pacing.history import SpendHistory, demand_of
from paceline.pacing.permits import Demand, Forecast, Observation, Permit, forecast_queue
from paceline.pacing.policy import ONE_CALL, Cost, Limit, Policy, format_amount
from paceline.pacing.window import UNHEARD_S, ArrivalMode, Window

MAX_IDLE_WINDOWS = 4
IDLE_KEPT_S = 600.0
"""A window that no limit uses is kept for its period, and at least this long."""


class Ledger(Struct, omit_defaults=True):
    """What has been spent, and what the configured limits leave. Part of a `Pace`, or used alone.

    Spending does not depend on the policy that a caller passes, because limits change and two
    processes may hold different ones. Every call is charged to every window and to the history,
    and a limit that has no window yet gets one filled from the history.

    It takes the permits of any `Pace`, so one permit can stand for a lane and for a ledger over all
    lanes.
    """

    windows: dict[str, Window] = {}
    """By what is counted and the period, such as "tokens/60". Limits that differ only in their
    amount share a window."""
    idle_since: dict[str, float] = {}
    """The windows that the latest grant's policy lacked. They are more exact than the history, so
    they are kept for a while in case their limit returns."""
    history: SpendHistory = field(default_factory=SpendHistory)
    lightest: float = 1.0
    """The fewest units that a job has cost, which keeps `room` an upper bound."""
    arrival_mode: ArrivalMode = field(default_factory=ArrivalMode, name="wariness")
    taken_until: dict[str, float] = {}
    """By quota, when jobs last came from its lane, and brought what it had spent."""

    def __post_init__(self) -> None:
        if self.windows and not self.history.rows:
            self._recover_history()

    @classmethod
    def combine(cls, ledgers: Iterable[Self]) -> Self:
        """A ledger that has spent what all of these have."""
        parts = [(ledger.history, ledger.lightest) for ledger in ledgers]
        return cls(
            history=SpendHistory.combine(history for history, _ in parts),
            lightest=min((lightest for _, lightest in parts), default=1.0),
        )

    def take_over(self, other: Self, since: float) -> None:
        """Adds what another ledger has spent after `since`."""
        for at, *amounts in other.history.rows:
            if at > since:
                self.history.add(at, spent := Demand._make(amounts))
                for key, window in self.windows.items():
                    window.spent.add(at, getattr(spent, _counts(key)))
        self.lightest = min(self.lightest, other.lightest)

    @property
    def wary(self) -> bool:
        """Whether new permits are wary (see `ArrivalMode`). Before any reply, only the first is."""
        return self.arrival_mode.is_quick if self.arrival_mode.timed else not self.history.rows

    def room(self, policy: Policy, in_flight: int, now: float) -> int:
        """An upper bound on the calls that could start now."""
        room = sys.maxsize if policy.concurrency is None else policy.concurrency - in_flight
        for limit in policy.limits:
            least = limit.charge(Cost(self.lightest, 0.0))
            if least > 0:
                left = limit.amount - self._window(limit).used(now)
                room = math.floor(min(room, left / least + 1e-6))
        return max(0, room)

    def left(self, limit: Limit, now: float) -> float:
        """How much of a limit could be spent now."""
        return max(0.0, limit.amount - self._window(limit).used(now))

    def forecast(
        self, policy: Policy, costs: Sequence[Cost], in_flight: int, now: float
    ) -> Forecast:
        return forecast_queue(
            costs,
            now,
            lambda demand: self.opens_at(policy, demand, in_flight, now),
            lambda cost: self.impossible(policy, cost),
        )

    def open_windows(self, policy: Policy) -> None:
        """Keeps a window for each limit, so that it need not be filled again at every question."""
        for limit in policy.limits:
            key = _key(limit)
            self.idle_since.pop(key, None)
            if key not in self.windows:
                self.windows[key] = self._window(limit)

    def book(self, policy: Policy, permits: Sequence[Permit]) -> None:
        """Charges permits that were granted together."""
        first = permits[0]
        units = [permit.cost.units for permit in permits]
        demand = Demand(len(permits), sum(units), sum(permit.cost.tokens for permit in permits))
        self._drop_idle_windows(policy, first.at)
        for counts, window in self._all_windows(policy):
            window.spend(getattr(demand, counts), first.at, wary=first.wary)
        self.history.spend(first, demand)
        self.lightest = min(self.lightest, *units)

    def observe(self, policy: Policy, seen: Observation) -> None:
        booked = used = demand_of(seen.permit)
        if seen.reply.tokens_used is not None:
            used = booked._replace(tokens=seen.reply.tokens_used)
        for counts, window in self._all_windows(policy):
            amounts = getattr(booked, counts), getattr(used, counts)
            window.settle(seen, *amounts, wary=seen.permit.wary)
        self.history.settle(seen, used)
        self.arrival_mode.observe(seen)

    def correct_tokens(self, policy: Policy, seen: Observation) -> None:
        """Replaces the estimate of a call that was observed before its usage was known."""
        if seen.reply.tokens_used is None:
            return
        more = seen.reply.tokens_used - seen.permit.cost.tokens
        for counts, window in self._all_windows(policy):
            if counts == "tokens":
                window.spent.add(seen.answered_at, more)
                window.spent.remove(seen.sent_at, -more)
        if more > 0:  # The history may overcount, but never undercount.
            self.history.add(seen.answered_at, Demand(0, 0.0, more))

    def abandon(self, policy: Policy, permit: Permit, now: float) -> None:
        if permit.wary:
            for counts, window in self._all_windows(policy):
                window.write_off(permit, getattr(demand_of(permit), counts), now)
            self.history.write_off(permit, now)

    def refund(self, policy: Policy, permit: Permit) -> None:
        """Return a permit whose call was never started."""
        for counts, window in self._all_windows(policy):
            window.refund(permit, getattr(demand_of(permit), counts), wary=permit.wary)
        self.history.refund(permit)

    def opens_at(self, policy: Policy, demand: Demand, in_flight: int, now: float) -> float:
        if policy.concurrency is not None and in_flight + demand.requests > policy.concurrency:
            return math.inf
        opens_at = 0.0
        for limit in policy.limits:
            window = self._window(limit)
            room_at = window.opens_at(getattr(demand, limit.counts), limit.amount)
            if room_at < math.inf:  # A reply may bring it forward, and go to another runner.
                room_at = min(room_at, window.usually_empty_at(now))
            opens_at = max(opens_at, room_at)
        return opens_at

    def impossible(self, policy: Policy, cost: Cost) -> str | None:
        for limit in policy.limits:
            if limit.charge(cost) > limit.amount:
                amount = format_amount(limit.charge(cost))
                return f"its cost of {amount} can never fit the configured limit of {limit}"
        return None

    def seconds_for(
        self, policy: Policy, jobs: int, now: float, mean_cost: Cost = ONE_CALL
    ) -> float | None:
        """The least time in which the limits let `jobs` start, or None if there are no limits."""
        waits = []
        for limit in policy.limits:
            window = self._window(limit)
            need = jobs * limit.charge(mean_cost)
            waits.append(window.spent.seconds_for(need, limit.amount, limit.period_s, now))
        return max(waits, default=None)

    def _window(self, limit: Limit) -> Window:
        """Returns the limit's window, or else a new one filled from the history."""
        if window := self.windows.get(_key(limit)):
            return window
        # The history's last row may be a call in flight, which is booked ahead of now.
        since = self.history.ends_at - 2 * UNHEARD_S - limit.period_s
        return Window(limit.period_s, self.history.timeline(limit.counts, since))

    def _all_windows(self, policy: Policy) -> list[tuple[str, Window]]:
        """The policy's windows and the idle ones, each with what it counts."""
        self.open_windows(policy)
        return [(_counts(key), window) for key, window in self.windows.items()]

    def _drop_idle_windows(self, policy: Policy, now: float) -> None:
        idle = self.windows.keys() - map(_key, policy.limits)
        longest_first = sorted(idle, key=lambda key: (-self.windows[key].period_s, key))
        for rank, key in enumerate(longest_first):
            idle_s = now - self.idle_since.setdefault(key, now)
            if rank >= MAX_IDLE_WINDOWS or idle_s > max(IDLE_KEPT_S, self.windows[key].period_s):
                del self.windows[key], self.idle_since[key]

    def _recover_history(self) -> None:
        """Fills the history of a ledger that was stored with windows alone.

        The windows overlap, so the spending after any moment is the most that one of them shows.
        Requests and units stand in for each other where only one of them was counted.
        """
        timelines = [(_counts(key), window.spent) for key, window in self.windows.items()]
        later = Demand(0, 0.0, 0.0)
        for at in sorted({at for _, spent in timelines for at in spent.times}, reverse=True):
            most: dict[str, float] = {}
            for counts, spent in timelines:
                most[counts] = max(most.get(counts, 0.0), spent.since(at - 1e-4))
            requests = math.ceil(most.get("requests", most.get("units", 0.0)))
            total = Demand(requests, most.get("units", requests), most.get("tokens", 0.0))
            self.history.add(at, Demand._make(map(sub, total, later)))
            later = total


def _counts(key: str) -> str:
    return key.partition("/")[0]


def _key(limit: Limit) -> str:
    return f"{limit.counts}/{limit.period_s:g}"
