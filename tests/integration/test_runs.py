"""A day's work with files, through the real commands."""

import json
import os
import re
import signal

from tests.support.project import TOKEN, Project, printed_command
from tests.support.waiting import wait_until


def table(count):
    return "n;note\n" + "".join(f"{n};\n" for n in range(count))


def test_a_run_that_starts_badly_stops_and_its_printed_command_finishes_it(project, api):
    api.respond = lambda call: (422, {"error": "no such field"})
    command = ("send", "-", "--to", f"{api.url}/users", "--results", "out.jsonl")
    stopped = project.run(*command, input=table(200), expect=1).stdout
    assert len(api.calls) == 20
    assert "no such field" in stopped
    results = project.read_jsonl("out.jsonl")
    assert [result["state"] for result in results] == ["dead"] * 20 + ["waiting"] * 180

    api.respond = lambda call: (200, {})
    project.run(*printed_command(stopped, "--retry-failed"))
    assert sorted(int(call.json["n"]) for call in api.accepted) == list(range(200))
    assert api.accepted[0].json.keys() == {"n"}
    assert project.read_jsonl("out.jsonl")[0]["input"] == {"n": "0", "note": ""}


def test_a_url_needs_no_working_config_and_a_row_that_keeps_failing_is_named(project, api):
    project.configure("stale [")
    faults = [(500, {"error": "boom"})] * 2
    api.respond = lambda call: (
        (*faults.pop(), {"Retry-After": "2"}) if faults and call.json["n"] == "0" else (200, {})
    )
    done = project.run("send", project.write("in.csv", table(3)), "--to", api.url)
    assert "has failed 2 times" in done.stderr
    assert "boom" in done.stderr
    assert not (project.folder / ".paceline/.paceline").exists()
    project.configure("")
    assert "3 of 3 jobs already done" in project.run("send", "in.csv", "--to", api.url).stdout


def test_a_slip_in_an_option_is_named_and_repeats_no_row(project, api):
    command = ("send", project.write("in.csv", table(2)), "--to", api.url)
    project.run(*command, "--id", "n")
    assert "with --id n" in project.run(*command, expect=2).stderr
    assert "--limit: expected" in project.run(*command, "--limit", "fast", expect=2).stderr
    assert "https://" in project.run(*command[:3], "localhost/users", expect=2).stderr
    assert len(api.calls) == 2


def test_a_dry_run_and_bad_input_send_nothing(project, api):
    project.configure(
        f'[targets.api]\nurl = "{api.url}/{{n}}"\nheaders = {{ X-Key = "${{KEY_NOT_SET}}" }}\n'
        'limits = ["10/day"]'
    )
    command = ("send", project.write("in.csv", table(25)), "--to", "api")
    shown = project.run(*command, "--dry-run").stdout
    assert f"POST {api.url}/0\n" in shown
    assert "X-Key: [secret]" in shown
    assert "about 2 d, until" in shown
    assert "KEY_NOT_SET" in project.run(*command, expect=2).stderr
    project.write("in.csv", table(0))
    assert "Nothing to send" in project.run(*command, "--no-wait").stdout
    project.write("in.csv", "")
    assert "no records" in project.run(*command, "--no-wait", expect=2).stderr
    assert not api.calls


def test_a_laptop_with_no_configuration_sends_through_a_service(project, api, tmp_path_factory):
    project.configure(f'[targets.api]\nurl = "{api.url}/{{n}}"')
    queued = project.run(
        "send", project.write("early.csv", "n\nearly\n"), "--to", "api", "--no-wait"
    )
    assert "paceline up" in queued.stdout
    project.up()
    wait_until(lambda: api.calls)

    with Project(tmp_path_factory.mktemp("laptop")) as laptop:
        laptop.env = {"PACELINE_URL": project.url, "PACELINE_TOKEN": TOKEN}
        command = ("send", "in.csv", "--to", "api", "--results", "out.jsonl")
        laptop.write("in.csv", table(1500) + "..;\n")
        assert "in.csv, line 1502" in laptop.run(*command, expect=2).stderr
        assert len(api.calls) == 1

        api.respond = lambda call: (401, {"error": "token expired"})
        laptop.write("in.csv", table(30))
        sending = laptop.start(*command)
        wait_until(lambda: re.search("replied: 401.*token expired", sending.output()))
        os.killpg(sending.pid, signal.SIGINT)
        assert sending.wait(30) == 130
        assert len(laptop.read_jsonl("out.jsonl")) == 30
        latest, early = json.loads(laptop.run("runs", "--json").stdout)
        assert (latest["state"], early["state"]) == ("interrupted", "finished")

        api.respond = lambda call: (200, {"price": 1.5})
        laptop.run("runs", "resume", latest["id"])
        lines = list(map(json.loads, laptop.run("results").stdout.splitlines()))
        assert [line["input"] for line in lines] == [{"n": str(n), "note": ""} for n in range(30)]
        assert lines[0]["response"] == {"price": 1.5}
        assert len(api.accepted) == 31
        assert not (laptop.folder / ".paceline").exists()

    project.configure(f'[targets.api]\nurl = "{api.url}/v2/{{n}}"')
    asked = project.run("send", "early.csv", "--to", "api", expect=2).stderr
    assert re.search("has changed.*--again.*--only-new", asked)
    assert "1 of 1" in project.run("send", "early.csv", "--to", "api", "--only-new").stdout


def test_work_that_is_polled_for_long_is_shown_with_its_state(project, api):
    project.configure(f'[targets.work]\nurl = "{api.url}"\npoll = {{ every = 0.05 }}')
    state = {"status": "exploded"}
    api.respond = lambda call: (
        (202, {}, {"Operation-Location": "/op"}) if call.method == "POST" else (200, state)
    )
    send = project.start("send", project.write("in.csv", table(1)), "--to", "work")
    wait_until(lambda: "poll.failed" in send.output())
    assert "exploded" in send.output()
    state["status"] = "succeeded"
    assert send.wait(100) == 0
