"""Batches through each way of running the engine."""

import json
from collections import Counter

import pytest

from paceline.operations import runs
from paceline.sending.delivery import Delivery
from tests.support.batches import PLAIN, created, each_item, numbers_of
from tests.support.runs import checked
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def configure(project, api, settings="", batch=PLAIN):
    project.configure(f'[targets.bulk]\nurl = "{api.url}"\nbatch = {{ {batch} }}\n{settings}')


def unreliable(api):
    """Refuses row 7's whole batch and row 31 alone, and cuts the first reply about row 45."""
    accept = each_item(lambda item: {"status": 422} if item["n"] == 31 else created(item))

    def respond(call):
        if 7 in numbers_of(call):
            return 400, {"error": "a row is invalid"}
        first = next(each for each in api.calls if 45 in numbers_of(each) or each is call)
        return None if first is call and 45 in numbers_of(call) else accept(call)

    api.respond = respond


def check(api, states):
    assert {n: state for n, state in states.items() if state != "succeeded"} == {
        7: "dead",
        31: "dead",
    }
    taken = Counter(n for call in api.accepted for n in numbers_of(call))
    assert taken == dict.fromkeys(set(range(60)) - {7}, 1)
    lost, repeat = (call for call in api.calls if 45 in numbers_of(call))
    assert (lost.key, lost.body) == (repeat.key, repeat.body)
    assert max(len(numbers_of(call)) for call in api.calls) == 10


def test_send_reports_each_row_and_then_sends_only_those_that_changed(project, api):
    unreliable(api)
    configure(project, api)
    rows = [{"n": n} for n in range(60)]
    send = "send", "rows.jsonl", "--to", "bulk", "--id", "n", "--results", "out.jsonl"
    project.write_jsonl("rows.jsonl", rows)
    shown = project.run(*send[:4], "--dry-run").stdout
    assert '{"items":[{"n":0}]}' in shown.replace(": ", ":")
    assert "Those show one record each. A batch has up to" in shown
    project.run(*send, expect=1)
    results = project.read_jsonl("out.jsonl")
    check(api, {row["input"]["n"]: row["state"] for row in results})
    assert results[59]["response"] == {"made": 59}
    [call] = (call for call in api.accepted if 59 in numbers_of(call))
    assert json.loads(project.run("show", "59", "--json").stdout)["job"]["batch"] == call.key

    api.calls.clear()
    project.write_jsonl("rows.jsonl", [row | {"x": 1} if row["n"] > 57 else row for row in rows])
    project.run(*send, expect=1)
    assert list(map(numbers_of, api.calls)) == [[58, 59]]


def test_send_stops_at_a_wrong_path_shows_the_reply_and_goes_on_once_it_is_right(project, api):
    api.respond = each_item(created)
    configure(project, api, batch='size = 10, items = "items", results = "answers"')
    send = "send", project.write_jsonl("rows.jsonl", [{"n": n} for n in range(60)]), "--to", "bulk"
    done = project.run(*send, expect=1)
    assert "no list at answers" in done.stdout + done.stderr
    assert '"made":' in done.stdout + done.stderr
    configure(project, api)
    project.run(*send, expect=1)
    assert sorted(n for call in api.calls for n in numbers_of(call)) == list(range(60))


@pytest.mark.parametrize("host", ["up", "worker"])
def test_a_service(project, api, host):
    unreliable(api)
    configure(project, api, 'group = "crm"' if host == "worker" else "")
    project.up()
    if host == "worker":
        project.start("worker", "--group", "crm")
    client = project.client()
    client.submit_many("bulk", [{"n": n} for n in range(60)])
    wait_until(lambda: not client.status().counts.unfinished)
    check(api, {job.input["n"]: job.state for job in client.jobs()})


@pytest.mark.parametrize("served", [False, True])
def test_batches_are_full_though_each_keys_rows_are_all_over_the_file(project, api, served):
    api.respond = each_item(created)
    batch = 'size = 500, items = "items", results = "results"'
    configure(project, api, 'key = "shop"\nprice = { call = 1 }', batch=batch)
    # The first 20 rows go ahead, as the trial. Each shop then has one batch of 400.
    rows = [{"n": n, "shop": f"s{n % 5}"} for n in range(2020)]
    send = "send", project.write_jsonl("rows.jsonl", rows), "--to", "bulk"
    assert "They would cost $10.00." in project.run(*send, "--dry-run").stdout
    if served:
        project.up()
    project.run(*send)
    assert sorted(n for call in api.calls for n in numbers_of(call)) == list(range(2020))
    assert sum(max(numbers_of(call)) >= 20 for call in api.calls) == 5


@pytest.mark.parametrize(("before", "after"), [(20, 20), (30, 60)])
def test_a_send_that_was_cut_off_while_recording_records_the_rest_first(store, before, after):
    store.configure('key = "shop"\nbatch = { size = 50, results = "." }')
    with checked(store, [{"n": n, "shop": f"s{n % 5}"} for n in range(60)]) as (spool, plan):
        delivery = Delivery(store.backend, runs.open_run(store.backend, plan), spool, private=False)
        delivery.record(before)
        delivery.start_trial(skip=False)
    assert (delivery.run.recorded, delivery.run.private) == (after, False)
