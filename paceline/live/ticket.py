"""A call's place in its process's line, and the error for a call that gets no permit."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

from paceline.base.durations import format_duration
from paceline.base.errors import PacelineError
from paceline.calls.python.context import JobContext, Throttled
from paceline.pacing import Cost, Strikes


class NoPermit(Throttled, PacelineError):
    """A live call was not made: it would have waited past `max_wait`, or its lane is stopped."""

    retry_after_s: float

    def __init__(self, lane: str, retry_after_s: float, stopped: str | None = None) -> None:
        self.args = lane, retry_after_s, stopped
        self.lane = lane
        self.retry_after_s = retry_after_s
        self.stopped = stopped
        """Why the lane is held or paused. None if it is only busy."""

    @property
    def cause(self) -> str:
        if self.stopped:
            return f"the lane {self.lane} is stopped: {self.stopped}"
        return f"the lane {self.lane} has no permit within max_wait"

    def __str__(self) -> str:
        wait = format_duration(max(1, round(self.retry_after_s)))
        return self.cause if self.stopped else f"{self.cause}; try again in {wait}"


@dataclass(slots=True, eq=False)
class Ticket:
    """One try at a call. Once in line, only the hub's thread changes it. Times are monotonic."""

    cost: Cost
    since: float
    deadline: float
    job: JobContext | None = None
    """The task that is making the call, if any."""
    previous: "Ticket | None" = None
    """The try before, which was throttled."""
    granted: Future[None] = field(default_factory=Future)
    token: str = ""
    """Its permit. Empty if it was let go while the store was down."""
    turned_away: bool = False
    """The lane has been asked for it, and had no room."""
    strikes: Strikes = field(default_factory=dict)
    next_try_at: float = 0.0
    """After a throttle, when the call may be in line again."""

    @property
    def ready_at(self) -> float:
        return self.previous.next_try_at if self.previous else 0.0

    def resolve(self, error: Exception | None = None) -> None:
        with suppress(InvalidStateError):  # It was cancelled, and its withdrawal is on the way.
            if error:
                self.granted.set_exception(error)
            else:
                self.granted.set_result(None)
