"""The pages, and `show`, for jobs that the real callers have taken through more than one call."""

import re

import pytest
from msgspec import Raw

from cron_service.auth import Authenticator
from cron_service.site import create_site
from paceline.base.errors import InputError
from paceline.cli.results import export
from paceline.operations import fetches, jobs, lanes, runs, spending
from paceline.store.scope import Scope
from tests.fetch.conftest import Fetching, in_turn, items
from tests.support import batches
from tests.support.project import TOKEN
from tests.support.runs import deliver, rows, send


def get(store, path):
    site = create_site(Authenticator(store.backend, TOKEN), local=True, https=False)
    (browser := site.test_client()).post("/signin", data={"token": TOKEN})
    return browser.get(path)


@pytest.fixture
def words(store):
    """Returns the text of a page."""

    def read(path):
        page = get(store, path)
        assert page.status_code == 200
        return " ".join(re.sub(r"<[^>]*>", " ", page.text).split())

    return read


def test_each_call_says_how_large_its_batch_was(store, api, words):
    engine = batches.Engine(store, api)
    api.respond = batches.unless(lambda n: n == 3, 400, {})
    engine.submit(4)
    engine.run()
    sizes = [len(batch) for batch in engine.batches if 0 in batch]
    assert [call.batch_size for call in store.calls("0")] == sizes == [4, 2]
    page = words("/job?id=0")
    assert "Call 1: HTTP 400 in a batch of 4" in page
    assert f"2 jobs, with the key {store.job('0').batch}" in page


def test_steps_and_polls_are_named(store, api, words):
    engine = Fetching(store, api)
    engine.configure('[targets.one]\nurl = "URL/1"\nthen = "two"\n[targets.two]\nurl = "URL/2"')
    accepted = 202, {}, {"Operation-Location": "/op", "Retry-After": 60}
    api.respond = in_turn({}, accepted, {"status": "Succeeded"})
    store.submit("job", target="one")
    for lane in ("one", "two"):
        engine.turn(lane)
    assert "Waiting for its next poll" in words("/job?id=job")
    engine.run("two")
    assert [call.purpose for call in store.calls("job")] == ["", "step two", "poll, step two"]
    assert "Call 3: HTTP 200 poll, step two" in words("/job?id=job")


def test_a_fetch_shows_how_far_it_has_got_and_where_it_failed(store, api, words):
    engine = Fetching(store, api)
    engine.target(more='method = "GET"\nlimits = ["1/minute"]')
    api.respond = in_turn({"data": items(0, 3), "next": "?at=3"}, (400, {}))
    opened = fetches.open_fetch(store.backend, "list", Raw(b"{}"), output="out.jsonl")
    root = f"fetch-{opened.run.id}"
    while not api.calls:
        engine.turn("list")
    for path in ("/runs", f"/job?id={root}", f"/job?id=page-{opened.root}-2"):
        assert "3 records from 1 page so far" in words(path)
    assert jobs.show_job(store.backend, root).waiting_for == "its pages"
    assert lanes.get_status(store.backend).lanes[0].remaining_s is None
    engine.run("list")
    assert f"Failed at page-{opened.root}-2" in words(f"/job?id={root}")
    with pytest.raises(InputError, match="belongs to a fetch"):
        jobs.correct_job(store.backend, root, Raw(b"{}"))


def test_a_run_shows_what_it_has_spent_of_its_budget(store, words):
    store.configure("max_tokens_per_call = 100")
    run = send(store, [{"prompt": f"p{n}", "max_tokens": 10} for n in range(5)])
    runs.attend(store.backend, run.id)
    spending.set_budget(store.backend, run.id, 250)
    usage = b'{"usage": {"prompt_tokens": 80, "completion_tokens": 10}}'
    store.drain(respond=lambda claim: (200, {}, usage), scope=Scope(store.scope.targets, run.id))
    page = words("/runs")
    assert "over budget" in page
    assert "Spent 180 tokens of a budget of 250 tokens" in page
    assert "Spent 180 tokens." in words("/")


def test_a_runs_results_download_as_the_command_writes_them(store, tmp_path, monkeypatch):
    run = send(store, rows("a", "=1+1"))
    deliver(store, run, lambda row: 422 if row["id"] else 200)
    for suffix in ("csv", "jsonl"):
        export(store.backend, run, file := tmp_path / f"out.{suffix}")
        path = f"/runs/results?run={run.id}&format={suffix}"
        assert path.replace("&", "&amp;") in get(store, "/runs").text
        assert get(store, path).data == file.read_bytes()
    assert get(store, f"/runs/results?run={run.id}&format=exe").status_code == 400
    monkeypatch.setattr("cron_service.dashboard.runs._MOST_DOWNLOADED_BYTES", 10)
    assert f"paceline results {run.id}" in get(store, path).json["error"]


def test_among_many_tenants_only_the_troubled_ones_get_cards(store, words):
    for number in range(20):
        store.submit(str(number), key=f"shop-{number}")
    store.answer(*store.claim("api/shop-7"), 401, lane="api/shop-7")
    page = words("/")
    order = "api 20 to go, 0 done 1 lane held", "api/shop-7 held", "Other busy lanes"
    assert sorted(order, key=page.index) == list(order)
    assert page.count("Last 5 min") == 1
