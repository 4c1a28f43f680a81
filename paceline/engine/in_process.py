"""Hosts the engine in this process, with no broker: for `serve`, `send` and a Scheduler."""

import threading
from collections.abc import Callable, Sequence
from typing import Final

from paceline.config.file import Config
from paceline.config.targets import Target
from paceline.engine.long_holds import LongHolds
from paceline.engine.maintenance import DueJobs, MaintenanceLoop, MaintenanceTask
from paceline.engine.runner import Runner
from paceline.engine.store_source import StoreSource
from paceline.engine.waiting_workers import WaitingWorkers
from paceline.jobs.claims import Report
from paceline.replies import Outcome
from paceline.store.database import Database
from paceline.store.jobs.dispatch import DueLane, put_back
from paceline.store.scope import Scope

_LOOP_CPU_SHARE: Final = 0.1
"""Every job that ends wakes the loop, whose pass is slow with thousands of targets."""
_SERVICE_CPU_SHARE: Final = 0.25
"""A job that arrives while the loop rests has to wait, so a service rests less."""


class InProcessEngine:
    """A maintenance loop that hands due lanes straight to a runner. It can be started once.

    The loop has a thread of its own, and only it changes what is served. It starts another thread
    for each wake-up, which runs the lanes or leaves them to the thread that already does. Any
    thread may call `wake` and `stop`. All are daemon threads, so a hung call cannot hold up exit.
    """

    def __init__(
        self,
        db: Database,
        config: Callable[[], Config],
        can_run: Callable[[Target], bool],
        tasks: Sequence[MaintenanceTask] = (),
        run: str | None = None,
        workers: WaitingWorkers | None = None,
    ) -> None:
        """Runs the jobs of the targets that pass `can_run`, or with a `run` only that run's.

        `config` must return the same object for as long as nothing changes. `tasks` come first in
        each pass, so the jobs that they create start in the same pass.

        With `workers` it is a service: it hands them the other targets' lanes. A service watches
        the store for what other processes commit, and so does any engine that may get staged jobs.
        """
        self._db = db
        self._workers = workers
        self._config = config
        self._can_run = can_run
        self._run = run
        self._outcomes_matter = True
        self._served = Config(), Scope(frozenset())
        due_jobs = DueJobs(db, self._serving, self._hand_out, reachable=self._reachable)
        cpu_share = _SERVICE_CPU_SHARE if workers else _LOOP_CPU_SHARE
        watch = workers is not None or not (db.is_sqlite or run)
        tasks = [*tasks, LongHolds(db, self._serving), due_jobs]
        self._loop = MaintenanceLoop("maintenance", db, tasks, cpu_share, watch)
        self._thread = threading.Thread(target=self._loop.run, name="maintenance", daemon=True)
        self._source = StoreSource(db, *self._served, on_reported=self._on_reported)
        self._runner = Runner({}, self._source, self._on_hand_back)

    @property
    def runner_name(self) -> str:
        return self._runner.name

    @property
    def in_flight(self) -> int:
        return self._runner.in_flight

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Has the loop look at the store now, since work may have become due."""
        self._loop.wake()

    def keep_to(self, share: float) -> None:
        """Uses only this share of the calls that each lane allows at once, from its next claim."""
        self._runner.share = share

    def drain(self, wait_s: float) -> None:
        """Starts no more calls, and waits for those in flight. The loop goes on until `stop`."""
        self._runner.stop(wait_s, abandon=False)

    def stop(self, wait_s: float, abandon: bool = True) -> bool:
        """Starts no more calls, and says whether those in flight ended within `wait_s`.

        With `abandon`, the jobs of any others go back in line. Without, call this again.
        """
        self._loop.stop()
        ended = self._runner.stop(wait_s, abandon)
        if (ended or abandon) and self._thread.is_alive():
            self._thread.join()
        return ended

    def _serving(self) -> tuple[Config, Scope]:
        if (config := self._config()) is not self._served[0]:
            targets = {name: t for name, t in config.targets.items() if self._can_run(t)}
            self._runner.targets = targets
            self._source.serving = config, Scope(frozenset(targets), self._run)
            maintained = config.targets if self._workers else targets
            self._served = config, Scope(frozenset(maintained), self._run)
            # A job's end can end a fetch or a schedule's run, or call for a callback.
            has_callbacks = any(t.on_success or t.on_failure or t.pages for t in targets.values())
            self._outcomes_matter = has_callbacks or not self._run
        return self._served

    @property
    def _own_targets(self) -> frozenset[str]:
        return frozenset() if self._runner.stopping else self._source.serving[1].targets

    def _reachable(self) -> Scope | None:
        """Leaves a group's lanes to the replicas at which its workers are waiting."""
        if self._workers is None:
            return None
        return Scope(self._own_targets | self._workers.tasks)

    def _hand_out(self, due: list[DueLane]) -> None:
        own = self._own_targets
        if lanes := [one.lane for one in due if one.target in own]:
            threading.Thread(target=self._runner.run_lanes, args=(lanes,), daemon=True).start()
        others = [one for one in due if one.target not in own]
        if self._workers and (untaken := self._workers.hand_out(others)):
            self._db.write(put_back, untaken)

    def _on_hand_back(self, by_lane: dict[str, list[Report]]) -> None:
        """A lane or a job may be due again. Successes come here only if saving them is slow."""
        for reports in by_lane.values():
            if {report.result.reply.outcome for report in reports} != {Outcome.SUCCESS}:
                self.wake()

    def _on_reported(self) -> None:
        if self._outcomes_matter:
            self.wake()
