"""Jobs pass through exactly what the script uploads, installed from its own requirements."""

import json
import threading
import time
from contextlib import suppress

import psycopg
import pytest
import requests
import yaml

from benchmarks.api import Api
from paceline.broker import topology
from paceline.broker.messages import Message
from tests.deploy.cloud import API_TOKEN
from tests.deploy.runtime import Runtime, kill
from tests.deploy.upgrade import NEW_COLUMN, deployed_in_order, flowing, next_release
from tests.support.waiting import wait_until

CONFIG = """
tasks = ["myapp.tasks"]

[targets.create-user]
url = "{url}/users"
headers = {{ Authorization = "Bearer ${{API_TOKEN}}" }}

[targets.flow]
url = "{flow_url}/flow/old"

[targets.large]
url = "{url}/large"

[targets.report]
command = ["sh", "bin/report.sh", "{{day}}"]
"""
TASKS = """
import os
import iniconfig  # In the user's requirements, and not in Paceline's.
import paceline

GREETING = os.environ["GREETING"]  # The cron service is not given it.

@paceline.task
def greet(payload):
    return f"{GREETING}, {payload['name']}"
"""


@pytest.fixture
def flow_api():
    """Slow enough to have calls in flight at every step of an upgrade."""
    with Api() as server:
        server.respond = lambda call: time.sleep(0.15) or (200, {})
        yield server


def write_application(cloud, api, flow_api):
    cloud.write("paceline.toml", CONFIG.format(url=api.url, flow_url=flow_api.url))
    cloud.write("myapp/__init__.py", "")
    cloud.write("myapp/tasks.py", TASKS)
    cloud.write("bin/report.sh", 'echo "report of $1"')
    cloud.write("requirements.txt", "paceline\niniconfig\n")
    for private in (".env", ".paceline/store.db", "users.csv", "myapp/export.csv"):
        cloud.write(private, "private")


def start_cron(cloud, url):
    """Calls each entry again whenever its request ends, for as long as the service lives."""

    def call(path):
        with suppress(requests.RequestException):
            while requests.get(url + path, headers={"X-Appengine-Cron": "true"}, timeout=120).ok:
                pass

    for entry in yaml.safe_load(cloud.state["cron"])["cron"]:
        threading.Thread(target=call, args=(entry["url"],), daemon=True).start()


def count_finished(project):
    counts = json.loads(project.run("status", "--json").stdout)["counts"]
    return counts["succeeded"], counts["dead"]


def upgrade_while_jobs_flow(cloud, gcp, deploys, old, api):
    """`old` has the running processes, by name. Returns how many jobs there were."""

    def await_jobs_by_both_routes():
        wanted = {len(published), len(published) + 1}
        wait_until(lambda: wanted <= {call.json["n"] for call in api.accepted}, timeout=120)

    gcp.uploads = next_release(gcp.uploads)
    with flowing(gcp.broker) as published:
        await_jobs_by_both_routes()
        for name, flags in deploys.items():
            if name == "paceline-schema-check":
                assert gcp.start_function(name, flags).poll() is None
            elif name == "paceline-function":
                gcp.new_address(name)
                assert gcp.start_function(name, flags).poll() is None
                gcp.broker.provision(gcp.urls[name])
                old[name].terminate()  # Cloud Run lets its requests finish.
                old[name].wait(120)
            elif name == "paceline":
                gcp.new_address(name)
                assert gcp.start_service(name).poll() is None
                start_cron(cloud, gcp.urls[name])
                kill(old[name])  # App Engine may not.
            else:
                continue
            await_jobs_by_both_routes()
    wait_until(lambda: {call.json["n"] for call in api.accepted} == set(published), timeout=120)
    assert (api.calls[0].path, api.calls[-1].path) == ("/flow/old", "/flow/new")
    return len(published)


def survive_429s(gcp, api):
    """Returns how many jobs there were. Each is called once, whatever Cloud Run refuses."""
    cloud_run = gcp.front_ends["paceline-function"]
    before, count = len(api.calls), 0
    # With no time to queue, whatever is beyond the function's concurrency is refused.
    cloud_run.queue_s, usual_s = 0, cloud_run.queue_s
    while not cloud_run.refused:
        assert count < 5000
        burst = (b'{"burst": %d}' % n for n in range(count, count + 200))
        gcp.broker.publish(topology.JOBS, *(Message(n, {"target": "create-user"}) for n in burst))
        count += 200
        wait_until(lambda n=count: cloud_run.refused or len(api.calls) >= before + n, timeout=120)
    cloud_run.queue_s = usual_s
    wait_until(lambda: len(api.calls) >= before + count, timeout=120)
    assert sorted(call.json["burst"] for call in api.calls[before:]) == list(range(count))
    return count


