"""What one cron request runs: the maintenance loop, and pulling Pub/Sub's messages to the store."""

import threading
import time
from functools import lru_cache
from typing import Final

from msgspec import Struct

from paceline.base.errors import Unavailable
from paceline.base.timings import DISPATCHER_HEARTBEAT_S, MAINTENANCE_EVERY_S, WAKE_UP_LEAD_S
from paceline.broker import topology
from paceline.broker.messages import Message
from paceline.broker.pubsub import MAX_PULL, is_heavy
from paceline.engine.alerts import AlertMonitor
from paceline.engine.long_holds import LongHolds
from paceline.engine.maintenance import (
    RETRY_S,
    DueJobs,
    MaintenanceLoop,
    Periodic,
    pruning,
    reading_messages,
)
from paceline.engine.schedules import Ticker, following_file
from paceline.pipeline import probe
from paceline.pipeline.ingest import Ingest
from paceline.pipeline.services import Services
from paceline.pipeline.wake_ups import WakeUpPublisher
from paceline.store.jobs.dispatch import beat

LOOP_S: Final = 70.0
"""A request starts every minute, so each overlaps the next and no second goes uncovered."""
_PULL_S: Final = 15.0
_GATHER_S: Final = 0.02
_LONGEST_GATHER_S: Final = 0.1


class DispatchSummary(Struct):
    messages: int
    failures: int
    last_failure: str | None


@lru_cache(maxsize=1)
def _lasting_tasks(services: Services) -> tuple[Periodic, DueJobs]:
    """Shared by a process's cron requests, since they act on when its configuration was loaded."""
    publish = WakeUpPublisher(services).publish
    due_jobs = DueJobs(services.db, services.serving, publish, WAKE_UP_LEAD_S)
    return following_file(services.db, services.registry.deployed), due_jobs


class Dispatcher:
    """Hosts the maintenance loop across Pub/Sub. Any number of dispatchers may overlap.

    The request's thread runs the loop, and a thread for each subscription pulls. A message is
    acknowledged only after the store has what it carries.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._ingest = Ingest(services)
        self._messages = 0
        self._ends_at = 0.0
        db, (follow_file, due_jobs) = services.db, _lasting_tasks(services)
        tasks = (
            follow_file,
            Ticker(db, lambda: services.config, early=True),
            LongHolds(db, services.serving),
            due_jobs,  # After the schedules, so that their jobs start in the same pass.
            AlertMonitor(db, services.registry),
            Periodic(DISPATCHER_HEARTBEAT_S, lambda: db.write(beat)),
            Periodic(DISPATCHER_HEARTBEAT_S, self._ingest.unpark),
            pruning(db, services.registry.deployed),
            reading_messages(db),
        )
        self._loop = MaintenanceLoop("dispatcher", db, tasks)

    def run(self, seconds: float = LOOP_S) -> DispatchSummary:
        """Carries on through failures, so that it recovers at once, and counts them."""
        self._ends_at = time.monotonic() + seconds
        pullers = [
            threading.Thread(target=self._pull, args=(name,), name=name, daemon=True)
            for name in (topology.TASK_QUEUE, topology.DEAD_LETTERS)
        ]
        for puller in pullers:
            puller.start()
        self._loop.run(until=self._ends_at)
        for puller in pullers:
            puller.join(_PULL_S)
        return DispatchSummary(self._messages, self._loop.failures, self._loop.last_failure)

    def stop(self) -> None:
        self._ends_at = 0.0
        self._loop.stop()

    @property
    def _left_s(self) -> float:
        return self._ends_at - time.monotonic()

    def _pull(self, subscription: str) -> None:
        pause_s = _GATHER_S
        while self._left_s > _GATHER_S:
            # While the store is down, messages are safest where they are.
            if not self._loop.store_is_up.wait(min(MAINTENANCE_EVERY_S, self._left_s)):
                continue
            try:
                broker = self._services.broker
                asked_at = time.monotonic()
                pulled = broker.pull(subscription, min(_PULL_S, max(0.1, self._left_s)))
                waited_s = time.monotonic() - asked_at
                if pulled:
                    ack_ids = [ack_id for ack_id, _ in pulled]
                    if not self._record([message for _, message in pulled]):
                        # Left to their ack deadline, outcomes would come after their leases end.
                        broker.nack(subscription, ack_ids)
                        return
                    self._loop.wake()
                    broker.ack(subscription, ack_ids)
                    self._messages += len(pulled)
                    probe.pass_on(self._services, (m for _, m in pulled), [topology.TASK_QUEUE])
                # While messages keep coming, a growing pause makes for fewer and fuller batches.
                busy = pulled and waited_s < _GATHER_S
                pause_s = min(2 * pause_s, _LONGEST_GATHER_S) if busy else _GATHER_S
                if len(pulled) < MAX_PULL and not is_heavy(message for _, message in pulled):
                    time.sleep(pause_s)
            except Exception as error:
                self._loop.note_failure(error)
                time.sleep(RETRY_S)

    def _record(self, pulled: list[Message]) -> bool:
        """Keeps trying, since outcomes in these messages should be in before leases expire."""
        while True:
            try:
                self._ingest.take(pulled)
            except Unavailable as error:
                self._loop.note_failure(error)
                if self._left_s < RETRY_S:
                    return False
                time.sleep(RETRY_S)
            else:
                return True
