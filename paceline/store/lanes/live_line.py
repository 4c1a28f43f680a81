"""The live calls that wait at a lane, and how they take turns with its backlog."""

from typing import Final, NamedTuple

from msgspec import Struct, field

from paceline.jobs.status import LiveCounts
from paceline.pacing import Cost

LIVE_TURNS: Final = 4
"""While both wait, live calls get this many permits for each one that a job gets."""
PATIENCE_S: Final = 1.0
"""A place in line is kept this long after its owner should have asked again."""
_SHARING_S: Final = 60.0
"""A process shares the lane's pace until it has been silent for this long."""


class Caller(Struct, array_like=True):
    """A process that has lately made live calls."""

    asks_at: float
    waiting: list[tuple[float, Cost]] = []
    """Its calls in line, each with the time when it began to wait."""


class Place(NamedTuple):
    since: float
    caller: str | None
    """None for the place that is kept for a job."""
    cost: Cost


class LiveLine(Struct, omit_defaults=True):
    counts: LiveCounts = field(default_factory=LiveCounts)
    callers: dict[str, Caller] = {}
    job: Cost | None = None
    """The first job that the latest claim had to leave waiting."""
    job_asks_at: float = 0.0
    turns: int = 0
    """The permits that live calls have taken since that job began to wait."""
    streams: set[str] = set()
    """The permits of calls that the API has accepted, and whose replies are still being read."""

    def forget_silent(self, now: float) -> None:
        self.callers = {n: c for n, c in self.callers.items() if now < c.asks_at + _SHARING_S}
        if now > self.job_asks_at + PATIENCE_S:
            self.job, self.turns = None, 0

    def waiting(self, now: float) -> list[Place]:
        """The live calls, longest waiting first."""
        present = ((n, c) for n, c in self.callers.items() if now <= c.asks_at + PATIENCE_S)
        places = (Place(since, name, cost) for name, c in present for since, cost in c.waiting)
        return sorted(places, key=lambda place: place[:2])

    def places(self, now: float) -> list[Place]:
        """The whole line: the live calls, with a place among them for a job if one is waiting."""
        line = self.waiting(now)
        if self.job and len(line) > self.before_job:
            line.insert(self.before_job, Place(now, None, self.job))
        return line

    @property
    def before_job(self) -> int:
        """How many more live calls may go before the next job."""
        return max(0, LIVE_TURNS - self.turns)
