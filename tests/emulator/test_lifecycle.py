"""Starting, stopping, and what a restart keeps."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from google.api_core.exceptions import GoogleAPICallError, NotFound

from paceline.base.errors import Unavailable
from paceline.emulator import Emulator
from paceline.emulator.journal import Journal
from paceline.emulator.wire import StatusError
from tests.emulator.support import PATIENCE_S, PubSub, bodies

COMMAND = [sys.executable, "-m", "paceline.emulator"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "pubsub.db"


@contextmanager
def running(path):
    with Emulator(path=path) as emulator, PubSub(emulator.host) as pubsub:
        yield pubsub


@contextmanager
def as_process(*options):
    with subprocess.Popen([*COMMAND, *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            with PubSub(process.stdout.readline().strip().partition("=")[2]) as pubsub:
                yield process, pubsub
        finally:
            process.kill()


def test_restart_keeps_exactly_what_is_unacknowledged(path):
    with running(path) as pubsub:
        topic, name = pubsub.pair(labels={"owner": "test"})
        config = pubsub.subscriber.get_subscription(subscription=name)
        pubsub.publish(topic, b"acked", b"leased", b"waiting")
        pubsub.ack(name, pubsub.receive(name, 2)[0])
    with running(path) as pubsub:
        pubsub.publish(topic, b"later")
    with running(path) as pubsub:
        assert pubsub.subscriber.get_subscription(subscription=name) == config
        assert bodies(pubsub.available(name)) == [b"leased", b"waiting", b"later"]


def test_restart_keeps_deletions_and_dead_letters(path):
    with running(path) as pubsub:
        dead_topic, dead = pubsub.pair()
        topic, name = pubsub.pair(dead_letter_policy={"dead_letter_topic": dead_topic})
        deleted = pubsub.subscribe(topic)
        pubsub.publish(topic, b"x")
        for _ in range(5):
            pubsub.set_deadline(name, pubsub.receive(name)[0], 0)
        pubsub.subscriber.delete_subscription(subscription=deleted)
        pubsub.publisher.delete_topic(topic=topic)
    with running(path) as pubsub:
        assert (pubsub.available(name), bodies(pubsub.available(dead))) == ([], [b"x"])
        with pytest.raises(NotFound):
            pubsub.available(deleted)
        with pytest.raises(NotFound):
            pubsub.publish(topic, b"x")


def test_push_cut_by_a_stop_is_repeated_after_a_restart(path, endpoint):
    endpoint.gate.clear()
    with running(path) as pubsub:
        topic, _ = pubsub.pair(push_config=endpoint.config)
        pubsub.publish(topic, b"x")
        first = endpoint.next()
    with running(path):
        assert endpoint.next().envelope == first.envelope


def test_confirmed_publishes_survive_kill_9(path):
    confirmed, enough = [], threading.Event()

    def publish_until_killed():
        with suppress(GoogleAPICallError):
            while True:
                confirmed.extend(pubsub.publish(topic, b"x"))
                if len(confirmed) >= 200:
                    enough.set()

    with ThreadPoolExecutor(8) as threads, as_process("--file", path) as (process, pubsub):
        topic, name = pubsub.pair()
        publishers = [threads.submit(publish_until_killed) for _ in range(8)]
        assert enough.wait(PATIENCE_S)
        process.kill()
        for publisher in publishers:
            publisher.result()

    kept = set()
    with running(path) as pubsub:
        while received := pubsub.available(name):
            kept.update(each.message.message_id for each in received)
    assert kept >= set(confirmed)


def test_failed_commit_is_reported_and_tried_again(path):
    journal = Journal(path)
    journal._db.execute("PRAGMA max_page_count = 10")
    journal.save_message(1, "sub", bytes(100_000))
    for _ in range(2):
        with pytest.raises(StatusError, match="full"):
            journal.commit()
    journal._db.execute("PRAGMA max_page_count = 1000")
    journal.commit()
    assert journal.messages() == [(1, "sub", bytes(100_000))]
    journal.close()


def test_message_ids_differ_between_runs_with_no_file():
    ids = set()
    for _ in range(3):
        with running(None) as pubsub:
            ids.update(pubsub.publish(pubsub.topic(), b"1", b"2"))
    assert len(ids) == 6


def test_taken_port_is_an_error_that_frees_the_file(paceline_host, path):
    port = int(paceline_host.rpartition(":")[2])
    with pytest.raises(Unavailable, match=f"cannot listen on {paceline_host}"):
        Emulator(port, path).start()
    with running(path) as pubsub:
        assert pubsub.topic()


def test_file_serves_one_emulator_at_a_time(path):
    with running(path):
        second = subprocess.run([*COMMAND, "--file", path], capture_output=True, timeout=PATIENCE_S)
    assert second.returncode == 1
    assert second.stderr.decode().strip().endswith("another emulator is using it")


def test_damaged_file_is_an_error(tmp_path):
    (tmp_path / "notes").write_text("not a database " * 100)
    with pytest.raises(Unavailable, match="notes: file is not a database"):
        Emulator(path=tmp_path / "notes").start()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_stops_it_despite_a_blocked_pull_and_a_hung_push(number, endpoint):
    endpoint.gate.clear()
    with ThreadPoolExecutor(1) as threads, as_process() as (process, pubsub):
        threads.submit(pubsub.pull, pubsub.pair()[1], timeout=60)
        pubsub.publish(pubsub.pair(push_config=endpoint.config)[0], b"x")
        endpoint.next()
        process.send_signal(number)
        assert process.wait(PATIENCE_S) == 0
