"""`replace_key`, on the real store with a clock that the test moves."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.structs import replace

from paceline.base.timings import LEASE_S
from paceline.jobs.claims import Result
from paceline.jobs.records import JobFilter
from paceline.jobs.submission import REPLACED, Submission, prepare
from paceline.operations import jobs
from paceline.replies import Outcome, Reply
from paceline.store.jobs.insert import record
from paceline.store.jobs.replacing import PATIENCE_S


def arrive(store, id, submitted_at, replace_key="sku"):
    """As from Pub/Sub, where a job can be overtaken."""
    given = Submission("api", Raw(json.dumps(id)), id, replace_key=replace_key)
    job = prepare(given, store.config.targets["api"])
    job.submitted_at = submitted_at
    store.db.write(record, [job])


def test_thirty_changes_cost_one_call_and_each_leads_to_it(store):
    store.submit(*(f"v{n}" for n in range(15)), replace_key="sku")
    for n in range(15, 30):
        store.submit(f"v{n}", replace_key="sku")
    assert store.order() == ["v29"]
    assert (store.job("v3").state, store.job("v3").cause) == ("cancelled", REPLACED)
    assert {jobs.find_replacement(store.backend, f"v{n}").id for n in range(30)} == {"v29"}
    assert (store.counts.succeeded, store.counts.cancelled, store.counts.waiting) == (1, 29, 0)


def test_only_a_job_of_the_same_target_key_and_replace_key_is_replaced(store):
    store.configure(more='[targets.other]\nurl = "http://127.0.0.1/"\nquota = "api"')
    store.submit("first", replace_key="sku")
    store.submit("target", replace_key="sku", target="other")
    store.submit("key", replace_key="sku", key="shop")
    store.submit("replace key", replace_key="sku-2")
    store.submit("order key", order_key="sku")
    assert store.counts.waiting == 5


def test_a_newer_job_waits_for_the_one_in_flight(store):
    store.submit("v1", replace_key="sku")
    [running] = store.claim()
    store.submit("v2", "v3", replace_key="sku")
    assert store.claim() == ()
    store.answer(running, 200)
    assert store.order() == ["v3"]
    assert [jobs.find_replacement(store.backend, id).id for id in ("v1", "v2")] == ["v1", "v3"]


def test_a_job_that_awaits_a_retry_is_replaced_with_a_new_idempotency_key(store):
    store.submit("v1", replace_key="sku")
    [failed] = store.claim()
    store.answer(failed, 500)
    store.submit("v2", replace_key="sku")
    [(claim, _)] = store.drain()
    assert claim.id == "v2"
    assert claim.idempotency_key != failed.idempotency_key


def lose_answer(store, claim, how):
    if how == "crash":
        store.now += 2 * LEASE_S
        store.lapse()
    elif how == "cut":
        cut = Result(Reply(Outcome.RETRY), answered=False, outcome_lost=True)
        store.exchange(reports=[replace(store.report(claim), result=cut)])
    else:
        store.answer(claim, how)


@pytest.mark.parametrize("how", ["cut", "crash", 502, 504])
@pytest.mark.parametrize("meanwhile", [None, 429, 500])
def test_an_unanswered_call_is_repeated_under_its_key_before_a_newer_value(store, how, meanwhile):
    """The lost answer may have been a 202, whose work would otherwise end after the newer job's."""
    store.submit("v1", replace_key="sku")
    [lost] = store.claim()
    lose_answer(store, lost, how)
    if meanwhile:
        store.now += 5
        store.answer(*store.claim(), meanwhile)
    store.submit("v2", "v3", replace_key="sku")
    repeat, newest = (claim for claim, _ in store.drain())
    assert (repeat.id, repeat.idempotency_key, newest.id) == ("v1", lost.idempotency_key, "v3")


