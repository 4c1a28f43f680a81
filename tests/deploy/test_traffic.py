"""The deploy says "Deployed" only of a service that works, and keeps the last one that did."""

import subprocess

import pytest

from tests.deploy import service_stand_in
from tests.deploy.cloud import PROJECT
from tests.deploy.gcloud_stand_in import AGENT


def test_a_version_that_does_not_work_never_gets_traffic_or_displaces_the_good_one(deployed):
    before = deployed.state
    for condition, reason in (("crashing", "answers HTTP 503"), ("open", "without a token")):
        deployed.set(urls=before["urls"] | {"new version": service_stand_in.url(condition)})
        output = deployed.run("deploy", "--wait=0", expect=2)
        assert reason in output and "gcloud app logs read" in output
        assert "Deployed" not in output
        assert deployed.state["traffic"] == before["traffic"]

    deployed.set(urls=before["urls"])
    assert "Deployed" in deployed.run("deploy")
    new = deployed.state["traffic"]["paceline"]
    assert deployed.state["versions"] == [*before["versions"], f"paceline/{new}"]
    assert len(f"{new}-dot-paceline-dot-{'p' * 30}") <= 63


@pytest.mark.parametrize(
    ("condition", "reason"),
    [("without-cron", "dispatcher is not running"), ("never-woken", "through paceline-wake-ups")],
)
def test_a_failed_last_check_deletes_nothing_and_gives_the_traffic_back(
    deployed, condition, reason
):
    good = deployed.state["traffic"]["paceline"]
    deployed.set(versions=[*deployed.state["versions"], "paceline/paceline-older"])
    deployed.set(urls={"paceline": service_stand_in.url(condition)})
    output = deployed.run("deploy", "--wait=0", expect=2)
    assert reason in output and "gcloud app logs read" in output
    assert deployed.state["traffic"]["paceline"] == good
    assert "Deployed" not in output
    assert not [command for command in deployed.commands if "versions delete" in command]


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        (f"projects add-iam-policy-binding {PROJECT} --member=serviceAccount:{AGENT}", "not exist"),
        ("app create --region=africa-south1", "no such region"),
        ("app create --region=us-central1", "no such region"),
    ],
)
def test_the_stand_in_refuses_what_a_new_project_would(cloud, command, refusal):
    arguments = [cloud.folder / "bin/gcloud", *command.split(), f"--project={PROJECT}"]
    done = subprocess.run(arguments, env=cloud.env, capture_output=True, text=True)
    assert done.returncode == 1 and refusal in done.stderr
