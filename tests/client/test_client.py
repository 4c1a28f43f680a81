import pytest

import paceline
from paceline.operations import bulk
from tests.support.project import TOKEN


@pytest.fixture(params=["local", "remote"])
def client(request, service):
    with service.listening() as url:
        where = {"url": url, "token": TOKEN} if request.param == "remote" else {}
        with paceline.Client(folder=service.folder, **where) as client:
            yield client


def test_a_client_finds_and_mends_failures(client, service):
    job = client.submit("mine", {"price": 1.5})
    service.answer("mine", 422, b'{"score": 0.25}')
    [dead] = client.jobs(state="dead", target="mine")
    assert (dead.id, dead.input) == (job.id, {"price": 1.5})
    assert type(client.show(job.id).calls[0].response["score"]) is float
    assert [found.id for found in client.jobs(search="PRICE")] == [job.id]
    assert client.status(lane="theirs").counts.dead == 0
    [group] = client.causes()
    for wrong in ({}, {"state": "asleep"}, {"targt": "mine", "all": True}):
        with pytest.raises(paceline.InputError):
            client.replay(**wrong)
    assert client.replay(cause=group.cause, message=group.message) == 1

    client.pause("mine")
    assert len(client.limit("mine", "9/second")) == 1
    assert len(client.limit("mine", "500/day")) == 2
    assert len(client.limit("mine", "3/minute", replace_all=True)) == 1
    [lane] = client.status().lanes
    assert (lane.paused, lane.limit_per_s) == (True, pytest.approx(3 / 60, rel=0.05))
    client.resume("mine")
    assert client.cancel(job.id) == 1
    with pytest.raises(paceline.NotFound):
        client.show("other")
    with pytest.raises(paceline.InputError):
        client.show("\ud800")


def test_submit_many_splits_its_requests_and_is_all_or_nothing(client, service, monkeypatch):
    monkeypatch.setattr(bulk, "_BATCH_BYTES", 5000)
    service.app.config["MAX_CONTENT_LENGTH"] = 20_000
    payloads = [{"n": n, "text": "x" * 100} for n in range(300)]
    too_deep = []
    for _ in range(101):
        too_deep = [too_deep]
    with pytest.raises(paceline.InputError, match="nested"):
        client.submit_many("mine", [*payloads, too_deep])
    assert list(client.jobs()) == []
    handles = client.submit_many("mine", iter(payloads))
    listed = [(job.id, job.input) for job in client.jobs()][::-1]
    assert listed == [(job.id, payload) for job, payload in zip(handles, payloads, strict=True)]


def test_submit_many_refuses_a_lone_payload(client):
    with pytest.raises(paceline.InputError, match="list of payloads"):
        client.submit_many("mine", {"name": "Ada"})


def test_a_client_follows_edits_of_the_file(service):
    file = service.folder / "paceline.toml"
    with paceline.Client(folder=service.folder) as client:
        file.write_text('[targets.invoice]\ngroup = "billing"\n')
        client.submit("invoice", {})
        with pytest.raises(paceline.InputError, match="no worker has registered it"):
            client.submit("mine", {})
        file.write_text("half an edit")
        client.submit("invoice", {})
        assert client.status().counts.waiting == 2
