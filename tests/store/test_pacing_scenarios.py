"""What users of other queues report about rate limits, played against the real store."""

import json
from email.utils import formatdate

import pytest

from paceline.operations import lanes


def first_call_gets(*reply):
    replies = [reply]
    return lambda claim: replies.pop() if replies else (200,)


def wait_after(store, *reply):
    """How long the lane stays quiet after its first call gets this reply."""
    store.submit("a", "b", "c")
    called = store.drain(respond=first_call_gets(*reply), until_s=200_000)
    assert store.counts.succeeded == 3
    return called[1][1] - called[0][1]


def quota(store, remaining, reset_in_s, skew_s=0):
    clock = int(store.now + skew_s)
    return {
        "Date": formatdate(clock, usegmt=True),
        "X-RateLimit-Limit": "100",
        "X-RateLimit-Remaining": str(remaining),
        "X-RateLimit-Reset": str(clock + reset_in_s),
    }


def test_one_retry_after_stops_every_job_and_then_they_resume_gradually(store):
    store.submit(*map(str, range(100)))
    times = [at for _, at in store.drain(respond=first_call_gets(429, {"Retry-After": "30"}))]
    assert 30 <= times[1] - times[0] < 31
    assert times.count(times[1]) == 1
    assert (len(times), store.counts.succeeded) == (101, 100)
    assert store.job("0").attempts == 1


def test_a_reset_is_waited_for_on_the_clock_of_the_api(store):
    assert 30 <= wait_after(store, 429, quota(store, 0, 30, skew_s=-20)) <= 31.5


def test_a_reset_that_was_rounded_down_to_zero_causes_no_tight_loop(store):
    opens_at = store.now + 0.9
    store.submit(*map(str, range(20)))

    def respond(claim):
        return (429, quota(store, 0, 0)) if store.now < opens_at else (200,)

    times = [at for _, at in store.drain(respond=respond)]
    assert len(times) <= 22
    assert times[-1] < opens_at + 3
    assert store.counts.succeeded == 20


def test_a_throttle_inside_a_200_is_sent_again_once_the_bucket_has_refilled(store):
    bucket = {"maximumAvailable": 1000, "currentlyAvailable": 85, "restoreRate": 50}
    body = {
        "errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}],
        "extensions": {"cost": {"requestedQueryCost": 410, "throttleStatus": bucket}},
    }
    assert 6.5 <= wait_after(store, 200, {}, json.dumps(body).encode()) < 7
    assert [call.outcome for call in store.calls("a")] == ["throttled", "success"]


@pytest.mark.parametrize(
    ("value", "least_s", "most_s"),
    [("inf", 0, 1), ("0.25", 0.25, 0.3), ("Fri, 15 Jan 2027 08:01:00 GMT", 59.9, 60.1)],
)
def test_an_odd_retry_after_is_obeyed_if_it_makes_sense(store, value, least_s, most_s):
    assert least_s <= wait_after(store, 429, {"Retry-After": value}) <= most_s


def test_an_absurd_retry_after_is_capped_and_reported(store):
    store.submit("a")
    store.answer(*store.claim(), 429, {"Retry-After": "9999999999"})
    assert "wait capped at 25 h" in store.job("a").cause
    assert lanes.get_status(store.backend).lanes[0].next_call_s == pytest.approx(25 * 3600)


def test_a_lane_that_only_waits_for_replies_promises_no_time(store):
    store.submit(*map(str, range(10)))
    store.claim()
    assert "next call" not in lanes.get_status(store.backend).lanes[0].summary


def test_the_last_jobs_of_a_run_become_dead_letters_if_they_always_get_500(store):
    store.submit(*map(str, range(30)))
    store.drain(respond=lambda claim: (500 if int(claim.id) >= 25 else 200,), until_s=300)
    assert (store.counts.succeeded, store.counts.dead) == (25, 5)


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_api_that_fails_each_first_try_does_not_hold_the_lane(store, status):
    tried = set()

    def respond(claim):
        first = claim.id not in tried
        tried.add(claim.id)
        return (status if first else 200,)

    store.submit(*map(str, range(60)))
    store.drain(respond=respond, until_s=15)
    assert store.counts.succeeded == 60


@pytest.mark.parametrize("status", [500, 502, 503])
@pytest.mark.parametrize(("from_s", "to_s"), [(0, 60), (0.1, 60), (0.1, 4), (0.05, 4), (0.07, 2)])
def test_an_outage_kills_no_job_that_has_one_attempt(store, status, from_s, to_s):
    store.configure("attempts = 1")
    store.submit(*map(str, range(150)))
    began = store.now
    store.drain(respond=lambda claim: (status if from_s <= store.now - began < to_s else 200,))
    assert store.counts.succeeded == 150


def test_nor_does_one_whose_503s_state_a_wait(store):
    store.configure("attempts = 1")
    store.submit(*map(str, range(150)))
    began, down = store.now, (503, {"Retry-After": "30"})
    store.drain(respond=lambda claim: down if 0.07 <= store.now - began < 20 else (200,))
    assert store.counts.succeeded == 150


def test_a_job_with_one_attempt_that_fails_alone_is_called_once(store):
    store.configure("attempts = 1")
    store.submit(*map(str, range(10)))
    called = store.order(respond=lambda claim: (500 if claim.id == "3" else 200,))
    assert called.count("3") == 1
    assert store.job("3").detail == "gave up after 1 attempt"
