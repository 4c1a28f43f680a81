"""A scheduler inside a program of your own. It needs a store and nothing else."""

import atexit
import secrets
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from paceline.base import django_connections
from paceline.base.errors import ConfigError, NotFound, Unavailable
from paceline.base.forks import reset_in_child
from paceline.base.names import NAME, not_a_name
from paceline.base.timings import DISPATCHER_HEARTBEAT_S
from paceline.client.schedules import Schedules
from paceline.config.settings import Settings
from paceline.engine.in_process import InProcessEngine
from paceline.engine.maintenance import MaintenanceTask, Periodic, pruning
from paceline.engine.registry import TargetRegistry
from paceline.engine.schedules import Ticker, following_file
from paceline.operations.local_backend import LocalBackend
from paceline.scheduler.program import Job, Program
from paceline.schedules.owners import PROGRAM
from paceline.schedules.when import When
from paceline.store.database import Database
from paceline.store.schedules import definitions, presence


class Scheduler:
    """Runs what is added to it, and the schedules of its folder's `paceline.toml`.

    Copies of one program may share a store: each run happens in one of them. Different programs
    on one store need different names.

    Any thread may call any method. Schedules fire on one background thread, and jobs run on others.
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
        self._owner = PROGRAM + name
        self._file = settings.load_whole_config()
        self._program = Program(name, self._file, timezone or self._file.timezone)
        self._db = Database(settings.store_url())
        self._has_file = settings.config_path.exists()
        self._set_up()
        reset_in_child(self, Scheduler._set_up)
        backend = LocalBackend(self._db, TargetRegistry(self._file, self._db), self._wake)
        self.schedules = Schedules(backend)
        """Lists, pauses, resumes and fires them, and shows their history, once started."""

    def _set_up(self) -> None:
        """Makes this a new copy that has not started. Also runs in every forked child."""
        self._copy = secrets.token_hex(4)
        self._changing, self._one_stop = threading.RLock(), threading.RLock()
        self._stopping = threading.Event()
        self._running: tuple[InProcessEngine, Ticker] | None = None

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
        self._wake()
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
            db, program = self._db, self._program
            setup = [Periodic(DISPATCHER_HEARTBEAT_S, self._announce)]
            setup += [following_file(db, self._file)] if self._has_file else []
            for task in setup:  # Once now, so that `schedules` is complete when this returns.
                task()
            ticker = Ticker(db, lambda: program.config, early=False)
            recycle = Periodic(1.0, django_connections.recycle)  # A timing object may query.
            tasks: list[MaintenanceTask] = [*setup, recycle, ticker, pruning(db, self._file)]
            engine = InProcessEngine(db, lambda: program.config, program.can_run, tasks)
            self._running = engine, ticker
            self._stopping.clear()
            engine.start()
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
            if running is None:
                return True
            engine, ticker = running
            ended = engine.stop(timeout)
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

    def _wake(self) -> None:
        if running := self._running:
            running[0].wake()

    def _announce(self) -> None:
        self._db.write(presence.announce, self._owner, self._copy)
        self._db.write(presence.forget_killed)
