"""Where `Client.submit` puts a job."""

import pytest

import paceline
from benchmarks.harness import free_port
from paceline.broker import messages, topology
from paceline.broker.pubsub import Broker
from paceline.config.settings import Settings
from paceline.emulator import Emulator
from paceline.operations import running
from paceline.operations.connect import BrokerFinder

CONFIG = """
[targets.users]
url = "http://127.0.0.1/"
[targets.ordered]
url = "http://127.0.0.1/"
order_by = "name"
"""


@pytest.fixture
def broker(tmp_path):
    """The Pub/Sub of a `paceline up` that seems to run in the folder."""
    (tmp_path / "paceline.toml").write_text(CONFIG)
    (tmp_path / ".paceline").mkdir()
    with Emulator() as emulator, running.sole_owner(tmp_path) as file:
        running.announce(file, running.Running("http://127.0.0.1:1", emulator.host, "test"))
        broker = Broker("test", emulator.host)
        for topic in (topology.JOBS, topology.TASK_QUEUE):
            broker.create(topic)
        yield broker


@pytest.fixture
def client_of_a_dead_store(project, broker):
    project.env["PACELINE_DATABASE_URL"] = f"postgresql://nobody@127.0.0.1:{free_port()}/down"
    return project.client()


def published(broker, client):
    pulled = [*broker.pull(topology.JOBS, 0.1), *broker.pull(topology.TASK_QUEUE, 0.5)]
    config = client.backend.registry.deployed
    return [job.submission.id for _, one in pulled for job in messages.read(one, config).jobs]


def test_a_job_waits_in_the_store_that_was_named_whatever_runs_in_the_folder(any_project, broker):
    client = any_project.client()
    client.submit("users", "first")
    for _ in range(2):
        client.submit("users", "second", id="taken")
    with pytest.raises(paceline.InputError, match="another payload"):
        client.submit("users", "third", id="taken")
    assert [job.input for job in client.jobs(state="waiting")] == ["second", "first"]
    assert published(broker, client) == []


def test_an_emulator_does_not_stand_in_for_a_store_that_is_down(client_of_a_dead_store, broker):
    with pytest.raises(paceline.Unavailable, match="store"):
        client_of_a_dead_store.submit("users", {})
    assert published(broker, client_of_a_dead_store) == []


def test_a_durable_broker_takes_the_jobs_that_need_no_store_yet(
    client_of_a_dead_store, broker, monkeypatch
):
    client = client_of_a_dead_store
    monkeypatch.setattr(BrokerFinder, "durable", lambda _: broker)
    for target, options in [("users", {"id": "a"}), ("users", {"order_key": "a"}), ("ordered", {})]:
        with pytest.raises(paceline.Unavailable):
            client.submit(target, {"name": "Ada"}, **options)
    job = client.submit("users", {})
    assert published(broker, client) == [job.id]


def test_no_job_is_left_in_the_folders_store_while_its_service_is_on_postgres(project):
    project.configure(CONFIG)
    client = project.client()
    with running.noting_store(Settings(folder=project.folder, database_url="postgresql:///shop")):
        project.client()  # A module may create one as it is imported, say by a test.
        with pytest.raises(paceline.ConfigError, match="no PACELINE_DATABASE_URL"):
            client.submit("users", {})
        assert "no PACELINE_DATABASE_URL" in project.run("erase", "--key", "a", expect=2).stderr
    with running.noting_store(Settings(folder=project.folder)):
        client.submit("users", {})


def test_an_unknown_target_says_when_the_folder_has_no_file(project):
    with pytest.raises(paceline.InputError, match=r"no paceline\.toml in the working directory"):
        project.client().submit("users", {})
