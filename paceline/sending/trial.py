"""The first jobs of each `send` are a trial: if all fail for one cause, so would the rest."""

import math
from collections.abc import Callable, Sequence
from typing import Final

from paceline.jobs.records import Counts
from paceline.jobs.runs import Failure

SIZE: Final = 20
_PATIENCE_S: Final = 3.0


class Trial:
    """Until it is over, only SIZE jobs are put in line, since a fast API outruns any watcher."""

    def __init__(self, before: Counts, over: bool) -> None:
        self.over = over
        self._succeeded_before = before.succeeded
        self._dead = before.dead
        self._failed = 0
        self._news_at = math.inf

    def begin(self, now: float) -> None:
        """Starts the trial's clock, once something is delivering the jobs."""
        self._news_at = now

    def room(self, counts: Counts, now: float) -> int | None:
        """How many more jobs may be put in line. None is any number."""
        # A slow or limited API can be stopped in time anyway.
        if self.over or now > self._news_at + _PATIENCE_S:
            return None
        return max(0, SIZE - self._failed - counts.unfinished)

    def judge(
        self, counts: Counts, now: float, failures: Callable[[], Sequence[Failure]]
    ) -> Failure | None:
        """Returns the jobs' one failure if the run should stop. `failures` are this `send`'s."""
        self.over |= counts.succeeded > self._succeeded_before
        if self.over or counts.dead == self._dead:
            return None
        self._dead, self._news_at = counts.dead, now
        found = failures()
        self._failed = sum(failure.count for failure in found)
        self.over = len(found) > 1 or self._failed >= SIZE
        return found[0] if self.over and len(found) == 1 else None
