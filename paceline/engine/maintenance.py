"""The maintenance loop, which keeps jobs moving wherever the engine runs.

A host gives the loop a list of tasks. Every host has `DueJobs`, whose `notify` either publishes
wake-ups to Pub/Sub or runs the lanes in this process.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from random import Random
from typing import Final

from paceline.base.chunking import BATCH
from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.base.timings import EXPIRY_GRACE_S, LONGEST_GAP_S, MAINTENANCE_EVERY_S
from paceline.config.file import Config
from paceline.engine.quota_moves import QuotaMoves
from paceline.jobs.records import JobFilter
from paceline.jobs.state import State
from paceline.store.database import Database
from paceline.store.jobs import causes, dispatch, leases, staged
from paceline.store.jobs.callbacks import create_callbacks
from paceline.store.jobs.dispatch import DueLane, DueLanes
from paceline.store.jobs.pruning import prune
from paceline.store.jobs.watch import StoreWatch
from paceline.store.scope import Scope

RETRY_S: Final = 0.5
_LEAST_SLEEP_S: Final = 0.002
_MORE_TO_DO_S: Final = 0.1
_PRUNE_SOONEST_S, _PRUNE_LATEST_S = 5.0, 60.0
_MESSAGES_EVERY_S: Final = 5.0
_MESSAGES_AT_ONCE: Final = 200
_WATCH_EVERY_S: Final = 0.03
_WATCH_TIME_SHARE: Final = 0.1
"""Thousands of lanes that are due, and have nobody to run them, make each look slow."""

log = EventLog(__name__)
_due_lanes_for = lru_cache(maxsize=32)(DueLanes)


class StoreUptime:
    """Measures for how long the loop has watched the store without a break.

    Whatever kept the loop away (a hung store, Ctrl-Z, a laptop's sleep, a stepped clock) may have
    kept runners from renewing too. Sleep and steps show only on the wall clock.
    """

    def __init__(self) -> None:
        self._since: float | None = None
        self._last = (0.0, 0.0)

    def seconds(self) -> float:
        monotonic, wall = time.monotonic(), time.time()
        gap_s = max(monotonic - self._last[0], wall - self._last[1])
        self._last = monotonic, wall
        if self._since is None or gap_s > LONGEST_GAP_S:
            self._since = monotonic
        return monotonic - self._since

    def reset(self) -> None:
        self._since = None


MaintenanceTask = Callable[[StoreUptime], float]
"""Returns the seconds until it next has something to do. It may be called sooner.

A task that takes silence as a sign of death must first check the uptime.
"""


class MaintenanceLoop:
    """Calls its tasks in order, again and again, and carries on through their failures.

    The tasks run on the one thread that calls `run`. Any thread may call the other methods. Any
    number of loops may share a store, since each change that a task makes is one transaction.
    """

    def __init__(
        self,
        name: str,
        db: Database,
        tasks: Sequence[MaintenanceTask],
        cpu_share: float = 1.0,
        watch: bool = True,
    ) -> None:
        """However often it is woken, the loop rests enough to use only `cpu_share` of a core.

        With `watch`, work that another process commits wakes it too.
        """
        self._watch = StoreWatch(db) if watch else None
        self._name = name
        self._db = db
        self._tasks = tasks
        self._rest_per_cpu_s = 1 / cpu_share - 1
        self._uptime = StoreUptime()
        self._woken, self._stopped = threading.Event(), threading.Event()
        self.store_is_up = threading.Event()
        self.failures = 0
        self.last_failure: str | None = None

    def run(self, until: float = math.inf) -> None:
        """Returns at the monotonic time `until`, or after `stop`."""
        while not self._stopped.is_set() and time.monotonic() < until:
            cpu_before_s = time.thread_time()
            sleep_s = min(self._run_tasks(), until - time.monotonic())
            rest_s = min(sleep_s, self._rest_per_cpu_s * (time.thread_time() - cpu_before_s))
            self._stopped.wait(rest_s)
            self._sleep(until=time.monotonic() + sleep_s - rest_s)
            self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()

    def note_failure(self, error: Exception) -> None:
        """Counts the error that is being handled, and logs it unless it repeats the last one."""
        expected = isinstance(error, Unavailable)
        description = str(error) if expected else type(error).__name__
        if description != self.last_failure:
            (log.warning if expected else log.bug)(f"{self._name}.failed", error=description)
        self.failures += 1
        self.last_failure = description

    def _sleep(self, until: float) -> None:
        """Returns sooner if the loop is woken, or if the store has new work."""
        gap_s = _WATCH_EVERY_S
        with suppress(Unavailable):  # The next pass reports it.
            while self._watch and self.store_is_up.is_set() and time.monotonic() + gap_s < until:
                if self._woken.wait(gap_s):
                    return
                asked_at = time.monotonic()
                if self._watch.has_news():
                    return
                took_s = time.monotonic() - asked_at
                gap_s = max(_WATCH_EVERY_S, min(took_s / _WATCH_TIME_SHARE, 2 * gap_s))
        self._woken.wait(until - time.monotonic())

    def _run_tasks(self) -> float:
        """Returns the seconds until the next pass."""
        sleep_s, failed = MAINTENANCE_EVERY_S, False
        for task in self._tasks:
            self._uptime.seconds()  # So a slow pass is not mistaken for a gap.
            try:
                sleep_s = min(sleep_s, task(self._uptime))
            except Exception as error:
                self.note_failure(error)
                failed = True
        if failed and not self._store_answers():
            self.store_is_up.clear()
            self._uptime.reset()
        else:
            self.store_is_up.set()
        return RETRY_S if failed else max(_LEAST_SLEEP_S, sleep_s)

    def _store_answers(self) -> bool:
        try:
            self._db.write(dispatch.beat, "probe")  # On a full disk, only a real write fails.
        except Exception:
            return False
        return True


class DueJobs:
    """The task that wakes due lanes, expires leases and deadlines, and records jobs that are owed.

    Those are callbacks, and the jobs that applications have staged in their own transactions.
    Before it wakes a lane, it moves the jobs of any target whose quota has changed.
    """

    def __init__(
        self,
        db: Database,
        serving: Callable[[], tuple[Config, Scope]],
        notify: Callable[[list[DueLane]], None],
        lead_s: float = 0.0,
        reachable: Callable[[], Scope | None] = lambda: None,
    ) -> None:
        """Each lane in the scope goes to `notify`, `lead_s` before it is due.

        Where `reachable` gives a part of the scope, the other lanes are left to other loops.
        """
        self._reachable = reachable
        self._db = db
        self._serving = serving
        self._notify = notify
        self._lead_s = lead_s
        self._rng = Random()
        self._moves = QuotaMoves(db)
        self._last_config: Config | None = None

    def __call__(self, uptime: StoreUptime) -> float:
        config, scope = self._serving()
        db, statements = self._db, _due_lanes_for(scope, self._reachable())
        if config is not self._last_config:
            db.write(statements.reconsider)
            self._last_config = config
        due = db.read(statements.next_due)
        horizon = due.now + self._lead_s
        wake_in_s = (due.wake_up_at or math.inf) - horizon
        if changed := self._moves.look(config, scope, due.now):
            return 0.0
        # If a crash undoes a release, its lanes are only woken twice.
        if wake_in_s <= 0 and (lanes := db.write_unsynced(statements.release, horizon)):
            changed += self._moves.look(config, scope, due.now, lanes)
            self._notify(lanes)
            if len(lanes) < BATCH:  # A lane that keeps getting jobs is due again at once.
                wake_in_s = self._lead_s / 3
        if (due.lease_ends_at or math.inf) < due.now and uptime.seconds() > EXPIRY_GRACE_S:
            changed += (expired := db.write(leases.expire_leases, config, self._rng))
            if expired:
                log.warning("leases.lapsed", count=expired)
        if (due.deadline_at or math.inf) < due.now:
            changed += db.write(dispatch.expire_overdue)
        if due.callback_owed:
            changed += db.write(create_callbacks, config, scope)
        if due.any_staged:
            changed += db.write(staged.take)
        return 0.0 if changed else wake_in_s


class Periodic:
    """A task that calls `work` at once and then every `every_s`, or sooner if it returns true.

    It may be a second late, since a pass of its own would have every other task ask the store.
    """

    def __init__(self, every_s: float, work: Callable[[], object]) -> None:
        self._every_s = every_s
        self._work = work
        self._next_at = 0.0
        self._has_more = False

    def __call__(self, uptime: StoreUptime | None = None) -> float:
        if time.monotonic() >= self._next_at:
            self._has_more = bool(self._work())
            self._next_at = time.monotonic() + (_MORE_TO_DO_S if self._has_more else self._every_s)
        return self._next_at - time.monotonic() if self._has_more else math.inf


def reading_messages(db: Database) -> MaintenanceTask:
    """The task that reads dead jobs' messages ahead of time, so that grouping them is quick."""
    dead, most = JobFilter(state=State.DEAD), _MESSAGES_AT_ONCE
    return Periodic(_MESSAGES_EVERY_S, lambda: causes.keep_messages(db, dead, most) == most)


def pruning(db: Database, config: Config) -> MaintenanceTask:
    """The task that empties the jobs that ended more than `keep_finished` ago."""
    every_s = min(max(_PRUNE_SOONEST_S, config.keep_finished_s / 100), _PRUNE_LATEST_S)
    return Periodic(every_s, lambda: db.write(prune, config.keep_finished_s))
