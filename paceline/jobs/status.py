"""The state of the lanes, as `paceline status`, the REST API and the dashboard show it."""

from typing import Final

from msgspec import Struct

from paceline.base.timings import STALLED_AFTER_S
from paceline.jobs.records import Counts
from paceline.jobs.spending import Spend
from paceline.pacing import Hold

ACTIVITY_STEP_S: Final = 5
ACTIVITY_SPAN_S: Final = 300
LIVE_ACTIVE_S: Final = 60


class Activity(Struct, array_like=True):
    """The calls answered in one step of time."""

    at: int
    accepted: int = 0
    rejected: int = 0
    failed: int = 0


class LiveCounts(Struct):
    """How a lane's live calls have ended. Each try of a throttled call counts."""

    accepted: int = 0
    rejected: int = 0
    failed: int = 0


class LiveStatus(LiveCounts):
    in_flight: int = 0
    waiting: int = 0
    active: bool = False
    """A live call has been made in the last minute."""

    @property
    def summary(self) -> str:
        """Such as "120 accepted, 2 throttled, 3 in flight"."""
        counts = self.rejected, self.failed, self.in_flight, self.waiting
        words = "throttled", "failed", "in flight", "waiting"
        more = (f"{n:,} {word}" for n, word in zip(counts, words, strict=True) if n)
        return ", ".join((f"{self.accepted:,} accepted", *more))


class LaneStatus(Struct, frozen=True, kw_only=True):
    name: str
    counts: Counts
    paused: bool
    hold: Hold | None
    belief: str
    """What Paceline takes the limit to be, and why."""
    limit_per_s: float | None
    pace_per_s: float
    """Calls accepted lately."""
    next_call_s: float | None
    remaining_s: float | None
    summary: str
    """All of the above in a sentence."""
    activity: list[Activity]
    trouble: str | None = None
    """Set if it is not held, yet its latest calls failed or have long been throttled."""
    live: LiveStatus | None = None
    """Set if the lane has had live calls."""
    hold_message: str | None = None
    """The API's own words in the reply that holds the lane."""

    @property
    def why_held(self) -> str:
        """The hold's reason and the API's words, with no full stop. Blank if it is not held."""
        parts = self.hold.reason if self.hold else None, self.hold_message
        return ": ".join(filter(None, parts)).removesuffix(".")

    @property
    def busy(self) -> bool:
        return bool(self.counts.unfinished or (self.live and self.live.active))


class Status(Struct, frozen=True, kw_only=True):
    now: float
    counts: Counts
    lanes: list[LaneStatus]
    """Troubled lanes first, then the busiest."""
    lane_count: int
    parked: dict[str, int]
    """Messages that wait for a deployment that can read them, by reason."""
    dispatcher_seen_at: float | None
    paused: list[str] = []
    """Paused lanes that have had no job of their own, and quotas that are paused as a whole."""
    private_runs: dict[str, int] = {}
    """Unfinished jobs that only their run's owner delivers, by run."""
    interrupted_runs: list[str] = []
    """Those of them whose owner is absent."""
    unknown_targets: dict[str, int] = {}
    """Waiting jobs whose target is no longer defined, by target."""
    stranded_schedules: dict[str, str] = {}
    """Schedules whose target is no longer defined, each with its name."""
    held_lanes: int = 0
    """How many lanes with work are held, whether or not `lanes` lists them."""
    paused_lanes: int = 0
    untaken: bool = False
    """Jobs are due, and the function has long answered no wake-up."""
    spent: Spend = Spend()
    """What the replies to these jobs' calls say was billed."""
    over_budget: dict[str, int] = {}
    """Jobs that wait for a larger budget, by run."""

    @property
    def stalled(self) -> bool:
        return is_stalled(self.dispatcher_seen_at, self.now)


def is_stalled(last_beat_at: float | None, now: float) -> bool:
    return last_beat_at is None or now - last_beat_at > STALLED_AFTER_S
