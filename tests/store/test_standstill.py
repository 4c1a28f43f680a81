"""A run's last jobs, which no later job can be compared with."""

import itertools
import json
from collections import Counter
from types import SimpleNamespace

import pytest

from paceline.operations import runs
from paceline.pacing.blame import NO_WITNESS_WAIT_S
from paceline.sending import delivery
from paceline.sending.delivery import THROTTLED_PATIENCE_S, Delivery
from paceline.sending.trial import Trial
from paceline.store.scope import Scope
from tests.support.runs import send


def turn_away(store, bad, reply, count=10, for_s=100, **options):
    """Delivers a run whose last `bad` rows always get `reply`. Returns its id."""
    run = send(store, [{"n": n, "group": "g"} for n in range(count)], **options)
    store.scope = Scope(store.scope.targets, run.id)

    def respond(claim):
        return reply if json.loads(claim.payload)["n"] >= count - bad else (200,)

    ends_at = store.now + for_s
    store.drain(respond=respond, until_s=for_s)
    store.now = ends_at
    return run.id


@pytest.fixture(autouse=True)
def one_at_a_time(store):
    store.configure("concurrency = 1")


def test_a_last_row_that_is_always_rejected_stops_the_run_until_it_is_sent_again(store):
    run = turn_away(store, 1, (401,))
    found = runs.find_standstill(store.backend, run)
    assert (found.complete, found.holds["api"].kind) == (True, "credentials")
    runs.restart_lanes(store.backend, run, ["api"])
    assert not runs.find_standstill(store.backend, run).complete
    store.drain()
    assert runs.get_run(store.backend, run).counts.succeeded == 10


@pytest.mark.parametrize("count", [1, 200])
def test_credentials_that_never_work_stop_the_run_and_cost_no_row(store, count):
    run = turn_away(store, count, (401,), count=count)
    found = runs.find_standstill(store.backend, run)
    assert (found.complete, found.holds["api"].kind) == (True, "credentials")
    runs.restart_lanes(store.backend, run, ["api"])
    store.drain(until_s=10)
    assert runs.get_run(store.backend, run).counts.succeeded == count


def test_a_new_send_does_not_wait_for_the_next_probe_of_its_credentials(store):
    run = turn_away(store, 10, (401,), for_s=20)
    assert not runs.find_standstill(store.backend, run).holds
    assert not store.claim()
    Delivery(store.backend, runs.get_run(store.backend, run), None, True).restart_lanes()
    assert store.claim()


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "5"}])
def test_a_last_row_that_is_always_throttled_is_named(store, headers):
    found = runs.find_standstill(store.backend, turn_away(store, 1, (429, headers)))
    assert (found.complete, found.throttled.count, found.example.status) == (True, 1, 429)
    assert found.unwitnessed


def test_rows_that_wait_their_turn_behind_it_do_not_keep_the_run_going(store):
    store.configure('order_by = "group"')
    found = runs.find_standstill(store.backend, turn_away(store, 2, (429,)))
    assert (found.complete, found.throttled.count) == (True, 1)


@pytest.mark.parametrize(
    ("bad", "reply", "more"),
    [
        (1, (401,), {"for_s": 20}),
        (1, (429,), {"for_s": 20}),
        (6, (401,), {}),
        (6, (429,), {}),
        (10, (401,), {"for_s": 50}),
        (10, (402,), {}),
        (1, (429, {"Retry-After": "3600"}), {}),
        (1, (503,), {}),
    ],
    ids=str,
)
def test_what_may_be_a_limit_or_a_passing_fault_is_waited_out(store, bad, reply, more):
    run = turn_away(store, bad, reply, **more)
    assert not runs.find_standstill(store.backend, run).complete


def test_a_silent_limit_by_the_minute_reopens_before_send_gives_up(store):
    reopens_at = store.now + 60
    run = turn_away(store, 1, (429,), for_s=59)
    store.drain(respond=lambda claim: (429 if store.now < reopens_at else 200,))
    assert runs.get_run(store.backend, run).counts.succeeded == 10
    assert store.now < reopens_at - 60 + NO_WITNESS_WAIT_S + THROTTLED_PATIENCE_S


def watch(store, monkeypatch, count, respond):
    """Runs a `send` by the store's clock. `respond` takes a row's number.

    Returns the run's counts, and why it stopped.
    """
    run, started = send(store, [{"n": n} for n in range(count)]), store.now
    store.scope = Scope(store.scope.targets, run.id)

    def sleep(_seconds):
        ends_at = store.now + 1
        while store.now < ends_at and (claims := store.claim()):
            store.answer(claims[0], *respond(json.loads(claims[0].payload)["n"]))
        store.now = max(store.now, ends_at)
        assert store.now < started + 1000

    monkeypatch.setattr(delivery, "time", SimpleNamespace(monotonic=lambda: store.now, sleep=sleep))
    sending = Delivery(store.backend, run, None, private=True)
    stop = sending.watch(Trial(run.counts, over=True), SimpleNamespace(show=lambda run: None))
    return sending.run.counts, stop


def test_a_row_that_was_throttled_only_beside_the_others_is_tried_again_after_them(
    store, monkeypatch
):
    monkeypatch.setattr(delivery, "THROTTLED_PATIENCE_S", 0.5)
    store.configure("concurrency = 1\nattempts = 1")
    full_until = 0

    def respond(row):
        nonlocal full_until
        if row not in (3, 5):
            full_until = store.now + 1.9
            return (200,)
        return (429 if row == 3 or store.now < full_until else 500,)

    counts, stop = watch(store, monkeypatch, 60, respond)
    assert (counts.succeeded, counts.dead, stop.standstill.throttled.count) == (58, 1, 1)


def test_a_blamed_row_gets_a_call_once_the_learned_window_has_reopened(store, monkeypatch):
    started, used, unlucky = store.now, Counter(), iter([429] * 4)

    def respond(row):
        window = (store.now - started) // 150
        if used[window] == 30 or (row == 35 and next(unlucky, 200) == 429):
            return (429,)
        used[window] += 1
        return (200,)

    counts, stop = watch(store, monkeypatch, 61, respond)
    assert (counts.succeeded, stop) == (61, None)


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "5"}])
def test_a_row_that_is_always_throttled_keeps_a_run_for_a_minute(store, monkeypatch, headers):
    stored_at = []

    def respond(row):
        if row == 3:
            return 429, headers
        stored_at.append(store.now)
        return (200,)

    _, stop = watch(store, monkeypatch, 60, respond)
    assert (stop.standstill.throttled.count, stop.standstill.unwitnessed) == (1, False)
    assert THROTTLED_PATIENCE_S < store.now - stored_at[-1] < THROTTLED_PATIENCE_S + 10


@pytest.mark.parametrize("last", [(429,), (401,)])
def test_rows_that_are_throttled_on_their_own_do_not_hide_a_last_row(store, monkeypatch, last):
    def respond(row):
        return (429,) if row in range(3, 9) else last if next(good) >= 73 else (200,)

    good = itertools.count()
    counts, stop = watch(store, monkeypatch, 80, respond)
    assert (counts.succeeded, counts.waiting, stop.standstill.complete) == (73, 7, True)
