"""The engine with which `send` delivers a run when no service is to do it."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Final

from paceline.base.errors import Unavailable
from paceline.config.settings import Settings
from paceline.engine.in_process import InProcessEngine
from paceline.engine.maintenance import MaintenanceTask, pruning
from paceline.files.options import STANDARD_STREAM
from paceline.local import dead_runners
from paceline.local.stack import QUIET_WAIT_S, say_waiting_for_calls
from paceline.sending.destination import check_deliverable
from paceline.sending.options import Options
from paceline.sending.second_engine import SecondEngine, can_share
from paceline.store.database import Database

_STDOUT: Final = 1


class OwnEngine:
    """Only the main thread uses this. The engine's own threads make the calls."""

    def __init__(self, settings: Settings, options: Options, db: Database, target: str) -> None:
        """Raises ConfigError if the target or one of its callbacks cannot run here."""
        self._settings = settings
        self._options = options
        self._db = db
        self._config = settings.load_whole_config()
        self._engine: InProcessEngine | None = None
        self._retired: list[InProcessEngine] = []
        """Those that `resting` stopped. They may still have calls in flight."""
        self._tasks: list[MaintenanceTask] = []
        self._can_share = can_share(self._config, target)
        self._second: SecondEngine | None = None
        self._cleanup = ExitStack()
        check_deliverable(self._config, target)
        # Before any row is recorded, so that an edited one inherits the doubt of a lost call.
        dead_runners.expire(settings, db, self._config)

    def start(self, run: str) -> None:
        settings, db, config = self._settings, self._db, self._config
        # Pruning needs the store's own `keep_finished`, which a deployment or an unread file has.
        unread_file = settings.ignores_file and settings.config_path.exists()
        self._tasks = [] if settings.database_url or unread_file else [pruning(db, config)]
        if self._options.results == STANDARD_STREAM:
            self._divert_standard_output()
        if self._can_share:
            self._second = SecondEngine(settings, db, config, run, self._keep_to)
            self._tasks.append(self._second)
        self._start_engine(run)

    @contextmanager
    def resting(self, run: str) -> Iterator[None]:
        """Starts no call during the block. An engine runs only once, so a new one follows."""
        if self._engine:
            self._retired.append(self._engine)
            self._engine.stop(0, abandon=False)
            self._engine = None
        try:
            yield
        except Unavailable:  # The `send` waits for the store, and goes on.
            self._start_engine(run)
            raise
        self._start_engine(run)

    def _start_engine(self, run: str) -> None:
        db, config, tasks = self._db, self._config, self._tasks
        self._engine = InProcessEngine(db, lambda: config, lambda t: t.group is None, tasks, run)
        dead_runners.take_over(self._settings, db, config, self._engine.runner_name)
        self._engine.start()

    def wake(self) -> None:
        if self._engine:
            self._engine.wake()

    def stop(self) -> None:
        """Waits for the calls in flight, since one that is cut off has to be made again.

        Ctrl-C ends the wait, and puts their jobs back in line.
        """
        engines = [each for each in (self._engine, self._second, *self._retired) if each]
        self._engine = self._second = None
        with self._cleanup:
            for engine in engines:
                self._cleanup.callback(engine.stop, 0)
                engine.stop(0, abandon=False)
            if not all(engine.stop(QUIET_WAIT_S, abandon=False) for engine in engines):
                say_waiting_for_calls(max(engine.in_flight for engine in engines))
                for engine in engines:
                    engine.stop(math.inf, abandon=False)

    def _keep_to(self, share: float) -> None:
        if engine := self._engine:
            engine.keep_to(share)

    def _divert_standard_output(self) -> None:
        """Until `stop`, what tasks print goes to standard error, and so not among the results."""
        saved = os.dup(_STDOUT)
        os.dup2(sys.stderr.fileno(), _STDOUT)
        self._cleanup.callback(os.close, saved)
        self._cleanup.callback(os.dup2, saved, _STDOUT)
        self._cleanup.callback(sys.stdout.flush)
