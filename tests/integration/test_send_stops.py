"""`send` stops when waiting would deliver nothing more, and sending again tries again."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.project import TOKEN


@pytest.fixture(params=["alone", "over REST"])
def project(request, project, api):
    project.configure(f'[targets.api]\nurl = "{api.url}"\nkey = "shop"')
    if request.param == "over REST":
        project.up()
        project.env |= {"PACELINE_URL": project.url, "PACELINE_TOKEN": TOKEN}
    return project


def rows(count, shop="a"):
    return [{"shop": shop, "n": n} for n in range(count)]


def accepted(api, shop):
    return sorted(call.json["n"] for call in api.accepted if call.json["shop"] == shop)


def test_a_refused_lane_stops_after_the_other_tenants_and_goes_on_when_sent_again(project, api):
    api.respond = lambda call: (
        (400, {"error": "plan expired"})
        if call.json["shop"] == "a" and call.json["n"] >= 5
        else (200, {})
    )
    command = ("send", project.write_jsonl("in.jsonl", rows(300) + rows(60, "b")), "--to", "api")
    stopped = project.run(*command, expect=1).stdout
    assert accepted(api, "b") == list(range(60))
    assert len(api.calls) <= 5 + 100 + 60
    for words in (
        "Stopped, since api/a is held",
        "replied: 400",
        "plan expired",
        "Left waiting: 2",
        "keep-going",
    ):
        assert words in stopped

    api.respond = lambda call: (200, {})
    project.run(*command, "--retry-failed")
    assert accepted(api, "a") == list(range(300))


def test_keep_going_sends_every_row_of_a_refused_lane(project, api):
    api.respond = lambda call: (422, {"error": "no"})
    file = project.write_jsonl("in.jsonl", rows(120))
    done = project.run("send", file, "--to", "api", "--keep-going", expect=1)
    assert "120 dead" in done.stdout


def test_sending_again_ends_the_hold_and_not_the_pause(project, api):
    api.respond = lambda call: (400 if call.json["n"] else 200, {})
    command = ("send", project.write_jsonl("in.jsonl", rows(200)), "--to", "api")
    project.run(*command, expect=1)
    project.run("pause", "api/a")
    project.run(*command, "--no-wait")
    lane = json.loads(project.run("status", "--json").stdout)["lanes"][0]
    assert (lane["name"], lane["paused"], lane["hold"]) == ("api/a", True, None)


def test_a_job_that_alone_is_throttled_is_named_and_left_waiting(project, api):
    api.respond = lambda call: (429, {"to": "busy"}) if call.json["n"] == 20 else (200, {})
    file = project.write_jsonl("in.jsonl", rows(300))
    impatient = (
        "from paceline import cli; from paceline.sending import delivery; "
        "delivery.THROTTLED_PATIENCE_S = 0.5; cli.main()"
    )
    command = [sys.executable, "-c", impatient, "send", file, "--to", "api", "--id", "n"]
    done = subprocess.run(
        command, cwd=project.folder, env=os.environ | project.env, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "1 job kept being throttled while others went through: 20\n" in done.stdout
    assert "299 succeeded" in done.stdout
    assert "busy" in done.stdout
