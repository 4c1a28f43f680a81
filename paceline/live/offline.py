"""Paces one process by itself while the store is down. Pure: times are passed in."""

import math
from typing import Final

from paceline.jobs.permits import Allowance, Share
from paceline.pacing import Cost
from paceline.replies import Outcome, Reply

_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 1.0, 30.0
_MARGIN: Final = 1.02
"""Calls reach the API less evenly than they leave."""


class _Budget:
    """Spends what was left of a limit, rests for one period, and then spaces calls evenly."""

    def __init__(self, allowance: Allowance, known_at: float) -> None:
        self._limit, self._left = allowance.limit, allowance.left
        self._refills_at = known_at + self._limit.period_s * _MARGIN

    def opens_at(self, cost: Cost) -> float:
        return 0.0 if self._limit.charge(cost) <= self._left else self._refills_at

    def spend(self, cost: Cost, now: float) -> None:
        if not (charge := self._limit.charge(cost)):
            return
        per_period = self._limit.amount / charge
        periods = 1 / (math.floor(per_period) or per_period)
        if charge <= self._left:
            periods = max(1.0, periods)
        self._left = max(0.0, self._left - charge)
        self._refills_at = now + periods * self._limit.period_s * _MARGIN


class OfflinePace:
    def __init__(self, share: Share, known_at: float) -> None:
        """`share` is what the store allowed this process at `known_at`."""
        self._share = share
        self._budgets = [_Budget(each, known_at) for each in share.allowances]
        self._next_at = known_at + share.closed_s
        self._backoff_s = _FIRST_BACKOFF_S

    def opens_at(self, cost: Cost, in_flight: int) -> float:
        """When a call may start. Infinite if it has to wait for another to end."""
        if self._share.concurrency and in_flight >= self._share.concurrency:
            return math.inf
        return max([self._next_at, *(each.opens_at(cost) for each in self._budgets)])

    def spend(self, cost: Cost, now: float) -> None:
        self._next_at = now + (1 / self._share.per_s if self._share.per_s else 0.0)
        for each in self._budgets:
            each.spend(cost, now)

    def observe(self, reply: Reply, now: float) -> None:
        wait_s = reply.wait_s or 0.0
        if reply.outcome is Outcome.THROTTLED and not wait_s:
            wait_s, self._backoff_s = self._backoff_s, min(2 * self._backoff_s, _LONGEST_BACKOFF_S)
        elif reply.outcome is Outcome.SUCCESS:
            self._backoff_s = _FIRST_BACKOFF_S
        self._next_at = max(self._next_at, now + wait_s)