@pytest.mark.parametrize("failures_before", [1, 40])
def test_values_that_the_api_never_answers_do_not_bar_their_corrections(store, failures_before):
    """They hold their lane, and so use no attempts."""
    for sku in "abcd":
        store.submit(f"bad-{sku}", replace_key=sku)
    while min(len(store.calls(f"bad-{sku}")) for sku in "abcd") < 1 or failures_before > 0:
        failures_before -= len(store.drain(respond=lambda claim: (504,), until_s=1))
    for sku in "abcd":
        store.submit(f"good-{sku}", replace_key=sku)
    store.drain(respond=lambda claim: (504 if "bad" in claim.id else 200,), until_s=3600)
    assert {store.job(f"good-{sku}").state for sku in "abcd"} == {"succeeded"}


def test_a_replayed_job_waits_for_an_unanswered_call_of_its_order_key(store):
    store.submit("first", "second", order_key="sku")
    store.answer(*store.claim(), 422)
    lose_answer(store, *store.claim(), "cut")
    jobs.replay(store.backend, JobFilter(ids=("first",)))
    assert store.order() == ["second", "first"]


def test_a_stream_of_changes_keeps_the_first_place_in_line(store):
    store.configure('limits = ["1/second"]')
    store.submit("v1", replace_key="sku")
    store.now += 1
    store.submit("other")
    store.now += 1
    store.submit("v2", replace_key="sku")
    assert store.order() == ["v2", "other"]


def test_a_stream_of_delayed_changes_starts_when_the_first_was_due(store):
    for n in range(10):
        store.submit(f"v{n}", replace_key="sku", run_at=store.now + 10)
        assert store.claim() == ()
        store.now += 1
    assert [claim.id for claim in store.claim()] == ["v9"]


@pytest.mark.parametrize("finished", [False, True])
def test_an_older_job_that_arrives_late_is_never_called(store, finished):
    arrive(store, "new", store.now - 1)
    called = store.order() if finished else []
    arrive(store, "old", store.now - 2)
    assert called + store.order() == ["new"]
    assert jobs.find_replacement(store.backend, "old").id == "new"


def test_a_direct_submit_wins_over_a_clock_that_runs_ahead(store):
    arrive(store, "published", store.now + 5)
    store.submit("direct", replace_key="sku")
    assert store.order() == ["direct"]


def test_a_replay_never_brings_back_an_older_payload(store):
    for id in ("v1", "v2"):
        store.submit(id, replace_key="sku")
        store.drain(respond=lambda claim: (422,))
    store.submit("v3", "v4", replace_key="sku")
    store.drain(respond=lambda claim: (422,))
    assert jobs.replay(store.backend, JobFilter(ids=("v1", "v2", "v3", "v4"))) == 1
    assert store.order() == ["v4"]


def test_under_an_order_key_a_replacement_overtakes_nothing_and_is_not_starved(store):
    store.submit("v1", replace_key="sku", order_key="shop")
    store.submit("delete", order_key="shop")
    store.submit("v2", replace_key="sku", order_key="shop")
    store.now += PATIENCE_S + 1
    store.submit("v3", replace_key="sku", order_key="shop")
    store.submit("other", order_key="shop")
    store.submit("v4", "v5", replace_key="sku", order_key="shop")
    assert store.order() == ["delete", "v3", "other", "v5"]


STEPS = st.sampled_from(["submit", "submit", "late", "claim", 200, 200, 500, 429])


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=st.lists(STEPS, min_size=5, max_size=20), name=st.uuids())
def test_in_any_history_calls_go_forward_one_at_a_time_and_end_on_the_newest(store, steps, name):
    key = f"{name}-{store.now}"
    called, running, newest = [], [], 0
    for number, step in enumerate(["submit", *steps]):
        store.now += 1
        if step == "submit":
            store.submit(f"{key} {(newest := number)}", replace_key=key)
        elif step == "late":
            arrive(store, f"{key} -{number}", store.now - 1000, key)
        elif step == "claim":
            running += (claims := store.claim())
            called += claims
            assert len(running) <= 1
        elif running:
            store.answer(running.pop(), step)
    for claim in running:
        store.answer(claim, 200)
    called += [claim for claim, _ in store.drain()]
    versions = [int(claim.id.split()[1]) for claim in called]
    assert versions == sorted(versions)
    assert versions[-1] == newest
