"""A second process for a `send` whose calls are bound by its one core, and not by the API.

It hosts the same engine over the same store, as a second replica of a service would. Its orders
come on standard input, since they may hold secrets: first the run, and later one byte to finish.
The end of that input means that `send` will wait no longer, or has died.

Each process keeps to half of the cores. Otherwise a thread that wakes would take a core from the
other process, only to wait there for its own interpreter's lock.
"""

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Final, NamedTuple

from msgspec.structs import replace

from paceline.base import cores, logs
from paceline.calls.http.action import HttpAction
from paceline.config.file import Config
from paceline.config.settings import Settings
from paceline.engine.in_process import InProcessEngine
from paceline.engine.maintenance import Periodic
from paceline.local import dead_runners
from paceline.store.database import Database
from paceline.store.runs.ownership import get_run

_SHARE: Final = 0.5
_LOOK_EVERY_S: Final = 0.5
_BUSY: Final = 0.8
"""The share of a core above which a process can go little faster."""
_FAST_PER_S: Final = 200
"""A process that is busy with fewer calls is busy with something else, such as recording rows."""
_WORTH_S: Final = 4.0
"""With less work left, a second process would cost about as much to start as it saves."""
_LAST_CALLS_S: Final = 0.2


class Reading(NamedTuple):
    """How far a run had come, and how much CPU time this process had used, at one moment."""

    at: float
    cpu_s: float
    ended: int
    left: int


def is_worth_starting(before: Reading, now: Reading) -> bool:
    elapsed_s = now.at - before.at
    per_s = (now.ended - before.ended) / elapsed_s
    is_busy = now.cpu_s - before.cpu_s > _BUSY * elapsed_s
    return is_busy and per_s > _FAST_PER_S and now.left > _WORTH_S * per_s


def can_share(config: Config, target: str) -> bool:
    """Whether two processes would do what one does, and faster.

    A user's code may count on being in one process, and renewing a token may revoke the other's.
    The jobs of batches are bound by the store, which one process writes at a time.
    """
    plain = all(
        isinstance(action, HttpAction) and (not action.auth or action.auth.user)
        for action in (each.action for each in config.targets.values())
    )
    return plain and target not in config.batch_sizes and len(cores.usable()) > 1


class SecondEngine(Periodic):
    """The first engine's task that starts the process, at most once. Any thread may `stop` it."""

    def __init__(
        self,
        settings: Settings,
        db: Database,
        config: Config,
        run: str,
        keep_to: Callable[[float], None],
    ) -> None:
        """`keep_to` tells the first engine its share of each lane."""
        super().__init__(_LOOK_EVERY_S, self._look)
        self._settings = settings
        self._config = config
        self._db = db
        self._run = run
        self._keep_to = keep_to
        self._cores = cores.usable()
        self._last: Reading | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._changing = threading.Lock()
        self._stopping = False

    @property
    def in_flight(self) -> int:
        """The calls of both engines, once there are two."""
        return self._db.read(get_run, self._run).counts.running if self._process else 0

    def stop(self, wait_s: float, abandon: bool = True) -> bool:
        """As `InProcessEngine.stop`."""
        with self._changing:
            self._stopping = True
        if not (process := self._process):
            return True
        assert process.stdin is not None
        self._order(b".")
        with suppress(subprocess.TimeoutExpired):
            process.wait(min(wait_s, threading.TIMEOUT_MAX))
        ended = process.returncode is not None
        if abandon:
            process.stdin.close()
            process.wait()
        return ended

    def _look(self) -> None:
        if self._process:
            if self._process.returncode is None and self._process.poll() is not None:
                self._keep_to(1.0)
                cores.confine(os.getpid(), self._cores)
                dead_runners.expire(self._settings, self._db, self._config)
            return
        run = self._db.read(get_run, self._run)
        left = run.counts.unfinished + run.total - run.recorded
        ended = run.counts.succeeded + run.counts.dead
        before, self._last = self._last, Reading(time.monotonic(), time.process_time(), ended, left)
        with self._changing:
            if before and not self._stopping and is_worth_starting(before, self._last):
                self._start()

    def _start(self) -> None:
        orders = pickle.dumps((self._settings, replace(self._config, schedules={}), self._run))
        # The process inherits this thread's mask. `send` gets the signals, and passes on orders.
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        with suppress(OSError):  # Then this process goes on alone.
            # -P keeps the user's folder off the import path, where a file could shadow a library.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                bufsize=0,
            )
            self._keep_to(_SHARE)
            cores.confine(os.getpid(), self._cores[::2])
            cores.confine(self._process.pid, self._cores[1::2])
            self._order(orders)

    def _order(self, data: bytes) -> None:
        assert self._process is not None and self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(data)


def _main() -> None:
    orders = sys.stdin.buffer
    settings, config, run = pickle.load(orders)
    logs.configure()
    db = Database(settings.store_url())
    engine = InProcessEngine(db, lambda: config, lambda target: target.group is None, run=run)
    engine.keep_to(_SHARE)
    dead_runners.take_over(settings, db, config, engine.runner_name)
    engine.start()
    orders.read(1)
    while not engine.stop(_LAST_CALLS_S, abandon=False):
        if select.select([orders], [], [], 0)[0] and not orders.read(1):
            break
    engine.stop(0)


if __name__ == "__main__":
    _main()
