import json
import os
import signal
import threading

from benchmarks.api import sliding_window
from tests.support.waiting import wait_until


def numbered(count):
    return [{"n": n} for n in range(count)]


def test_a_file_gets_through_a_limit_and_is_not_sent_twice(any_project, api):
    api.respond = sliding_window(10, 1)
    file = any_project.write_jsonl("users.jsonl", [*numbered(29), {"n": 0}])
    command = ("send", file, "--to", api.url, "--limit", "10/s", "--results", "out.jsonl")
    any_project.run(*command)
    results = any_project.read_jsonl("out.jsonl")
    assert [result["input"]["n"] for result in results] == [*range(29), 0]
    assert results[0] | {"id": ""} == {
        "id": "",
        "state": "succeeded",
        "status": 200,
        "attempts": 1,
        "input": {"n": 0},
        "response": {},
    }
    assert len(api.accepted) == len({call.key for call in api.calls}) == 30

    assert "30 of 30 jobs already done" in any_project.run(*command).stdout
    assert len(api.accepted) == 30
    assert any_project.read_jsonl("out.jsonl") == results


def test_faults_are_retried_and_refusals_become_dead_letters(project, api):
    replies = {0: [(500, {}), None, (200, {})], 1: [(422, {"error": "no name"})]}
    api.respond = lambda call: (replies.get(call.json["n"]) or [(200, {})]).pop(0)
    file = project.write_jsonl("in.jsonl", numbered(4))
    done = project.run("send", file, "--to", api.url, "--results", "out.jsonl", expect=1)
    retried, refused, *_ = project.read_jsonl("out.jsonl")
    assert (retried["state"], retried["attempts"], retried["uncertain"]) == ("succeeded", 3, True)
    assert (refused["state"], refused["response"]) == ("dead", {"error": "no name"})
    assert len({call.key for call in api.calls if call.json["n"] == 0}) == 1
    assert "HTTP 422" in done.stdout


def test_a_malformed_line_is_named_and_nothing_is_sent(project, api):
    file = project.write("in.jsonl", '{"n": 1}\n\n{"n": \n')
    assert "in.jsonl, line 3" in project.run("send", file, "--to", api.url, expect=2).stderr
    assert not api.calls
    assert json.loads(project.run("status", "--json").stdout)["counts"]["waiting"] == 0


def test_ctrl_c_repeats_no_call(project, api):
    command = ("send", project.write_jsonl("in.jsonl", numbered(12)), "--to", api.url)
    sending = project.start(*command, "--limit", "2/hour")
    wait_until(lambda: len(api.calls) == 2)
    os.killpg(sending.pid, signal.SIGINT)
    assert sending.wait(30) == 130
    project.run(*command)
    assert sorted(call.json["n"] for call in api.calls) == list(range(12))


def test_after_kill_9_only_the_call_in_flight_is_repeated(project, api):
    released = threading.Event()
    api.respond = lambda call: released.wait() and (200, {})
    command = ("send", project.write_jsonl("in.jsonl", numbered(5)), "--to", api.url)
    sending = project.start(*command)
    wait_until(lambda: api.calls)
    project.kill(sending)
    released.set()
    project.run(*command)
    assert sorted(call.json["n"] for call in api.calls) == [0, 0, 1, 2, 3, 4]
    assert len({call.key for call in api.calls}) == 5


def test_after_kill_9_an_edit_of_the_row_in_flight_is_held(project, api):
    released = threading.Event()
    api.respond = lambda call: released.wait(100) and (200, {})
    options = ("--to", api.url, "--id", "id", "--if-uncertain", "hold")
    sending = project.start("send", project.write("in.csv", "id,v\n1,a\n"), *options)
    wait_until(lambda: api.calls)
    project.kill(sending)
    released.set()
    project.run("send", project.write("in.csv", "id,v\n1,b\n"), *options, expect=1)
    assert [call.json["v"] for call in api.calls] == ["a"]


def test_a_second_ctrl_c_gives_up_the_call_in_flight(project, api):
    released = threading.Event()
    api.respond = lambda call: released.wait(100) and (200, {})
    sending = project.start("send", project.write_jsonl("in.jsonl", numbered(1)), "--to", api.url)
    wait_until(lambda: api.calls)
    assert project.parts(sending) == {}
    os.killpg(sending.pid, signal.SIGINT)
    wait_until(lambda: "Waiting for calls to end" in sending.output())
    os.killpg(sending.pid, signal.SIGINT)
    assert sending.wait(30) == 130
    released.set()
    [job] = project.client().jobs()
    assert (job.state, job.uncertain, job.attempts) == ("waiting", True, 0)


def test_what_a_task_prints_stays_out_of_the_results(project):
    project.configure('tasks = ["work"]')
    task = "import paceline\n@paceline.task\ndef double(row):\n"
    project.write("work.py", task + "    print('working')\n    return 2 * row['n']\n")
    file = project.write_jsonl("in.jsonl", numbered(3))
    done = project.run("send", file, "--to", "double", "--results", "-")
    assert [json.loads(line)["response"] for line in done.stdout.splitlines()] == [0, 2, 4]
    assert done.stderr.count("working") == 3


def test_one_tenant_whose_rows_come_first_and_all_fail_stops_no_other(project, api):
    api.respond = lambda call: (404 if call.json["shop"] == "gone" else 200, {})
    rows = [{"shop": shop, "n": n} for shop in ("gone", "a", "b") for n in range(25)]
    project.run(
        "send", project.write_jsonl("in.jsonl", rows), "--to", api.url, "--key", "shop", expect=1
    )
    assert len(api.accepted) == 50
