"""What calls cost in tokens and money, and a run's budget for them."""

import re
from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from paceline.base.errors import InputError
from paceline.replies.reply import Usage

Unit = Literal["tokens", "money"]
Dollars = Annotated[float, Meta(ge=0, le=10**9)]

NO_BUDGET: Final = "none"
MOST_BUDGET: Final = 10**15
_PRICED_PER: Final = 1_000_000
_ROUNDING: Final = 1e-9
"""Sums of floats drift by less than this, and no call costs as little."""
_MULTIPLES: Final = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_AMOUNT: Final = r"(?P<number>(\d{1,3}(,\d{3})+|\d+)(\.\d+)?|\.\d+) ?(?P<multiple>[kmb]?)"
_BUDGETS: Final[dict[str, Unit]] = {
    rf"{_AMOUNT} ?tokens?": "tokens",
    rf"\$ ?{_AMOUNT}": "money",
    rf"{_AMOUNT} ?(usd|dollars?)": "money",
}


class Spend(Struct, frozen=True, gc=False):
    tokens: float = 0.0
    money: float = 0.0
    """In dollars."""

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.tokens + other.tokens, self.money + other.money)

    def __sub__(self, other: "Spend") -> "Spend":
        """Neither amount goes below zero."""
        return Spend(max(0.0, self.tokens - other.tokens), max(0.0, self.money - other.money))

    def __bool__(self) -> bool:
        return self.tokens > _ROUNDING or self.money > _ROUNDING

    def __str__(self) -> str:
        """Such as "1,200 tokens ($0.0031)"."""
        tokens, money = describe(self.tokens, "tokens"), describe(self.money, "money")
        return (
            f"{tokens} ({money})" if self.tokens and self.money else money if self.money else tokens
        )

    def of(self, unit: Unit) -> float:
        return self.tokens if unit == "tokens" else self.money


class Price(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A target's `price`, in dollars: for a million tokens, except for `call`."""

    input: Dollars = 0.0
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    """These three are the same as `input` unless set."""
    call: Dollars = 0.0

    def __post_init__(self) -> None:
        if not (self.call or self.dearest_token):
            raise ValueError("it needs input, output or call to be above 0")

    @property
    def dearest_token(self) -> float:
        return max(self._rates)

    def of(self, usage: Usage) -> float:
        counts = usage.input, usage.cache_read, usage.cache_write, usage.output
        tokens = sum(count * rate for count, rate in zip(counts, self._rates, strict=True))
        return self.call + tokens / _PRICED_PER

    def at_most(self, read: float, written: float, either: float = 0.0) -> float:
        """The most that a call can cost, whichever of its tokens the API caches."""
        *reading, writing = self._rates
        tokens = read * max(reading) + written * writing + either * self.dearest_token
        return self.call + tokens / _PRICED_PER

    @property
    def _rates(self) -> list[float]:
        rates = self.input, self.cache_read, self.cache_write, self.output
        return [self.input if rate is None else rate for rate in rates]


def charge(usage: Usage | None, price: Price | None) -> Spend:
    """What a call that the API has billed cost."""
    usage = usage or Usage()
    return Spend(usage.total, price.of(usage) if price else 0.0)


class Budget(Struct, kw_only=True):
    """A run's budget. A call starts only if `spent`, `reserved` and its own most all fit."""

    limit: float
    unit: Unit
    spent: Spend = Spend()
    reserved: Spend = Spend()
    """The most that calls in flight may cost, and those whose cost will never be known."""
    margins: dict[str, float] = {}
    """By target, the tokens to add to each reservation, since a call has used more than its own."""
    obstacle: str | None = None
    """Why the next call cannot start, once no call in flight is left to make room for it."""

    def __str__(self) -> str:
        return describe(self.limit, self.unit)

    def allows(self, most: Spend) -> bool:
        """A call that costs nothing is always allowed."""
        needed = (self.spent + self.reserved + most).of(self.unit)
        return not most.of(self.unit) or needed <= self.limit + _ROUNDING

    def settle(self, target: str, most: Spend, cost: Spend, exact: bool, jobs: int = 1) -> None:
        """Ends a call reserved at `most`. Unless `cost` is exact, the rest stays reserved."""
        self.spent += cost
        self.reserved -= most if exact else most - (most - cost)
        if (excess := cost.tokens - most.tokens) > 0:
            self.margins[target] = self.margins.get(target, 0.0) + 2 * excess / jobs


def parse_budget(text: str) -> tuple[float, Unit] | None:
    """Reads `--budget`. None stands for "none"."""
    if (words := " ".join(text.lower().split())) == NO_BUDGET:
        return None
    for pattern, unit in _BUDGETS.items():
        if found := re.fullmatch(pattern, words, re.ASCII):
            limit = float(found["number"].replace(",", "")) * _MULTIPLES[found["multiple"]]
            if 0 < limit <= MOST_BUDGET:
                return limit, unit
    raise InputError(
        f"--budget needs an amount above 0, such as '2M tokens' or '$5' (in single quotes, or the "
        f"shell takes the $), or {NO_BUDGET}; it is {text[:40]!r}"
    )


def describe(amount: float, unit: Unit) -> str:
    """Money has as many decimals as it needs, from two to six."""
    if unit == "tokens":
        return f"{amount:,.0f} token{'' if round(amount) == 1 else 's'}"
    text = f"${amount:,.6f}"
    return text[:-4] + text[-4:].rstrip("0")
