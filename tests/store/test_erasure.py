"""Erasing a key: all of it goes, and nothing of any other."""

import threading
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec import Raw
from sqlalchemy import select

from paceline.base.access import Access, Role
from paceline.base.errors import InputError
from paceline.broker.messages import Message
from paceline.cli.results import lines_of
from paceline.engine.alerts import AlertMonitor
from paceline.jobs.records import JobFilter
from paceline.jobs.state import State
from paceline.jobs.submission import Submission
from paceline.operations import jobs, runs, schedules, tokens
from paceline.operations.keys import erase_key
from paceline.store.erasure import jobs as erasing_jobs
from paceline.store.jobs import insert
from paceline.store.jobs.callbacks import create_callbacks
from paceline.store.jobs.pruning import prune
from paceline.store.schema import metadata
from tests.support.runs import checked, deliver, send
from tests.support.store import ingest

GONE, KEPT = "shop-50", "shop-500x"
PRIVATE = "ada-lovelace"
CALLBACKS = """
on_success = "done"
on_failure = "done"
[targets.done]
url = "http://127.0.0.1/done"
on_success = "audit"
[targets.audit]
url = "http://127.0.0.1/audit"
[alerts]
target = "audit"
"""


def dump(store):
    def read(tx):
        return {t.name: sorted(map(repr, tx.execute(select(t)))) for t in metadata.sorted_tables}

    return store.db.read(read)


def traces(store):
    """The tables that hold the erased key or its data."""
    tables = {name: " ".join(rows).replace(KEPT, "") for name, rows in dump(store).items()}
    return sorted(name for name, text in tables.items() if GONE in text or PRIVATE in text)


def listed(store, **wanted):
    return jobs.list_jobs(store.backend, JobFilter(**wanted), 1000)[::-1]


def call_back(store):
    for lane in ("done", "audit"):
        store.db.write(create_callbacks, store.config, store.scope)
        store.drain(lane)


def message(store, id, data=b"{}", **attributes):
    published = datetime.fromtimestamp(store.now, UTC).isoformat()
    return Message(data, {"target": "api", **attributes}, id, published)


def fill(store, key, secret):
    """Gives a key something in every table that can hold it."""
    lane, data = f"api/{key}", {"shop": key, "name": secret}
    body = f'{{"echo": "{secret}"}}'.encode()
    store.submit(f"{key}-ok", f"{key}-bad", payload=data)
    store.drain(lane, lambda claim: (422 if "bad" in claim.id else 200, {}, body))
    call_back(store)
    store.submit(f"{key}-old", f"{key}-new", payload=data, replace_key=secret)
    store.submit(f"{key}-first", f"{key}-second", payload=data, order_key=secret)
    store.drain(lane, lambda claim: (401, {}, body), until_s=60)
    assert store.claim(lane, slots=1)
    settings = {"cron": "@hourly", "target": "api", "payload": data}
    schedules.add_schedule(store.backend, f"sync-{key}", settings)
    schedules.run_schedule(store.backend, f"sync-{key}")
    tokens.create_token(store.backend, f"for-{key}", Access(Role.VIEWER, key=key))
    ingest(
        store,
        message(store, f"{len(key)}1", body, key=key, target="not-deployed-yet"),
        message(store, f"{len(key)}2", f"not JSON, {secret}".encode(), key=key),
        message(store, f"{len(key)}3", body, key=key, priority="high"),
        message(store, f"{len(key)}4", f'{{"shop": "{key}"}}'.encode(), cost="0"),
        message(store, f"{len(key)}5", f'{{"shop": "{key}"}}'.encode(), priority="high"),
    )
    call_back(store)
    send(store, [data | {"id": 1}, data | {"id": 2}])
    AlertMonitor(store.db, store.backend.registry).look(0)


def test_nothing_is_left_of_the_key_and_others_keep_everything(store):
    store.configure(f'key = "shop"\n{CALLBACKS}')
    fill(store, KEPT, "grace-hopper")
    theirs = len(listed(store))
    fill(store, GONE, PRIVATE)
    assert set(traces(store)) >= {
        *("alerts", "calls", "firings", "jobs", "lanes", "parked_messages"),
        *("permits", "queues", "schedules", "tokens"),
    }
    before = listed(store)

    erased = erase_key(store.backend, GONE)

    assert traces(store) == []
    assert (erased.jobs, erased.schedules, erased.tokens) == (len(before) - theirs, 1, 1)
    assert listed(store) == before[:theirs]
    counted = Counter(job.state for job in before[:theirs])
    assert {state: getattr(store.counts, state) for state in State} == {
        s: counted[s] for s in State
    }
    left = dump(store)
    assert [len(left[name]) for name in ("parked_messages", "tokens", "schedules")] == [1, 1, 1]
    assert [len(left[name]) for name in ("replaceable", "run_rows")] == [2, 2]
    assert len(runs.list_runs(store.backend)) == 1
    if store.db.is_sqlite:
        for file in Path(store.db.engine.url.database).parent.iterdir():
            held = file.read_bytes().replace(KEPT.encode(), b"")
            assert GONE.encode() not in held and PRIVATE.encode() not in held, file
    assert erase_key(store.backend, GONE).jobs == 0


def test_a_key_is_matched_whole(store):
    keys = ["a", "a/b", "b/a", "%", "_", "A", "api"]
    for key in ["", *keys]:
        store.submit(f"of {key}", key=key)
    for erased, key in enumerate(keys, 1):
        assert erase_key(store.backend, key).jobs == 1
        assert [job.key for job in listed(store)] == ["", *keys[erased:]]
    with pytest.raises(InputError, match="which key"):
        erase_key(store.backend, "")


