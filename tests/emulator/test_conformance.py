"""What the pipeline expects of Pub/Sub, asked of our emulator and of an independent one."""

import base64
import time
from datetime import UTC, datetime, timedelta

import pytest
from google.api_core.exceptions import AlreadyExists, NotFound
from google.cloud import pubsub_v1

from tests.emulator.support import PATIENCE_S, bodies, unique

QUICK_RETRIES = {"minimum_backoff": timedelta(0), "maximum_backoff": timedelta(0)}


def test_topic_lifecycle(any_pubsub):
    publisher, topic = any_pubsub.publisher, any_pubsub.topic()
    assert publisher.get_topic(topic=topic).name == topic
    with pytest.raises(AlreadyExists):
        publisher.create_topic(name=topic)
    publisher.delete_topic(topic=topic)
    with pytest.raises(NotFound):
        publisher.get_topic(topic=topic)
    with pytest.raises(NotFound):
        any_pubsub.publish(topic, b"x")


def test_subscription_lifecycle(any_pubsub):
    subscriber = any_pubsub.subscriber
    topic, name = any_pubsub.pair(labels={"owner": "test"})
    found = subscriber.get_subscription(subscription=name)
    assert (found.topic, found.ack_deadline_seconds) == (topic, 60)
    assert found.labels == {"owner": "test"}
    assert found.message_retention_duration == timedelta(days=7)
    with pytest.raises(AlreadyExists):
        any_pubsub.subscribe(topic, name=name)
    subscriber.delete_subscription(subscription=name)
    with pytest.raises(NotFound):
        any_pubsub.pull(name)


def test_subscription_needs_a_topic(any_pubsub):
    with pytest.raises(NotFound):
        any_pubsub.subscribe(unique("topics"))


def test_subscription_outlives_its_topic(any_pubsub):
    topic, name = any_pubsub.pair()
    any_pubsub.publisher.delete_topic(topic=topic)
    assert any_pubsub.subscriber.get_subscription(subscription=name).topic == "_deleted-topic_"


def test_message_arrives_intact(any_pubsub):
    topic, name = any_pubsub.pair()
    ids = any_pubsub.publish(topic, b"\x00\xff", city="Zürich")
    (received,) = any_pubsub.receive(name)
    message = received.message
    assert ([message.message_id], message.data) == (ids, b"\x00\xff")
    assert message.attributes == {"city": "Zürich"}
    assert abs(datetime.now(UTC) - message.publish_time) < timedelta(minutes=5)
    assert received.delivery_attempt == 0


def test_high_level_publisher(any_pubsub, monkeypatch):
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", any_pubsub.host)
    topic, name = any_pubsub.pair()
    with pubsub_v1.PublisherClient() as publisher:
        futures = [publisher.publish(topic, b"%d" % n) for n in range(20)]
        ids = {future.result(PATIENCE_S) for future in futures}
    assert len(ids) == 20
    assert {each.message.message_id for each in any_pubsub.receive(name, 20)} == ids


def test_each_subscription_gets_what_is_published_after_it(any_pubsub):
    topic, early = any_pubsub.pair()
    any_pubsub.publish(topic, b"1")
    late = any_pubsub.subscribe(topic)
    any_pubsub.publish(topic, b"2")
    assert sorted(bodies(any_pubsub.receive(early, 2))) == [b"1", b"2"]
    assert bodies(any_pubsub.receive(late)) == [b"2"]
    assert any_pubsub.available(late) == []


def test_pull_takes_no_more_than_asked_and_hides_what_it_took(any_pubsub):
    topic, name = any_pubsub.pair()
    any_pubsub.publish(topic, b"1", b"2", b"3")
    received = any_pubsub.receive(name, 2) + any_pubsub.receive(name, 1)
    assert sorted(bodies(received)) == [b"1", b"2", b"3"]
    assert any_pubsub.available(name) == []


def test_nack_redelivers_under_the_same_id(any_pubsub):
    topic, name = any_pubsub.pair()
    any_pubsub.publish(topic, b"x")
    (first,) = any_pubsub.receive(name)
    any_pubsub.set_deadline(name, first, 0)
    assert any_pubsub.receive(name)[0].message == first.message


def test_only_a_lapsed_lease_is_redelivered(any_pubsub):
    topic, name = any_pubsub.pair()
    any_pubsub.publish(topic, b"1", b"2", b"3")
    acked, extended, expired = any_pubsub.receive(name, 3)
    for received in (acked, extended, expired):
        any_pubsub.set_deadline(name, received, 1)
    any_pubsub.ack(name, acked)
    any_pubsub.set_deadline(name, extended, 60)
    assert any_pubsub.receive(name)[0].message == expired.message
    assert any_pubsub.available(name) == []


