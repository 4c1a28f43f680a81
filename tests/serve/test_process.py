"""`paceline serve` as a supervisor sees it: its start, its probes, its stop, and a restore."""

import json
import sqlite3
import threading
from contextlib import closing

import pytest
import requests

from benchmarks.postgres import Postgres
from tests.support.project import TOKEN
from tests.support.waiting import wait_until


def events(process):
    """Raises if a line is not JSON."""
    return [json.loads(line) for line in process.output().split("\n")[:-1]]


def logged(process, message):
    return wait_until(lambda: [each for each in events(process) if each["message"] == message])[0]


def serve(project, *options):
    process = project.start("serve", "--port", 0, *options)
    return process, logged(process, "serve.started")["url"]


def status(url):
    return requests.get(url, timeout=60).status_code


@pytest.mark.parametrize("option", ["--host=0.0.0.0", "--public-url=https://paceline.example.com"])
def test_other_hosts_are_served_only_with_a_token(project, option):
    assert "set PACELINE_TOKEN" in project.run("serve", "--port=0", option, expect=2).stderr


def test_sigterm_lets_calls_finish_and_cuts_off_those_that_outlast_it(project, api):
    release = {"/short": threading.Event(), "/long": threading.Event()}
    api.respond = lambda call: release[call.path].wait(100) and (200, {})
    project.configure(
        f'[targets.short]\nurl = "{api.url}/short"\ntimeout = 100\n'
        f'[targets.long]\nurl = "{api.url}/long"\ntimeout = 100'
    )
    process, url = serve(project, "--grace", 100)
    assert url.startswith("http://127.0.0.1:") and status(f"{url}/api/jobs") == 401
    assert "SQLite is for one replica" in project.run("serve", "--port=0", expect=2).stderr
    client = project.client()
    short = client.submit("short", {"card": "planted"})
    client.submit("long", {})
    wait_until(lambda: len(api.calls) == 2)

    process.terminate()
    wait_until(lambda: status(f"{url}/readyz") == 503)
    assert status(f"{url}/livez") == 200
    release["/short"].set()
    assert short.wait(60).state == "succeeded"
    process.terminate()  # The second signal ends the wait.
    assert process.wait(60) == 0
    release["/long"].set()
    assert logged(process, "serve.stopped")["calls_cut_off"] == 1
    [job] = client.jobs(target="long")
    assert (job.state, job.uncertain) == ("waiting", True)
    assert len(api.calls) == 2 and "planted" not in process.output()


def test_an_outage_of_the_database_makes_it_unready_but_not_dead(project, api):
    project.configure(f'[targets.api]\nurl = "{api.url}"')
    with Postgres() as postgres:
        project.env |= {"PACELINE_DATABASE_URL": postgres.new_database(), "PACELINE_TOKEN": TOKEN}
        _, url = serve(project)
        project.env["PACELINE_URL"] = url
        wait_until(lambda: status(f"{url}/readyz") == 200)
        postgres.crash()
        wait_until(lambda: status(f"{url}/readyz") == 503)
        assert status(f"{url}/livez") == 200
        postgres.start()
        wait_until(lambda: status(f"{url}/readyz") == 200)
        assert project.client().submit("api", {}).wait(60).state == "succeeded"


def test_a_restore_calls_nothing_and_marks_what_it_may_repeat(project, api):
    project.configure(
        f'[targets.again]\nurl = "{api.url}"\n'
        f'[targets.once]\nurl = "{api.url}"\nif_uncertain = "hold"'
    )
    store, copy = project.folder / "store.db", project.folder / "copy.db"
    project.env["PACELINE_DATABASE_URL"] = f"sqlite:///{store}"
    client = project.client()
    handles = [client.submit(name, {}, id=name) for name in ("again", "once")]
    client.submit("once", {}, id="tomorrow", delay=86400)
    with closing(sqlite3.connect(store)) as source, closing(sqlite3.connect(copy)) as back_up:
        source.backup(back_up)
    process, _ = serve(project)
    assert [handle.wait(60).state for handle in handles] == ["succeeded"] * 2
    project.kill(process)

    project.env["PACELINE_DATABASE_URL"] = f"sqlite:///{copy}"
    process, url = serve(project, "--paused")
    marked = logged(process, "restore.marked")
    assert (marked["uncertain"], marked["held"]) == (2, 1)
    wait_until(lambda: status(f"{url}/readyz") == 200)
    process.terminate()
    assert process.wait(60) == 0 and len(api.calls) == 2
    client = project.client()
    assert {job.id: (job.state, job.uncertain) for job in client.jobs()} == {
        "again": ("waiting", True),
        "once": ("dead", True),
        "tomorrow": ("waiting", False),
    }

    serve(project)
    assert client.job("again").wait(60).state == "succeeded"
    assert len(api.calls) == 3 and len({call.key for call in api.calls}) == 2
