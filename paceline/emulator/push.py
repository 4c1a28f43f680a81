"""Push delivery: a subscriber inside the emulator that pulls, posts, then acks or nacks."""

import base64
import json
import math
import threading
from contextlib import suppress

from paceline.emulator import wire
from paceline.emulator.backlog import LeasedMessage
from paceline.emulator.broker import EmulatedBroker
from paceline.emulator.endpoint import Endpoint
from paceline.emulator.wire import Proto, StatusError

MAX_IN_FLIGHT = 64
_ACK_STATUSES = frozenset({102, 200, 201, 202, 204})
_FAILURE_PAUSE_S = 0.05


def envelope(config: Proto, delivery: LeasedMessage) -> bytes:
    """The JSON body that Pub/Sub posts to a push endpoint."""
    message = wire.PubsubMessage.FromString(delivery.body)
    published = wire.rfc3339(message.publish_time)
    fields = {
        "messageId": message.message_id,
        "message_id": message.message_id,
        "publishTime": published,
        "publish_time": published,
    }
    # Like Pub/Sub, leave out what is empty, and count attempts only under a dead-letter policy.
    if message.data:
        fields["data"] = base64.b64encode(message.data).decode()
    if message.attributes:
        fields["attributes"] = dict(message.attributes)
    body = {"message": fields, "subscription": config.name}
    if config.dead_letter_policy.dead_letter_topic:
        body["deliveryAttempt"] = delivery.attempt
    return json.dumps(body).encode()


class Pusher:
    """Pushes one subscription's messages. One thread pulls, and each push has its own thread."""

    def __init__(self, broker: EmulatedBroker, config: Proto) -> None:
        self.config = config
        self._broker = broker
        self._endpoint = Endpoint(config.push_config.push_endpoint, config.ack_deadline_seconds)
        self._slots = threading.Semaphore(MAX_IN_FLIGHT)
        self._stopped = threading.Event()
        self._failing = False
        threading.Thread(target=self._run, name="emulator-pusher", daemon=True).start()

    def stop(self) -> None:
        """Stops pulling and cuts the pushes in flight, whose messages are then nacked."""
        self._stopped.set()
        self._broker.interrupt_pulls(self.config.name)
        self._endpoint.close()

    def _run(self) -> None:
        while self._is_running():
            self._slots.acquire()
            # Backoff is per message: a long backlog would still hammer an endpoint that is down.
            if self._failing:
                self._stopped.wait(_FAILURE_PAUSE_S)
            try:
                deliveries = self._broker.pull(self.config.name, 1, math.inf, self._is_running)
            except StatusError:
                deliveries, self._failing = [], True
            if deliveries:
                threading.Thread(target=self._push, args=deliveries, daemon=True).start()
            else:
                self._slots.release()

    def _push(self, delivery: LeasedMessage) -> None:
        try:
            accepted = self._endpoint.post(envelope(self.config, delivery)) in _ACK_STATUSES
            self._failing = not accepted
            # The subscription or the file is gone. At worst the message is delivered again.
            with suppress(StatusError):
                if accepted:
                    self._broker.acknowledge(self.config.name, [delivery.key])
                else:
                    lease = (delivery.key, delivery.attempt)
                    self._broker.set_deadline(self.config.name, [lease], 0)
        finally:
            self._slots.release()

    def _is_running(self) -> bool:
        return not self._stopped.is_set()


class Pushers:
    """Keeps one pusher for each of the broker's push subscriptions."""

    def __init__(self, broker: EmulatedBroker) -> None:
        self._broker = broker
        self._lock = threading.Lock()
        self._running: dict[str, Pusher] = {}

    def refresh(self) -> None:
        with self._lock:
            configs = self._broker.subscription_configs()
            wanted = {each.name: each for each in configs if each.push_config.push_endpoint}
            for name, pusher in list(self._running.items()):
                if name not in wanted or pusher.config != wanted[name]:
                    self._running.pop(name).stop()
            for name in wanted.keys() - self._running.keys():
                self._running[name] = Pusher(self._broker, wanted[name])

    def stop(self) -> None:
        with self._lock:
            while self._running:
                self._running.popitem()[1].stop()