def test_spent_quota_stays_spent_and_later_jobs_are_accepted(store):
    store.configure('limits = ["2/day"]')
    store.submit("a", "b", "c", key=GONE)
    started = store.now
    done, in_flight = store.claim(f"api/{GONE}", slots=1), store.claim(f"api/{GONE}", slots=1)
    store.answer(done[0], lane=f"api/{GONE}")
    in_flight = in_flight or store.claim(f"api/{GONE}")
    for _ in range(2):
        erase_key(store.backend, GONE)
    assert store.exchange(f"api/{GONE}", renew=in_flight).stop == (in_flight[0].job,)
    store.answer(in_flight[0], 200, {}, PRIVATE.encode(), lane=f"api/{GONE}")
    assert traces(store) == []

    store.submit("a", key=GONE, payload={"other": "payload"})
    [(_, called_at)] = store.drain(f"api/{GONE}", until_s=200_000)
    assert 86400 <= called_at - started < 87000


def test_jobs_on_their_way_are_dropped_and_later_ones_are_not(store):
    early = [message(store, "1", key=GONE), message(store, "2", key=KEPT)]
    early.append(message(store, "3", b"not JSON", key=GONE))
    store.now += 1
    erase_key(store.backend, GONE)
    store.now += 1
    ingest(store, *early, message(store, "4", key=GONE))
    assert [job.id for job in listed(store)] == ["2", "4"]


def test_a_job_that_is_being_recorded_during_the_erasure_goes_too(store, monkeypatch):
    passed, go_on = threading.Event(), threading.Event()
    open_first_queues = insert.open_first_queues

    def slowly(*arguments):
        passed.set()
        go_on.wait(0.5)  # The erasure has to wait for it, so this times out.
        return open_first_queues(*arguments)

    monkeypatch.setattr(insert, "open_first_queues", slowly)
    recording = threading.Thread(target=ingest, args=(store, message(store, "1", key=GONE)))
    recording.start()
    assert passed.wait(30)
    erase_key(store.backend, GONE)
    go_on.set()
    recording.join()
    assert traces(store) == []


def test_an_interrupted_erasure_is_completed_by_the_next(store, monkeypatch):
    batch = [Submission("api", Raw(b"1"), key=GONE) for _ in range(2500)]
    jobs.submit(store.backend, batch)
    delete_some, tries = erasing_jobs.delete_some, iter([1, 0])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erasing_jobs, "delete_some", lambda *a: delete_some(*a) // next(tries))
        erase_key(store.backend, GONE)
    left = store.counts.waiting
    assert 0 < left < 2500
    assert erase_key(store.backend, GONE).jobs == left
    assert traces(store) == []


def test_a_callback_goes_even_after_its_own_job_was_forgotten(store):
    store.configure(CALLBACKS)
    for key, name in ((GONE, PRIVATE), (KEPT, "grace")):
        store.submit("", key=key, payload={"name": name})
        store.drain(f"api/{key}")
    store.db.write(create_callbacks, store.config, store.scope)
    store.drain("done", lambda claim: (422,))
    store.now += 100 * 86400
    while store.db.write(prune, 86400):
        pass
    assert [job.target for job in listed(store)] == ["done", "done"]
    assert erase_key(store.backend, GONE).jobs == 1
    assert traces(store) == []


def test_erasing_a_callback_lets_the_next_in_order_start(store):
    store.configure(
        'on_success = "done"\n[targets.done]\nurl = "http://127.0.0.1/"\norder_by = "target"'
    )
    for key in (GONE, KEPT):
        store.submit(key, key=key)
        store.drain(f"api/{key}")
        store.db.write(create_callbacks, store.config, store.scope)
    erase_key(store.backend, GONE)
    assert len(store.drain("done")) == 1


def test_a_run_keeps_its_other_rows_and_sends_the_erased_ones_again(store):
    store.configure('key = "shop"')
    rows = [{"shop": GONE if n % 2 else KEPT, "n": n} for n in range(5)]
    run = send(store, rows)
    for key in (GONE, KEPT):
        store.drain(f"api/{key}", scope=type(store.scope)(store.scope.targets, run.id))
    erase_key(store.backend, GONE)

    run = runs.get_run(store.backend, run.id)
    assert runs.tally(store.backend, run.id).succeeded == 3
    assert len(list(lines_of(store.backend, run))) == 3
    with checked(store, rows) as (spool, _):  # As a `send` that is still going writes its results.
        lines = list(lines_of(store.backend, run, spool))
    assert [(line.key, bytes(line.input)[-2:]) for line in lines] == [
        (KEPT, b"%d}" % n) for n in (0, 2, 4)
    ]
    again = send(store, rows)
    assert (again.new, again.carried) == (2, 3)
    assert deliver(store, again) == []  # They wait in their key's lane.
    assert {job.key for job in listed(store, run=again.id)} == {GONE}


def test_a_schedule_from_the_file_is_reported_and_others_go_on(any_clock):
    clock = any_clock
    clock.deploy(f'[schedules.theirs]\nevery = "1 minute"\ntarget = "api"\nkey = "{GONE}"')
    clock.schedules.add("moved", every="1 minute", target="api", key=GONE)
    clock.run_for(61)
    clock.schedules.change("moved", key="")
    erased = erase_key(clock.backend, GONE)
    assert erased.still_defined == {"theirs": "in paceline.toml"}
    clock.run_for(60)
    assert clock.names == ["moved"]
    assert traces(clock) == []