def read_a_job_over_32_mb(gcp, client, api):
    api.respond = lambda call: (200, b"x" * 33_000_000)
    large = client.submit("large", {}).wait(120)
    assert (large.state, large.truncated) == ("succeeded", True)
    assert [job.id for job in client.jobs(target="large")] == [large.id]
    assert client.show(large.id).calls[-1].truncated
    assert not gcp.front_ends["paceline"].oversized


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_uploads_deliver_jobs_through_an_upgrade_and_for_a_laptop_with_only_a_token(
    cloud, postgres, api, flow_api, project
):
    """One test, since installing and starting the uploads takes most of its time."""
    write_application(cloud, api, flow_api)
    database_url = postgres.new_database()
    cloud.env |= {"PACELINE_DATABASE_URL": database_url, "GREETING": "Hello"}
    with Runtime(cloud) as gcp, psycopg.connect(database_url, autocommit=True) as database:
        gcp.send_scripts_here("third-party-service")
        cloud.run("deploy", "--existing-database", "--demo-api", "--include=bin", "--env=GREETING")
        files = [path for path in cloud.uploads.rglob("*") if path.is_file()]
        assert not [path for path in files if path.read_bytes() == b"private"]
        deploys = deployed_in_order(cloud.calls)

        # The check starts only if it could migrate.
        check = "paceline-schema-check", deploys["paceline-schema-check"]
        database.execute("CREATE TABLE jobs (theirs int)")
        failed = gcp.start_function(*check)
        assert failed.poll() and "another program's tables" in failed.output(), failed.output()
        database.execute("DROP TABLE jobs")
        passed = gcp.start_function(*check)
        assert passed.poll() is None, passed.output()
        assert database.execute("SELECT count(*) FROM jobs").fetchone() == (0,)

        function = "paceline-function"
        started = {function: gcp.start_function(function, deploys[function])}
        started |= {name: gcp.start_service(name) for name in ("third-party-service", "paceline")}
        for process in started.values():
            assert process.poll() is None, process.output()
        gcp.create_subscriptions()
        gcp.send_scripts_here("paceline")
        start_cron(cloud, gcp.urls["paceline"])

        assert "ok: a job went from the jobs topic" in cloud.run("smoke")
        users = requests.get(gcp.urls["third-party-service"] + "/users", timeout=60).json()
        assert users["users"] == [{"name": "Smoke test"}]

        flowed = upgrade_while_jobs_flow(cloud, gcp, deploys, started, flow_api)
        database.execute(f"SELECT {NEW_COLUMN} FROM jobs")
        gcp.send_scripts_here("paceline")
        again = cloud.run("deploy", "--demo-api", "--include=bin", "--env=GREETING")
        assert "ok: a probe went through" in again and "== Deployed" in again
        many_ids = {"ids": [f"{n:032}" for n in range(300)]}
        assert requests.get(gcp.urls["paceline"] + "/api/jobs", many_ids).status_code == 401

        project.env = {
            "PACELINE_URL": gcp.urls["paceline"],
            "PACELINE_TOKEN": cloud.secret("paceline-token"),
        }
        records = [{"n": n} for n in range(50)]
        project.run("send", project.write_jsonl("users.jsonl", records), "--to", "create-user")
        assert sorted(call.json["n"] for call in api.calls) == list(range(50))
        assert {call.headers["Authorization"] for call in api.calls} == {f"Bearer {API_TOKEN}"}
        client = project.client()
        assert client.submit("greet", {"name": "Ada"}).result(timeout=60) == "Hello, Ada"
        assert "report of Monday" in str(client.submit("report", {"day": "Monday"}).result(60))
        assert count_finished(project) == (flowed + 53, 0)

        # What Pub/Sub gave up pushing is delivered after all, or listed if it cannot be read.
        for data in (b'{"n": 50}', b"not JSON"):
            gcp.broker.publish(topology.DEAD_LETTERS, Message(data, {"target": "create-user"}))
        wait_until(lambda: count_finished(project) == (flowed + 54, 1))
        assert api.calls[-1].json == {"n": 50}

        burst = survive_429s(gcp, api)
        wait_until(lambda: count_finished(project) == (flowed + 54 + burst, 1), timeout=120)
        read_a_job_over_32_mb(gcp, client, api)

        waiting = client.submit("create-user", {}, delay=3600)
        assert "unfinished jobs: 1" in cloud.run("teardown", "--yes", expect=2)
        project.run("cancel", waiting.id)
        assert "ok: no job is unfinished" in cloud.run("teardown", "--yes")
        assert sorted(call.json["n"] for call in flow_api.calls) == list(range(flowed))
