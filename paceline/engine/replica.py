"""The engine as one process of `paceline serve` runs it. Any number may share a store."""

import threading
import time
from contextlib import suppress
from importlib.metadata import version

from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.base.timings import DISPATCHER_HEARTBEAT_S
from paceline.engine.alerts import AlertMonitor
from paceline.engine.in_process import InProcessEngine
from paceline.engine.maintenance import (
    MaintenanceLoop,
    MaintenanceTask,
    Periodic,
    pruning,
    reading_messages,
)
from paceline.engine.registry import TargetRegistry
from paceline.engine.schedules import Ticker, following_file
from paceline.engine.waiting_workers import WaitingWorkers
from paceline.store.database import Database
from paceline.store.jobs import staged
from paceline.store.jobs.dispatch import beat
from paceline.store.jobs.restore import mark_uncertain
from paceline.store.workers import replicas
from paceline.store.workers.replicas import Replica, ReplicaState

log = EventLog(__name__)


class ReplicaEngine:
    """Runs every target that has no group, wakes workers for the rest, and fires schedules.

    A loop on a thread of its own keeps the replica listed, also while it is paused or draining.
    """

    def __init__(self, db: Database, registry: TargetRegistry, paused: bool = False) -> None:
        self._db = db
        self._registry = registry
        self.state = ReplicaState.PAUSED if paused else ReplicaState.SERVING
        self.workers = WaitingWorkers()
        self._ticker = Ticker(db, lambda: registry.config, early=False)
        tasks: list[MaintenanceTask] = [
            following_file(db, registry.deployed),
            self._ticker,
            AlertMonitor(db, registry),
            Periodic(DISPATCHER_HEARTBEAT_S, lambda: db.write(beat)),
            pruning(db, registry.deployed),
            reading_messages(db),
        ]
        self._engine = InProcessEngine(
            db, lambda: registry.config, lambda t: t.group is None, tasks, workers=self.workers
        )
        self.name = self._engine.runner_name
        self.wake = self._engine.wake
        self._version = version("paceline")
        self._started_at = self._announce_at = 0.0
        self._announced: ReplicaState | None = None
        self._presence = MaintenanceLoop("presence", db, [self._announce], watch=False)
        self._announcer = threading.Thread(target=self._presence.run, name="presence", daemon=True)

    @property
    def in_flight(self) -> int:
        return self._engine.in_flight

    @property
    def is_alive(self) -> bool:
        """False only if a restart would help. An outage of the store does not count."""
        return self.state is not ReplicaState.SERVING or self._engine.is_alive

    @property
    def unready_because(self) -> str | None:
        """Why requests should go to another replica, if they should."""
        if self.state is ReplicaState.DRAINING:
            return "draining"
        return None if self._presence.store_is_up.is_set() else "the store is unavailable"

    def start(self) -> None:
        """Raises if it is paused and the store is down, since it cannot mark the jobs then."""
        if self.state is ReplicaState.PAUSED:
            self._mark_restored()
        else:
            self._engine.start()
        self._announcer.start()

    def drain(self, wait_s: float) -> None:
        """Starts no more calls, and waits for those in flight. Until then it wakes workers."""
        self.state = ReplicaState.DRAINING
        self._presence.wake()
        self._engine.drain(wait_s)
        self.workers.close()

    def stop(self) -> None:
        """Puts back in line the jobs whose calls are still in flight, and leaves the list."""
        self._engine.stop(0)
        self._presence.stop()
        self._announcer.join()
        if self._presence.store_is_up.is_set():
            with suppress(Unavailable):  # Then it is forgotten once it has been silent.
                self._db.write(replicas.withdraw, self.name)

    def _mark_restored(self) -> None:
        """The runs that schedules have missed since the back-up may be repeats too."""
        staged.take_all(self._db)
        while self._ticker() <= 0:
            pass
        after, uncertain, held = 0, 0, 0
        while (done := self._db.write(mark_uncertain, self._registry.config, after)).last_seq:
            after, uncertain, held = done.last_seq, uncertain + done.uncertain, held + done.held
        log.warning("restore.marked", uncertain=uncertain, held=held)

    def _announce(self, _: object) -> float:
        now, state = self._db.read(lambda tx: tx.now), self.state  # Also tests the store.
        if state is self._announced and time.monotonic() < self._announce_at:
            return DISPATCHER_HEARTBEAT_S
        self._started_at = self._started_at or now
        replica = Replica(
            name=self.name,
            state=state,
            version=self._version,
            in_flight=self.in_flight,
            started_at=self._started_at,
            seen_at=now,
        )
        self._db.write(replicas.announce, replica)
        self._announced, self._announce_at = state, time.monotonic() + DISPATCHER_HEARTBEAT_S
        return DISPATCHER_HEARTBEAT_S
