"""Live calls in whole programs: `paceline run`, forks, tasks and `send --quota`."""

import json
import signal
import subprocess
import sys

import pytest

from benchmarks.api import Api
from benchmarks.harness import free_port
from tests.support.waiting import wait_until

PYTHON = sys.executable
CALLS = """
import asyncio, multiprocessing, subprocess, sys
import httpx, httpx2, requests
import paceline

paced, other = sys.argv[1:]
assert requests.get(other).status_code == 429
assert "paceline.live" not in sys.modules
assert requests.get(paced).ok and httpx.get(paced).is_success
assert asyncio.run(httpx2.AsyncClient().get(paced)).is_success
with paceline.permit("api"):  # This request has its permit already.
    requests.get(paced)
child = multiprocessing.get_context("fork").Process(target=requests.get, args=(paced,))
child.start()
child.join()
subprocess.run([sys.executable, "-c", f"import requests; requests.get({paced!r})"], cwd="/")
assert not {"grpc", "flask", "openpyxl"} & set(sys.modules)
sys.exit(7)
"""


def host(api):
    return api.url.removeprefix("http://")


def status(project):
    return json.loads(project.run("status", "--json").stdout)["lanes"]


def test_run_paces_a_program_and_its_children_on_the_quota_of_the_host(project, api):
    project.configure(f'[targets.api]\nurl = "{api.url}/jobs"\nconcurrency = 1')
    api.respond = lambda call: (200, {}) if len(api.calls) > 1 else (429, {}, {"Retry-After": 0.05})
    with Api() as other:
        other.respond = lambda call: (429, {})
        program = PYTHON, project.write("calls.py", CALLS), api.url, other.url
        done = project.run("run", "--pace", host(api), "--", *program, expect=7)
    assert done.stderr.startswith("paceline: paced 6 calls, 1 throttled; waited ")
    assert "api: live calls: 6 accepted, 1 rejected\n" in project.run("status").stdout


def test_run_passes_on_signals_and_keeps_another_sitecustomize(project):
    project.write("sitecustomize.py", "WORD = 'ready'")
    project.env["PYTHONPATH"] = str(project.folder)
    waits = "import sitecustomize, time; print(sitecustomize.WORD, flush=True); time.sleep(100)"
    process = project.start("run", "--pace", "api.test", "--", PYTHON, "-c", waits)
    wait_until(lambda: "ready" in process.output())
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 128 + signal.SIGTERM
    assert "no call was paced" in process.output()


@pytest.mark.parametrize(
    ("pace", "expect", "words"),
    [("https://api.test/v1", 2, "no scheme or path"), ("api.test", 127, "cannot run")],
)
def test_run_names_what_is_wrong(project, pace, expect, words):
    assert words in project.run("run", "--pace", pace, "no-such-program", expect=expect).stderr


def test_calls_go_on_with_one_warning_when_the_service_is_down(project):
    program = (
        "import paceline, sys\nfor quota in 'aab':\n    with paceline.permit(quota): print(quota)\n"
        "paceline.HttpxTransport('a'); assert 'httpx' not in sys.modules"
    )
    env = {"PACELINE_URL": f"http://127.0.0.1:{free_port()}", "PACELINE_TOKEN": "t"}
    done = subprocess.run(
        [PYTHON, "-c", program],
        cwd=project.folder,
        env=project.env | env | {"PYTHONPATH": ":".join(sys.path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == ["a", "a", "b"]
    assert done.stderr.count("store_unavailable") == 1


TASK = """
import paceline, requests

session = requests.Session()
session.mount("http://", paceline.RequestsAdapter("crm"))

@paceline.task(quota="crm", concurrency=1)
def sync(payload):
    for step in "abc":
        session.get(payload["url"] + step).raise_for_status()
"""


def test_a_throttle_inside_a_task_waits_there(project, api):
    project.configure('tasks = ["work"]')
    project.write("work.py", TASK)
    api.respond = lambda call: (
        (429, {}, {"Retry-After": 0.05}) if len(api.calls) == 3 else (200, {})
    )
    rows = project.write_jsonl("rows.jsonl", [{"url": f"{api.url}/{n}"} for n in (1, 2)])
    project.run("send", rows, "--to", "sync")
    assert [call.path for call in api.calls] == ["/1a", "/1b", "/1c", "/1c", "/2a", "/2b", "/2c"]


def test_a_send_to_a_url_joins_a_quota_and_its_limits(project, api):
    project.configure(f'[targets.contacts]\nurl = "{api.url}"\nquota = "crm"\nlimits = ["9/hour"]')
    rows = project.write_jsonl("rows.jsonl", [{"n": 1}])
    project.run("send", rows, "--to", api.url, "--quota", "crm")
    [lane] = status(project)
    assert (lane["name"], lane["counts"]["succeeded"]) == ("crm", 1)
    assert lane["belief"].startswith("9 per 1 h")
    refused = project.run("send", rows, "--to", "contacts", "--quota", "x", expect=2)
    assert "--quota goes with --to URL" in refused.stderr
