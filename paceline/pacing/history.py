"""All that a lane has spent, kept for limits that are not set yet."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from operator import add, itemgetter
from typing import Self

from msgspec import Struct

from paceline.pacing.permits import Demand, Observation, Permit
from paceline.pacing.policy import Counts
from paceline.pacing.timeline import DUST, Timeline
from paceline.pacing.window import LONGEST_TRANSIT_S, UNHEARD_S

MAX_ROWS = 80
KEPT_S = 366 * 86400.0
_STEP_S = 0.25
_time = itemgetter(0)


class SpendHistory(Struct, omit_defaults=True):
    """Every call of the last year, whichever limits applied when it was made.

    A call is recorded no earlier than a `Window` of any period would book it. To stay small, the
    history merges a row into the next later one, and more readily the older they are. A window
    that starts from it may therefore count a call for too long, but never too briefly.
    """

    rows: list[list[float]] = []
    """In order of time. Each is a time, followed by the fields of a `Demand`."""

    @classmethod
    def combine(cls, histories: Iterable[Self]) -> Self:
        """The history of several lanes together."""
        rows = sorted((row for history in histories for row in history.rows), reverse=True)
        merged: list[list[float]] = []
        for row in rows:  # A cheap first pass, since there may be thousands of lanes.
            if merged and merged[-1][0] - row[0] <= 0.02 * (rows[0][0] - row[0]):
                merged[-1][1:] = map(add, merged[-1][1:], row[1:])
            else:
                merged.append(list(row))
        combined = cls(merged[::-1])
        combined._shrink()
        return combined

    def timeline(self, counts: Counts, since: float) -> Timeline:
        """What a limit that counts `counts` would have been charged after `since`."""
        column = Demand._fields.index(counts) + 1
        timeline = Timeline(forgotten_until=since)
        for row in self.rows:
            timeline.add(row[0], row[column])
        return timeline

    @property
    def ends_at(self) -> float:
        return self.rows[-1][0] if self.rows else 0.0

    def add(self, at: float, demand: Demand) -> None:
        at, rows = _next_step(at), self.rows
        index = bisect_left(rows, at, key=_time)
        if index < len(rows) and rows[index][0] == at:
            rows[index][1:] = map(add, rows[index][1:], demand)
        else:
            rows.insert(index, [at, *demand])
            self._shrink()

    def spend(self, permit: Permit, demand: Demand) -> None:
        """Records `demand` for all the calls that were granted together with `permit`."""
        self.add(_booked_at(permit), demand)

    def refund(self, permit: Permit) -> None:
        """Takes a call out of the first rows that can hold it, since it may have moved later."""
        rows = self.rows
        index = bisect_left(rows, _booked_at(permit), key=_time)
        owed: tuple[float, ...] = demand_of(permit)
        while index < len(rows) and max(owed) > DUST:
            left = [held - amount for held, amount in zip(rows[index][1:], owed, strict=True)]
            owed = tuple(-amount if amount < 0 else 0.0 for amount in left)
            if max(left) > DUST:
                rows[index][1:] = [amount if amount > 0 else 0.0 for amount in left]
                index += 1
            else:
                del rows[index]

    def write_off(self, permit: Permit, now: float) -> None:
        """Books an abandoned wary call at about now, the latest that it can have been sent."""
        self.refund(permit)
        self.add(min(now + LONGEST_TRANSIT_S, _booked_at(permit)), demand_of(permit))

    def settle(self, seen: Observation, used: Demand) -> None:
        """Replaces a call's booking with what its reply shows."""
        transit_s = seen.latency_s if seen.answered else max(seen.latency_s, LONGEST_TRANSIT_S)
        self.refund(seen.permit)
        self.add(seen.sent_at + min(transit_s, _longest_transit_s(seen.permit)), used)

    def _shrink(self) -> None:
        rows = self.rows
        while len(rows) > MAX_ROWS:
            newest = rows[-1][0]
            if rows[0][0] < newest - KEPT_S:
                del rows[0]
                continue
            # A row's calls came after the row before it, which bounds how far a merge moves them.
            errors = [
                (after[0] - before[0]) / (newest - after[0] + UNHEARD_S)
                for before, after in zip(rows, rows[2:], strict=False)
            ]
            index = errors.index(min(errors)) + 1
            moved = rows.pop(index)
            rows[index][1:] = map(add, rows[index][1:], moved[1:])


def demand_of(permit: Permit) -> Demand:
    return Demand(1, permit.cost.units, permit.cost.tokens)


def _longest_transit_s(permit: Permit) -> float:
    return UNHEARD_S if permit.wary else LONGEST_TRANSIT_S


def _booked_at(permit: Permit) -> float:
    return _next_step(permit.at + _longest_transit_s(permit))


def _next_step(at: float) -> float:
    return math.ceil(at / _STEP_S) * _STEP_S
