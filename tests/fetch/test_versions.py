"""A record that `each` delivers more than once: an old version never follows a newer one."""

import tomllib

import pytest
from msgspec import Raw

from paceline.config.file import parse_config
from paceline.jobs.records import JobFilter
from paceline.operations import fetches, runs
from paceline.operations.jobs import list_jobs
from paceline.store.jobs import control
from paceline.store.jobs.pruning import REDELIVERY_HORIZON_S, prune
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.schema.jobs import jobs
from tests.fetch.test_fetches import replay

POST = 'url = "URL/sink"'
PUT = 'url = "URL/sink/{sku}"\nmethod = "PUT"'
BATCHED = POST + '\nbatch = { size = 10, results = "." }'


class Mirror:
    """Lists `records`, and takes each that is sent to it unless `failing` has its version."""

    def __init__(self, engine, sink=POST, pages=""):
        self.records, self.failing, self.taken = [], {}, []
        self._engine, engine.api.respond = engine, self._respond
        engine.target(f'each = "sink"{pages}', more=f'method = "GET"\n[targets.sink]\n{sink}')

    def _respond(self, call):
        if call.method == "GET":
            return 200, self.records
        if isinstance(call.json, list):
            return 200, [{"status": self._take(item)} for item in call.json]
        return self._take(call.json), {}

    def _take(self, record):
        if (status := self.failing.pop(record["v"], 200)) == 200:
            self.taken.append(record["v"])
        return status

    def sync(self, *records, payload=b"{}"):
        self.records = records
        self._engine.submit(payload)
        return self._engine.finish("sink")

    def refuse(self, record):
        self.failing[record["v"]] = 422
        return self.sync(record)


def replay_record(engine, fetch):
    return control.replay(
        engine.store.db, JobFilter(ids=(fetch.failed.id,)), engine.store.config.targets
    )


@pytest.mark.parametrize(
    ("sink", "pages", "field"),
    [(POST, "", "id"), (BATCHED, "", "Id"), (PUT, "", "sku"), (POST, ', id = "sku"', "sku")],
)
def test_a_refused_record_is_not_replayed_over_a_newer_version(engine, sink, pages, field):
    mirror = Mirror(engine, sink, pages)
    first = mirror.refuse({field: 7, "v": 1})
    assert mirror.sync({field: 7, "v": 2}).is_complete
    assert replay_record(engine, first) == 0


def test_nor_is_it_once_the_newer_version_is_old_enough_to_forget(any_engine):
    engine, mirror, store = any_engine, Mirror(any_engine), any_engine.store
    first = mirror.refuse({"id": 7, "v": 1})
    assert mirror.sync({"id": 7, "v": 2}, {"id": 8, "v": 3}).is_complete
    store.now += REDELIVERY_HORIZON_S + 86400
    while store.db.write(prune, 60):
        pass
    assert replay_record(engine, first) == 0
    kept = list_jobs(store.backend, JobFilter(targets=("sink",)))
    assert sorted(job.state for job in kept) == ["dead", "succeeded"]


def test_replaying_an_old_fetch_sends_only_the_records_with_no_newer_version(any_engine):
    engine, mirror = any_engine, Mirror(any_engine)
    mirror.failing = {"7 old": 422, "8 old": 422}
    first = mirror.sync({"id": 7, "v": "7 old"}, {"id": 8, "v": "8 old"})
    for version in ("7 new", "7 newest"):
        mirror.sync({"id": 7, "v": version})
    engine.id = first.job.id
    replay(engine)
    assert engine.finish("sink").is_complete
    assert mirror.taken == ["7 new", "7 newest", "8 old"]
    assert engine.store.job(first.failed.id).cause == "replaced by a newer job"


def test_an_outdated_record_that_a_run_retries_is_not_sent(engine):
    def retry(tx, seq):
        with UnitOfWork(tx) as work:
            control.replay_jobs(work, work.lock_jobs(jobs.c.seq == seq, limit=1), {})

    mirror = Mirror(engine)
    first = mirror.refuse({"id": 7, "v": 1})
    mirror.sync({"id": 7, "v": 2})
    engine.store.db.write(retry, first.failed.seq)
    engine.finish("sink")
    assert mirror.taken == [2]


