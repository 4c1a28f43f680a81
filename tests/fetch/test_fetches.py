"""A fetch as a whole: its children, its mark, and the job that stands for it."""

import re
import tomllib

import pytest
from msgspec import Raw

from paceline.base.errors import ConfigError, InputError, NotFound
from paceline.config.file import parse_config
from paceline.jobs.claims import ClaimRequest
from paceline.jobs.records import JobFilter
from paceline.operations import fetches, keys
from paceline.store.jobs import control
from paceline.store.jobs.pruning import prune
from tests.fetch.conftest import in_turn, items, query

EACH = 'each = "/list/{id}/orders"'
ORDERS = [{"id": f"{parent}.{n}"} for parent in range(4) for n in range(parent)]


def shop(call):
    """Four parents, two to a page. Parent N has N orders, one to a page."""
    at = int(query(call).get("at", 0))
    if not (parent := re.match(r"/list/(\d)/", call.path)):
        return 200, {"data": items(at, at + 2), "next": None if at else "?at=2"}
    own = [order for order in ORDERS if order["id"][0] == parent[1]]
    link = f"?at={at + 1}" if own[at + 1 :] else None
    return 200, {"orders": own[at : at + 1], "next": link, "total_count": len(own)}


def replay(engine):
    control.replay(engine.store.db, JobFilter(ids=(engine.id,)), engine.store.config.targets)


def test_children_are_fetched_side_by_side_and_come_out_in_order(any_engine):
    engine, store, widest = any_engine, any_engine.store, 0
    engine.api.respond = shop
    engine.target(EACH)
    engine.submit()
    while store.counts.unfinished:
        claims = store.claim("list")
        store.exchange("list", reports=[engine.call(claim) for claim in reversed(claims)])
        engine.settle()
        store.now, widest = store.now + 60, max(widest, len(claims))
    assert engine.records == ORDERS
    assert widest > 1
    assert (engine.state.pages, engine.state.records, len(engine.paths)) == (9, 6, 9)


def test_a_child_may_be_one_record_and_may_get_its_parents_fields(engine):
    def respond(call):
        return 200, [{"id": 7, "a": {"b": 1.5}}] if call.path == "/list" else {
            "id": 1,
            "items": [1],
        }

    engine.api.respond = respond
    records = engine.fetch(EACH + ', copy = { parent = "id", b = "a.b" }')
    assert records == [{"id": 1, "items": [1], "parent": 7, "b": 1.5}]
    assert "each child is one record" in engine.state.inferred


def test_a_records_value_cannot_change_the_path(engine):
    engine.api.respond = in_turn([{"id": "../x?y"}], [])
    engine.fetch(EACH)
    assert engine.paths[1] == "/list/..%2Fx%3Fy/orders"


@pytest.mark.parametrize(
    "record", [b'{"name":"a"}', b"[" * 150 + b"]" * 150], ids=["lacks", "deep"]
)
def test_a_record_that_can_make_no_job_fails_the_fetch(engine, record):
    engine.api.respond = in_turn(b"[%b]" % record)
    assert "does not fit" in engine.failure(EACH)


def test_each_may_name_targets_on_other_lanes_down_to_one_that_is_sent_the_records(any_engine):
    engine = any_engine
    engine.api.respond = lambda call: (201, {}) if call.method == "POST" else shop(call)
    more = """method = "GET"
        on_success = "sink"
        [targets.orders]
        url = "URL/list/{id}/orders"
        method = "GET"
        pages = { each = "sink" }
        [targets.sink]
        url = "URL/sink"
    """
    assert engine.fetch('each = "orders"', more=more, lanes=("orders", "sink")) == ORDERS
    *posted, told = [call.json for call in engine.api.calls if call.method == "POST"]
    assert sorted(posted, key=str) == ORDERS
    assert (told["id"], told["state"]) == (engine.id, "succeeded")


