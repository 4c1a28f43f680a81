"""Limits that change, or that differ between processes, over the real store."""

import random

import pytest
from sqlalchemy import select, update

from paceline.base.errors import InputError
from paceline.operations import lanes
from paceline.pacing import Limit
from paceline.store.lanes.lane import Lane
from paceline.store.schema import jobs as schema


def backlog(store, count=100, prefix="", **fields):
    store.submit(*(f"{prefix}{n}" for n in range(count)), **fields)


def calls(store, seconds, lane="api"):
    """How many calls a runner makes in so many seconds."""
    ends_at = store.now + seconds
    called = store.drain(lane, until_s=seconds)
    store.now = max(ends_at, called[-1][1] + 0.01 if called else 0)
    return len(called)


def limit(store, *texts, lane="api", replace_all=False):
    return lanes.set_limits(store.backend, lane, list(texts) or None, replace_all).limits


def stored_lane(store, name="api"):
    query = select(schema.lanes).where(schema.lanes.c.name == name)
    return Lane(store.db.read(lambda tx: tx.execute(query).one()))


def test_a_new_limit_leaves_the_spent_one_of_another_period(store):
    store.configure('limits = ["10/second", "30/day"]')
    backlog(store)
    assert calls(store, 60) == 30
    assert limit(store, "5/second") == ["5 per 1 s", "30 per 1 d"]
    assert calls(store, 60) == 0
    assert stored_lane(store).describe(store.now) == (
        "5 per 1 s, set by an operator; 30 per 1 d, configured"
    )
    assert limit(store, "40/day") == ["5 per 1 s", "40 per 1 d"]
    assert calls(store, 60) == 10
    assert limit(store, "5/second", replace_all=True) == ["5 per 1 s"]
    assert limit(store, "60/hour") == ["5 per 1 s", "60 per 1 h"]
    assert calls(store, 60) == 20


def test_the_limits_that_an_operator_left_alone_follow_the_file(store):
    store.configure('limits = ["10/second", "30/day"]')
    limit(store, "5/second")
    store.configure('limits = ["20/second", "7/day"]')
    backlog(store)
    assert (calls(store, 0.5), calls(store, 60)) == (5, 2)


@pytest.mark.parametrize("replace_all", [False, True])
def test_a_reset_returns_to_a_limit_that_is_still_spent(store, replace_all):
    store.configure('limits = ["20/day"]')
    backlog(store)
    assert calls(store, 100) == 20
    limit(store, "1/minute", replace_all=replace_all)
    assert calls(store, 30) == replace_all
    assert limit(store) == ["20 per 1 d"]
    assert calls(store, 80_000) == 0


@pytest.mark.parametrize("by_operator", [False, True])
def test_a_limit_of_a_new_period_counts_the_calls_before_it(store, by_operator):
    store.configure('limits = ["60/minute"]')
    backlog(store)
    assert calls(store, 10) == 60
    if by_operator:
        limit(store, "30/2min", replace_all=True)
    else:
        store.configure('limits = ["30/2min"]')
    assert (calls(store, 110), calls(store, 5)) == (0, 30)


def test_a_first_limit_counts_the_calls_made_without_one(store):
    backlog(store, 25)
    assert calls(store, 5000) == 25
    backlog(store, prefix="more")
    limit(store, "30/day")
    assert calls(store, 5000) == 5


def test_a_process_with_no_limit_does_not_erase_that_of_another(store):
    limited = 0
    for turn in range(6):
        store.configure('limits = ["10/minute"]')
        backlog(store, 10, prefix=f"{turn}-")
        limited += calls(store, 1)
        store.configure()
        store.submit(f"free{turn}")
        assert calls(store, 1)
    assert limited == 10


def test_a_new_overall_limit_counts_what_every_key_had_spent(store):
    for key in "abc":
        backlog(store, 8, prefix=key, key=key)
        assert calls(store, 100, f"api/{key}") == 8
    store.configure('overall_limits = ["30/hour"]')
    backlog(store, key="d")
    assert calls(store, 100, "api/d") == 6


def test_an_overall_limit_counts_the_calls_of_a_process_that_lacks_it(store):
    for key, settings in zip("abc", ['overall_limits = ["30/hour"]', ""] * 2, strict=False):
        store.configure(settings)
        backlog(store, 12, prefix=key, key=key)
        made = calls(store, 100, f"api/{key}")
    assert made == 6


