"""A group's Pub/Sub subscription, on which its workers receive wake-ups for due lanes."""

from contextlib import suppress
from typing import Final

import msgspec

from paceline.base.errors import ConfigError, Unavailable
from paceline.broker import topology
from paceline.broker.messages import Envelope
from paceline.broker.pubsub import Broker
from paceline.config.settings import LOCAL_PROJECT, Settings
from paceline.operations.workers import Standing
from paceline.pipeline.wake_ups import how_to_create, is_missing

_MOST_MESSAGES: Final = 100


class GroupSubscription:
    """Threads share it without a lock. A `follow` during a `pull` applies from the next one."""

    def __init__(self, settings: Settings, group: str) -> None:
        self._settings = settings
        self._group = group
        self._name = topology.wake_up_topic(group)
        self._address: tuple[str, str | None] | None = None
        self._broker: Broker | None = None

    def follow(self, standing: Standing) -> None:
        """Points it at the service's Pub/Sub. A local emulator moves when `up` is restarted."""
        # Seen from another container, the service's emulator has a different address.
        emulator = standing.emulator_host and (
            self._settings.emulator_host or standing.emulator_host
        )
        project = standing.project or (LOCAL_PROJECT if emulator else self._settings.project)
        if project is None:
            raise ConfigError("the service names no Pub/Sub project; set GOOGLE_CLOUD_PROJECT")
        if (project, emulator) != self._address:
            self._broker = Broker(project, emulator)
            self._address = project, emulator

    def pull(self, wait_s: float) -> list[str]:
        """Returns the lanes to run. Raises ConfigError if it is missing or forbidden."""
        broker, address = self._broker, self._address
        if broker is None or address is None:
            return []
        try:
            pulled = broker.pull(self._name, wait_s, _MOST_MESSAGES)
        except Unavailable as error:
            if not is_missing(error):
                raise
            if not address[1]:
                raise ConfigError(f"{error}. {how_to_create(self._group)}") from None
            broker.create(self._name)
            return []
        if pulled:
            # Acknowledged at once: if this worker dies, the dispatcher sends another wake-up.
            broker.ack(self._name, [ack_id for ack_id, _ in pulled])
        lanes: dict[str, None] = {}
        for _, message in pulled:
            with suppress(msgspec.DecodeError, ValueError, RecursionError):
                turns = msgspec.json.decode(message.data, type=Envelope).wake_ups
                lanes |= dict.fromkeys(t for t in turns if t.isprintable() and len(t) <= 1000)
        return list(lanes)
