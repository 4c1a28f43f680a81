"""Live calls in whole programs: `paceline run`, forks, tasks and `send --quota`."""

import json
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from benchmarks.api import Api
from benchmarks.harness import free_port
from tests.support.service import Service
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


def run_python(project, program, env=None):
    env = project.env | (env or {}) | {"PYTHONPATH": ":".join(sys.path)}
    command = PYTHON, "-c", program
    done = subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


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
    assert "api: live calls: 6 accepted, 1 throttled\n" in project.run("status").stdout


def test_run_through_a_service_uses_the_quota_of_its_target(project, api, tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("service"))
    with closing(service.db), service.listening() as url:
        project.env |= {"PACELINE_URL": url, "PACELINE_TOKEN": service.token("submitter", ["mine"])}
        program = PYTHON, "-c", f"import requests; requests.get({api.url!r})"
        project.run("run", "--pace", "127.0.0.1", "--", *program)
        [lane] = service.get("/api/status").json["lanes"]
    assert (lane["name"], lane["live"]["accepted"]) == ("mine", 1)


def test_run_starts_without_its_service_only_if_told_the_quota(project):
    project.env |= {"PACELINE_URL": f"http://127.0.0.1:{free_port()}", "PACELINE_TOKEN": "t"}
    refused = project.run("run", "--pace", "api.test", "true", expect=1)
    assert "--pace api.test=QUOTA" in refused.stderr
    project.run("run", "--pace", "api.test=crm", "true")


UNSENT = """
import sys, requests

sys.modules["paceline"] = None  # As if it were not installed.
try:
    requests.get(sys.argv[1])
except RuntimeError:
    del sys.modules["paceline"]
for _ in range(2):
    requests.get(sys.argv[1])
"""


def test_run_says_why_calls_were_not_sent(project, api):
    project.configure(f'[targets.api]\nurl = "{api.url}"')
    project.run("pause", "api")
    done = project.run("run", "--pace", host(api), "--", PYTHON, "-c", UNSENT, api.url)
    assert "paced 0 calls, 0 throttled, 3 more got no permit" in done.stderr
    causes = "the lane api is stopped: it is paused; `paceline run` needs paceline installed for"
    assert f"Not sent, since {causes} {PYTHON}" in done.stderr
    assert not api.calls


SDKS = """
import sys
import github, openai, stripe

url = sys.argv[1]
chat = openai.OpenAI(base_url=url, api_key="none", max_retries=0).chat.completions
for chunk in chat.create(model="any", messages=[], stream=True):
    print(chunk.id)
stripe.enable_telemetry = False
shop = stripe.StripeClient("none", base_addresses={"api": url}, max_network_retries=0)
print(shop.v1.customers.create().id)
print(github.Github(base_url=url, seconds_between_requests=None).get_user("someone").id)
"""


def test_run_hides_throttles_from_real_sdks(project, api):
    briefly, events = {"Retry-After": 0.05}, b'data: {"id": "chunk"}\n\ndata: [DONE]\n\n'
    answers = [
        (429, {"error": {"code": "rate_limit_exceeded"}}, briefly),
        (200, events, {"Content-Type": "text/event-stream"}),
        (429, {"error": {"code": "rate_limit"}}, briefly),
        (200, {"id": "cus_1", "object": "customer"}),
        (403, {"message": "You have exceeded a secondary rate limit."}, briefly),
        (200, {"id": 7}),
    ]
    api.respond = lambda call: answers.pop(0)
    program = PYTHON, project.write("sdks.py", SDKS), api.url
    done = project.run("run", "--pace", f"{host(api)}=sdks", "--", *program)
    assert done.stdout.split() == ["chunk", "cus_1", "7"]
    assert "paced 6 calls, 3 throttled" in done.stderr
    assert "sdks: live calls: 3 accepted, 3 throttled\n" in project.run("status").stdout


FORKS = """
import multiprocessing, paceline

kept = paceline.permit("api", max_wait=60)

def use_kept():
    with kept:
        pass

def fork(target):
    child = multiprocessing.get_context("fork").Process(target=target, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0

def find_the_slot_taken():
    held.__exit__(None, None, None)  # The parent's permit is not the child's to end.
    try:
        paceline.permit("api", max_wait=0).__enter__()
    except paceline.NoPermit:
        return
    raise AssertionError("two calls at once")

with paceline.permit("api") as held:
    fork(find_the_slot_taken)
fork(use_kept)
use_kept()
"""


def test_a_fork_neither_frees_nor_keeps_its_parents_permit(project):
    project.configure('[targets.api]\nurl = "http://127.0.0.1:9/"\nconcurrency = 1')
    run_python(project, FORKS)
    [lane] = status(project)
    assert (lane["live"]["accepted"], lane["live"]["in_flight"]) == (3, 0)


POOL = """
import multiprocessing, os, signal
import paceline

def work():
    with paceline.permit("api"):
        pass
    os.kill(os.getpid(), signal.SIGTERM)  # As a Pool does once it has the results.

child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start()
child.join()
"""


def test_the_last_call_of_a_pools_worker_is_counted(project):
    run_python(project, POOL)
    [lane] = status(project)
    assert (lane["live"]["accepted"], lane["live"]["in_flight"]) == (1, 0)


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


def test_calls_go_on_and_the_log_says_why_when_the_service_is_down(project):
    program = (
        "import paceline, sys\nfor quota in 'aab':\n    with paceline.permit(quota): print(quota)\n"
        "paceline.HttpxTransport('a'); paceline.RequestsAdapter('a')\n"
        "assert not {'httpx', 'grpc', 'flask', 'openpyxl'} & set(sys.modules)"
    )
    env = {"PACELINE_URL": f"http://127.0.0.1:{free_port()}", "PACELINE_TOKEN": "t"}
    done = run_python(project, program, env)
    assert done.stdout.split() == ["a", "a", "b"]
    [down, lost] = done.stderr.splitlines()
    assert "live.store_unavailable cause=" in down
    assert env["PACELINE_URL"] in down
    assert "live.calls_uncounted calls=3" in lost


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
