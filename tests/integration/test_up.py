import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

import paceline
from paceline.broker import topology
from paceline.broker.messages import Message
from paceline.jobs.records import JobFilter
from paceline.operations import running
from paceline.operations.jobs import list_causes
from tests.support.project import TOKEN
from tests.support.waiting import wait_until

PUBLISH_USERS = Path(__file__).parents[2] / "client/publish_users.py"


def one_target(api, settings=""):
    return f'[targets.users]\nurl = "{api.url}/users"\n{settings}'


def test_the_demo(project):
    output = project.run("demo", "--jobs", 6, "--limit", 3, "--window", 1).stdout
    assert re.search(r"Delivered: +6 of 6", output)
    assert re.search(r"Least possible: +1.0 s", output)


def test_jobs_arrive_by_every_way_in(any_project, api):
    project = any_project
    project.configure(one_target(api))
    api.respond = lambda call: (400, {}) if "bad" in call.json else (200, call.json)
    client = project.client()
    before_start = client.submit("users", {"n": 0})
    service = project.up()

    assert before_start.result(30) == {"n": 0}
    assert client.submit("users", {"n": 1}).result(30) == {"n": 1}
    many = client.submit_many("users", [{"n": 2}, {"n": 3}])
    assert [job.result(30) for job in many] == [{"n": 2}, {"n": 3}]
    with pytest.raises(paceline.JobFailed, match="dead: HTTP 400"):
        client.submit("users", {"bad": 1}).result(30)

    up = running.find(project.folder)
    env = {"PUBSUB_EMULATOR_HOST": up.emulator_host, "GOOGLE_CLOUD_PROJECT": up.project}
    script = [sys.executable, PUBLISH_USERS, "--count", "10"]
    printed = subprocess.check_output(script, env=os.environ | env, text=True).splitlines()
    assert len(printed) == 10
    for line in printed:
        message_id, name = line.split(maxsplit=1)
        assert client.job(message_id).result(30)["name"] == name

    project.run("send", project.write_jsonl("in.jsonl", [{"n": 4}]), "--to", "users")
    assert project.client(url=project.url).submit("users", {"n": 5}).result(30) == {"n": 5}
    assert len(api.calls) == 17
    service.send_signal(signal.SIGINT)
    assert service.wait(30) == 0
    assert project.parts(service) == {}


def test_a_burst_of_submits_is_delivered_and_a_reused_id_is_refused_at_once(any_project, api):
    project = any_project
    project.configure(one_target(api))
    project.up()
    wait_until(lambda: not project.client().status().stalled)
    client = project.client()
    with ThreadPoolExecutor(4) as threads:
        burst = list(threads.map(lambda n: client.submit("users", n), range(200)))
    assert [job.result(30) for job in burst] == [{"echo": str(n)} for n in range(200)]
    assert len(api.calls) == 200
    client.submit("users", "first", id="taken")
    with pytest.raises(paceline.InputError, match="another payload"):
        client.submit("users", "second", id="taken")


def test_bad_messages_become_dead_letters_and_repeats_are_dropped(any_project, api):
    any_project.configure(one_target(api))
    any_project.up()
    client, broker = any_project.client(), any_project.broker()
    broker.publish(topology.JOBS, Message(b'{"v": 1}', {"id": "same"}))
    client.job("same").result(30)
    for data, attributes in [
        (b'{"v":1}', {"id": "same"}),
        (b'{"v": 2}', {"id": "same"}),
        (b"\xff\x00not json", {}),
        (b"", {"key": "no data"}),
        (b'"' + b"x" * 6_000_000 + b'"', {}),
        (b"{}", {"target": "not-deployed-yet"}),
    ]:
        broker.publish(topology.JOBS, Message(data, attributes))
    wait_until(lambda: client.status().counts.dead == 4 and client.status().parked)
    causes = {found.cause: found.count for found in list_causes(client.backend, JobFilter())}
    assert causes == {"": 1, "unreadable message": 3, "id reused with another payload": 1}
    assert len(api.calls) == 1
    with pytest.raises(paceline.InputError, match="another payload"):
        client.submit("users", {"v": 3}, id="same").result(30)

    any_project.configure(one_target(api) + f'[targets.not-deployed-yet]\nurl = "{api.url}/new"')
    wait_until(lambda: api.calls[-1].path == "/new" and not client.status().parked)


def test_the_cron_handler_guards_itself_and_can_run_twice_at_once(project, api):
    project.configure(one_target(api, 'limits = ["2/s"]'))
    project.up()
    url = f"{project.url}/cron/dispatch?seconds=3"
    for headers in ({}, {"X-Appengine-Cron": "true"}, {"Authorization": "Bearer wrong"}):
        assert requests.get(url, headers=headers).status_code in (401, 403)
    jobs = project.client().submit_many("users", [{"n": n} for n in range(6)])
    assert requests.get(url, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    for job in jobs:
        job.result(30)
    assert len(api.calls) == 6
    assert "already running" in project.run("up", expect=2).stderr


def test_the_service_delivers_a_replay_of_what_send_left_dead(project, api):
    project.configure(one_target(api))
    api.respond = lambda call: (422 if len(api.calls) == 1 else 200, {})
    project.run("send", project.write_jsonl("in.jsonl", [{"n": 1}]), "--to", "users", expect=1)
    service = project.up()
    project.configure("[targets.users]\nurl = 5")
    wait_until(lambda: "Not reloading" in service.output())
    project.configure(one_target(api))
    project.run("replay", "--all")
    wait_until(lambda: api.accepted)
    assert project.client().schedules.list() == []
