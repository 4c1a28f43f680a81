"""A batch is one call to a run's totals and to its budget."""

import pytest

from paceline.jobs.spending import Spend
from paceline.operations import runs, spending
from paceline.store.scope import Scope
from tests.support.batches import PLAIN, created, each_item, items_of
from tests.support.runs import send


def start(engine, settings, count, limit, unit, batch=PLAIN, **fields):
    store = engine.store
    store.configure(f"batch = {{ {batch} }}\n{settings}", url=engine.api.url)
    run = send(store, [{"n": f"r{n}", **fields} for n in range(count)])
    store.scope = Scope(store.scope.targets, run.id)
    return spending.set_budget(store.backend, run.id, limit, unit)


def finish(engine, run):
    """Delivers what the budget allows, and returns the run."""
    engine.run("api")
    found = runs.find_standstill(engine.store.backend, run.id)
    assert (found.complete, found.over_budget) == (True, True)
    return runs.get_run(engine.store.backend, run.id)


def test_a_price_per_call_is_paid_once_for_each_full_batch(any_engine):
    run = start(any_engine, "price = { call = 0.1 }", 50, 0.35, "money")
    assert finish(any_engine, run).spent == Spend(0, pytest.approx(0.3))
    assert list(map(len, any_engine.batches)) == [10, 10, 10]


def test_the_usage_of_a_whole_call_is_counted_once(engine):
    def embed(call):
        usage = {"prompt_tokens": 5 * len(items_of(call))}
        return 200, {"results": list(map(created, items_of(call))), "usage": usage}

    engine.api.respond = embed
    batch = f'{PLAIN}, envelope = {{ model = "text-embedding" }}'
    run = finish(engine, start(engine, "", 300, 1000, "tokens", batch))
    assert 900 < run.spent.tokens == 5 * sum(map(len, engine.batches)) <= 1000
    assert not run.budget.reserved


def test_the_usages_of_items_are_added_up(engine):
    engine.api.respond = each_item(lambda item: {"usage": {"output_tokens": item["max_tokens"]}})
    run = finish(engine, start(engine, "", 50, 2500, "tokens", max_tokens=100))
    assert run.spent.tokens == 100 * sum(map(len, engine.batches)) == 2400
    assert not run.budget.reserved


def test_a_lost_batch_is_repeated_only_if_all_of_it_fits(engine):
    engine.api.respond = lambda call: (504, {})
    run = start(engine, "", 10, 2000, "tokens", max_tokens=100)
    assert finish(engine, run).budget.reserved.tokens <= 2000
    assert list(map(len, engine.batches)) == [10]

    engine.api.respond = each_item(created)
    spending.set_budget(engine.store.backend, run.id, 3000)
    engine.run("api")
    assert engine.states == {"succeeded": 10}