def sync_with_one_refusal(engine):
    """Sends six records, two to a page, on to an API that refuses the first."""

    def respond(call):
        if call.method == "POST":
            return (422, {}) if call.json["id"] in refused else (201, {})
        at = int(query(call).get("at", 0))
        page = {"data": items(at, at + 2), "next": f"?at={at + 2}" if at < 4 else None}
        return 200, [] if "from" in query(call) else page

    refused, engine.api.respond = {0}, respond
    sink = 'method = "GET"\n[targets.sink]\nurl = "URL/sink"'
    engine.target('each = "sink", since = "from=id"', more=sink)
    engine.submit()
    found = engine.finish("sink")
    assert (found.job.state, found.job.cause) == ("dead", "some of its records were not delivered")
    assert (found.job.detail, found.failed.status) == ("records: 6; pages: 3; dead letters: 1", 422)
    assert posted(engine) == [0, 1, 2, 3, 4, 5]
    return refused


def posted(engine):
    return sorted(call.json["id"] for call in engine.api.calls if call.method == "POST")


def test_a_refused_record_stops_no_other_and_the_next_fetch_repeats_none(any_engine):
    engine = any_engine
    sync_with_one_refusal(engine)
    assert engine.fetch(lanes=("sink",)) == []
    assert engine.paths[-1] == "/list?from=5"


def test_replaying_a_fetch_sends_only_its_refused_records(any_engine):
    engine = any_engine
    refused = sync_with_one_refusal(engine)
    replay(engine)
    assert engine.finish("sink").job.state == "dead"
    refused.clear()
    replay(engine)
    assert engine.finish("sink").is_complete
    assert (posted(engine), engine.records) == ([0, 0, 0, 1, 2, 3, 4, 5], items(0, 6))


def test_a_lane_stays_due_if_the_claim_that_empties_it_also_replays_into_it(any_engine):
    engine, store = any_engine, any_engine.store
    sync_with_one_refusal(engine).clear()
    store.submit("other", target="sink", payload={"id": 99})
    [other] = store.claim("sink")
    replay(engine)
    store.claim_lanes(
        [ClaimRequest("list", (), 9), ClaimRequest("sink", (store.report(other),), 9)], 9
    )
    store.now += 60
    assert "sink" in store.release()


def test_a_refused_record_may_be_replayed_by_itself(any_engine):
    engine = any_engine
    sync_with_one_refusal(engine).clear()
    record = engine.state.failed.id
    control.replay(engine.store.db, JobFilter(ids=(record,)), engine.store.config.targets)
    engine.finish("sink")
    assert engine.store.job(record).state == "succeeded"
    replay(engine)
    assert engine.finish("sink").is_complete
    assert posted(engine) == [0, 0, 1, 2, 3, 4, 5]


def test_a_failed_page_stops_the_fetch_and_a_replay_repeats_no_other(any_engine):
    engine = any_engine
    engine.api.respond = lambda call: (400, {}) if "/1/" in call.path else shop(call)
    assert "HTTP 400" in engine.failure(EACH)
    with pytest.raises(InputError, match="no whole output"):
        _ = engine.records
    engine.api.respond = shop
    replay(engine)
    assert engine.finish().is_complete
    assert (engine.records, len(engine.paths)) == (ORDERS, 10)


def test_a_replay_starts_over_if_the_list_had_moved_too_far(any_engine):
    engine, rows = any_engine, items(0, 12)

    def respond(call):
        del rows[: 5 * (len(engine.paths) == 3)]
        return 200, {"data": rows[int(query(call).get("at", 0)) :][:2], "total_count": len(rows)}

    engine.api.respond = respond
    assert "moved by more than a page" in engine.failure('offset = "at"')
    replay(engine)
    assert engine.finish().records == 7
    assert engine.records == items(5, 12)


@pytest.mark.parametrize(
    ("refusal", "first_pages"),
    [((410, {}), 2), ((200, {"ok": False, "error": "invalid_cursor"}), 2), ((403, {}), 1)],
)
def test_a_replay_starts_over_if_a_later_page_was_refused_twice(engine, refusal, first_pages):
    replies = [refusal, refusal, {"data": items(2, 4)}]
    later, first = in_turn(*replies), {"data": items(0, 2), "next": "?p=2"}
    engine.api.respond = lambda call: later(call) if query(call) else (200, first)
    engine.failure()
    for _ in range(2):
        assert engine.paths.count("/list") == 1
        replay(engine)
        engine.finish()
    assert (engine.records, engine.paths.count("/list")) == (items(0, 4), first_pages)


