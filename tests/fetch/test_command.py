"""`paceline fetch` and `paceline records`, on each host."""

import csv
import json
import threading

from tests.fetch.conftest import in_turn, items, query
from tests.fetch.test_fetches import ORDERS, shop
from tests.support.waiting import wait_until

SHOP = """
[targets.orders]
url = "URL/list"
method = "GET"
pages = { each = "/list/{id}/orders" }
"""


def test_a_killed_fetch_resumes_and_a_finished_one_starts_from_its_mark(any_project, api):
    project, killed = any_project, threading.Event()

    def respond(call):
        at = int(query(call).get("at", 0))
        if at == 4:
            killed.wait()
        return 200, items(at, at + 2), {"Link": f'<?at={at + 2}>; rel="next"'} if at < 6 else {}

    api.respond = respond
    command = "fetch", f"{api.url}/list", "--output", "out.jsonl", "--since", "from=id"
    project.write("out.jsonl", "earlier")
    process = project.start(*command)
    wait_until(lambda: len(api.calls) == 3)
    project.kill(process)
    killed.set()
    assert (project.folder / "out.jsonl").read_text() == "earlier"

    done = project.run(*command)
    assert project.read_jsonl("out.jsonl") == items(0, 8)
    assert "Wrote 8 records from 4 pages to out.jsonl" in done.stdout
    assert "the next page is at header:Link" in done.stderr
    project.run(*command)
    asked = [call.path.partition("?")[2] for call in api.calls]
    assert asked[:6] == ["", "at=2", "at=4", "at=4", "at=6", "from=7"]


def test_a_failure_exits_1_with_the_reply_and_the_same_command_goes_on(project, api):
    api.respond = lambda call: (404, {"no": "parent"}) if "/1/" in call.path else shop(call)
    each = "--each", f"{api.url}/list/{{id}}/orders", "--copy", "parent=id"
    command = "fetch", f"{api.url}/list", "-o", "out.csv", "--header", "X-Key: ${KEY}", *each
    project.env["KEY"] = "key-of-the-test"
    failed = project.run(*command, expect=1)
    assert '404 {"no":"parent"}' in failed.stdout
    assert not (project.folder / "out.csv").exists()

    project.run(*command, "--success-status", 404)
    with (project.folder / "out.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.DictReader(file)) == [o | {"parent": o["id"][0]} for o in ORDERS[1:]]
    assert len(api.calls) == 10
    assert {call.headers["X-Key"] for call in api.calls} == {"key-of-the-test"}


def test_a_rejected_token_exits_1_and_the_same_command_goes_on_with_a_new_one(any_project, api):
    project = any_project
    api.respond = lambda call: (
        (200, items(0, 2)) if call.headers["X-Key"] == "the-new-key" else (401, {"no": "entry"})
    )
    command = "fetch", f"{api.url}/list", "-o", "out.jsonl", "--header", "X-Key: ${KEY}"
    project.env["KEY"] = "the-old-key"
    failed = project.run(*command, expect=1)
    assert "the credentials are missing or rejected (HTTP 401)" in failed.stdout
    assert '401 {"no":"entry"}' in failed.stdout
    assert not (project.folder / "out.jsonl").exists()

    project.env["KEY"] = "the-new-key"
    project.run(*command)
    assert project.read_jsonl("out.jsonl") == items(0, 2)


def test_a_fetch_whose_list_moved_too_far_starts_over_by_itself(project, api):
    rows = items(0, 12)

    def respond(call):
        del rows[: 5 * (len(api.calls) == 3)]
        return 200, {"data": rows[int(query(call).get("at", 0)) :][:2], "total_count": len(rows)}

    api.respond = respond
    command = "fetch", f"{api.url}/list", "-o", "out.jsonl", "--offset", "at"
    said = project.run(*command, expect=1).stdout
    assert "moved by more than a page" in said
    assert "The same command starts over." in said
    project.run(*command)
    assert project.read_jsonl("out.jsonl") == items(5, 12)


def test_a_resumed_fetch_starts_over_if_its_old_cursor_is_refused(project, api):
    def page(start, cursor):
        return {"data": items(start, start + 2), "next_cursor": cursor}

    expired = 400, {"error": "expired"}
    api.respond = in_turn(
        *(page(0, "a"), expired),
        *(page(2, "b"), expired),  # This cursor is new, so what has been fetched is kept.
        *(expired, page(0, "c"), page(2, None)),
    )
    command = "fetch", f"{api.url}/list", "-o", "out.jsonl", "--cursor", "after"
    for _ in range(2):
        assert "tries that page once more" in project.run(*command, expect=1).stdout
    assert "Starting over" in project.run(*command).stdout
    assert project.read_jsonl("out.jsonl") == items(0, 4)
    assert [query(call).get("after") for call in api.calls] == [None, *"aabb", None, "c"]


def test_options_that_cannot_work_exit_2_before_any_call(project, api):
    refused = project.run("fetch", api.url, "--page", "p", "--offset", "o", expect=2)
    assert "different ways to page" in refused.stderr
    assert api.calls == []


def test_the_pipeline_runs_fetches_for_a_schedule_and_for_a_remote_command(project, api):
    api.respond = shop
    schedule = '[schedules.nightly]\ntarget = "orders"\ncron = "0 0 1 1 *"\n'
    project.configure(SHOP.replace("URL", api.url) + schedule)
    project.up()
    project.env["PACELINE_URL"] = project.url
    project.run("schedule", "run", "nightly")
    client = project.client()
    wait_until(lambda: any(job.id.startswith("nightly") for job in client.jobs(state="succeeded")))
    for command in ("records", "fetch"):
        assert list(map(json.loads, project.run(command, "orders").stdout.splitlines())) == ORDERS
    assert len(api.calls) == 18


def test_each_row_of_a_file_may_be_a_fetch(project, api):
    api.respond = shop
    target = '[targets.orders]\nurl = "URL/list/{id}/orders"\nmethod = "GET"\npages = {}'
    project.configure(target.replace("URL", api.url))
    done = project.run("send", project.write_jsonl("rows.jsonl", items(0, 4)), "--to", "orders")
    assert "4 succeeded" in done.stdout
    run = done.stdout.partition("(run ")[2][:8]
    project.run("records", "--run", run, "-o", "out.jsonl")
    assert project.read_jsonl("out.jsonl") == ORDERS


def test_a_worker_makes_the_calls_of_fetches_steps_and_polls(project, api):
    def respond(call):
        if call.path == "/start":
            return 202, {}, {"Location": "/work"}
        return (200, {"did": call.path}) if call.path in ("/work", "/finish") else shop(call)

    api.respond = respond
    steps = """group = "crm"
        [targets.start]
        url = "URL/start"
        group = "crm"
        poll = { every = 0.05 }
        then = "finish"
        [targets.finish]
        url = "URL/finish"
        group = "crm"
    """
    project.configure((SHOP + steps).replace("URL", api.url))
    project.up()
    project.start("worker", "--group", "crm")
    job = project.client().submit("start", {})
    assert list(map(json.loads, project.run("fetch", "orders").stdout.splitlines())) == ORDERS
    assert job.result(60) == {"did": "/finish"}
    assert len(api.calls) == 12
