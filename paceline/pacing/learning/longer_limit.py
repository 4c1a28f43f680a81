"""A second limit behind the first, such as 300 an hour behind 10 a second."""

import math

from msgspec import Struct, field

from paceline.base.durations import format_duration
from paceline.pacing.learning.throttled_period import TRANSIT_S
from paceline.pacing.timeline import Timeline

TOLERANCE = 0.1
"""Two counts this close are taken for the same limit."""
WINDOWS_PER_TEST = 4


class LongerLimit(Struct, omit_defaults=True):
    """Counts the calls between stops that are too long for the lane's estimate to explain.

    One such stop may be a rival's doing, so it holds no call back. If the next comes after as many
    calls, the lane stops there by itself, and runs into the limit only every few windows.
    """

    limit: int
    period_s: float
    rest: int = 0
    """Windows in which the lane still stops by itself."""
    pattern: Timeline = field(default_factory=Timeline)
    """How far into the last window its calls came. A sliding one frees their places no sooner."""

    @classmethod
    def measure(
        cls, accepted: int, span_s: float, closed_s: float, former: "LongerLimit | None"
    ) -> "LongerLimit | None":
        """The limit that took `accepted` calls in `span_s`, the last `closed_s` of it closed."""
        if closed_s < span_s / 5:
            return None  # The count may reach back over many windows.
        measured = cls(accepted, max(1, math.floor(span_s + 2 * TRANSIT_S)))
        if former and former.is_reached(accepted) and not former.is_exceeded(accepted):
            measured.rest = WINDOWS_PER_TEST if measured.period_s <= former.period_s else 0
        return measured

    def __str__(self) -> str:
        return f"{self.limit:,} per {format_duration(self.period_s)}"

    @property
    def rate(self) -> float:
        return self.limit / self.period_s

    def is_reached(self, accepted: int) -> bool:
        return accepted >= (1 - TOLERANCE) * self.limit

    def is_exceeded(self, accepted: int) -> bool:
        return accepted > (1 + TOLERANCE) * self.limit + 1

    def opens_at(self, calls: int, opened_at: float) -> float:
        """When the window that began at `opened_at` may be followed by its call number `calls`."""
        if calls > self.limit and not self.rest:
            return 0.0
        windows, before = divmod(calls - 1, self.limit)
        into_s = self.pattern.opens_at(before + 1, self.limit, 0.0) if before else 0.0
        return opened_at + windows * self.period_s + into_s

    def seconds_for(self, calls: int, opened_at: float, now: float) -> float:
        """How long until the window in which call number `calls` falls, counted likewise."""
        windows = (calls - 1) // self.limit
        return opened_at + windows * self.period_s - now
