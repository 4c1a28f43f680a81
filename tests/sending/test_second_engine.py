"""`send` shares its calls with a second process, which comes and goes with it."""

import os
import signal
import sqlite3
import sys
import threading
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest

from paceline.base import cores
from paceline.config.file import parse_config
from paceline.sending.second_engine import Reading, can_share, is_worth_starting
from tests.support.waiting import wait_until

ROWS, CONCURRENCY, SECRET = 300, 4, "a-secret-for-the-header"
ANSWERED_AT_ONCE = 40
# The real command, but that it takes any run for one that needs a second process.
EAGER = (
    sys.executable,
    "-c",
    "from paceline import cli; from paceline.sending import second_engine as it; "
    "it.can_share = it.is_worth_starting = lambda *_: True; cli.main()",
)


class Stalled:
    """A `send` whose two processes each have half of the calls in flight, until `release`."""

    def __init__(self, project, api):
        self._project, self._api = project, api
        self._ticket, self._answered = threading.Semaphore(ANSWERED_AT_ONCE), ANSWERED_AT_ONCE
        self._counting, self._at_once, self.most_at_once = threading.Lock(), 0, 0
        api.respond = self._respond
        project.program = EAGER
        file = project.write_jsonl("in.jsonl", ({"n": n} for n in range(ROWS)))
        self.command = ("send", file, "--to", api.url, "--header", f"X-Key: {SECRET}")
        self.command += ("--concurrency", CONCURRENCY, "--results", "out.jsonl")
        self.process = project.start(*self.command)
        self.second = wait_until(self._second_pid)
        wait_until(self._make_room)

    def release(self):
        self._ticket.release(10 * ROWS)

    def await_no_process(self):
        self.process.wait(60)
        wait_until(lambda: not self._second_pid())

    def assert_all_delivered(self, most_repeats):
        calls = Counter(call.json["n"] for call in self._api.calls)
        results = self._project.read_jsonl("out.jsonl")
        assert [row["state"] for row in results] == ["succeeded"] * ROWS
        repeated = {n for n, count in calls.items() if count > 1}
        assert sorted(calls) == list(range(ROWS))
        assert repeated == {row["input"]["n"] for row in results if row.get("uncertain")}
        assert len(repeated) <= most_repeats
        assert {call.headers["X-Key"] for call in self._api.calls} == {SECRET}

    def _make_room(self):
        """Answers one call at a time, until the second process has its share."""
        if len(self._api.calls) - self._answered < CONCURRENCY:
            return False
        with closing(sqlite3.connect(self._project.folder / ".paceline/store.db")) as store:
            running = Counter(store.execute("SELECT runner FROM jobs WHERE state = 'running'"))
        if sorted(running.values()) == [CONCURRENCY // 2] * 2:
            return True
        self._answered += 1
        self._ticket.release()
        return False

    def _second_pid(self):
        return self._project.parts(self.process).get("paceline.sending.second_engine")

    def _respond(self, call):
        with self._counting:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        self._ticket.acquire(timeout=120)
        with self._counting:
            self._at_once -= 1
        return 200, {}


@pytest.fixture
def send(project, api):
    stalled = Stalled(project, api)
    yield stalled
    stalled.release()


def test_two_processes_make_each_call_once_within_the_concurrency(send):
    send.release()
    send.await_no_process()
    assert send.process.returncode == 0
    send.assert_all_delivered(most_repeats=0)
    assert send.most_at_once == CONCURRENCY


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_waits_for_the_calls_of_both(send, project, number):
    os.killpg(send.process.pid, number)
    wait_until(lambda: f"({CONCURRENCY} in flight)" in send.process.output())
    send.release()
    send.await_no_process()
    assert send.process.returncode == 130
    assert "Traceback" not in send.process.output()
    project.run(*send.command)
    send.assert_all_delivered(most_repeats=0)


def test_a_second_interrupt_ends_both_at_once(send, project):
    os.killpg(send.process.pid, signal.SIGINT)
    wait_until(lambda: "in flight" in send.process.output())
    os.killpg(send.process.pid, signal.SIGINT)
    send.await_no_process()
    send.release()
    project.run(*send.command)
    send.assert_all_delivered(most_repeats=CONCURRENCY)


def test_the_second_process_ends_when_send_is_killed(send, project):
    send.process.kill()
    send.await_no_process()
    send.release()
    project.run(*send.command)
    send.assert_all_delivered(most_repeats=CONCURRENCY)


@pytest.mark.skipif(sys.platform != "linux" or len(cores.usable()) < 2, reason="cannot pick cores")
def test_each_process_has_half_of_the_cores_until_one_is_left(send):
    def cores_of_threads(pid):
        found = set()
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(ProcessLookupError):
                found |= os.sched_getaffinity(int(thread.name))
        return found

    first, second = map(cores_of_threads, (send.process.pid, send.second))
    assert sorted([*first, *second]) == cores.usable()
    assert len(first) - len(second) in (0, 1)
    os.kill(send.second, signal.SIGKILL)
    wait_until(lambda: os.sched_getaffinity(send.process.pid) == first | second)


def test_send_goes_on_when_the_second_process_is_killed(send):
    os.kill(send.second, signal.SIGKILL)
    send.release()
    send.await_no_process()
    assert send.process.returncode == 0
    send.assert_all_delivered(most_repeats=CONCURRENCY // 2)


@pytest.mark.parametrize(
    ("cpu_s", "ended", "left", "worth"),
    [
        (0.95, 1500, 50_000, True),
        (0.3, 1500, 50_000, False),  # The API sets the pace.
        (0.95, 10, 50_000, False),  # It is recording rows.
        (0.95, 1500, 2000, False),  # It is nearly done.
    ],
)
def test_only_a_long_run_that_is_bound_by_its_core_gets_one(cpu_s, ended, left, worth):
    assert is_worth_starting(Reading(0, 0, 0, 0), Reading(1, cpu_s, ended, left)) == worth


@pytest.mark.parametrize(
    ("settings", "other", "shared"),
    [
        ({}, {"url": "http://api"}, True),
        ({"auth": {"user": "me"}}, {"url": "http://api"}, True),
        ({"auth": {"hook": "mine:token"}}, {"url": "http://api"}, False),
        ({"batch": {"size": 10, "items": "."}}, {"url": "http://api"}, False),
        ({"on_success": "other"}, {"command": ["true"]}, False),
    ],
)
def test_only_plain_http_calls_are_shared(monkeypatch, settings, other, shared):
    monkeypatch.setattr(cores, "usable", lambda: [0, 1])
    config = parse_config({"targets": {"api": {"url": "http://api", **settings}, "other": other}})
    assert can_share(config, "api") == shared


def test_a_process_that_is_allowed_one_core_shares_nothing(monkeypatch):
    monkeypatch.setattr(cores, "usable", lambda: [3])
    assert not can_share(parse_config({"targets": {"api": {"url": "http://api"}}}), "api")