def test_a_replay_of_every_dead_job_starts_over_too(any_engine):
    engine, store = any_engine, any_engine.store

    def respond(call):
        if not query(call):
            return 200, {"data": items(0, 2), "next": f"?after={len(engine.paths)}"}
        return (410, {}) if query(call)["after"] == "1" else (200, {"data": items(2, 4)})

    engine.api.respond = respond
    engine.failure()
    for _ in range(2):
        assert control.replay(store.db, JobFilter(), store.config.targets) == 2
        engine.finish()
    assert engine.records == items(0, 4)


def test_a_child_that_is_refused_again_and_again_starts_nothing_over(engine):
    engine.api.respond = lambda call: (404, {}) if "/1/" in call.path else shop(call)
    engine.failure(EACH)
    for _ in range(2):
        replay(engine)
        assert engine.finish().job.state == "dead"
    assert engine.paths.count("/list") == 1


def test_a_fetch_whose_failed_page_was_pruned_starts_over(engine):
    engine.api.respond = shop
    engine.target(EACH)
    engine.submit()
    while not engine.paths:
        engine.turn("list")
    control.cancel(engine.store.db, JobFilter(ids=(f"page-{engine.state.job.seq}-2",)))
    assert engine.finish().job.cause == "one of its jobs was cancelled"
    engine.store.now += 100
    engine.store.db.write(prune, 1)
    replay(engine)
    assert engine.finish().is_complete
    assert engine.records == ORDERS


def test_cancelling_a_fetch_stops_its_pages(engine):
    engine.api.respond = lambda call: (200, [{"id": len(engine.paths)}])
    engine.target('offset = "at"')
    engine.submit()
    while len(engine.paths) < 3:
        engine.turn("list")
    control.cancel(engine.store.db, JobFilter(ids=(engine.id,)))
    assert (engine.finish().job.state, len(engine.paths)) == ("cancelled", 3)


def test_an_error_that_counts_as_success_is_an_empty_list(engine):
    engine.api.respond = lambda call: (404, {}) if "/1/" in call.path else shop(call)
    assert engine.fetch(EACH, more='method = "GET"\nsuccess_statuses = [404]') == ORDERS[1:]


@pytest.mark.parametrize(
    ("source", "mark"),
    [
        ("header:ETag", '"first"'),
        ("data.0.at", "2026-01-01T11:00:00+02:00"),
        ("data.-1.at", "2026-01-01T08:00:00Z"),
        ("at", "2026-01-01T10:00:00Z"),
        ("sync", "token"),
    ],
)
def test_the_next_fetch_starts_from_the_mark(engine, source, mark):
    early = [{"at": "2026-01-01T11:00:00+02:00"}, {"at": "2026-01-01T10:00:00Z"}]
    first = 200, {"data": early, "next": "?p=2"}, {"ETag": '"first"'}
    last = 200, {"data": [{"at": "2026-01-01T08:00:00Z"}], "sync": "token"}, {"ETag": "x"}
    engine.api.respond = in_turn(first, last, {"data": []}, {"data": []})
    engine.fetch(f'since = "from={source}"')
    assert engine.fetch() == engine.fetch() == []
    assert [query(call).get("from") for call in engine.api.calls] == [None, None, mark, mark]


@pytest.mark.parametrize(("start", "is_doubted"), [(0, True), (1, False)])
def test_it_says_when_the_api_seems_to_ignore_the_mark(engine, start, is_doubted):
    engine.api.respond = in_turn(items(0, 2), items(start, 3))
    engine.fetch('since = "from=id"')
    engine.fetch()
    assert ("the API may ignore from" in engine.state.inferred[0]) == is_doubted


def test_only_a_complete_fetch_of_the_same_request_leaves_a_mark(any_engine):
    engine, since = any_engine, 'since = "from=id"'
    engine.api.respond = in_turn(
        {"data": items(0, 2), "next": "?p=2"}, (400, {}), *[items(0, 2)] * 3
    )
    engine.failure(since)
    engine.fetch()
    engine.fetch(since, more='method = "GET"\nheaders = { X-Tenant = "b" }')
    engine.fetch(since)
    assert engine.paths[2:] == ["/list", "/list", "/list?from=1"]


