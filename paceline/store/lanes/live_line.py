"""The live calls that wait at a lane, and how they take turns with its backlog."""

from collections.abc import Container
from typing import Final, NamedTuple

from msgspec import Struct, field

from paceline.base.timings import LEASE_S
from paceline.jobs.permits import PermitRequest
from paceline.jobs.status import LiveCounts
from paceline.pacing import Cost

LIVE_TURNS: Final = 4
"""While both wait, live calls get this many permits for each one that a job gets."""
PATIENCE_S: Final = 1.0
"""A place in line is kept this long after its owner should have asked again."""
FOLLOW_S: Final = 0.1
"""A call that comes this soon after a reply is taken to continue a series."""
_KEPT_WAITING_S: Final = 0.25
_BACKLOG_SPEED: Final = 1.5
"""While it yields, a backlog goes at this many times the lane's rate, so that no room is lost."""
_SHARING_S: Final = 60.0
"""A process shares the lane's pace until it has been silent for this long."""
_LATE_REPORT_S: Final = 600.0
"""A call is still counted if it is reported this long after its permit was found expired."""
_REPEAT_S: Final = 86_400.0
"""For this long, a repeat of a report on an outage's calls is recognised."""


class Caller(Struct, array_like=True):
    """A process that has lately made live calls."""

    asks_at: float
    waiting: list[tuple[float, Cost]] = []
    """Its calls in line, each with the time when it began to wait."""
    spares: int = 0
    """The spare permits that it got when it last asked."""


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
    uncounted: dict[str, float] = {}
    """The permits whose calls are not yet in `counts`, each with when it was found expired, or 0.

    An outage of the store expires permits whose calls were made, and whose reports come afterwards.
    """
    outage_reports: dict[str, tuple[int, float]] = {}
    """By caller, the serial of its last report of calls made without permits, and when it came."""
    yields_until: float = 0.0
    """Until then, the backlog starts jobs evenly if live calls keep coming.

    It would otherwise spend a window the moment it opens, and a program that makes one call after
    another would get a single call in each.
    """
    jobs_spread_to: float = 0.0
    """When the jobs that have started would have, had they been evenly spaced."""

    def note_waiting(self, now: float) -> None:
        """Has the backlog yield for as long again as a live call has been kept waiting."""
        if self.job and (line := self.waiting(now)) and now - line[0].since > _KEPT_WAITING_S:
            self.yields_until = max(self.yields_until, 2 * now - line[0].since)

    def even_jobs(self, rate: float, now: float) -> int:
        """How many jobs may start while the backlog yields. It always gets its turn."""
        gap_s = 1 / (_BACKLOG_SPEED * rate)
        self.jobs_spread_to = min(now, max(self.jobs_spread_to, now - gap_s - 2 * FOLLOW_S))
        return max(int((now - self.jobs_spread_to) / gap_s), int(not self.before_job))

    def note_jobs(self, calls: int, rate: float | None) -> None:
        self.turns = 0
        self.jobs_spread_to += calls / (_BACKLOG_SPEED * rate) if rate else 0.0

    def note_outage_report(self, request: PermitRequest, now: float) -> bool:
        """Returns whether it is new. A caller that missed the answer sends it again."""
        last, _ = self.outage_reports.get(request.caller, (-1, now))
        self.outage_reports[request.caller] = max(last, request.unpermitted_serial), now
        return request.unpermitted_serial > last

    def forget_silent(self, now: float) -> None:
        self.outage_reports = {
            name: last for name, last in self.outage_reports.items() if now < last[1] + _REPEAT_S
        }
        self.callers = {n: c for n, c in self.callers.items() if now < c.asks_at + _SHARING_S}
        if now > self.job_asks_at + PATIENCE_S:
            self.job, self.turns = None, 0

    def forget_expired(self, in_flight: Container[str], now: float) -> None:
        """Gives up on the reports that are long overdue, as those of a killed process."""
        self.uncounted = {
            token: 0.0 if token in in_flight else expired_at or now
            for token, expired_at in self.uncounted.items()
            if not expired_at or now < expired_at + _LATE_REPORT_S
        }

    def waiting(self, now: float) -> list[Place]:
        """The live calls, longest waiting first."""
        present = ((n, c) for n, c in self.callers.items() if now <= c.asks_at + PATIENCE_S)
        places = (Place(since, name, cost) for name, c in present for since, cost in c.waiting)
        return sorted(places, key=lambda place: place[:2])

    def spares(self, now: float) -> int:
        """The permits that need no slot of their own. Each follows another call of its process."""
        return sum(each.spares for each in self.callers.values() if now <= each.asks_at + LEASE_S)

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
