"""The limits that a user configures for a quota, and the cost of a job against them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from paceline.base.durations import format_duration, parse_duration
from paceline.base.errors import ConfigError

Counts = Literal["units", "requests", "tokens"]

_LIMIT = re.compile(
    r"(?P<amount>(?:\d{1,3}(?:[,_]\d{3})+|\d+)(?:\.\d+)?)\s*"
    r"(?P<noun>request|call|token|unit)?(?(noun)s?)\s*(?:/|\bper\b)\s*(?P<period>.+)"
)
_NOUNS: dict[str, Counts] = {"request": "requests", "call": "requests", "token": "tokens"}


class Cost(Struct, frozen=True, array_like=True):
    units: float = 1.0
    """The job's weight against a plain limit such as `100/minute`."""
    tokens: float = 1.0
    """Given or estimated; counts against token limits, whether configured or reported."""

    @property
    def estimated(self) -> bool:
        """Whether `tokens` is an estimate. A cost that the user gives sets both fields alike."""
        return self.tokens != self.units


ONE_CALL = Cost()


class Limit(Struct, frozen=True, omit_defaults=True):
    amount: float
    period_s: float
    counts: Counts = "units"
    written_period_s: float | None = None
    """The period as the user wrote it, where that differs: 1 for "0.5/second"."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a text such as "100/minute", "50/4s" or "90,000 tokens per minute"."""
        problem = ConfigError(
            'expected a limit above zero such as "100/minute", "50/4s" or "90000 tokens/minute"; '
            f"found {text!r}"
        )
        match = _LIMIT.fullmatch(text.strip().lower())
        if not match:
            raise problem
        period = match["period"]
        try:
            period_s = parse_duration(f"1 {period}" if period[0].isalpha() else period)
        except ConfigError:
            raise problem from None
        amount = float(match["amount"].replace(",", ""))
        if not (0 < amount < math.inf and period_s > 0):
            raise problem
        counts = _NOUNS.get(match["noun"], "units")
        if amount < 1:  # No whole call would ever fit.
            return cls(1.0, period_s / amount, counts, period_s)
        return cls(amount, period_s, counts)

    def __str__(self) -> str:
        noun = "" if self.counts == "units" else f" {self.counts}"
        return f"{format_amount(self.amount)}{noun} per {format_duration(self.period_s)}"

    def charge(self, cost: Cost) -> float:
        """What one call of this cost takes from the limit."""
        if self.counts == "requests":
            return 1.0
        return cost.tokens if self.counts == "tokens" else cost.units


class Policy(Struct, frozen=True):
    limits: tuple[Limit, ...] = ()
    """Ceilings. What is learned from the API can only slow a lane further."""
    concurrency: int | None = None
    """The most calls in flight. None leaves it to the controller."""
    reserve: float = 0.0
    """The share of each reported quota that is left to the account's other users."""
    run_limits: tuple[Limit, ...] = ()
    """Those of `limits` that `send --limit` runs under. No operator's limit lifts them."""


class QuotaPolicy(Struct, frozen=True):
    """What binds each of a quota's lanes, and what binds all of them together."""

    per_key: Policy = Policy()
    overall: Policy | None = None


def parse_limits(texts: Iterable[str]) -> tuple[Limit, ...]:
    """Reads the limits of one quota.

    If there is a token limit, a plain limit counts requests, as APIs state the pair. With
    "500/minute" and "90000 tokens/minute", a job of cost 800 uses 1 of the 500 and 800 tokens.
    """
    return _pair_with_tokens([Limit.parse(text) for text in texts])


def merge_limits(current: Sequence[Limit], new: Sequence[Limit]) -> tuple[Limit, ...]:
    """The limits that apply once `new` are set, shortest period first. See `kept_limits`."""
    merged = _pair_with_tokens([*kept_limits(current, new), *new])
    return tuple(sorted(dict.fromkeys(merged), key=lambda limit: limit.period_s))


def kept_limits(current: Sequence[Limit], new: Sequence[Limit]) -> list[Limit]:
    """Those of `current` that no new limit replaces.

    A limit replaces the one of its period, so "5/second" leaves "30/day" alone. Limits on tokens
    and on calls never replace each other. Where a period has both a plain limit and one on
    requests, a new limit replaces the one of its own kind.
    """
    paired = _pair_with_tokens([*current, *new])
    old, replaced = paired[: len(current)], set()
    for limit in paired[len(current) :]:
        rivals = [other for other in old if _are_rivals(limit, other)]
        replaced.update([other for other in rivals if other.counts == limit.counts] or rivals)
    return [
        limit for limit, as_paired in zip(current, old, strict=True) if as_paired not in replaced
    ]


def _are_rivals(one: Limit, other: Limit) -> bool:
    periods = {one.period_s, one.written_period_s} & {other.period_s, other.written_period_s}
    return any(periods) and (one.counts == "tokens") == (other.counts == "tokens")


def _pair_with_tokens(limits: Sequence[Limit]) -> tuple[Limit, ...]:
    if all(limit.counts != "tokens" for limit in limits):
        return tuple(limits)
    return tuple(
        replace(limit, counts="requests") if limit.counts == "units" else limit for limit in limits
    )


def format_rate(per_second: float) -> str:
    """Such as "12.5 per second" or "6 per minute"."""
    for unit, seconds in (("second", 1), ("minute", 60), ("hour", 3600)):
        amount = per_second * seconds
        if amount >= 1 or unit == "hour":
            break
    return f"{format_amount(float(f'{amount:.3g}'))} per {unit}"


def format_amount(amount: float) -> str:
    return f"{amount:,.2f}".rstrip("0").rstrip(".")
