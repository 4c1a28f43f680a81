from concurrent.futures import ThreadPoolExecutor

import pytest

from paceline.base.errors import InputError
from paceline.base.timings import GATHER_S, LEASE_S, WAKE_UP_PATIENCE_S
from paceline.jobs.claims import UNSTARTED, Report
from paceline.operations import lanes
from paceline.store.jobs import dispatch
from paceline.store.jobs.complete import unrecorded
from tests.support.store import Store


def lapse(store):
    store.now += LEASE_S + 1
    return store.lapse()


def test_jobs_go_by_priority_then_in_order(store):
    store.submit("a", "b")
    store.submit("urgent", priority=1)
    store.submit("c")
    assert store.order() == ["urgent", "a", "b", "c"]
    assert store.counts.succeeded == 4


def test_the_same_job_twice_is_one_job(store):
    store.submit("a", "a")
    assert store.order() == ["a"]
    store.submit("a")
    assert store.order() == []


def test_an_id_with_another_payload_is_refused_with_its_batch(store):
    store.submit("a")
    with pytest.raises(InputError, match="'a' belongs to a job with another payload"):
        store.submit("b", "a", payload={"other": 1})
    assert store.counts.waiting == 1


def test_a_delayed_job_waits_and_holds_up_nothing(store):
    started = store.now
    store.submit("later", run_at=started + 60)
    store.submit("now")
    (first, _), (second, at) = store.drain()
    assert (first.id, second.id) == ("now", "later")
    assert at - started == pytest.approx(60, abs=0.1)


def test_a_throttled_job_keeps_its_key_and_its_attempts(store):
    store.configure("attempts = 1")
    store.submit("a", "b")
    [refused] = store.claim()
    store.answer(refused, 429, {"Retry-After": "30"})
    refused_at = store.now
    (_, at), (again, _) = store.drain()  # The other job probes, in case the limit was a's own.
    assert (again.id, again.idempotency_key) == ("a", refused.idempotency_key)
    assert at >= refused_at + 30
    assert (store.job("a").attempts, store.job("a").calls) == (1, 2)
    assert store.counts.rejected_calls == 1


def test_a_refusal_holds_only_its_own_lane(store):
    store.submit("a", key="one")
    store.submit("b", key="two")
    store.answer(*store.claim("api/one"), 429, {"Retry-After": "30"}, lane="api/one")
    assert store.claim("api/one") == ()
    assert [claim.id for claim in store.claim("api/two")] == ["b"]


def test_a_job_that_always_fails_dies_and_keeps_the_reply(store):
    store.submit("bad", *map(str, range(20)))
    store.drain(respond=lambda claim: (500, {}, b"oops") if claim.id == "bad" else (200,))
    job = store.job("bad")
    assert (job.state, job.attempts, job.status, bytes(job.response)) == ("dead", 8, 500, b'"oops"')
    assert store.counts.succeeded == 20


@pytest.mark.parametrize("status", [401, 500, 503])
def test_a_broken_account_or_api_costs_no_backlog(store, status):
    store.submit(*map(str, range(60)))
    probes = store.drain(respond=lambda claim: (status,), until_s=3600)
    [lane] = lanes.get_status(store.backend).lanes
    assert str(status) in lane.hold.reason
    assert lane.counts.waiting == 60
    assert len(probes) < 300
    assert len({claim.id for claim, _ in probes}) > 40
    store.drain()
    assert store.counts.succeeded == 60


def test_a_deadline_ends_a_wait(store):
    store.configure('deadline = "10m"')
    store.submit("a")
    store.answer(*store.claim(), 429, {"Retry-After": "3600"})
    store.now += 601
    assert store.db.write(dispatch.expire_overdue) == 1
    job = store.job("a")
    assert (job.state, job.cause, job.detail) == ("dead", "deadline passed", "last reply: HTTP 429")


def test_the_claim_checks_the_deadline_too(store):
    store.submit("late", deadline_at=store.now + 1)
    store.submit("fine")
    store.now += 2
    assert store.order() == ["fine"]
    assert store.job("late").state == "dead"


def test_a_renewed_lease_does_not_lapse(store):
    store.submit("slow")
    claims = store.claim()
    for _ in range(5):
        store.now += LEASE_S / 2
        assert store.exchange(renew=claims).stop == ()
        assert store.lapse() == 0


