"""The sandbox, as an application's tests use it."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
import requests

import paceline
from paceline.testing import Response, Sandbox
from tests.support.project import TOKEN
from tests.support.waiting import wait_until

CRM = '[targets.crm]\nurl = "https://crm.example/{key}/contacts"\n'


def test_jobs_wait_until_they_are_run_and_then_meet_the_limit(sandbox):
    sandbox.configure(CRM + 'limits = ["2/hour"]\nheaders = { X-Key = "${CRM_KEY_{key}}" }')
    start = sandbox.now
    paceline.Client().submit_many("crm", [{"n": n} for n in range(5)], key="acme")
    assert [job.state for job in sandbox.jobs()] == ["waiting"] * 5
    assert sandbox.requests == []

    sandbox.advance("59m")
    assert (len(sandbox.requests), sandbox.now) == (2, start + 59 * 60)
    assert [job.state for job in sandbox.run_all()] == ["succeeded"] * 5
    assert [round((each.at - start) / 3600) for each in sandbox.requests] == [0, 0, 1, 1, 2]
    first = sandbox.requests[0]
    assert (first.method, first.url) == ("POST", "https://crm.example/acme/contacts")
    assert (first.json, first.headers["x-key"]) == ({"n": 0}, "sandbox-secret")


def test_replies_are_read_as_real_ones(sandbox):
    sandbox.configure(CRM + 'on_failure = "report"\n[targets.report]\ncommand = ["false"]')
    sandbox.reply("crm", Response(429, headers={"Retry-After": "600"}), 503, {"id": 7}, 422)
    start = sandbox.now
    assert sandbox.client.submit("crm", {}, key="a").result() == {"id": 7}
    assert sandbox.now - start >= 600
    with pytest.raises(paceline.JobFailed, match="422"):
        sandbox.client.submit("crm", {"bad": 1}, key="a").result()
    assert sandbox.run_all()[-1].state == "succeeded"
    assert sandbox.requests[-1].json["status"] == 422


def test_a_reply_can_be_a_function_and_lead_to_a_step(sandbox):
    sandbox.configure(
        CRM + 'then = "tag"\n[targets.tag]\nurl = "https://crm.example/{response.id}"'
    )
    sandbox.reply("crm", lambda request: {"id": request.json["n"] * 2})
    sandbox.client.submit("crm", {"n": 21}, key="a").wait()
    assert sandbox.requests[-1].url == "https://crm.example/42"

    sandbox.reply("crm", lambda request: int("a mistake in the test"))
    with pytest.raises(RuntimeError, match="a mistake in the test"):
        sandbox.client.submit("crm", {}, key="a").wait()


def test_tasks_run_without_a_file_or_a_worker(sandbox):
    seen = []

    @paceline.task
    async def sandbox_thank(outcome):
        seen.append(outcome["response"])

    @paceline.task(group="billing", on_success="sandbox_thank", retry_gap="1h")
    def sandbox_charge(order):
        if paceline.current_job().attempt < 2:
            raise RuntimeError("the first try fails")
        return order["total"]

    sandbox_charge.submit({"total": 5}, delay="1d")
    sandbox.advance("23h")
    assert sandbox.jobs("sandbox_charge")[0].calls == 0
    assert [job.state for job in sandbox.run_all()] == ["succeeded"] * 2
    assert seen == [5]
    with pytest.raises(paceline.PacelineError, match="no target 'typo'"):
        sandbox.client.submit("typo", {})


def test_schedules_fire_as_the_clock_passes(sandbox):
    sandbox.configure(CRM + '[schedules.sync]\ncron = "0 3 * * *"\ntarget = "crm"\nkey = "a"')
    assert sandbox.run_all() == []
    sandbox.advance("3d")
    assert [datetime.fromtimestamp(each.at, UTC).hour for each in sandbox.requests] == [3] * 3
    assert [run.state.value for run in sandbox.client.schedules.history("sync")] == [
        "succeeded"
    ] * 3
    with pytest.raises(paceline.InputError, match="only forward"):
        sandbox.advance(-1)


@pytest.mark.parametrize("status", [401, 429])
def test_jobs_that_would_never_end_are_left_waiting(sandbox, status):
    sandbox.configure(CRM)
    sandbox.reply("crm", status)
    handle = sandbox.client.submit("crm", {}, key="a")
    assert [job.state for job in sandbox.run_all()] == ["waiting"]
    with pytest.raises(TimeoutError, match="still waiting"):
        handle.result(timeout=5)


def test_no_real_service_is_reached(service, api, monkeypatch):
    @paceline.task(attempts=1)
    def sandbox_call_out():
        return requests.get(api.url, timeout=30).status_code

    with service.listening() as url:
        monkeypatch.setenv("PACELINE_URL", url)
        monkeypatch.setenv("PACELINE_TOKEN", TOKEN)
        earlier = paceline.Client()
        with Sandbox(service.folder) as sandbox:
            sandbox.configure(
                f'[targets.mine]\nurl = "{api.url}"\n'
                f'auth = {{ token_url = "{api.url}", client_id = "me", client_secret = "${{S}}" }}'
            )
            earlier.submit("mine", 1)
            paceline.Client(url, TOKEN).submit("mine", 2)
            asyncio.run(paceline.AsyncClient().submit("mine", 3))
            sandbox_call_out.submit()
            *calls, task = sandbox.run_all()
            assert [job.state for job in calls] == ["succeeded"] * 3
            assert "allow_host('127.0.0.1')" in task.response
            assert api.calls == []

            sandbox.allow_host("127.0.0.1")
            assert sandbox_call_out.submit().result() == 200
        assert list(earlier.jobs()) == []


APPLICATIONS_TEST = """
import sys

