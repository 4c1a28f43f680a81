"""The maintenance tasks for schedules."""

import math
import time
from collections.abc import Callable
from typing import Final

from paceline.base.chunking import BATCH
from paceline.base.errors import ConfigError
from paceline.base.logs import EventLog
from paceline.base.timings import DISPATCHER_HEARTBEAT_S
from paceline.config.file import Config
from paceline.engine.maintenance import Periodic, StoreUptime
from paceline.store.database import Database
from paceline.store.schedules import definitions
from paceline.store.schedules.firing import Firer

_POLL_S: Final = 0.1
"""Nothing announces that a job has ended, so while a run waits for one, the store is asked."""
_POLL_SHARE: Final = 0.05
"""The most of its time that the loop spends asking."""
_LONGEST_FIRING_S: Final = 2.0
"""After this long, the other maintenance tasks get to run."""

log = EventLog(__name__)


def following_file(db: Database, deployed: Config) -> Periodic:
    """The task that keeps the store's schedules equal to those of the file that was loaded."""
    defined = list(deployed.schedules.values())
    digest = definitions.file_digest(defined)
    loaded_at, logged = 0.0, ""

    def follow() -> None:
        nonlocal loaded_at, logged
        loaded_at = loaded_at or db.read(lambda tx: tx.now)
        problem: ConfigError | None
        try:
            problem = db.write(definitions.follow_file, defined, digest, loaded_at, vouch=True)
        except ConfigError as error:  # The schedules already in the store must go on firing.
            problem = error
        if problem and str(problem) != logged:
            logged = str(problem)
            log.warning("schedules.not_followed", error=logged)

    return Periodic(DISPATCHER_HEARTBEAT_S, follow)


class Ticker:
    """The task that fires due schedules, and records the outcomes of their jobs."""

    def __init__(self, db: Database, config: Callable[[], Config], early: bool) -> None:
        self._db = db
        self._config = config
        self._early = early
        self._firer: Firer | None = None
        self._poll_at = 0.0

    def __call__(self, uptime: StoreUptime | None = None) -> float:
        firer, ends_at = self._current_firer(), time.monotonic() + _LONGEST_FIRING_S
        next_due = self._db.read(firer.next_due)
        if (next_due.wake_at or math.inf) <= next_due.now:
            while self._db.write(firer.fire_due) == BATCH and time.monotonic() < ends_at:
                pass
            return 0.0
        if next_due.watching and time.monotonic() >= self._poll_at and self.settle():
            return 0.0
        poll_in_s = self._poll_at - time.monotonic() if next_due.someone_waits else math.inf
        return min(poll_in_s, (next_due.wake_at or math.inf) - next_due.now)

    def settle(self, timed: bool = True) -> bool:
        """Records the outcomes of the schedules' jobs, and says whether any had ended."""
        firer, started = self._current_firer(), time.monotonic()
        names = self._db.read(firer.with_ended_jobs)
        if len(names) < BATCH:  # It looked at every run under way, which is slow with many.
            self._poll_at = started + max(_POLL_S, (time.monotonic() - started) / _POLL_SHARE)
        if names:
            self._db.write(firer.advance, set(names), timed)
        return bool(names)

    def _current_firer(self) -> Firer:
        config = self._config()
        if self._firer is None or self._firer.rules is not config:
            self._firer = Firer(config, self._early)
        return self._firer
