"""A live dispatcher is not enough: /health also fails when nobody takes the jobs that are due."""

import pytest
import requests

from paceline.broker.messages import Envelope
from paceline.operations import running
from paceline.pipeline.function import Function
from paceline.store import health
from paceline.store.jobs import dispatch
from paceline.store.transaction import Transaction
from tests.support.project import Project
from tests.support.waiting import wait_until


@pytest.fixture
def health_after(any_service, monkeypatch):
    """Moves the store's clock on, with the dispatcher alive, and asks for the health."""
    clock = [any_service.db.read(lambda tx: tx.now)]
    monkeypatch.setattr(Transaction, "now", property(lambda _: clock[0]))

    def ask(seconds):
        clock[0] += seconds
        any_service.db.write(dispatch.beat)
        return any_service.get("/health", None).status_code

    return ask


def test_health_fails_while_wake_ups_go_unanswered(any_service, health_after):
    any_service.submit("mine", "a")
    any_service.db.write(health.note_wake_up)
    assert health_after(15) == 200
    any_service.db.write(health.note_wake_up)
    assert health_after(15) == 503

    (turn,) = Envelope(wake_ups=["theirs"]).messages()
    Function(any_service.services).handle(turn)
    assert health_after(60) == 200


def test_work_that_is_not_due_leaves_it_healthy(any_service, health_after):
    any_service.submit("mine", "later", delay=3600)
    any_service.submit("theirs", "cancelled")
    any_service.db.write(health.note_wake_up)
    any_service.post("/api/jobs/cancel", ids=["cancelled"])
    assert health_after(60) == 200


@pytest.mark.slow
def test_an_up_whose_pushes_another_took_away_says_so(project, api, tmp_path_factory):
    project.configure(f'[targets.api]\nurl = "{api.url}"')
    project.up()
    client = project.client()
    client.submit_many("api", [{}])
    wait_until(lambda: api.calls and requests.get(f"{project.url}/health").ok)

    first = running.find(project.folder)
    with Project(tmp_path_factory.mktemp("later")) as later:
        later.env = {"PUBSUB_EMULATOR_HOST": first.emulator_host}
        later.env["GOOGLE_CLOUD_PROJECT"] = first.project
        later.up()
    client.submit("api", {})
    wait_until(lambda: "not taking them" in requests.get(f"{project.url}/health").text, 90)
    assert len(api.calls) == 1
