import shlex
import subprocess

import pytest

from tests.deploy import service_stand_in
from tests.deploy.cloud import account
from tests.deploy.gcloud_stand_in import AGENT


def test_it_changes_nothing_and_the_commands_that_it_prints_mend_what_it_finds(deployed):
    state = deployed.state
    lost = [account("push"), "roles/run.invoker"], [AGENT, "roles/pubsub.publisher"]
    state["grants"] = [grant for grant in state["grants"] if grant[:2] not in lost]
    state["pubsub subscriptions"]["paceline-wake-ups"]["push-endpoint"] = "https://old.invalid/"
    state["pubsub subscriptions"]["paceline-task-queue"]["expiration-period"] = "31d"
    state["pubsub subscriptions"]["paceline-dead-letters"]["push-endpoint"] = "https://a.invalid/"
    state["sql instances"]["paceline-store"]["activationPolicy"] = "NEVER"
    deployed.set(**state)

    output = deployed.run("doctor", expect=1)
    assert (deployed.changes, deployed.state) == ([], state)
    faults = [
        "paceline-task-queue has an expiry",
        "paceline-dead-letters pushes its messages",
        "paceline-wake-ups has pushConfig.pushEndpoint https://old.invalid/ instead of",
        f"{AGENT} lacks pubsub.publisher",
        f"{account('push')} lacks run.invoker",
        "the database is stopped",
    ]
    found = [line for line in output.splitlines() if line.startswith("wrong: ")]
    assert all(fault in line for fault, line in zip(faults, found, strict=True))

    for line in output.splitlines():
        if line.startswith("gcloud "):
            command = [deployed.folder / "bin/gcloud", *shlex.split(line)[1:]]
            subprocess.run(command, env=deployed.env, check=True)
    assert "Nothing is wrong" in deployed.run("doctor")


@pytest.mark.parametrize(
    ("condition", "fault"),
    [("without-cron", "cron.yaml lacks Paceline's entries"), ("crashing", "answers HTTP 503")],
)
def test_it_goes_on_past_what_is_missing_to_the_service(deployed, condition, fault):
    state = deployed.state
    del state["pubsub subscriptions"]["paceline-wake-ups"]
    del state["run services"]["paceline-function"]
    deployed.set(**state | {"urls": {"paceline": service_stand_in.url(condition)}})
    output = deployed.run("doctor", expect=1)
    assert "paceline-wake-ups is missing" in output and "deploy/deploy.sh --project" in output
    assert fault in output and "paceline-function is missing" in output
    assert deployed.changes == []


@pytest.mark.parametrize("command", [["doctor"], ["teardown", "--yes"]])
def test_a_wrong_region_is_refused_even_with_the_users_own_database(deployed, command):
    deployed.set(**{"sql instances": {}})
    output = deployed.run(*command, "--region=europe-west1", expect=2)
    assert output == "Error: the deployment is in us-central1, not europe-west1\n"
    assert deployed.changes == []
