"""A run's last jobs, which no later job can be compared with."""

import json

import pytest

from paceline.operations import runs
from paceline.pacing.blame import NO_WITNESS_WAIT_S
from paceline.sending.delivery import THROTTLED_PATIENCE_S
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


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "5"}])
def test_a_last_row_that_is_always_throttled_is_named(store, headers):
    found = runs.find_standstill(store.backend, turn_away(store, 1, (429, headers)))
    assert (found.complete, found.throttled.count, found.example.status) == (True, 1, 429)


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
        (1, (401,), {"count": 1}),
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
