"""Configured limits: N at once, and never more than N in any span of the period."""

import math
import sys
from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from paceline.pacing.permits import Demand, Forecast, Observation, Permit, forecast_queue
from paceline.pacing.policy import ONE_CALL, Cost, Limit, Policy, format_amount
from paceline.pacing.wariness import Wariness
from paceline.pacing.window import Window


class Ledger(Struct, omit_defaults=True):
    """What has been spent of each configured limit. Part of a `Pace`, and usable alone.

    It takes the permits of any `Pace`, so one permit can stand for a lane and for a ledger over all
    lanes.
    """

    windows: dict[str, Window] = {}
    """Keyed without the amount, so that editing a limit does not forget what was spent."""
    lightest: float = 1.0
    """The fewest units that a job has cost, which keeps `room` an upper bound."""
    wariness: Wariness = field(default_factory=Wariness)

    @property
    def wary(self) -> bool:
        """Before any reply, only the first call is doubted: the API may take minutes."""
        return self.wariness.is_cheap if self.wariness.timed else not self.windows

    def room(self, policy: Policy, in_flight: int, now: float) -> int:
        """An upper bound on the calls that could start now."""
        room = sys.maxsize if policy.concurrency is None else policy.concurrency - in_flight
        for limit in policy.limits:
            least = limit.charge(Cost(self.lightest, 0.0))
            if least > 0:
                left = limit.amount - self._used(limit, now)
                room = math.floor(min(room, left / least + 1e-6))
        return max(0, room)

    def forecast(
        self, policy: Policy, costs: Sequence[Cost], in_flight: int, now: float
    ) -> Forecast:
        return forecast_queue(
            costs,
            now,
            lambda demand: self.opens_at(policy, demand, in_flight, now),
            lambda cost: self.impossible(policy, cost),
        )

    def book(self, policy: Policy, permits: Sequence[Permit]) -> None:
        """For permits that were granted together."""
        self.windows = {
            _key(limit): self.windows.get(_key(limit)) or Window(limit.period_s)
            for limit in policy.limits
        }
        for limit, window in self._open_windows(policy):
            amount = sum(limit.charge(permit.cost) for permit in permits)
            window.spend(amount, permits[0].at, wary=permits[0].wary)
        self.lightest = min(self.lightest, *(permit.cost.units for permit in permits))

    def observe(self, policy: Policy, seen: Observation) -> None:
        if not self.windows:
            return
        for limit, window in self._open_windows(policy):
            booked = used = limit.charge(seen.permit.cost)
            if limit.counts == "tokens" and seen.reply.tokens_used is not None:
                used = seen.reply.tokens_used
            window.settle(seen, booked, used, wary=seen.permit.wary)
        self.wariness.observe(seen)

    def abandon(self, policy: Policy, permit: Permit, now: float) -> None:
        if permit.wary:
            for limit, window in self._open_windows(policy):
                window.write_off(permit, limit.charge(permit.cost), now)

    def refund(self, policy: Policy, permit: Permit) -> None:
        """Return a permit whose call was never started."""
        for limit, window in self._open_windows(policy):
            window.refund(permit, limit.charge(permit.cost), wary=permit.wary)

    def opens_at(self, policy: Policy, demand: Demand, in_flight: int, now: float) -> float:
        if policy.concurrency is not None and in_flight + demand.requests > policy.concurrency:
            return math.inf
        opens_at = 0.0
        for limit in policy.limits:
            window = self.windows.get(_key(limit)) or Window(limit.period_s)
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
            window = self.windows.get(_key(limit)) or Window(limit.period_s)
            need = jobs * limit.charge(mean_cost)
            waits.append(window.spent.seconds_for(need, limit.amount, limit.period_s, now))
        return max(waits, default=None)

    def _used(self, limit: Limit, now: float) -> float:
        window = self.windows.get(_key(limit))
        return window.used(now) if window else 0.0

    def _open_windows(self, policy: Policy) -> Iterator[tuple[Limit, Window]]:
        for key, limit in {_key(limit): limit for limit in policy.limits}.items():
            if key in self.windows:
                yield limit, self.windows[key]


def _key(limit: Limit) -> str:
    return f"{limit.counts}/{limit.period_s:g}"