def test_lanes_stop_sharing_a_lock_once_no_process_has_overall_limits(store):
    store.configure('overall_limits = ["30/minute"]')
    kept = []
    for id in "abc":
        store.submit(id)
        calls(store, 700)
        kept.append(store.db.read(lambda tx: len(tx.execute(select(schema.quotas)).all())))
        store.configure()
    assert kept == [1, 1, 0]


def test_a_limit_on_a_whole_target_merges_with_each_key_s_own(store):
    store.configure('limits = ["10/second"]\noverall_limits = ["99/day"]')
    limit(store, "3/day", lane="api/a")
    change = lanes.set_limits(store.backend, "api", ["5/hour"])
    assert change.summary == (
        "is limited to 10 per 1 s and 5 per 1 h; all keys together are limited to 99 per 1 d"
    )
    for key in "ab":
        backlog(store, 9, prefix=key, key=key)
    assert [calls(store, 60, f"api/{key}") for key in "ab"] == [3, 5]


def test_an_override_that_an_earlier_release_stored_still_replaces_all(store):
    store.configure('limits = ["3/day"]')
    backlog(store)
    column = '[{"amount":7.0,"period_s":3600.0,"counts":"units"}]'
    store.db.write(lambda tx: tx.execute(update(schema.lanes).values(limits=column)))
    assert calls(store, 60) == 7


def test_an_operator_s_limit_does_not_lift_that_of_a_run(store):
    limit(store, "50/minute")
    store.configure('limits = ["4/minute"]')
    store.config = store.config.with_run_limits({"api": {"limits": ["4/minute"]}})
    backlog(store)
    assert calls(store, 30) == 4


@pytest.mark.parametrize("text", ["1/second", "9 tokens/second"])
def test_a_limit_that_waiting_jobs_could_never_fit_is_refused(store, text):
    backlog(store, 3, cost=10, key="a")
    with pytest.raises(InputError, match=r"3 unfinished jobs could never fit .* up to 10") as error:
        limit(store, text)
    assert stored_lane(store, "api/a").policy.limits == ()
    limit(store, text, lane="api/b")
    limit(store, str(error.value).split('"')[1])
    assert calls(store, 60, "api/a") == 3


def test_a_reset_is_refused_likewise_but_a_job_that_never_fitted_stops_no_change(store):
    store.configure('limits = ["5/minute"]')
    store.submit("impossible", cost=500)
    limit(store, "50/minute")
    store.submit("heavy", cost=10)
    with pytest.raises(InputError, match="1 unfinished job could never fit 5 per 1 min"):
        limit(store)


def test_an_empty_list_drops_the_limits_only_on_request(store):
    store.configure('limits = ["5/minute"]')
    with pytest.raises(InputError, match="at least one limit"):
        lanes.set_limits(store.backend, "api", [])
    assert lanes.set_limits(store.backend, "api", [], True).summary == "has no limit set"


@pytest.mark.parametrize("seed", range(3))
def test_no_claim_passes_a_limit_in_force_whatever_was_reconfigured(store, seed):
    dice, made = random.Random(seed), {"a": [], "b": []}

    def texts():
        periods = dice.sample([1, 7, 60, 300], dice.randrange(3))
        return [f"{dice.randint(2, 6 + period // 5)}/{period}s" for period in periods]

    for key in made:
        backlog(store, 300, prefix=key, key=key)
    for _ in range(80):
        store.now += dice.choice([0.1, 1, 20]) * dice.random()
        key, overall = dice.choice("ab"), texts()
        store.configure(f"limits = {texts()}\noverall_limits = {overall}")
        if dice.random() < 0.3:
            lane = dice.choice(["api", f"api/{key}"])
            limit(store, *texts(), lane=lane, replace_all=dice.random() < 0.3)
        if not (claims := store.claim(f"api/{key}", slots=5)):
            continue
        made[key] += [store.now] * len(claims)
        checks = [(each, made[key]) for each in stored_lane(store, f"api/{key}").policy.limits]
        checks += [(Limit.parse(text), made["a"] + made["b"]) for text in overall]
        for each, times in checks:
            assert sum(at > store.now - each.period_s for at in times) <= each.amount
        store.now += 0.01
        store.exchange(f"api/{key}", reports=map(store.report, claims))
    assert min(map(len, made.values())) > 10
