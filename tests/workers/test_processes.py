import json

import pytest

import paceline
from benchmarks.workers.run import fault_run
from paceline.broker import topology
from paceline.config.settings import Settings
from paceline.emulator import Emulator
from paceline.pipeline.services import Services
from paceline.pipeline.wake_ups import WakeUpPublisher
from paceline.store.jobs.dispatch import DueLane
from tests.support.project import TOKEN
from tests.support.waiting import wait_until

APP = """
import os, pathlib, time
import paceline

@paceline.task(group="billing")
def nap(seconds):
    time.sleep(seconds)
    return os.getpid()

@paceline.task(group="billing")
def watch(name):
    pathlib.Path(name).touch()
    while not paceline.current_job().stopped:
        time.sleep(0.05)
    raise InterruptedError
"""
CONFIG = """
[targets.hello]
group = "billing"
command = ["echo", "hello {name}"]
"""


def listing(project):
    return json.loads(project.run("workers", "--json").stdout)


def test_workers_share_a_groups_jobs_and_hand_back_what_they_cannot_finish(project):
    project.write("app.py", APP)
    project.configure(CONFIG)
    up = project.up()
    pair = [project.start("worker", "--group", "billing", "--grace", 0, "app") for _ in range(2)]
    wait_until(lambda: all("runs: hello, nap, watch" in one.output() for one in pair))
    client = project.client()

    assert client.submit("hello", {"name": "Ada"}).result(45)["stdout"] == "hello Ada\n"
    naps = [client.submit("nap", 0.2) for _ in range(40)]
    assert {nap.result(45) for nap in naps} == {one.pid for one in pair}

    cancelled = client.submit("watch", "first")
    wait_until((project.folder / "first").exists)
    project.run("cancel", cancelled.id)
    with pytest.raises(paceline.JobFailed) as caught:
        cancelled.result(45)
    assert caught.value.job.state == "cancelled"

    kept = client.submit("watch", "second")
    wait_until((project.folder / "second").exists)
    assert f"watch {kept.id}: attempt 1" in project.run("workers").stdout
    for one in pair:
        one.terminate()
    assert [one.wait() for one in pair] == [0, 0]
    (group,) = listing(project)["groups"]
    assert [member["state"] for member in group["workers"]] == ["stopped", "stopped"]
    assert [task["waiting"] for task in group["tasks"]] == [0, 0, 1]
    assert "worker/" not in project.run("token", "list").stdout
    assert "Traceback" not in up.output() + pair[0].output() + pair[1].output()

    @paceline.task(group="mail")
    async def greet(name):
        return f"Dear {name}"

    elsewhere = {"folder": project.folder / "elsewhere", "url": project.url}
    with paceline.Worker("mail", greet, token=TOKEN, **elsewhere):
        assert client.submit("greet", "Ada").result(45) == "Dear Ada"
    thief = paceline.task(group="mail", name="nap")(lambda: None)
    with pytest.raises(paceline.InputError, match="the group billing has a target of that name"):
        paceline.Worker("mail", thief, token=TOKEN, **elsewhere).start()


def test_a_worker_with_nothing_to_run_says_which_groups_there_are(project):
    project.write("app.py", APP)
    refusal = project.run("worker", "--group", "biling", "app", expect=2).stderr
    assert "there are tasks for billing" in refusal


def test_a_groups_missing_topic_does_not_disturb_other_lanes(project, caplog):
    project.configure(CONFIG + '[targets.api]\nurl = "http://127.0.0.1/"')
    with Emulator() as emulator:
        services = Services(Settings(folder=project.folder, emulator_host=emulator.host))
        services.broker.create(topology.WAKE_UPS)
        # From here on it takes its Pub/Sub for Google's, where it may create nothing.
        services.settings = Settings(folder=project.folder)
        WakeUpPublisher(services).publish([DueLane("hello", "hello"), DueLane("api", "api")])
        assert len(services.broker.pull(topology.WAKE_UPS, 30)) == 1
    assert "deploy.sh again with --group billing" in caplog.messages[-1]
    services.db.close()


@pytest.mark.timeout(300)
def test_nothing_is_lost_or_doubled_when_workers_and_the_service_die(postgres, tmp_path):
    found = fault_run(tmp_path, postgres.new_database(), jobs=320, slots=3)
    assert (found.lost, found.repeated_without_cause) == (0, 0)
    assert (found.doubled_firings, found.missed_firings) == (0, 0)
    assert found.repeated and found.firings > 10
    assert found.alerts == ["raised", "recovered"]
    assert len(found.jobs_by_worker) >= 4
