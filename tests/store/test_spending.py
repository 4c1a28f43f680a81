"""Totals and budgets in the claim, with the test as the runner."""

import json
from random import Random

import pytest
from msgspec.structs import replace

from paceline.jobs.claims import INTERRUPTED, ClaimRequest, Report
from paceline.jobs.spending import Spend
from paceline.jobs.steps import Handover, Sequel
from paceline.operations import lanes, runs, spending
from paceline.pacing import Cost
from paceline.replies.polling import Poll
from paceline.store.scope import Scope
from tests.support.runs import send

PRICE = "price = { input = 1, output = 2 }"
MOST = 100


def prompts(store, count, budget=None, **more):
    rows = [{"prompt": f"p{n}", "tenant": f"t{n % 3}", "max_tokens": 10} for n in range(count)]
    run = send(store, rows, **more)
    runs.attend(store.backend, run.id)
    return spending.set_budget(store.backend, run.id, budget) if budget else run


def configure(store, settings="", more=""):
    limits = 'limits = ["1000/second"]\nconcurrency = 50'
    store.configure(f"{PRICE}\nmax_tokens_per_call = {MOST}\n{limits}\n{settings}", more)


def used(read=20, written=10, status=200):
    usage = {"prompt_tokens": read, "completion_tokens": written}
    return status, {}, json.dumps({"usage": usage}).encode()


def now(store, run):
    return runs.get_run(store.backend, run.id)


def is_stopped(store, run):
    found = runs.find_standstill(store.backend, run.id)
    return found.complete and found.over_budget


def answer_with(store, claim, sequel, *reply, lane="api"):
    report = store.report(claim, *reply)
    store.exchange(lane, reports=[replace(report, result=replace(report.result, sequel=sequel))])


def test_every_billed_call_counts_once(store):
    configure(store)
    run = prompts(store, 1)
    (claim,) = store.claim()
    report = store.report(claim, *used(status=503))
    store.exchange(reports=[report, report])
    store.exchange(reports=[report])
    store.drain(respond=lambda claim: used())
    assert now(store, run).spent == Spend(60, pytest.approx(80e-6))
    assert lanes.get_status(store.backend).spent == now(store, run).spent


def test_a_budget_stops_the_run_and_a_larger_one_resumes_it(store):
    configure(store)
    run = prompts(store, 20, budget=400)
    assert len(store.drain(respond=lambda claim: used())) == 11  # 330 + 100 would not fit.
    assert is_stopped(store, run)
    assert now(store, run).budget.obstacle == "the next call may cost up to 100 tokens"
    assert lanes.get_status(store.backend).over_budget == {run.id: 9}
    store.now += 60
    assert store.release() == []

    spending.set_budget(store.backend, run.id, 500)
    assert not is_stopped(store, run)
    assert store.release() == ["api"]
    assert len(store.drain(respond=lambda claim: used())) == 3
    assert spending.set_budget(store.backend, run.id, None).budget is None
    assert len(store.drain(respond=lambda claim: used())) == 6


def test_a_stopped_run_delays_no_other_job(store):
    configure(store)
    run = prompts(store, 300, budget=50)
    store.now += 1
    store.submit("other")
    assert [claim.id for claim in store.claim()] == ["other"]
    assert is_stopped(store, run)


@pytest.mark.parametrize("seed", range(3))
def test_no_history_passes_the_budget(store, seed):
    """Three lanes, with replies in any order, faults, shutdowns and killed runners."""
    rng, billed, flying = Random(seed), 0, []
    configure(store, 'key = "tenant"')
    run = prompts(store, 120, budget=3000)
    names = [f"api/t{n}" for n in range(3)]
    for _ in range(400):
        for response in store.claim_lanes([ClaimRequest(n, (), 20) for n in names], 60):
            flying += [(claim, rng.randint(1, MOST)) for claim in response.claims]
            billed += sum(tokens for _, tokens in flying[len(flying) - len(response.claims) :])
        assert billed <= 3000
        if is_stopped(store, run):
            break
        rng.shuffle(flying)
        for _ in range(min(len(flying), 5)):
            claim, tokens = flying.pop()
            report = store.report(claim, *used(tokens, 0, rng.choice([200] * 9 + [503])))
            if (luck := rng.random()) < 0.05:
                report = Report(claim.job, claim.token, INTERRUPTED, store.now, store.now)
            if luck < 0.95:
                store.exchange(f"api/{claim.key}", reports=[report])
        store.now += 2
        store.lapse()
    budget = now(store, run).budget
    assert is_stopped(store, run)
    assert budget.spent.tokens <= billed <= budget.spent.tokens + budget.reserved.tokens <= 3000
    assert budget.spent.tokens + budget.reserved.tokens > 3000 - MOST


