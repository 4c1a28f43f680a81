from concurrent.futures import ThreadPoolExecutor

from paceline.base.errors import Unavailable
from paceline.broker import topology
from paceline.config.settings import Settings
from paceline.emulator import Emulator
from paceline.pipeline import dispatcher
from paceline.pipeline.ingest import Ingest
from paceline.pipeline.services import Services
from tests.support.waiting import wait_until


def test_a_request_that_ends_in_an_outage_gives_its_messages_back(tmp_path, monkeypatch):
    tries = []

    def take(self, pulled, patient=True):
        tries.append(pulled)
        raise Unavailable("down")

    monkeypatch.setattr(Ingest, "take", take)
    monkeypatch.setattr(dispatcher, "_PULL_S", 1)
    with Emulator() as emulator, ThreadPoolExecutor(1) as thread:
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", emulator.host)
        services = Services(Settings.from_env(folder=tmp_path))
        services.broker.create(topology.TASK_QUEUE, ack_deadline_seconds=600)
        services.broker.create(topology.DEAD_LETTERS)
        services.broker.wake_dispatcher()
        loop = dispatcher.Dispatcher(services)
        thread.submit(loop.run)
        wait_until(lambda: tries)
        loop.stop()
        [(_, again)] = wait_until(lambda: services.broker.pull(topology.TASK_QUEUE, 1))
    assert again.id == tries[0][0].id