def test_a_lapsed_job_runs_again_with_its_key_and_the_old_runner_is_fenced_off(store):
    store.submit("a")
    [old] = store.claim()
    assert lapse(store) == 1
    [new] = store.claim()
    assert new.idempotency_key == old.idempotency_key
    assert store.exchange(renew=[old]).stop == (old.job,)
    store.answer(new, 201)
    store.answer(old, 400)
    job = store.job("a")
    assert (job.state, job.status, job.uncertain, job.attempts) == ("succeeded", 201, True, 1)
    assert [call.outcome for call in store.calls("a")] == ["lost", "success"]


def test_a_late_report_spares_the_repeat(store):
    store.submit("a")
    [claim] = store.claim()
    lapse(store)
    store.answer(claim)
    assert store.order() == []
    assert (store.job("a").state, store.job("a").uncertain) == ("succeeded", False)


def test_a_target_can_hold_uncertain_jobs_for_a_person(store):
    store.configure('if_uncertain = "hold"')
    store.submit("a")
    store.claim()
    lapse(store)
    assert store.order() == []
    assert "may have run" in store.job("a").cause


def test_a_turn_is_released_once_and_again_if_nobody_claims_it(store):
    store.submit("a")
    assert store.release() == ["api"]
    assert store.release() == []
    store.now += WAKE_UP_PATIENCE_S + 0.1
    assert store.release() == ["api"]
    store.drain()
    store.now += 3600
    assert store.release() == []


def test_instances_that_share_a_store_share_the_limit(database_url):
    instances = [Store(database_url) for _ in range(4)]
    for instance in instances:
        instance.configure('limits = ["40/hour"]')

    def work(number):
        store, called = instances[number], []
        store.submit(*(f"job-{n}" for n in range(100)))
        for _ in range(30):
            grant = store.exchange(slots=3)
            store.now = grant.now + 0.001
            store.exchange(reports=[store.report(claim) for claim in grant.claims])
            called += [claim.id for claim in grant.claims]
        return called

    with ThreadPoolExecutor(4) as threads:
        called = [id for some in threads.map(work, range(4)) for id in some]
    assert len(called) == len(set(called)) == 40
    assert (instances[0].counts.succeeded, instances[0].counts.waiting) == (40, 60)
    for instance in instances:
        instance.db.close()


def test_jobs_that_trickle_into_a_busy_lane_are_claimed_together(store):
    store.submit(*"wxyz")
    store.drain()  # The ramp now has room for two.
    store.submit("a")
    [first] = store.claim()
    store.submit("b")
    grant = store.exchange(reports=[store.report(first)], slots=100)
    assert not grant.claims
    store.submit("c")
    store.now += grant.wait_s
    assert [claim.id for claim in store.claim()] == ["b", "c"]


def test_a_job_that_comes_just_after_a_claim_wakes_a_runner_only_if_none_has_taken_it(store):
    store.submit("a")
    store.claim()
    store.submit("b")
    assert store.release() == []
    store.now += GATHER_S
    assert store.release() == ["api"]


def test_a_job_that_finds_its_lane_idle_again_wakes_a_runner_at_once(store):
    store.submit("a")
    [first] = store.claim()
    store.exchange(reports=[store.report(first)], slots=100)
    store.submit("b")
    assert store.release() == ["api"]


def test_a_clock_that_is_set_back_does_not_put_off_a_new_jobs_wake_up(store):
    store.submit("a")
    store.claim()
    store.now -= 3600
    store.submit("b")
    store.now += 2 * GATHER_S
    assert store.release() == ["api"]


def test_a_call_that_never_started_gives_its_permit_back(store):
    store.configure('limits = ["1/hour"]')
    store.submit("a")
    [claim] = store.claim()
    store.now += 3
    unstarted = Report(claim.job, claim.token, UNSTARTED, store.now, store.now)
    assert store.claim(reports=[unstarted])


def test_reports_that_the_store_already_has_are_no_news(store):
    store.submit("a")
    store.submit("b", key="other")
    [a], [b] = store.claim(), store.claim("api/other")
    store.answer(a)
    reports = {"api": [store.report(a)], "api/other": [store.report(b)]}
    assert list(store.db.read(unrecorded, reports)) == ["api/other"]
