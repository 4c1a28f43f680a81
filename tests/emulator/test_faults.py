import time
from collections import Counter
from contextlib import contextmanager

import pytest
from google.api_core.exceptions import ServiceUnavailable

from paceline.base.errors import ConfigError
from paceline.broker.messages import Message
from paceline.broker.pubsub import Broker
from paceline.emulator import Emulator, Faults
from tests.emulator.support import PubSub, bodies


@contextmanager
def faulty(faults):
    with Emulator(faults=faults) as emulator, PubSub(emulator.host) as pubsub:
        yield pubsub, *pubsub.pair()


def test_duplicates_share_an_id_and_follow_the_seed():
    def copies(seed):
        with faulty(Faults(seed, duplicate=0.5)) as (pubsub, topic, name):
            ids = pubsub.publish(topic, *[b"x"] * 50)
            counts = Counter(each.message.message_id for each in pubsub.available(name))
        return [counts[each] for each in ids]

    first = copies(seed=1)
    assert set(first) == {1, 2}
    assert first == copies(seed=1) != copies(seed=2)


def test_a_lost_pull_strands_its_messages():
    # With this seed the first pull is lost, and the next is not.
    with Emulator(faults=Faults(0, lose_pull=0.5)) as emulator:
        broker = Broker("project", emulator.host)
        broker.create("topic", ack_deadline_seconds=600)
        broker.publish("topic", Message(b"stranded"))
        assert broker.pull("topic", 30) == []
        broker.publish("topic", Message(b"later"))
        assert [message.data for _, message in broker.pull("topic", 30)] == [b"later"]


def test_delay_holds_back_and_reorders():
    sent = [b"%02d" % n for n in range(20)]
    with faulty(Faults(delay_s=(0.1, 0.2))) as (pubsub, topic, name):
        published_at = time.monotonic()
        pubsub.publish(topic, *sent)
        received = pubsub.receive(name)
        assert time.monotonic() - published_at >= 0.1
        received += pubsub.receive(name, 19)
    assert sorted(bodies(received)) == sent != bodies(received)


def test_failed_publish_may_have_taken_effect():
    with faulty(Faults(fail_publish=1)) as (pubsub, topic, name):
        for _ in range(20):
            with pytest.raises(ServiceUnavailable):
                pubsub.publish(topic, b"x")
        assert 0 < len(pubsub.available(name)) < 20


def test_failed_ack_may_have_taken_effect():
    with faulty(Faults(fail_ack=1)) as (pubsub, topic, name):
        pubsub.publish(topic, *[b"x"] * 20)
        for received in pubsub.receive(name, 20):
            with pytest.raises(ServiceUnavailable):
                pubsub.ack(name, received)
            pubsub.set_deadline(name, received, 0)
        assert 0 < len(pubsub.available(name)) < 20


def test_empty_pulls_set_from_the_environment_lose_nothing(monkeypatch):
    monkeypatch.setenv("PACELINE_EMULATOR_FAULTS", '{"seed": 3, "empty_pull": 0.5}')
    with faulty(None) as (pubsub, topic, name):
        pubsub.publish(topic, *[b"x"] * 20)
        count = sum(len(pubsub.pull(name, 1)) for _ in range(20))
        assert 0 < count < 20
        assert len(pubsub.receive(name, 20 - count)) == 20 - count


def test_delay_range_is_read_from_json(monkeypatch):
    monkeypatch.setenv("PACELINE_EMULATOR_FAULTS", '{"delay_s": [0.05, 0.15]}')
    assert Faults.from_env() == Faults(delay_s=(0.05, 0.15))


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"typo": 1}', '{"duplicate": 2}', '{"delay_s": [2, 1]}', '{"delay_s": 1}']
)
def test_bad_faults_name_the_variable(monkeypatch, text):
    monkeypatch.setenv("PACELINE_EMULATOR_FAULTS", text)
    with pytest.raises(ConfigError, match="PACELINE_EMULATOR_FAULTS"):
        Emulator()
