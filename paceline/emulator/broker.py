"""The emulator's topics and subscriptions: routes messages to queues, and saves each change."""

import copy
import itertools
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from grpc import StatusCode

from paceline.emulator import wire
from paceline.emulator.backlog import Dropped, LeasedMessage, MessageQueue, RedeliveryPolicy
from paceline.emulator.journal import Journal
from paceline.emulator.wire import Proto, StatusError

# Asked once per message and subscription: a delay in seconds for each copy that is to arrive.
Arrivals = Callable[[], Sequence[float]]

# A client of an emulator keeps gRPC's default limit of 4 MiB on what it receives.
_MAX_PULL_BYTES = 4_000_000


def one_copy_now() -> Sequence[float]:
    return (0.0,)


# Stands in for Pub/Sub's push backoff. Short, since a local endpoint is soon back.
_PUSH_BACKOFF_S = (0.1, 1.0)


class SubscriptionState:
    """Guarded by the broker's lock."""

    def __init__(self, config: Proto, lock: threading.Lock) -> None:
        self.name: str = config.name
        self.config = config
        self.retention_s = wire.seconds(config.message_retention_duration)
        self.backlog = MessageQueue(_policy(config))
        self.changed = threading.Condition(lock)

    def set_push_config(self, push_config: Proto) -> None:
        self.config.push_config.CopyFrom(push_config)
        self.backlog.policy = _policy(self.config)

    def dead_letter(self, dropped: Dropped) -> Proto:
        """The message to publish to the dead-letter topic."""
        message = wire.PubsubMessage.FromString(dropped.body)
        _, project, _, subscription = self.name.split("/")
        message.attributes.update(
            CloudPubSubDeadLetterSourceDeliveryCount=str(dropped.attempts),
            CloudPubSubDeadLetterSourceSubscription=subscription,
            CloudPubSubDeadLetterSourceSubscriptionProject=project,
            CloudPubSubDeadLetterSourceTopicPublishTime=wire.rfc3339(message.publish_time),
        )
        return message


def _policy(config: Proto) -> RedeliveryPolicy:
    if config.HasField("retry_policy"):
        shortest_s = wire.seconds(config.retry_policy.minimum_backoff)
        longest_s = wire.seconds(config.retry_policy.maximum_backoff)
    elif config.push_config.push_endpoint:
        shortest_s, longest_s = _PUSH_BACKOFF_S
    else:
        shortest_s = longest_s = 0
    dead_letters = config.dead_letter_policy
    max_attempts = dead_letters.max_delivery_attempts if dead_letters.dead_letter_topic else None
    return RedeliveryPolicy(config.ack_deadline_seconds, shortest_s, longest_s, max_attempts)


