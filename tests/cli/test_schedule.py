import json
import re
import shutil
from datetime import datetime
from pathlib import Path

from paceline.client.schedules import Schedules
from tests.support.project import TOKEN
from tests.support.waiting import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples/schedules"


def test_under_up_from_the_file_and_over_rest(project, api):
    project.configure(
        f'[targets.api]\nurl = "{api.url}/"\n'
        '[schedules.beat]\ncron = "* * * * * *"\npayload = "beat"\noverlap = "allow"'
    )
    project.up()
    remote = project.client(url=project.url, token=TOKEN)
    client = Schedules(remote.backend)
    client.add("extra", "@yearly", payload="extra")
    assert "extra" in project.run("schedule", "run", "extra").stdout
    wait_until(lambda: sum(call.json == "beat" for call in api.calls) >= 3)
    client.pause("beat")

    beats = [call for call in api.calls if call.json == "beat"]
    dues = [datetime.fromisoformat(call.headers["Paceline-Due"]).timestamp() for call in beats]
    assert len(set(dues)) == len(dues)
    assert all(call.at >= due for call, due in zip(beats, dues, strict=True))
    listing = project.run("schedule", "list").stdout
    assert re.search(r"beat .* UTC +paused", listing)
    assert re.search(r"extra .*-01-01 00:00:00 UTC +succeeded", listing)


def test_the_example_runs_its_dependencies_with_nothing_else_running(project):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    toml = (EXAMPLE / "paceline.toml").read_text()
    project.configure(
        toml.replace("chance = 0.3", "chance = 0").replace("seconds = 2", "seconds = 0")
    )
    assert "report" in project.run("schedule", "run", "report").stdout
    listed = json.loads(project.run("schedule", "list", "--json").stdout)
    assert {view["name"] for view in listed if view["outcome"] == "succeeded"} == {
        "fetch",
        "check",
        "report",
    }


def test_a_failed_run_exits_1(project, api):
    api.respond = lambda call: (404, {})
    project.configure(f'[targets.api]\nurl = "{api.url}/"')
    project.run("schedule", "add", "job", "day at noon", "--set", "overlap=queue")
    assert "failed: HTTP 404" in project.run("schedule", "run", "job", expect=1).stderr
    assert 'overlap = "queue"' in project.run("schedule", "history", "job").stdout


def test_next_explains_and_lists(project):
    options = ["--tz", "America/New_York", "--after", "2027-03-13T12:00", "-n", "1"]
    assert project.run("schedule", "next", "30 2 * * *", *options).stdout == (
        "At 02:30 every day (America/New_York)\n  Sun 2027-03-14T03:00:00-04:00\n"
    )
