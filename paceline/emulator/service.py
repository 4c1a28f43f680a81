"""Pub/Sub's RPCs: check each request, call the broker and shape the reply."""

import re
import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

import grpc

from paceline.emulator import limits, wire
from paceline.emulator.broker import EmulatedBroker
from paceline.emulator.push import Pushers
from paceline.emulator.wire import Proto, StatusError

Handler = Callable[[Proto, grpc.ServicerContext], Proto]

_LONGEST_PULL_S = 60.0
_ACK_ID = re.compile(r"([0-9]{1,19})-([0-9]{1,19})")


class Rpc(NamedTuple):
    service: str
    method: str
    request_type: str
    handler: Handler


class Service:
    def __init__(self, broker: EmulatedBroker, pushers: Pushers) -> None:
        self._broker = broker
        self._pushers = pushers

    def rpcs(self) -> list[Rpc]:
        return [
            Rpc("Publisher", "CreateTopic", "Topic", self.create_topic),
            Rpc("Publisher", "GetTopic", "GetTopicRequest", self.get_topic),
            Rpc("Publisher", "DeleteTopic", "DeleteTopicRequest", self.delete_topic),
            Rpc("Publisher", "Publish", "PublishRequest", self.publish),
            Rpc("Subscriber", "CreateSubscription", "Subscription", self.subscribe),
            Rpc("Subscriber", "GetSubscription", "GetSubscriptionRequest", self.get_subscription),
            Rpc("Subscriber", "DeleteSubscription", "DeleteSubscriptionRequest", self.unsubscribe),
            Rpc("Subscriber", "ModifyPushConfig", "ModifyPushConfigRequest", self.set_push_config),
            Rpc("Subscriber", "Pull", "PullRequest", self.pull),
            Rpc("Subscriber", "Acknowledge", "AcknowledgeRequest", self.acknowledge),
            Rpc("Subscriber", "ModifyAckDeadline", "ModifyAckDeadlineRequest", self.set_deadline),
        ]

    def create_topic(self, topic: Proto, _: grpc.ServicerContext) -> Proto:
        limits.check_name(topic.name, "topics")
        self._broker.create_topic(topic)
        return topic

    def get_topic(self, request: Proto, _: grpc.ServicerContext) -> Proto:
        return self._broker.get_topic(request.topic)

    def delete_topic(self, request: Proto, _: grpc.ServicerContext) -> Proto:
        self._broker.delete_topic(request.topic)
        return wire.Empty()

    def publish(self, request: Proto, _: grpc.ServicerContext) -> Proto:
        limits.check_publish(request)
        message_ids = self._broker.publish(request.topic, request.messages)
        return wire.PublishResponse(message_ids=message_ids)

    def subscribe(self, config: Proto, _: grpc.ServicerContext) -> Proto:
        limits.fill_subscription_defaults(config)
        limits.check_subscription(config)
        self._broker.create_subscription(config)
        self._pushers.refresh()
        return config

    def get_subscription(self, request: Proto, _: grpc.ServicerContext) -> Proto:
        return self._broker.get_subscription(request.subscription)

    def unsubscribe(self, request: Proto, _: grpc.ServicerContext) -> Proto:
        self._broker.delete_subscription(request.subscription)
        self._pushers.refresh()
        return wire.Empty()

    def set_push_config(self, request: Proto, _: grpc.ServicerContext) -> Proto:
        limits.check_push_config(request.push_config)
        self._broker.modify_push_config(request.subscription, request.push_config)
        self._pushers.refresh()
        return wire.Empty()

    def pull(self, request: Proto, context: grpc.ServicerContext) -> Proto:
        limits.check_pull(request)
        name = request.subscription
        config = self._broker.get_subscription(name)
        answered = threading.Event()

        def on_call_ended() -> None:
            if not answered.is_set():
                self._broker.interrupt_pulls(name)

        context.add_callback(on_call_ended)
        wait_s = 0 if request.return_immediately else _pull_wait_s(context.time_remaining())
        max_messages = min(request.max_messages, limits.MAX_MESSAGES)
        deliveries = self._broker.pull(name, max_messages, wait_s, context.is_active)
        answered.set()

        counts_attempts = bool(config.dead_letter_policy.dead_letter_topic)
        response = wire.PullResponse()
        for key, attempt, body in deliveries:
            received = response.received_messages.add(
                ack_id=f"{key}-{attempt}", delivery_attempt=attempt if counts_attempts else 0
            )
            received.message.MergeFromString(body)
        return response

    def acknowledge(self, request: Proto, _: grpc.ServicerContext) -> Proto:
        limits.check_acknowledge(request)
        keys = [key for key, _attempt in _leases(request.ack_ids)]
        self._broker.acknowledge(request.subscription, keys)
        return wire.Empty()

    def set_deadline(self, request: Proto, _: grpc.ServicerContext) -> Proto:
        limits.check_modify_ack_deadline(request)
        leases = _leases(request.ack_ids)
        self._broker.set_deadline(request.subscription, leases, request.ack_deadline_seconds)
        return wire.Empty()


def _pull_wait_s(remaining_s: float | None) -> float:
    """Stop early enough for the reply to arrive: messages in a late one would be stuck on lease."""
    if remaining_s is None:
        return _LONGEST_PULL_S
    margin_s = min(remaining_s / 4, 0.25)
    return min(remaining_s - margin_s, _LONGEST_PULL_S)


def _leases(ack_ids: Iterable[str]) -> list[tuple[int, int]]:
    leases = []
    for ack_id in ack_ids:
        match = _ACK_ID.fullmatch(ack_id)
        if match is None:
            raise StatusError(grpc.StatusCode.INVALID_ARGUMENT, f"{ack_id[:80]!r} is not an ack id")
        leases.append((int(match[1]), int(match[2])))
    return leases