class EmulatedBroker:
    """Safe to call from any thread. A change is on disk before its method returns."""

    def __init__(self, journal: Journal, arrivals: Arrivals = one_copy_now) -> None:
        self._journal = journal
        self._arrivals = arrivals
        self._lock = threading.Lock()
        self._topics: dict[str, Proto] = {}
        self._subscriptions: dict[str, SubscriptionState] = {}
        # Message ids become job ids, so no two runs may share one, whatever happens to the file
        # or the clock. Runs of a million ids each overlap with a chance of about 1 in 10^12.
        self._ids = itertools.count(random.SystemRandom().randrange(10**18, 9 * 10**18))
        self._restore()

    def create_topic(self, config: Proto) -> None:
        with self._change():
            if config.name in self._topics:
                raise StatusError(StatusCode.ALREADY_EXISTS, f"{config.name} exists already")
            self._topics[config.name] = config
            self._journal.save_topic(config.name, config.SerializeToString())

    def get_topic(self, name: str) -> Proto:
        with self._lock:
            return self._topic(name)

    def delete_topic(self, name: str) -> None:
        with self._change():
            self._topic(name)
            for subscription in self._subscribers(name):
                subscription.config.topic = "_deleted-topic_"
                self._save(subscription)
            del self._topics[name]
            self._journal.delete_topic(name)

    def create_subscription(self, config: Proto) -> None:
        with self._change():
            if config.name in self._subscriptions:
                raise StatusError(StatusCode.ALREADY_EXISTS, f"{config.name} exists already")
            self._topic(config.topic)
            if config.dead_letter_policy.dead_letter_topic:
                self._topic(config.dead_letter_policy.dead_letter_topic)
            subscription = SubscriptionState(copy.deepcopy(config), self._lock)
            self._subscriptions[config.name] = subscription
            self._save(subscription)

    def get_subscription(self, name: str) -> Proto:
        with self._lock:
            return copy.deepcopy(self._subscription(name).config)

    def subscription_configs(self) -> list[Proto]:
        with self._lock:
            return [copy.deepcopy(each.config) for each in self._subscriptions.values()]

    def modify_push_config(self, name: str, push_config: Proto) -> None:
        with self._change():
            subscription = self._subscription(name)
            subscription.set_push_config(push_config)
            self._save(subscription)

    def delete_subscription(self, name: str) -> None:
        with self._change():
            self._subscription(name).changed.notify_all()
            del self._subscriptions[name]
            self._journal.delete_subscription(name)

    def publish(self, topic: str, messages: Iterable[Proto]) -> list[str]:
        if self._journal.failing:  # Or each retry would leave another copy in memory.
            self._journal.commit()
        with self._change():
            self._topic(topic)
            return self._route(topic, messages)

    def pull(
        self, name: str, max_messages: int, wait_s: float, is_wanted: Callable[[], bool]
    ) -> list[LeasedMessage]:
        """Wait for messages and lease them. Call `interrupt_pulls` once `is_wanted` turns false."""
        give_up_at = time.monotonic() + wait_s
        while True:
            with self._lock:
                subscription = self._subscription(name)
                backlog, now = subscription.backlog, time.monotonic()
                wanted = is_wanted()
                deliveries = backlog.lease(now, max_messages, _MAX_PULL_BYTES) if wanted else []
                dropped_any = self._settle_dropped(subscription)
                done = bool(deliveries) or not wanted or now >= give_up_at
                if done and backlog:
                    # A change wakes only one waiting pull, so each wakes the next as it leaves.
                    subscription.changed.notify()
                elif not done and not dropped_any:
                    wake_at = min(give_up_at, backlog.next_change_at())
                    subscription.changed.wait(min(wake_at - now, threading.TIMEOUT_MAX))
            if dropped_any:
                self._journal.commit()
            if done:
                return deliveries

    def interrupt_pulls(self, name: str) -> None:
        with self._lock:
            if subscription := self._subscriptions.get(name):
                subscription.changed.notify_all()

    def acknowledge(self, name: str, keys: Iterable[int]) -> None:
        with self._change():
            backlog = self._subscription(name).backlog
            for key in keys:
                if backlog.ack(key):
                    self._journal.delete_message(key)

    def set_deadline(self, name: str, leases: Iterable[tuple[int, int]], seconds: float) -> None:
        """Extend or, with zero, give up leases, each named by its key and attempt."""
        with self._change():
            subscription, now = self._subscription(name), time.monotonic()
            for key, attempt in leases:
                subscription.backlog.set_deadline(key, attempt, now, seconds)
            self._settle_dropped(subscription)
            subscription.changed.notify()

    @contextmanager
    def _change(self) -> Iterator[None]:
        with self._lock:
            yield
        # Outside the lock, so that others can queue their changes for the next commit.
        self._journal.commit()

    def _route(self, topic: str, messages: Iterable[Proto]) -> list[str]:
        subscribers, now = self._subscribers(topic), time.monotonic()
        seconds, nanos = divmod(time.time_ns(), 10**9)
        message_ids = []
        for message in messages:
            message.message_id = message_id = str(next(self._ids))
            message.publish_time.seconds, message.publish_time.nanos = seconds, nanos
            message_ids.append(message_id)
            body = message.SerializeToString()
            for subscription in subscribers:
                expires_at = now + subscription.retention_s
                for delay_s in self._arrivals():
                    key = next(self._ids)
                    subscription.backlog.add(key, body, due_at=now + delay_s, expires_at=expires_at)
                    self._journal.save_message(key, subscription.name, body)
        for subscription in subscribers:
            subscription.changed.notify()
        return message_ids

    def _settle_dropped(self, subscription: SubscriptionState) -> bool:
        """Forward dead letters and forget expired messages. True if there were any."""
        all_dropped = subscription.backlog.take_dropped()
        for dropped in all_dropped:
            if dropped.is_dead_letter:
                topic = subscription.config.dead_letter_policy.dead_letter_topic
                if topic not in self._topics:
                    # What cannot be forwarded stays, and its count starts again.
                    subscription.backlog.add(dropped.key, dropped.body, due_at=time.monotonic())
                    continue
                self._route(topic, [subscription.dead_letter(dropped)])
            self._journal.delete_message(dropped.key)
        return bool(all_dropped)

    def _restore(self) -> None:
        for config in map(wire.Topic.FromString, self._journal.topics()):
            self._topics[config.name] = config
        for config in map(wire.Subscription.FromString, self._journal.subscriptions()):
            self._subscriptions[config.name] = SubscriptionState(config, self._lock)
        now, wall_now = time.monotonic(), time.time()
        for key, name, body in self._journal.messages():
            subscription = self._subscriptions[name]
            age_s = wall_now - wire.seconds(wire.PubsubMessage.FromString(body).publish_time)
            published_at = now - max(age_s, 0)
            expires_at = published_at + subscription.retention_s
            subscription.backlog.add(key, body, due_at=published_at, expires_at=expires_at)

    def _save(self, subscription: SubscriptionState) -> None:
        self._journal.save_subscription(subscription.name, subscription.config.SerializeToString())

    def _subscribers(self, topic: str) -> list[SubscriptionState]:
        return [each for each in self._subscriptions.values() if each.config.topic == topic]

    def _topic(self, name: str) -> Proto:
        if name not in self._topics:
            raise StatusError(StatusCode.NOT_FOUND, f"there is no topic {name!r}")
        return self._topics[name]

    def _subscription(self, name: str) -> SubscriptionState:
        if name not in self._subscriptions:
            raise StatusError(StatusCode.NOT_FOUND, f"there is no subscription {name!r}")
        return self._subscriptions[name]
