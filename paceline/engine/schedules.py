"""The dispatcher's duty to schedules."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Final
from weakref import WeakKeyDictionary

from paceline.base.errors import ConfigError
from paceline.base.logs import EventLog
from paceline.config.file import Config
from paceline.store.database import Database
from paceline.store.jobs.insert import BATCH
from paceline.store.schedules import definitions
from paceline.store.schedules.firing import Firer

if TYPE_CHECKING:
    from paceline.pipeline.services import Services

_VOUCH_S: Final = 5.0
_POLL_S: Final = 0.1
"""Nothing announces that a job has ended, so while a run waits for one, the store is asked."""
_POLL_SHARE: Final = 0.05
_LONGEST_SPELL_S: Final = 2.0
"""After this long, the dispatcher's other duties get their turn."""

log = EventLog(__name__)
# A process makes a dispatcher for each cron request, but loads its file once.
_followers: "WeakKeyDictionary[Services, FileFollower]" = WeakKeyDictionary()


class Firings:
    def __init__(self, services: "Services") -> None:
        if services not in _followers:
            _followers[services] = FileFollower(services.db, services.catalog.deployed)
        self._follow_file = _followers[services]
        self._tick = Ticker(services.db, lambda: services.config, early=True)

    def __call__(self, in_contact_s: float) -> float:
        self._follow_file()
        return self._tick()


class FileFollower:
    """Keeps the store's schedules equal to those of the file that this process loaded."""

    def __init__(self, db: Database, deployed: Config) -> None:
        self._db = db
        self._defined = list(deployed.schedules.values())
        self._digest = definitions.file_digest(self._defined)
        self._loaded_at: float | None = None
        self._vouch_at = 0.0
        self._complaint = ""

    def __call__(self) -> None:
        if time.monotonic() < self._vouch_at:
            return
        self._loaded_at = self._loaded_at or self._db.read(lambda tx: tx.now)
        version = self._defined, self._digest, self._loaded_at
        problem: ConfigError | None
        try:
            problem = self._db.write(definitions.follow_file, *version, vouch=True)
        except ConfigError as error:  # The schedules already in the store must go on firing.
            problem = error
        if problem and str(problem) != self._complaint:
            self._complaint = str(problem)
            log.warning("schedules.not_followed", error=self._complaint)
        self._vouch_at = time.monotonic() + _VOUCH_S


class Ticker:
    """Fires what is due and takes in the jobs that have ended."""

    def __init__(self, db: Database, config: Callable[[], Config], early: bool) -> None:
        self._db = db
        self._config = config
        self._early = early
        self._firer: Firer | None = None
        self._poll_at = 0.0

    def __call__(self) -> float:
        """Returns the seconds until it next has work."""
        firer, ends_at = self._current_firer(), time.monotonic() + _LONGEST_SPELL_S
        agenda = self._db.read(firer.agenda)
        if (agenda.wake_at or math.inf) <= agenda.now:
            while self._db.write(firer.fire_due) == BATCH and time.monotonic() < ends_at:
                pass
            return 0.0
        if agenda.watching and time.monotonic() >= self._poll_at and self.settle():
            return 0.0
        poll_in_s = self._poll_at - time.monotonic() if agenda.someone_waits else math.inf
        return min(poll_in_s, (agenda.wake_at or math.inf) - agenda.now)

    def settle(self, timed: bool = True) -> bool:
        """Says whether any job had ended."""
        firer, started = self._current_firer(), time.monotonic()
        names = self._db.read(firer.with_ended_jobs)
        if len(names) < BATCH:  # It looked at every run under way, which is slow with many.
            self._poll_at = started + max(_POLL_S, (time.monotonic() - started) / _POLL_SHARE)
        if names:
            self._db.write(firer.attend, set(names), timed)
        return bool(names)

    def _current_firer(self) -> Firer:
        config = self._config()
        if self._firer is None or self._firer.config is not config:
            self._firer = Firer(config, self._early)
        return self._firer