def test_nothing_is_loaded_until_the_fixture_is_used():
    assert not {"sqlalchemy", "msgspec", "requests", "paceline.client"} & sys.modules.keys()

def test_order(paceline_sandbox):
    import paceline
    paceline.Client().submit("crm", {"id": 1}, key="a")
    assert [job.state for job in paceline_sandbox.run_all()] == ["succeeded"]

def test_each_test_starts_empty(paceline_sandbox):
    assert paceline_sandbox.jobs() == []
"""


def test_the_fixture_in_another_project(tmp_path):
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy/paceline.toml").write_text(CRM)
    (tmp_path / "pytest.ini").write_text("[pytest]\npaceline_folder = deploy\n")
    (tmp_path / "test_app.py").write_text(APPLICATIONS_TEST)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "paceline.testing.plugin", "-q"],
        cwd=tmp_path,
        env={
            "PYTHONPATH": str(Path(paceline.__file__).parents[1]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        },
        capture_output=True,
        text=True,
    )
    assert "3 passed" in done.stdout, done.stdout + done.stderr
    assert not list(tmp_path.rglob(".paceline"))


def test_each_job_of_a_batch_gets_its_own_result(sandbox):
    sandbox.configure("""
        [targets.crm]
        url = "https://crm.example/"
        batch = { size = 10, items = ".", results = "." }
    """)
    sandbox.reply("crm", lambda request: request.json)
    sandbox.client.submit_many("crm", rows := [{"n": n} for n in range(25)])
    assert [job.response for job in sandbox.run_all()] == rows
    assert len(sandbox.requests) < 10


def test_a_slow_hook_does_not_make_a_timeout_of_a_failure(sandbox, monkeypatch):
    def on_finish(job, error):
        monkeypatch.setattr(type(job), "timed_out", True)

    @paceline.task(on_finish=on_finish)
    def refusing():
        raise paceline.PermanentFailure("no")

    refusing.submit()
    [job] = sandbox.run_all()
    assert (job.cause, job.uncertain) == ("the task raised PermanentFailure", False)


@pytest.mark.parametrize("ending", ["returns", "raises", "is cancelled"])
def test_a_task_that_outruns_its_timeout_has_timed_out(sandbox, ending):
    told = []

    def plain():
        wait_until(lambda: paceline.current_job().stopped)
        if ending == "raises":
            raise InterruptedError

    async def awaited():
        await asyncio.Event().wait()

    async def on_finish(job, error):
        await asyncio.sleep(0.15)  # Long enough to be cancelled, if the timeout did that.
        told.append(error)

    options = {"timeout": 0.01, "if_uncertain": "hold", "on_finish": on_finish}
    paceline.task(name="slow", **options)(awaited if ending == "is cancelled" else plain)
    job = sandbox.client.submit("slow", {}).wait()
    assert (job.state, job.uncertain, job.detail) == ("dead", True, "timed out")
    assert [isinstance(error, TimeoutError) for error in told] == [True]


def test_a_misspelt_target_does_not_pass_for_one_without_jobs(sandbox):
    sandbox.configure(CRM)
    assert sandbox.jobs("crm") == []
    with pytest.raises(paceline.InputError, match="no target 'cmr'"):
        sandbox.jobs("cmr")
