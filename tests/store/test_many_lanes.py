"""One claim serves many lanes, and lanes that share a credential or a host share its hold."""

from collections import Counter

import pytest
from msgspec.structs import replace
from sqlalchemy import event

from paceline.jobs.claims import ClaimRequest
from paceline.operations import lanes

ONE_TOKEN = 'headers = { Authorization = "Bearer ${TOKEN}" }'
OWN_TOKENS = 'headers = { Authorization = "Bearer ${TOKEN_{key}}" }'


def tenants(store, count, jobs=1):
    for key in range(count):
        store.submit(*(f"{key}-{job}" for job in range(jobs)), key=str(key))
    return [f"api/{key}" for key in range(count)]


def serve(store, names, respond, for_s, slots=10):
    """Plays a runner that asks for each lane when it is told to. Returns the claims."""
    ask_at, called, ends_at = dict.fromkeys(names, store.now), [], store.now + for_s
    while ask_at and store.now < ends_at:
        store.now = max(store.now, min(ask_at.values())) + 0.01
        due = [name for name, at in ask_at.items() if at <= store.now][:slots]
        first = store.claim_lanes([ClaimRequest(name, (), slots) for name in due], slots)
        called += [claim for response in first for claim in response.claims]
        store.now += 0.01
        reports = [[store.report(c, *respond(c)) for c in response.claims] for response in first]
        requests = [ClaimRequest(*pair) for pair in zip(due, map(tuple, reports), strict=True)]
        for name, response in zip(due, store.claim_lanes(requests, 0), strict=True):
            del ask_at[name]
            if response.wait_s is not None:
                ask_at[name] = store.now + response.wait_s
    return called


def test_a_claim_takes_as_many_round_trips_for_many_lanes_as_for_few(store):
    if store.db.is_sqlite:
        pytest.skip("SQLite has no round trips")
    serve(store, tenants(store, 30), lambda claim: (200,), for_s=1)  # The host's ramp grows.
    for key in range(43):
        store.submit(f"a{key}", f"b{key}", key=f"new{key}")
    names, statements = [f"api/new{key}" for key in range(43)], []
    event.listen(store.db.engine, "before_cursor_execute", lambda *_: statements.append(1))

    def cost(some):
        first = store.claim_lanes([ClaimRequest(name, (), 9) for name in some], 99)
        again = [
            ClaimRequest(name, (store.report(*response.claims),), 9)
            for name, response in zip(some, first, strict=True)
        ]
        store.now += 1
        statements.clear()
        assert all(len(response.claims) == 1 for response in store.claim_lanes(again, 99))
        return len(statements)

    assert cost(names[:3]) == cost(names[3:]) <= 4


def test_slots_are_shared_equally_and_none_is_wasted_on_a_small_lane(store):
    store.configure('limits = ["1000/second"]')
    names = tenants(store, 2, jobs=60)
    serve(store, names, lambda claim: (200,), for_s=0.1, slots=20)
    store.submit("only", key="small")
    requests = [ClaimRequest(name, (), 9) for name in [*names, "api/small"]]
    assert [len(response.claims) for response in store.claim_lanes(requests, 9)] == [4, 4, 1]


def test_lanes_in_one_claim_share_their_overall_limit(store):
    store.configure('overall_limits = ["5/minute"]')
    requests = [ClaimRequest(name, (), 9) for name in tenants(store, 8)]
    assert sum(len(response.claims) for response in store.claim_lanes(requests, 99)) == 5


@pytest.mark.parametrize(("settings", "status"), [(ONE_TOKEN, 401), (OWN_TOKENS, 502)])
def test_many_keys_share_the_hold_of_one_token_or_one_host(store, settings, status):
    store.configure(settings)
    names = tenants(store, 100)
    assert len(serve(store, names, lambda claim: (status,), for_s=3)) < 70  # One each is 100.
    assert store.counts.dead == 0
    assert all(lane.hold for lane in lanes.get_status(store.backend).lanes)
    serve(store, names, lambda claim: (200,), for_s=40, slots=100)
    assert store.counts.succeeded == 100


@pytest.mark.parametrize(
    ("settings", "reply"),
    [(OWN_TOKENS, (401,)), (ONE_TOKEN, (401,)), (ONE_TOKEN, (429,)), (ONE_TOKEN, (502,))],
)
def test_some_tenants_trouble_stops_no_other(store, settings, reply):
    store.configure(settings)
    serve(store, tenants(store, 8), lambda claim: reply, for_s=5)
    store.submit(*"abcdefghij", key="healthy")
    store.now += 0.5
    assert len(store.drain("api/healthy", until_s=0.5)) == 10


def test_a_few_tenants_whose_only_job_gets_500_end_with_dead_letters(store):
    store.configure("attempts = 2")
    called = serve(store, tenants(store, 8), lambda claim: (500,), for_s=120)
    assert store.counts.dead == 8
    assert max(Counter(claim.id for claim in called).values()) < 15


@pytest.mark.parametrize(("status", "kind"), [(403, "credentials"), (400, "refusals")])
def test_a_refusal_that_every_tenant_gets_stops_them_all_until_resumed(store, status, kind):
    store.configure(ONE_TOKEN)
    names = tenants(store, 60, jobs=3)
    serve(store, names, lambda claim: (status,), for_s=10)
    assert store.counts.dead == 20
    assert {lane.hold.kind for lane in lanes.get_status(store.backend).lanes if lane.hold} == {kind}
    lanes.resume(store.backend, "api")
    serve(store, names, lambda claim: (200,), for_s=1, slots=100)
    assert store.counts.succeeded == 160


def test_a_block_of_tenants_whose_rows_are_refused_stops_no_other(store):
    names = tenants(store, 60)
    serve(store, names, lambda claim: (422 if int(claim.key) < 35 else 200,), for_s=10)
    assert (store.counts.succeeded, store.counts.dead) == (25, 35)


def test_under_hold_an_outage_across_tenants_costs_a_few_probes_and_waits_for_resume(store):
    store.configure('if_uncertain = "hold"')
    names, report = tenants(store, 60), store.report

    def lost(claim, *reply):
        made = report(claim, *reply)
        return replace(made, result=replace(made.result, outcome_lost=True))

    store.report = lost
    assert len(serve(store, names, lambda claim: (500,), for_s=200)) == store.counts.dead <= 20
    assert all(
        lane.hold.needs_resume for lane in lanes.get_status(store.backend).lanes if lane.hold
    )
    store.report = report
    lanes.resume(store.backend, "api")
    serve(store, names, lambda claim: (200,), for_s=1, slots=100)
    assert store.counts.waiting == 0
