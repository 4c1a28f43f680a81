"""Publishes a wake-up for each due lane: to the function, or to the group that runs the lane."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Final

from google.api_core import exceptions

from paceline.base.chunking import chunks
from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.broker import topology
from paceline.broker.messages import Envelope
from paceline.pipeline.services import Services
from paceline.store import health
from paceline.store.jobs.dispatch import DueLane

_LANES_PER_MESSAGE: Final = 200
_NOTE_EVERY_S: Final = 2.0

log = EventLog(__name__)


class WakeUpPublisher:
    """Overlapping dispatchers share one. A race between them only repeats a note or a warning."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._warned_of: set[str] = set()
        self._noted_at = -math.inf

    def publish(self, due: Iterable[DueLane]) -> None:
        targets = self._services.config.targets
        by_group: defaultdict[str | None, dict[str, None]] = defaultdict(dict)
        for one in due:
            if target := targets.get(one.target):
                by_group[target.group][one.lane] = None
        if None in by_group:
            self._note_wake_up()
        for group, lanes in by_group.items():
            for some in chunks(list(lanes), _LANES_PER_MESSAGE):
                self._send(group, Envelope(wake_ups=some))

    def _note_wake_up(self) -> None:
        """For the health check. Unanswered wake-ups are repeated, so noting some is enough."""
        if time.monotonic() >= self._noted_at + _NOTE_EVERY_S:
            self._services.db.write(health.note_wake_up)
            self._noted_at = time.monotonic()

    def _send(self, group: str | None, envelope: Envelope) -> None:
        broker, topic = self._services.broker, topology.wake_up_topic(group)
        try:
            broker.send(topic, envelope)
        except Unavailable as error:
            if group is None or not is_missing(error):
                raise
            if self._services.settings.emulator_host:
                broker.create(topic)
                broker.send(topic, envelope)
            elif group not in self._warned_of:
                # Its lanes come due again, and no other lane need suffer meanwhile.
                self._warned_of.add(group)
                log.warning("group.topic_missing", group=group, advice=how_to_create(group))


def is_missing(error: Unavailable) -> bool:
    """Pub/Sub also says "permission denied" of what does not exist."""
    return isinstance(error.__context__, exceptions.NotFound | exceptions.PermissionDenied)


def how_to_create(group: str) -> str:
    return (
        f"Run deploy/deploy.sh again with --group {group}, "
        "and run the group's workers as the service account that it names"
    )
