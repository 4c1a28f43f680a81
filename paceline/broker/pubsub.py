"""Pub/Sub, through Google's low-level client: a publish has been confirmed when it returns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Final

import grpc
from google import pubsub_v1
from google.api_core import exceptions, retry
from google.auth.exceptions import GoogleAuthError
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from paceline.base.errors import Unavailable
from paceline.base.forks import no_fork
from paceline.broker import topology
from paceline.broker.messages import Envelope, Message

MAX_PULL: Final = 1000
_RPC_TIMEOUT_S: Final = 10.0
_HINT_TIMEOUT_S: Final = 2.5
"""A wake-up that fails is repeated or unnecessary, so it is not worth holding up a loop."""
_RETRY: Final = retry.Retry(
    retry.if_exception_type(
        exceptions.Aborted,
        exceptions.Cancelled,
        exceptions.DeadlineExceeded,
        exceptions.InternalServerError,
        exceptions.ResourceExhausted,
        exceptions.ServiceUnavailable,
        exceptions.Unknown,
    ),
    initial=0.02,
    maximum=0.2,
    timeout=_RPC_TIMEOUT_S,
)
_HEAVY_BYTES: Final = 1_000_000
_RETRY_HEAVY: Final = _RETRY.with_delay(initial=0.5, maximum=4.0)
"""A publish that fails may have taken effect, and heavy copies would clog the subscription."""
_EMULATOR_OPTIONS: Final = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
)
_PublishRequest: Final = pubsub_v1.PublishRequest


class Broker:
    """Raises Unavailable when Pub/Sub cannot be reached. Create it after any fork."""

    def __init__(self, project: str, emulator_host: str | None = None) -> None:
        self._project = f"projects/{project}"
        publisher = subscriber = None
        if emulator_host:
            # A ready channel keeps Google's libraries from looking for credentials.
            channel = grpc.insecure_channel(emulator_host, _EMULATOR_OPTIONS)
            publisher = PublisherGrpcTransport(channel=channel)
            subscriber = SubscriberGrpcTransport(channel=channel)
        with _as_unavailable("connect"):
            self._publisher = pubsub_v1.PublisherClient(transport=publisher)
            self._subscriber = pubsub_v1.SubscriberClient(transport=subscriber)

    def publish(
        self, topic: str, *messages: Message, timeout_s: float = _RPC_TIMEOUT_S
    ) -> list[str]:
        """Returns their ids."""
        request = _PublishRequest.pb()(topic=f"{self._project}/topics/{topic}")
        for message in messages:
            request.messages.add(data=message.data, attributes=message.attributes)
        # gRPC prepares itself for a fork only if no call is under way.
        with no_fork(), _as_unavailable(f"publish to {topic}"):
            response = self._publisher.publish(
                _PublishRequest.wrap(request),
                retry=(_RETRY_HEAVY if is_heavy(messages) else _RETRY).with_timeout(timeout_s),
                timeout=timeout_s,
            )
        return list(response.message_ids)

    def send(self, topic: str, envelope: Envelope) -> None:
        is_hint = not (envelope.jobs or any(envelope.reports.values()))
        for message in envelope.messages():
            self.publish(topic, message, timeout_s=_HINT_TIMEOUT_S if is_hint else _RPC_TIMEOUT_S)

    def wake_dispatcher(self) -> None:
        self.send(topology.TASK_QUEUE, Envelope())

    def pull(
        self, subscription: str, timeout_s: float, most: int = MAX_PULL
    ) -> list[tuple[str, Message]]:
        """Messages with their ack ids. An empty list does not prove that none is waiting."""
        request = {"subscription": self._subscription(subscription), "max_messages": most}
        with _as_unavailable(f"pull from {subscription}"), suppress(exceptions.DeadlineExceeded):
            response = self._subscriber.pull(request, retry=None, timeout=timeout_s)
            return [
                (got.ack_id, Message(m.data, dict(m.attributes), m.message_id))
                for got in pubsub_v1.PullResponse.pb(response).received_messages
                for m in (got.message,)
            ]
        return []

    def ack(self, subscription: str, ack_ids: Sequence[str]) -> None:
        request = {"subscription": self._subscription(subscription), "ack_ids": ack_ids}
        with _as_unavailable(f"acknowledge on {subscription}"):
            self._subscriber.acknowledge(request, retry=_RETRY, timeout=_RPC_TIMEOUT_S)

    def nack(self, subscription: str, ack_ids: Sequence[str]) -> None:
        request = {"subscription": self._subscription(subscription), "ack_ids": ack_ids}
        with _as_unavailable(f"give messages back to {subscription}"):
            self._subscriber.modify_ack_deadline(
                request | {"ack_deadline_seconds": 0}, retry=_RETRY, timeout=_RPC_TIMEOUT_S
            )

    def provision(self, function_url: str) -> None:
        """Creates on an emulator what deploy/ creates on GCP, with waits fit for a laptop."""
        for topic in (topology.TASK_QUEUE, topology.DEAD_LETTERS):
            self.create(topic)
        push = {"push_endpoint": function_url}
        for topic in topology.PUSHED:
            self.create(
                topic,
                push_config=push,
                ack_deadline_seconds=600,
                retry_policy={"minimum_backoff": {"seconds": 1}, "maximum_backoff": {"seconds": 2}},
                dead_letter_policy={
                    "dead_letter_topic": f"{self._project}/topics/{topology.DEAD_LETTERS}",
                    "max_delivery_attempts": 5,
                },
            )
            request = {"subscription": self._subscription(topic), "push_config": push}
            with _as_unavailable(f"point {topic} at the function"):
                self._subscriber.modify_push_config(request, retry=_RETRY)

    def create(self, name: str, **settings: Any) -> None:
        """A topic and its subscription, unless they exist."""
        topic = f"{self._project}/topics/{name}"
        subscription = {"name": self._subscription(name), "topic": topic, **settings}
        with _as_unavailable(f"create {name}"):
            with suppress(exceptions.AlreadyExists):
                self._publisher.create_topic({"name": topic}, retry=_RETRY)
            with suppress(exceptions.AlreadyExists):
                self._subscriber.create_subscription(subscription, retry=_RETRY)

    def _subscription(self, name: str) -> str:
        return f"{self._project}/subscriptions/{name}"


def is_heavy(messages: Iterable[Message]) -> bool:
    return sum(len(message.data) for message in messages) > _HEAVY_BYTES


@contextmanager
def _as_unavailable(action: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.GoogleAPIError, GoogleAuthError) as error:
        cause = getattr(error, "cause", None) or error
        raise Unavailable(f"cannot {action}: Pub/Sub says {cause}") from None