def test_a_commands_fetch_is_continued_until_its_file_is_written(any_engine):
    engine = any_engine
    engine.api.respond = lambda call: (200, items(0, 2))
    engine.target('since = "from=id"')
    backend, resumed = engine.store.backend, []

    def command(**options):
        opened = fetches.open_fetch(backend, "list", Raw(b"{}"), **options)
        engine.run("list")
        resumed.append(opened.is_resumed)
        return opened.root

    first, repeated, second = command(), command(), command(again=True)
    assert first == repeated != second
    fetches.note_written(backend, second)
    assert command() != second
    assert resumed == [False, True, False, False]
    assert engine.paths == ["/list", "/list", "/list?from=1"]


def test_pruning_keeps_an_unfinished_fetchs_records_and_drops_a_finished_ones(engine):
    engine.api.respond = in_turn({"data": items(0, 2), "next": "?after=x"}, (400, {}), {"data": []})
    engine.failure()
    engine.store.db.write(prune, 1)
    replay(engine)
    engine.finish()
    assert engine.records == items(0, 2)
    engine.store.db.write(prune, 1)
    assert engine.state is None


def test_the_latest_fetch_is_never_another_keys(any_engine):
    engine, backend, roots = any_engine, any_engine.store.backend, {}
    engine.api.respond = lambda call: (200, items(0, 2))
    engine.target()
    for key in ("a", "b"):
        engine.submit(key=key)
        roots[key] = engine.finish(f"list/{key}").job.seq
    assert {key: fetches.find_root(backend, "list", key=key) for key in roots} == roots
    assert fetches.find_root(backend, "list", engine.id) == roots["b"]
    with pytest.raises(InputError, match="--key"):
        fetches.find_root(backend, "list")
    with pytest.raises(NotFound, match="for the key 'c'"):
        fetches.find_root(backend, "list", key="c")


def test_erasing_a_key_takes_its_records_and_its_mark(engine):
    engine.api.respond = lambda call: (200, items(0, 2))
    engine.target('since = "from=id"')
    for _ in range(2):
        engine.submit(key="shop")
        root = engine.finish("list/shop").job.seq
        keys.erase_key(engine.store.backend, "shop")
        engine.store.now += 60
        with pytest.raises(NotFound):
            fetches.get_fetch(engine.store.backend, root)
    assert engine.paths == ["/list", "/list"]


def test_erasing_a_childs_key_fails_the_fetch_and_a_replay_goes_on_without_it(engine):
    engine.api.respond = shop
    child = '[targets.orders]\nurl = "URL/list/{id}/orders"\nmethod = "GET"\nkey = "id"'
    engine.target('each = "orders"', more=f'method = "GET"\n{child}')
    engine.submit()
    while len(engine.paths) < 2:
        engine.turn("list")
    keys.erase_key(engine.store.backend, "1")
    assert "erased" in engine.state.job.cause
    replay(engine)
    assert engine.finish("orders/0", "orders/2", "orders/3").is_complete
    assert engine.records == ORDERS[1:]


def level(number, each):
    return f'[targets.t{number}]\nurl = "http://a/{{id}}"\nmethod = "GET"\npages = {{ {each} }}\n'


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (level(0, 'each = "t0"'), "go in a circle"),
        (level(0, 'each = "none"'), "expected a URL or one of t0"),
        (level(0, 'each = "http://b/{id}"'), "its parent's origin"),
        (level(0, 'each = "/orders"'), "a field of the record"),
        (level(0, 'page = "p", offset = "o"'), "different ways to page"),
        (level(0, 'since = "p"'), "PARAM=SOURCE"),
        (level(0, "") + 'then = "t1"\n' + level(1, ""), "cannot be a step"),
        (level(0, 'each = "t1"') + level(1, 'since = "a=b"'), "first level"),
        ("".join(level(n, f'each = "t{n + 1}"') for n in range(5)) + level(5, ""), "5 levels"),
    ],
)
def test_a_fetch_that_cannot_work_is_refused(tables, words):
    with pytest.raises(ConfigError, match=words):
        parse_config(tomllib.loads(tables))
