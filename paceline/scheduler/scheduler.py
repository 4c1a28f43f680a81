"""A scheduler inside a program of your own. It needs a store and nothing else."""

import atexit
import secrets
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, Self

from msgspec.structs import replace

from paceline.base.errors import ConfigError, NotFound, Unavailable
from paceline.base.forks import reset_in_child
from paceline.base.logs import EventLog
from paceline.base.names import NAME, not_a_name
from paceline.client.schedules import Schedules
from paceline.config.settings import Settings
from paceline.engine.registry import TargetRegistry
from paceline.engine.schedules import FileFollower, Ticker
from paceline.operations.local_backend import LocalBackend
from paceline.scheduler.direct import DirectRunner
from paceline.scheduler.program import Job, Program
from paceline.schedules.when import When
from paceline.store.database import Database
from paceline.store.jobs.pruning import prune
from paceline.store.schedules import definitions, presence

_TICK_S: Final = 1.0
_LEAST_SLEEP_S: Final = 0.002
_REST_PER_PASS: Final = 8
"""Every ended job wakes the loop, whose pass is slow with thousands of targets. So it rests."""
_PRUNE_S: Final = 60.0

log = EventLog(__name__)


class Scheduler:
    """Runs what is added to it, and the schedules of its folder's `paceline.toml`.

    Copies of one program may share a store: each run happens in one of them. Different programs
    on one store need different names.
    """

    def __init__(
        self,
        name: str = "main",
        *,
        folder: str | Path | None = None,
        database_url: str | None = None,
        timezone: str | None = None,
    ) -> None:
        if not NAME.fullmatch(name):
            raise ConfigError(f"name: {not_a_name(name)}")
        settings = Settings.from_env(folder=Path(folder) if folder else None)
        settings = replace(settings, database_url=database_url or settings.database_url)
        self._owner = definitions.PROGRAM + name
        self._file = settings.load_whole_config()
        self._program = Program(name, self._file, timezone or self._file.timezone)
        self._db = Database(settings.store_url())
        self._has_file = settings.config_path.exists()
        self._set_up()
        reset_in_child(self, Scheduler._set_up)
        site = LocalBackend(
            self._db, TargetRegistry(self._file, self._db), lambda: self._woken.set()
        )
        self.schedules = Schedules(site)
        """Lists, pauses, resumes and fires them, and shows their history, once started."""

    def _set_up(self) -> None:
        """Makes this a new copy that has not started. Also runs in every forked child."""
        self._copy = secrets.token_hex(4)
        self._changing, self._one_stop = threading.RLock(), threading.RLock()
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._running: tuple[threading.Thread, DirectRunner, Ticker] | None = None

    def add(
        self,
        job: Job,
        when: When | Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        **settings: Any,
    ) -> str:
        """`job` is a function or a target's name. Returns the schedule's name.

        `settings` are the keys of a `[schedules.NAME]` table. Adding a name again replaces its
        timing and settings.
        """
        with self._changing:
            addition = self._program.read(job, when, name, settings)
            if self._running:
                self._db.write(definitions.put, self._owner, addition.schedule)
            self._program.add(addition)
        self._woken.set()
        return addition.schedule.name

    def remove(self, name: str) -> None:
        with self._changing:
            if name not in self._program.schedules:
                raise NotFound(f"this scheduler has no schedule {name!r}")
            if self._running:
                with suppress(NotFound):  # Another copy of the program was first.
                    self._db.write(definitions.remove, self._owner, name)
            self._program.remove(name)

    def start(self) -> None:
        """Returns at once, and runs in the background until `stop`."""
        with self._changing:
            if self._running:
                return
            self._db.write(definitions.sync, self._owner, list(self._program.schedules.values()))
            self._db.write(presence.announce, self._owner, self._copy)
            runner = DirectRunner(self._db, self._woken.set)
            ticker = Ticker(self._db, lambda: self._program.config, early=False)
            follow_file = FileFollower(self._db, self._file) if self._has_file else None
            if follow_file:
                follow_file()
            loop = threading.Thread(
                target=self._loop, args=(follow_file, ticker, runner), name="scheduler", daemon=True
            )
            self._running = loop, runner, ticker
            self._stopping.clear()
            loop.start()
            atexit.register(self.stop)

    def run(self) -> None:
        """Blocks until Ctrl-C, or until `stop` is called elsewhere."""
        with self, suppress(KeyboardInterrupt):
            self._stopping.wait()

    def stop(self, timeout: float = 30.0) -> bool:
        """Starts nothing more, and says whether the jobs that were running ended in time.

        Any that did not are run again after the next start.
        """
        with self._one_stop:
            with self._changing:
                running, self._running = self._running, None
            atexit.unregister(self.stop)
            self._stopping.set()
            self._woken.set()
            if running is None:
                return True
            loop, runner, ticker = running
            loop.join()
            ended = runner.stop(timeout)
            with suppress(Unavailable):  # The next start takes them in.
                while ticker.settle(timed=False):
                    pass
                self._db.write(presence.withdraw, self._owner, self._copy)
            self._db.close()
            return ended

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _loop(self, follow_file: FileFollower | None, ticker: Ticker, runner: DirectRunner) -> None:
        announce_at, prune_at = time.monotonic() + presence.ANNOUNCE_EVERY_S, 0.0
        while not self._stopping.is_set():
            sleep_s, cpu_before_s = _TICK_S, time.thread_time()
            try:
                if follow_file:
                    follow_file()
                sleep_s = min(sleep_s, ticker())
                runner.serve(self._program.config, self._program.can_run)
                sleep_s = min(sleep_s, runner())
                if time.monotonic() >= announce_at:
                    self._db.write(presence.announce, self._owner, self._copy)
                    announce_at = time.monotonic() + presence.ANNOUNCE_EVERY_S
                if time.monotonic() >= prune_at:
                    self._db.write(presence.forget_killed)
                    more = self._db.write(prune, self._file.keep_finished_s)
                    prune_at = time.monotonic() + (0 if more else _PRUNE_S)
            except Unavailable as error:
                log.warning("store.unavailable", error=str(error))
            except Exception:
                log.bug("scheduler.failed")
            sleep_s = max(_LEAST_SLEEP_S, sleep_s)
            rest_s = min(sleep_s, _REST_PER_PASS * (time.thread_time() - cpu_before_s))
            self._stopping.wait(rest_s)
            self._woken.wait(sleep_s - rest_s)
            self._woken.clear()
