"""Chooses which overdue instants still run after downtime."""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import Final

from msgspec import Struct

from paceline.schedules.rules import Own, Rule, instants

STALL_S: Final = 5
"""A delay no longer than this is not downtime, so every instant within it runs."""
MAX_CATCH_UP: Final = 100
MAX_COUNTED: Final = 1000


class Overdue(Struct, frozen=True):
    run: tuple[int, ...]
    skipped: int
    """How many of the earliest instants do not run. Counting stops soon after MAX_COUNTED."""
    last: int


def overdue(rule: Rule, first: int, now: float, policy: str, grace_s: float) -> Overdue:
    """Splits the instants from `first` up to now into those that run and those that are skipped.

    `policy` is the schedule's `missed`: "all" runs the latest MAX_CATCH_UP, "once" runs the latest,
    and "skip" runs the latest only if it is within `grace_s`.
    """
    stalled = now - first <= min(STALL_S, grace_s)
    wanted = MAX_CATCH_UP if stalled or policy == "all" else 1
    find = _latest.__wrapped__ if isinstance(rule, Own) else _latest
    latest, count = find(rule, first, math.floor(now), wanted)
    run = () if policy == "skip" and now - latest[-1] > grace_s else latest
    return Overdue(run, count - len(run), latest[-1])


@lru_cache(maxsize=256)
def _latest(rule: Rule, first: int, now: int, wanted: int) -> tuple[tuple[int, ...], int]:
    found = [first]
    for instant in instants(rule, first, first):
        if instant > now:
            break
        found.append(instant)
        if len(found) > MAX_COUNTED + wanted:
            # A month of seconds is too many to walk through, so find the end from the end.
            latest = [_previous(rule, first, now + 1)]
            while len(latest) < wanted:
                latest.append(_previous(rule, first, latest[-1]))
            return tuple(reversed(latest)), len(found)
    return tuple(found[-wanted:]), len(found)


def _previous(rule: Rule, first: int, before: int) -> int:
    def is_last(time: int) -> bool:
        return (rule.next_after(time, first) or before) >= before

    return first + bisect_left(range(first, before), True, key=is_last)
