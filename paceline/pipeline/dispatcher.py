"""The loop that one cron request runs: pull, record, republish, ack. Any number may overlap."""

import threading
import time
from random import Random
from typing import Final

from msgspec import Struct

from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.broker import topology
from paceline.broker.messages import Message
from paceline.broker.pubsub import MAX_PULL, is_heavy
from paceline.pipeline.duties import standard_duties
from paceline.pipeline.ingest import Ingest
from paceline.pipeline.services import Services
from paceline.store.jobs.dispatch import beat

LOOP_S: Final = 70.0
"""A request starts every minute, so each overlaps the next and no second goes uncovered."""
_TICK_S: Final = 1.0
_LEAST_SLEEP_S: Final = 0.002
_PULL_S: Final = 15.0
_GATHER_S: Final = 0.02
_LONGEST_GATHER_S: Final = 0.1
_RETRY_S: Final = 0.5
_LONGEST_GAP_S: Final = 4 * _TICK_S

log = EventLog(__name__)


class Summary(Struct):
    messages: int = 0
    failures: int = 0
    last_failure: str | None = None


class StoreUptime:
    """For how long the store has been watched without a break.

    Whatever kept the dispatcher away (a hung store, Ctrl-Z, a laptop's sleep, a stepped clock) may
    have kept runners from renewing too. Sleep and steps show only on the wall clock.
    """

    def __init__(self) -> None:
        self._since: float | None = None
        self._last = (0.0, 0.0)

    def look(self, monotonic: float, wall: float) -> float:
        gap_s = max(monotonic - self._last[0], wall - self._last[1])
        self._last = monotonic, wall
        if self._since is None or gap_s > _LONGEST_GAP_S:
            self._since = monotonic
        return monotonic - self._since

    def lose(self) -> None:
        self._since = None


class Dispatcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        rng = Random()
        self._ingest = Ingest(services, rng)
        self._duties = standard_duties(services, self._ingest)
        self._summary = Summary()
        self._woken = threading.Event()
        self._store_is_up = threading.Event()
        self._ends_at = 0.0

    def run(self, seconds: float = LOOP_S) -> Summary:
        """Carries on through failures, so that it recovers at once, and counts them."""
        self._ends_at = time.monotonic() + seconds
        pullers = [
            threading.Thread(target=self._pull, args=(name,), name=name, daemon=True)
            for name in (topology.TASK_QUEUE, topology.DEAD_LETTERS)
        ]
        for puller in pullers:
            puller.start()
        contact = StoreUptime()
        while self._left_s > 0:
            self._woken.clear()
            sleep_s = _TICK_S
            failed = False
            for duty in self._duties:
                try:
                    sleep_s = min(sleep_s, duty(contact.look(time.monotonic(), time.time())))
                except Exception as error:
                    self._note(error)
                    failed = True
            if failed and not self._store_answers():
                contact.lose()
            elif not failed:
                self._store_is_up.set()
            sleep_s = _RETRY_S if failed else max(_LEAST_SLEEP_S, sleep_s)
            self._woken.wait(min(sleep_s, max(0.0, self._left_s)))
        for puller in pullers:
            puller.join(_PULL_S)
        return self._summary

    def stop(self) -> None:
        self._ends_at = 0.0
        self._woken.set()

    @property
    def _left_s(self) -> float:
        return self._ends_at - time.monotonic()

    def _store_answers(self) -> bool:
        try:
            self._services.db.write(beat, "probe")  # On a full disk, only a real write fails.
        except Exception:
            self._store_is_up.clear()
            return False
        self._store_is_up.set()
        return True

    def _pull(self, subscription: str) -> None:
        pause_s = _GATHER_S
        while self._left_s > _GATHER_S:
            # While the store is down, messages are safest where they are.
            if not self._store_is_up.wait(min(_TICK_S, self._left_s)):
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
                    self._woken.set()
                    broker.ack(subscription, ack_ids)
                    self._summary.messages += len(pulled)
                # While messages keep coming, a growing pause makes for fewer and fuller batches.
                busy = pulled and waited_s < _GATHER_S
                pause_s = min(2 * pause_s, _LONGEST_GATHER_S) if busy else _GATHER_S
                if len(pulled) < MAX_PULL and not is_heavy(message for _, message in pulled):
                    time.sleep(pause_s)
            except Exception as error:
                self._note(error)
                time.sleep(_RETRY_S)

    def _record(self, pulled: list[Message]) -> bool:
        """Keeps trying, since outcomes in these messages should be in before leases lapse."""
        while True:
            try:
                self._ingest.take(pulled)
            except Unavailable as error:
                self._note(error)
                if self._left_s < _RETRY_S:
                    return False
                time.sleep(_RETRY_S)
            else:
                return True

    def _note(self, error: Exception) -> None:
        expected = isinstance(error, Unavailable)
        description = str(error) if expected else type(error).__name__
        if description != self._summary.last_failure:
            (log.warning if expected else log.bug)("dispatcher.failed", error=description)
        self._summary.failures += 1
        self._summary.last_failure = description
