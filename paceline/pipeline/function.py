"""What the function does with a message from the jobs topic, or a wake-up."""

import threading
import time
from typing import Final

from paceline.base import timings
from paceline.base.errors import Unavailable
from paceline.base.group_commit import GroupCommit
from paceline.base.logs import EventLog
from paceline.broker import messages, topology
from paceline.broker.messages import Envelope, Message
from paceline.engine.runner import Runner
from paceline.engine.store_source import StoreSource
from paceline.jobs.claims import Report
from paceline.jobs.submission import NewJob
from paceline.pipeline import probe
from paceline.pipeline.burst_watch import BurstWatch
from paceline.pipeline.services import Services
from paceline.store import health
from paceline.store.jobs.admission import admit
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction
from paceline.store.workers.groups import due_lanes

_WIND_DOWN_S: Final = 30
_STILL_BUSY_S: Final = 0.1
"""A lane that was found busy counts as busy for this long, so a burst spares the store."""
_SHARED_BELOW_BYTES: Final = 8_000
_MOST_SHARED: Final = 50
"""Attributes included, so many messages of that size fit in one publish."""

log = EventLog(__name__)


class Function:
    """Hosts a runner across Pub/Sub.

    Each pushed message is handled on a thread of its own. One of them runs the lanes, and the
    others add theirs and return. `_busy` and the wake-up times are hints, so they need no lock.
    """

    def __init__(self, services: Services) -> None:
        self.services = services
        self._config = services.registry.deployed
        targets = {name: t for name, t in self._config.targets.items() if t.group is None}
        self._scope = Scope(frozenset(targets))
        source = StoreSource(services.db, self._config, self._scope, self._answer_wake_ups)
        self.runner = Runner(targets, source, self._hand_back)
        longest_s = max((target.action.timeout for target in targets.values()), default=0)
        self._claim_for_s = timings.FUNCTION_TIMEOUT_S - _WIND_DOWN_S - longest_s
        self._publish_together = GroupCommit(self._publish, _MOST_SHARED)
        self._admitting = threading.Semaphore(2)
        self._busy: tuple[float, set[str]] = (0.0, set())
        self._woken_at = self._answered_at = 0.0
        self._watch = BurstWatch(
            self._due_lanes, self._run_lanes, lambda: self.runner.stopping, self._claim_for_s
        )

    def handle(self, message: Message) -> None:
        """Returning acknowledges the message, so by then its jobs are recorded or republished."""
        probe.pass_on(self.services, [message], topology.PUSHED)
        contents = messages.read(message, self._config)
        lanes = list(contents.wake_ups)
        if lanes:
            self._woken_at = time.monotonic()
        if contents.jobs and not contents.needs and self._admit(contents.jobs):
            lanes += [job.lane for job in contents.jobs]
        elif contents.jobs or contents.needs:
            self._republish(message.stamped())
        watched = self.services.settings.on_gcp and self._watch.keep_if_needed(message, lanes)
        if lanes and not watched:
            self._run_lanes(lanes)

    def _run_lanes(self, lanes: list[str], used_s: float = 0.0) -> None:
        left_s = timings.FUNCTION_TIMEOUT_S - 5 - used_s
        self.runner.run_lanes(lanes, self._claim_for_s - used_s, left_s)

    def _due_lanes(self) -> list[str]:
        try:
            return self.services.db.read(due_lanes, self._scope.targets)
        except Unavailable:
            return []

    def _admit(self, batch: list[NewJob]) -> bool:
        """Records jobs that can start at once, and says whether it did. Others are republished."""
        first = batch[0]
        ours = first.submission.target in self._scope.targets and not first.refusal
        if not ours or (first.submission.run_at or 0) > time.time():
            return False
        if self._busy[0] > time.monotonic() and first.lane in self._busy[1]:
            return False
        # When jobs come faster than they can be recorded singly, the task queue batches them.
        if self._admitting.acquire(blocking=False):
            try:
                if self.services.db.write(admit, batch, self._config):
                    return True
            except Unavailable as error:
                log.warning("store.unavailable", lane=first.lane, error=str(error))
            except Exception:  # Raising would stall the subscription. The dispatcher can cope.
                log.bug("admission.failed", lane=first.lane)
            finally:
                self._admitting.release()
        if self._busy[0] <= time.monotonic():
            self._busy = (time.monotonic() + _STILL_BUSY_S, set())
        self._busy[1].add(first.lane)
        return False

    def _republish(self, message: Message) -> None:
        if len(message.data) < _SHARED_BELOW_BYTES:
            self._publish_together(message)
        else:
            self._publish([message])

    def _publish(self, some: list[Message]) -> list[str]:
        return self.services.broker.publish(topology.TASK_QUEUE, *some)

    def _answer_wake_ups(self, tx: Transaction) -> None:
        if self._woken_at != self._answered_at:  # Only the first claim after a wake-up pays.
            self._answered_at = self._woken_at
            health.answer_wake_ups(tx)

    def _hand_back(self, reports: dict[str, list[Report]]) -> None:
        self.services.broker.send(topology.TASK_QUEUE, Envelope(reports=reports))