def test_ack_may_be_repeated(any_pubsub):
    topic, name = any_pubsub.pair()
    any_pubsub.publish(topic, b"x")
    (received,) = any_pubsub.receive(name)
    any_pubsub.ack(name, received)
    any_pubsub.ack(name, received)
    any_pubsub.set_deadline(name, received, 0)
    assert any_pubsub.available(name) == []


def test_retry_policy_delays_redelivery(full_pubsub):
    topic, name = full_pubsub.pair(retry_policy={"minimum_backoff": timedelta(seconds=0.3)})
    full_pubsub.publish(topic, b"x")
    (first,) = full_pubsub.receive(name)
    nacked_at = time.monotonic()
    full_pubsub.set_deadline(name, first, 0)
    full_pubsub.receive(name)
    assert time.monotonic() - nacked_at >= 0.3


def test_dead_letter_after_the_last_attempt(full_pubsub):
    dead_topic, dead = full_pubsub.pair()
    policy = {"dead_letter_topic": dead_topic, "max_delivery_attempts": 5}
    topic, name = full_pubsub.pair(dead_letter_policy=policy)
    full_pubsub.publish(topic, b"x", own="kept")
    for attempt in range(1, 6):
        (received,) = full_pubsub.receive(name)
        assert received.delivery_attempt == attempt
        full_pubsub.set_deadline(name, received, 0)
    assert full_pubsub.available(name) == []

    letter = full_pubsub.receive(dead)[0].message
    assert (letter.data, letter.attributes["own"]) == (b"x", "kept")
    source = {
        key.removeprefix("CloudPubSubDeadLetterSource"): value
        for key, value in letter.attributes.items()
    }
    assert source["DeliveryCount"] == "5"
    assert (source["SubscriptionProject"], source["Subscription"]) == tuple(name.split("/")[1::2])
    published = datetime.fromisoformat(source["TopicPublishTime"])
    assert abs(published - received.message.publish_time) < timedelta(milliseconds=1)


def test_push_envelope(full_pubsub, endpoint):
    topic, name = full_pubsub.push_pair(endpoint)
    (message_id,) = full_pubsub.publish(topic, b"\x00\xff", city="Zürich")
    push = endpoint.next()
    message = push.envelope["message"]
    assert (push.path, push.envelope["subscription"]) == ("/push?token=t", name)
    assert base64.b64decode(message["data"]) == b"\x00\xff"
    assert message["attributes"] == {"city": "Zürich"}
    assert message["messageId"] == message["message_id"] == message_id
    assert message["publishTime"] == message["publish_time"]
    assert datetime.fromisoformat(message["publishTime"]).tzinfo == UTC
    assert "deliveryAttempt" not in push.envelope


def test_push_repeats_until_accepted(full_pubsub, endpoint):
    endpoint.statuses = [500, 302, 200]
    topic, _ = full_pubsub.push_pair(endpoint)
    ids = full_pubsub.publish(topic, b"x")
    assert [endpoint.next().envelope["message"]["messageId"] for _ in range(3)] == ids * 3
    assert endpoint.stays_quiet(0.5)


def test_refused_pushes_become_a_dead_letter(full_pubsub, endpoint):
    endpoint.statuses = [500] * 5
    dead_topic, dead = full_pubsub.pair()
    topic, _ = full_pubsub.push_pair(
        endpoint, dead_letter_policy={"dead_letter_topic": dead_topic}, retry_policy=QUICK_RETRIES
    )
    full_pubsub.publish(topic, b"x")
    assert [endpoint.next().envelope["deliveryAttempt"] for _ in range(5)] == [1, 2, 3, 4, 5]
    assert bodies(full_pubsub.receive(dead)) == [b"x"]


def test_push_can_be_turned_on_and_off(full_pubsub, endpoint):
    topic, name = full_pubsub.pair()
    ids = full_pubsub.publish(topic, b"pushed")
    full_pubsub.subscriber.modify_push_config(subscription=name, push_config=endpoint.config)
    assert [endpoint.next().envelope["message"]["messageId"]] == ids
    full_pubsub.subscriber.modify_push_config(subscription=name, push_config={})
    full_pubsub.publish(topic, b"pulled")
    # The first message comes back too if the change cut its push short.
    while bodies(full_pubsub.receive(name)) != [b"pulled"]:
        pass
    assert endpoint.pushes.empty()