@pytest.mark.parametrize(
    ("status", "reserved"), [(200, MOST), (504, MOST), (429, 0), (400, 0), (503, 0)]
)
def test_a_reply_without_usage_stays_reserved_if_it_may_be_billed(store, status, reserved):
    configure(store)
    run = prompts(store, 1, budget=1000)
    (claim,) = store.claim()
    report = store.report(claim, status)
    lost = replace(report.result, outcome_lost=status == 504)
    store.exchange(reports=[replace(report, result=lost)])
    assert now(store, run).budget.reserved.tokens == reserved


def test_a_new_budget_counts_what_is_spent_and_in_flight(store):
    configure(store)
    run = prompts(store, 10)
    store.answer(*store.claim(slots=1), *used())
    store.now += 1
    (claim,) = store.claim(slots=1)
    budget = spending.set_budget(store.backend, run.id, 200).budget
    assert (budget.spent.tokens, budget.reserved.tokens) == (30, MOST)
    assert store.claim() == ()
    assert not is_stopped(store, run)
    store.answer(claim, *used())
    assert len(store.drain(respond=lambda claim: used())) == 2


def test_a_call_that_uses_more_than_its_most_raises_later_reservations(store):
    configure(store)
    run = prompts(store, 20, budget=1000)
    store.answer(*store.claim(slots=1), *used(300))
    store.drain(respond=lambda claim: used(300))
    assert is_stopped(store, run)
    assert now(store, run).spent.tokens <= 1000


def test_a_price_per_call_needs_no_tokens(store):
    store.configure("price = { call = 0.1 }")
    run = spending.set_budget(
        store.backend, send(store, [{"n": n} for n in range(9)]).id, 0.3, "money"
    )
    assert len(store.drain(scope=Scope(store.scope.targets, run.id))) == 3
    assert now(store, run).spent == Spend(0, pytest.approx(0.3))


def test_each_step_is_reserved_and_charged_at_its_own_price(store):
    step = '[targets.ask]\nurl = "http://127.0.0.1/"\nprice = { input = 1000 }\n'
    step += 'body = { prompt = "{response.text}", max_tokens = 50 }'
    store.configure('method = "GET"\nquery = { q = "{prompt}" }\nthen = "ask"', step)
    run = prompts(store, 2, budget=200)
    handover = Sequel(handover=Handover("ask", "ask", Cost()))
    for text in ("short", "long" * 100):
        store.now += 1
        reply = 200, {}, json.dumps({"text": text}).encode()
        answer_with(store, *store.claim(slots=1), handover, *reply)
    assert len(store.drain("ask", lambda claim: used())) == 1
    assert now(store, run).spent == Spend(30, pytest.approx(0.03))
    assert is_stopped(store, run)


def test_a_step_without_a_bound_waits_and_says_why(store):
    step = '[targets.ask]\nurl = "http://127.0.0.1/"\nbody = { prompt = "{input.prompt}" }'
    store.configure('then = "ask"', step)
    run = prompts(store, 1, budget=10_000)
    answer_with(store, *store.claim(), Sequel(handover=Handover("ask", "ask", Cost())), *used())
    assert store.drain("ask") == []
    assert is_stopped(store, run)
    assert "a bound on the output of ask" in now(store, run).budget.obstacle


def test_polled_work_stays_reserved_and_is_charged_once(store):
    configure(store)
    run = prompts(store, 2, budget=150)
    again = Sequel(Poll("/work", store.now, "operation"), wait_s=1)
    for _ in range(3):
        (claim,) = store.claim()
        answer_with(store, claim, again, *used(status=202))
        assert not is_stopped(store, run)
        store.now += 2
    answer_with(store, *store.claim(), Sequel(), *used())
    budget = now(store, run).budget
    assert (budget.spent.tokens, budget.reserved.tokens) == (30, 0)
