"""Keys, shared and stacked quotas, weights and ordering."""

import pytest
from msgspec.structs import replace

from paceline.jobs.records import JobFilter
from paceline.operations import jobs


def most_in_any(times, seconds):
    return max(sum(start <= at < start + seconds for at in times) for start in times)


def test_targets_share_a_quota_and_an_urgent_job_takes_the_next_slot(store):
    urgent = '[targets.urgent]\nurl = "http://127.0.0.1/"\nquota = "api"'
    store.configure('limits = ["5/second"]', urgent)
    store.submit(*map(str, range(50)))
    before = store.drain(until_s=3)
    store.submit("now", target="urgent", priority=1)
    after = store.drain()
    assert after[0][0].id == "now"
    assert most_in_any([at for _, at in before + after], 1) == 5


def test_limits_per_key_and_overall_all_hold(store):
    store.configure('limits = ["3/second", "20/minute"]\noverall_limits = ["30/minute"]')
    times = {"a": [], "b": []}
    for key in times:
        store.submit(*(f"{key}{n}" for n in range(40)), key=key)
    started = store.now
    while store.counts.unfinished:
        waits = []
        for key, called in times.items():
            claims = store.claim(f"api/{key}")
            called += [store.now] * len(claims)
            waits.append(store.exchange(f"api/{key}", reports=map(store.report, claims)).wait_s)
        store.now += min((wait for wait in waits if wait is not None), default=0) + 0.011
    for called in times.values():
        assert most_in_any(called, 1) <= 3
        assert most_in_any(called, 60) <= 20
    assert most_in_any(times["a"] + times["b"], 60) == 30
    # 80 jobs need a third minute, and no more unless held jobs spent the other limits.
    assert store.now - started < 135


def test_a_heavy_job_is_not_starved_and_an_impossible_one_is_refused(store):
    store.configure('limits = ["100/minute"]')
    store.submit(*(f"early{n}" for n in range(50)))
    store.submit("heavy", cost=80)
    store.submit("impossible", cost=150)
    store.submit(*(f"late{n}" for n in range(100)))
    called = store.drain()
    assert [claim.id for claim, _ in called].index("heavy") == 50
    units = [at for claim, at in called for _ in range(80 if claim.id == "heavy" else 1)]
    assert most_in_any(units, 60) <= 100
    assert "150 can never fit" in store.job("impossible").detail


def test_concurrency_is_capped(store):
    store.configure("concurrency = 2")
    store.submit(*map(str, range(40)))
    called = store.drain()
    assert most_in_any([at for _, at in called], 0.005) == 2


def test_jobs_with_an_order_key_run_one_at_a_time_across_retries(store):
    store.submit("a1", "a2", "a3", order_key="a")
    store.submit("b1", order_key="b")
    store.submit("a4", order_key="a")
    replies = {"a1": [500, 429, 200], "a2": [400]}
    called = store.drain(respond=lambda claim: ((replies.get(claim.id) or [200]).pop(0),))
    in_order = [(claim.id, at) for claim, at in called if claim.id != "b1"]
    assert [id for id, _ in in_order] == ["a1", "a1", "a1", "a2", "a3", "a4"]
    assert len({at for _, at in in_order}) == 6
    assert [claim.id for claim, _ in called].index("b1") == 1


def test_cancelling_and_replaying_keep_one_at_a_time(store):
    store.submit("a1", "a2", "a3", order_key="a")
    jobs.cancel(store.backend, JobFilter(ids=("a1",)))
    [second] = store.claim()
    jobs.replay(store.backend, JobFilter(ids=("a1",)))
    assert store.claim() == ()
    store.answer(second)
    assert [second.id, *store.order()] == ["a2", "a1", "a3"]


@pytest.mark.parametrize("key", ["a/b", "ü 1", "%"])
def test_any_printable_key_names_a_lane(store, key):
    store.configure('key = "tenant"')
    store.submit("a", payload={"tenant": key})
    assert [claim.key for claim in store.claim(f"api/{key}")] == [key]


def test_the_first_calls_of_new_keys_fill_the_overall_limit_until_they_are_answered(store):
    store.configure('overall_limits = ["3/second"]')
    for key in "abcdef":
        store.submit(key, key=key)
    first = {key: store.claim(f"api/{key}")[0] for key in "abc"}
    store.now += 0.9  # They may only now have reached the API.
    for key, claim in first.items():
        report = replace(store.report(claim), sent_at=store.now - 0.9)
        store.exchange(f"api/{key}", reports=[report])
    store.now += 0.7
    assert [len(store.claim(f"api/{key}")) for key in "def"] == [0, 0, 0]
    store.now += 0.4
    assert [len(store.claim(f"api/{key}")) for key in "def"] == [1, 1, 1]
