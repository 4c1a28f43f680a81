"""Google's own parsers, offline. Too large for every test run: deploy/lint.sh runs this file."""

import json
import os
import shlex
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from tests.deploy.cloud import THEIR_CRON, Cloud
from tests.deploy.gcloud_stand_in import parse

pytestmark = pytest.mark.timeout(900)
LIBRARY = os.environ["PACELINE_TEST_GCLOUD"]
READ_YAML = """
import datetime, json, sys
from googlecloudsdk.appengine.api import appinfo, croninfo
from googlecloudsdk.appengine.googlecron.groctimespecification import GrocTimeSpecification

cron, *apps = sys.argv[1:]
for app in apps:
    appinfo.LoadSingleAppInfo(open(app))
noon = datetime.datetime(2030, 1, 1, 11, 59, 30)
entries = croninfo.LoadSingleCron(cron).cron
ours = [GrocTimeSpecification(e.schedule) for e in entries if e.target == "paceline"]
print(json.dumps([[str(start) for start in s.GetMatches(noon, 720)] for s in ours]))
"""


def offline(folder, *arguments):
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": f"{LIBRARY}{os.pathsep}{LIBRARY}/third_party",
        "CLOUDSDK_CONFIG": str(folder / "gcloud-config"),
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "CLOUDSDK_METRICS_ENVIRONMENT": "local",
        "NO_GCE_CHECK": "True",
    }
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    command = [*unshare, sys.executable, "-S", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def as_line(call):
    """The linter takes a word that starts with a quote for the value of the flag before it."""
    split = (word.partition("=") for word in call)
    return " ".join(["gcloud", *(a + b + (c and shlex.quote(c)) for a, b, c in split)])


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """After a first run that failed halfway, and an upgrade. `history` has the calls of both."""
    cloud = Cloud(tmp_path_factory.mktemp("gcloud"))
    cloud.set(fail="secrets versions add paceline-database-url")
    cloud.run("deploy", expect=1)
    cloud.history = cloud.calls
    cloud.set(versions=["paceline/paceline-1", "paceline/paceline-2"])
    cloud.set(traffic={"paceline": "paceline-2"})
    cloud.write("cron.yaml", THEIR_CRON)
    cloud.run("deploy", "--cron=cron.yaml", "--demo-api", "--env=API_TOKEN")
    cloud.history += cloud.calls
    return cloud


def test_the_yaml_parses_and_cron_starts_a_dispatcher_every_minute(upgraded):
    apps = sorted(upgraded.uploads.glob("*/app.yaml"))
    assert len(apps) == 3
    starts = offline(upgraded.folder, "-c", READ_YAML, upgraded.state["cron"], *apps)
    noon = datetime.fromisoformat("2030-01-01 12:00")
    day = [str(noon + timedelta(minutes=minute)) for minute in range(24 * 60)]
    assert starts == [day[::2], day[1::2]]


def test_the_linter_accepts_every_command(upgraded, tmp_path):
    cloud = Cloud(tmp_path, upgraded.state)
    cloud.run("doctor")
    calls = upgraded.history + cloud.calls
    cloud.run("teardown", "--force", "--yes")
    calls += cloud.calls
    cloud.env["PACELINE_DATABASE_URL"] = "postgresql://elsewhere.invalid/jobs"
    cloud.run("deploy", "--existing-database")
    smoke_test = ["pubsub", "topics", "publish", "t", "--message={}", "--attribute=target=a,id=b"]
    calls += [*cloud.calls, smoke_test]

    # The linter reads no standard input. One of each shape is enough, since each takes a while.
    calls = [[word.replace("--flags-file=-", "--password=x") for word in call] for call in calls]
    shapes = {(parse(call)[0], *parse(call)[2]): call for call in calls}
    wrong = "gcloud pubsub topics create t --no-such-flag"
    lines = [wrong, *map(as_line, shapes.values())]
    file = tmp_path / "commands.json"
    file.write_text(json.dumps([{"command_string": line} for line in lines]))
    lint = [f"{LIBRARY}/gcloud.py", "meta", "lint-gcloud-commands", f"--commands-file={file}"]
    results = offline(tmp_path, *lint)

    print(f"{len(results) - 1} commands linted")
    assert len(results) == len(lines)
    refused = {r["command_string"]: r["error_message"] for r in results if not r["success"]}
    assert refused.pop(wrong)
    assert refused == {}
