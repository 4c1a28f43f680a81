"""Whose fault a failure is, against the real store and its choice of witnesses."""

from collections import Counter

import pytest

from paceline.jobs.claims import Report, Result
from paceline.operations import lanes
from paceline.replies import read_reply


@pytest.fixture
def posting(store):
    """Replies are read as those to a POST, whose outcome can be lost."""

    def report(claim, status=200, headers=None, body=b"{}"):
        reply = read_reply(status, headers or {}, body, now=store.now, method="POST")
        result = Result(reply, status, body, outcome_lost=reply.outcome_lost)
        return Report(claim.job, claim.token, result, store.now - 0.01, store.now)

    store.report = report
    return store


def rows(store, count):
    store.submit(*map(str, range(count)))
    return store.now


def failing(bad, *reply):
    return lambda claim: reply if int(claim.id) in bad else (200,)


def hold(store):
    return lanes.get_status(store.backend).lanes[0].hold


def test_good_rows_behind_a_block_of_500s_are_not_delayed(store):
    rows(store, 300)
    store.drain(respond=failing(range(30, 130), 500), until_s=10)
    assert store.counts.succeeded == 200


def test_the_last_rows_die_if_they_always_get_500(store):
    store.configure('attempts = 2\nlimits = ["5/second"]')
    rows(store, 60)
    store.drain(respond=failing(range(30, 60), 500), until_s=120)
    assert (store.counts.succeeded, store.counts.dead) == (30, 30)


def test_a_row_that_always_gets_429_waits_alone(store):
    rows(store, 100)
    store.drain(respond=failing({20}, 429, {"Retry-After": "5"}), until_s=6)
    assert store.counts.succeeded == 99
    assert (store.job("20").state, store.job("20").attempts) == ("waiting", 0)


def test_a_row_that_gets_401_dies_alone(store):
    rows(store, 60)
    store.drain(respond=failing({10}, 401), until_s=2)
    assert (store.counts.succeeded, store.job("10").state) == (59, "dead")


def test_another_target_s_successes_condemn_no_job(store):
    store.configure('quota = "api"', '[targets.other]\nurl = "http://127.0.0.1/"\nquota = "api"')
    store.submit(*"abcde", target="other")
    rows(store, 5)
    store.drain(respond=lambda claim: (401 if claim.target == "other" else 200,), until_s=300)
    assert (store.counts.succeeded, store.counts.dead, store.counts.waiting) == (5, 0, 5)


def test_resuming_after_refusals_tries_again(store):
    rows(store, 200)
    store.drain(respond=failing(range(30, 200), 400), until_s=0.9)
    assert hold(store).kind == "refusals"
    dead = store.counts.dead
    lanes.resume(store.backend, "api")
    store.drain(until_s=1)
    assert (store.counts.succeeded, store.counts.dead) == (200 - dead, dead)


def test_resume_tries_one_call_during_a_long_retry_after(store):
    rows(store, 50)
    store.answer(*store.claim(), 429, {"Retry-After": "86400"})
    lanes.resume(store.backend, "api")
    [probe] = store.claim()
    store.answer(probe, 429, {"Retry-After": "86400"})
    assert store.drain(until_s=3600) == []
    lanes.resume(store.backend, "api")
    store.drain(until_s=5)
    assert store.counts.succeeded == 50


def test_under_hold_an_outage_costs_a_few_calls_and_then_waits_for_resume(posting):
    posting.configure('if_uncertain = "hold"\nattempts = 1')
    rows(posting, 100)
    called = posting.order(respond=lambda claim: (502,), until_s=600)
    assert len(called) == len(set(called)) == posting.counts.dead < 12
    assert hold(posting).needs_resume
    assert posting.drain(until_s=60) == []
    lanes.resume(posting.backend, "api")
    posting.drain()
    assert posting.counts.succeeded == 100 - len(called)


def test_under_hold_a_block_of_500s_stops_nothing_and_repeats_nothing(posting):
    posting.configure('if_uncertain = "hold"')
    rows(posting, 200)
    called = Counter(posting.order(respond=failing(range(20, 120), 500), until_s=30))
    assert set(called.values()) == {1}
    assert (posting.counts.succeeded, posting.counts.dead) == (100, 100)


def test_posts_that_are_all_redirected_are_held_and_stop_the_lane_without_probes(posting):
    rows(posting, 200)
    called = posting.order(respond=lambda claim: (302, {"Location": "/done"}), until_s=600)
    assert len(called) == len(set(called)) == posting.counts.dead < 30
    assert hold(posting).needs_resume
    assert posting.job("0").uncertain
    assert "may have run" in posting.job("0").cause


def test_a_repeat_that_meets_its_running_original_is_retried(posting):
    rows(posting, 1)
    replies = [(200,), (409,), (504,)]
    called = posting.drain(respond=lambda claim: replies.pop())
    assert len({claim.idempotency_key for claim, _ in called}) == 1
    assert (posting.job("0").state, posting.job("0").uncertain) == ("succeeded", True)


def test_a_job_that_is_always_throttled_does_not_keep_a_hold_on(store):
    began = rows(store, 100)

    def respond(claim):
        return (429,) if claim.id == "0" else (401 if store.now < began + 0.5 else 200,)

    store.drain(respond=respond, until_s=20)
    assert store.counts.succeeded == 99


def test_under_hold_probes_that_cost_nothing_do_not_use_up_the_few_that_may(posting):
    posting.configure('if_uncertain = "hold"')
    began, after = rows(posting, 100), [(504,)]

    def respond(claim):
        return (401,) if posting.now < began + 100 else after.pop() if after else (200,)

    posting.drain(respond=respond, until_s=200)
    assert (posting.counts.succeeded, posting.counts.dead) == (99, 1)