@pytest.mark.parametrize(("pages", "payload"), [("", b'{"project":2}'), (", id = false", b"{}")])
def test_an_equal_id_may_be_another_record(engine, pages, payload):
    mirror = Mirror(engine, pages=pages)
    first = mirror.refuse({"id": 7, "v": 1})
    mirror.sync({"id": 7, "v": 2}, payload=payload)
    assert replay_record(engine, first) == 1


@pytest.mark.parametrize("sink", [POST, BATCHED])
def test_versions_in_one_fetch_are_all_sent_in_order_through_retries(engine, sink):
    mirror = Mirror(engine, sink)
    mirror.failing[1] = 503
    assert mirror.sync(*({"id": 7, "v": v} for v in (1, 2, 3))).is_complete
    assert mirror.taken == [1, 2, 3]


def until_listed(engine, mirror, version):
    mirror.records, calls = [{"id": 7, "v": version}], len(engine.paths)
    while len(engine.paths) == calls:
        engine.turn("list")
        engine.store.now += 1


def test_a_later_fetchs_version_waits_for_one_that_is_in_flight(any_engine):
    engine, mirror = any_engine, Mirror(any_engine)
    mirror.sync(*({"id": n, "v": 0} for n in range(10, 14)))  # The lane may now make several calls.
    engine.submit()
    until_listed(engine, mirror, 1)
    [slow] = engine.store.claim("sink")
    engine.submit()
    until_listed(engine, mirror, 2)
    assert not engine.store.claim("sink")
    engine.store.exchange("sink", reports=[engine.call(slow)])
    assert engine.finish("sink").is_complete
    assert mirror.taken[-2:] == [1, 2]


def test_a_commands_waiting_version_is_replaced_and_holds_up_no_other_fetch(engine):
    mirror, backend = Mirror(engine), engine.store.backend
    root = fetches.open_fetch(backend, "list", Raw(b"{}")).root
    until_listed(engine, mirror, 1)
    runs.attend(backend, fetches.get_fetch(backend, root).job.run, private=True)
    engine.submit()
    until_listed(engine, mirror, 2)
    engine.turn("sink")
    assert engine.state.is_complete
    runs.attend(backend, fetches.get_fetch(backend, root).job.run, private=False)
    engine.settle()
    assert fetches.get_fetch(backend, root).is_complete
    assert mirror.taken == [2]


def test_a_commands_version_that_is_being_polled_is_seen_through_first(engine):
    mirror, backend = Mirror(engine), engine.store.backend
    root = fetches.open_fetch(backend, "list", Raw(b"{}")).root
    until_listed(engine, mirror, 1)
    usual, engine.api.respond = engine.api.respond, lambda _: (202, {}, {"Location": "/work"})
    engine.turn("sink")
    engine.api.respond = lambda call: (200, {}) if call.path == "/work" else usual(call)
    runs.attend(backend, fetches.get_fetch(backend, root).job.run, private=True)
    engine.submit()
    until_listed(engine, mirror, 2)
    assert engine.finish("sink").is_complete
    assert engine.paths[-2:] == ["/work", "/sink"]
    delivered = list_jobs(backend, JobFilter(targets=("sink",)))
    assert [(job.state, job.uncertain) for job in delivered] == [("succeeded", False)] * 2


@pytest.mark.parametrize(
    ("sink", "fields"),
    [
        ('url = "http://a/{shop}/{sku}"\nmethod = "PATCH"', ("shop", "sku")),
        ('url = "http://a/{shop}/orders"', None),
        ('url = "http://a"\nbatch = { size = 2, record = "a.b" }', ("a.b",)),
        (
            'url = "http://a"\nbatch = { size = 2 }\nbody = { method = "PUT", path = "/{n}" }',
            ("n",),
        ),
        ('command = ["true"]', None),
    ],
)
def test_a_request_that_names_its_record_says_which_fields_do(sink, fields):
    source = '[targets.list]\nurl = "http://a"\nmethod = "GET"\npages = { each = "sink" }\n'
    config = parse_config(tomllib.loads(f"{source}[targets.sink]\n{sink}"))
    assert config.target("list").pages.id_fields == fields
