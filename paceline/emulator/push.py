"""Push delivery: a subscriber inside the emulator that pulls, posts, then acks or nacks."""

import base64
import json
import math
import threading
import time
from contextlib import suppress
from functools import partial

from paceline.base.thread_pool import ThreadPool
from paceline.emulator import wire
from paceline.emulator.backlog import LeasedMessage
from paceline.emulator.broker import EmulatedBroker
from paceline.emulator.endpoint import Endpoint
from paceline.emulator.push_flow import LAPTOP, Limits, PushFlow
from paceline.emulator.wire import Proto, StatusError

_ACK_STATUSES = frozenset({102, 200, 201, 202, 204})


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
    """Pushes one subscription's messages. One thread pulls, and a pool of them pushes."""

    def __init__(self, broker: EmulatedBroker, config: Proto, limits: Limits = LAPTOP) -> None:
        self.config = config
        self._broker = broker
        self._endpoint = Endpoint(config.push_config.push_endpoint, config.ack_deadline_seconds)
        self._flow = PushFlow(limits)
        self._in_flight = 0
        self._changed = threading.Condition()  # Guards the two above.
        self._pool = ThreadPool(limits.most)
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="emulator-pusher", daemon=True).start()

    def stop(self) -> None:
        """Stops pulling and cuts the pushes in flight, whose messages are then nacked."""
        self._stopped.set()
        with self._changed:
            self._changed.notify()
        self._broker.interrupt_pulls(self.config.name)
        self._endpoint.close()

    def _run(self) -> None:
        while self._await_room():
            try:
                deliveries = self._broker.pull(self.config.name, 1, math.inf, self._is_running)
            except StatusError:
                deliveries = []
                self._stopped.wait(LAPTOP.pause_s)
            if deliveries:
                self._await_room()  # A pause may have begun while the pull waited.
                with self._changed:
                    self._in_flight += 1
                    self._flow.sent(time.monotonic())
                self._pool.start(partial(self._push, *deliveries))
        self._pool.close()

    def _await_room(self) -> bool:
        """Waits for a place in the window and the end of any pause. False once stopped."""
        with self._changed:
            while self._is_running():
                pause_s = self._flow.pause_left_s(time.monotonic())
                if not pause_s and self._in_flight < self._flow.window:
                    return True
                self._changed.wait(pause_s or None)
        return False

    def _push(self, delivery: LeasedMessage) -> None:
        accepted = False
        try:
            accepted = self._endpoint.post(envelope(self.config, delivery)) in _ACK_STATUSES
            # The subscription or the file is gone. At worst the message is delivered again.
            with suppress(StatusError):
                if accepted:
                    self._broker.acknowledge(self.config.name, [delivery.key])
                else:
                    lease = (delivery.key, delivery.attempt)
                    self._broker.set_deadline(self.config.name, [lease], 0)
        finally:
            with self._changed:
                self._in_flight -= 1
                if accepted:
                    self._flow.accepted()
                else:
                    self._flow.refused(time.monotonic())
                self._changed.notify()

    def _is_running(self) -> bool:
        return not self._stopped.is_set()


class Pushers:
    """Keeps one pusher for each of the broker's push subscriptions."""

    def __init__(self, broker: EmulatedBroker, limits: Limits) -> None:
        self._broker = broker
        self._limits = limits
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
                self._running[name] = Pusher(self._broker, wanted[name], self._limits)

    def stop(self) -> None:
        with self._lock:
            while self._running:
                self._running.popitem()[1].stop()
