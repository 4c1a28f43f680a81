import socket
import time
from types import SimpleNamespace

from paceline.emulator import wire
from paceline.emulator.broker import EmulatedBroker
from paceline.emulator.endpoint import Endpoint
from paceline.emulator.journal import Journal
from paceline.emulator.push import Pusher
from paceline.emulator.push_flow import LAPTOP

MAX_IN_FLIGHT = LAPTOP.most


def message_id(push):
    return push.envelope["message"]["messageId"]


def test_slow_pushes_run_side_by_side_up_to_a_limit(pubsub, endpoint):
    endpoint.gate.clear()
    topic, _ = pubsub.push_pair(endpoint)
    ids = pubsub.publish(topic, *[b"x"] * (MAX_IN_FLIGHT + 1))
    pushes = [endpoint.next() for _ in range(MAX_IN_FLIGHT)]
    assert endpoint.stays_quiet()
    endpoint.gate.set()
    pushes.append(endpoint.next())
    assert sorted(map(message_id, pushes)) == sorted(ids)


def test_ack_deadline_is_the_push_timeout(endpoint):
    # Built by hand, since the API allows no deadline under 10 s.
    config = wire.Subscription(
        name="sub",
        topic="topic",
        push_config=endpoint.config,
        ack_deadline_seconds=1,
        message_retention_duration={"seconds": 600},
    )
    broker = EmulatedBroker(Journal(None))
    broker.create_topic(wire.Topic(name="topic"))
    broker.create_subscription(config)
    endpoint.gate.clear()
    pusher = Pusher(broker, config)
    try:
        published_at = time.monotonic()
        broker.publish("topic", [wire.PubsubMessage(data=b"x")])
        first, second = endpoint.next(), endpoint.next()
    finally:
        pusher.stop()
    assert message_id(first) == message_id(second)
    assert second.at - published_at >= 1


def test_failing_endpoint_is_not_hammered_by_a_long_backlog(pubsub, endpoint):
    endpoint.statuses = [503] * 10_000
    topic, _ = pubsub.push_pair(endpoint)
    pubsub.publish(topic, *[b"x"] * 1000)
    started_at = endpoint.next().at
    time.sleep(0.5)
    assert endpoint.pushes.qsize() <= 2 * MAX_IN_FLIGHT + 20 * (time.monotonic() - started_at)


def test_messages_wait_for_an_endpoint_that_is_down(pubsub, endpoint):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/"
        topic, name = pubsub.push_pair(SimpleNamespace(config={"push_endpoint": url}))
        ids = pubsub.publish(topic, b"x")
        time.sleep(0.2)
        pubsub.subscriber.modify_push_config(subscription=name, push_config=endpoint.config)
    assert [message_id(endpoint.next())] == ids


def test_connection_is_reused_and_no_proxy_is(endpoint, monkeypatch):
    # A request meant for a proxy would have the whole URL as its path.
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{endpoint.server_port}")
    monkeypatch.setenv("no_proxy", "")
    client = Endpoint(endpoint.config["push_endpoint"], timeout_s=10)
    assert [client.post(b"{}"), client.post(b"{}")] == [204, 204]
    client.close()
    first, second = endpoint.next(), endpoint.next()
    assert (first.path, first.client_port) == ("/push?token=t", second.client_port)


def test_connection_closed_while_idle_costs_no_attempt(endpoint):
    endpoint.hangs_up = True
    client = Endpoint(endpoint.config["push_endpoint"], timeout_s=10)
    assert [client.post(b"{}") for _ in range(3)] == [204, 204, 204]
    client.close()
    assert endpoint.pushes.qsize() == 3
