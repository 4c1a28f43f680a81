"""Equal GETs in one run make one call."""

import json

import pytest

from paceline.operations import runs
from paceline.store.scope import Scope
from tests.support.runs import history, send

GET = 'method = "GET"\nquery = { q = "{q}" }\nlimits = ["1000/second"]\nconcurrency = 10\n'


def look_up(store, count, distinct, status=lambda q: 200, start=0):
    """Returns what was asked for, and each row's job."""
    rows = [{"n": start + n, "q": n % distinct, "tenant": n % 2} for n in range(count)]
    run, asked = send(store, rows), []

    def respond(claim):
        asked.append(q := json.loads(claim.payload)["q"])
        return status(q), {}, b'{"found":%d}' % q

    for lane in ("api", "api/0", "api/1"):
        store.drain(lane, respond, scope=Scope(store.scope.targets, run.id))
    return asked, runs.results(store.backend, run.id, 0)


def test_each_distinct_request_is_made_once_and_every_row_gets_its_reply(store):
    store.configure(GET)
    asked, jobs = look_up(store, 200, 21, lambda q: 404 if q == 7 else 200)
    assert sorted(asked) == list(range(21))
    assert [(job.state, job.status, json.loads(bytes(job.response))) for job in jobs] == [
        (*(("dead", 404) if n % 21 == 7 else ("succeeded", 200)), {"found": n % 21})
        for n in range(200)
    ]
    assert (store.counts.succeeded, store.counts.dead) == (190, 10)


def test_a_fault_is_not_shared(store):
    store.configure(GET)
    statuses = iter([500, 200])
    asked, jobs = look_up(store, 5, 1, lambda q: next(statuses))
    assert (len(asked), {job.state for job in jobs}) == (2, {"succeeded"})


def test_a_later_run_asks_again(store):
    store.configure(GET)
    assert look_up(store, 3, 1)[0] == look_up(store, 3, 1, start=3)[0] == [0]


def test_a_slow_lookup_delays_only_its_equals(store):
    store.configure(GET)
    store.submit(*"abcdefgh", payload={"q": 9})
    store.drain()  # A new lane starts with one call at a time.
    run = send(store, [{"n": n, "q": n // 700} for n in range(701)])
    scope = Scope(store.scope.targets, run.id)
    claims = []
    for _ in range(4):
        claims += store.claim(scope=scope)
        store.now += 0.1
    assert [json.loads(claim.payload)["q"] for claim in claims] == [0, 1]


@pytest.mark.parametrize(
    ("settings", "calls"),
    [
        (GET + 'key = "tenant"', 2),
        (GET + 'order_by = "tenant"', 6),
        (GET + "share_lookups = false", 6),
        (GET.replace("GET", "DELETE"), 6),
    ],
)
def test_what_is_not_shared(store, settings, calls):
    store.configure(settings)
    with history(store, [{"n": n, "q": 0, "tenant": n % 2} for n in range(6)]) as dry:
        assert dry.split(retrying=False).calls == calls
    assert len(look_up(store, 6, 1)[0]) == calls


def test_a_dry_run_counts_and_prices_each_distinct_request_once(store):
    store.configure(GET + 'key = "tenant"\nprice = { call = 0.5 }')
    rows = [{"n": n, "q": n % 21 if n % 3 == 0 else 0, "tenant": n % 3} for n in range(1200)]
    with history(store, rows) as dry:
        split = dry.split(retrying=False)
    assert (split.to_send, split.calls, split.busiest) == (1200, 9, ("0", 7))
    assert split.quote.money == 4.5
