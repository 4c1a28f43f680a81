"""The deploy's probe says which step it has yet to pass."""

from contextlib import closing

from paceline.broker import topology
from paceline.config.settings import Settings
from paceline.emulator import Emulator
from paceline.pipeline import probe
from paceline.pipeline.dispatcher import Dispatcher
from paceline.pipeline.function import Function
from paceline.pipeline.services import Services
from tests.support.service import Service
from tests.support.waiting import wait_until


def test_a_probe_passes_each_step_in_turn_and_leaves_no_job(tmp_path, database_url):
    with Emulator() as emulator:
        service = Service(tmp_path, database_url, emulator_host=emulator.host)
        broker, function = service.services.broker, Function(service.services)
        for topic in topology.TOPICS:
            broker.create(topic)

        def awaited(probe_id="a1"):
            return service.get("/cron/probe", id=probe_id).json["awaited_from"]

        def dispatch():
            Dispatcher(service.services).run(0.3)
            return awaited()

        with closing(service.db):
            assert service.call("POST", "/cron/probe?id=a%25").status_code == 400
            assert service.call("POST", "/cron/probe?id=a1").status_code == 200
            [(_, sent)] = broker.pull(topology.JOBS, 30)

            # Pub/Sub's dead letters also reach the dispatcher, which must not hide a dead function.
            broker.publish(topology.DEAD_LETTERS, sent)
            assert dispatch() == topology.JOBS
            function.handle(sent)
            assert awaited() == topology.TASK_QUEUE
            wait_until(lambda: dispatch() == topology.WAKE_UPS)
            [(_, wake_up)] = broker.pull(topology.WAKE_UPS, 30)
            function.handle(wake_up)
            assert (awaited(), awaited("a")) == (None, topology.JOBS)
            assert service.get("/api/jobs").json == []


def test_the_previous_versions_dispatcher_cannot_vouch_for_a_new_one(tmp_path):
    with Emulator() as emulator:
        env = {"PUBSUB_EMULATOR_HOST": emulator.host}
        old, new, function = (
            Services(Settings.from_env(env | version, tmp_path))
            for version in ({"GAE_VERSION": "old"}, {"GAE_VERSION": "new"}, {})
        )
        for topic in topology.TOPICS:
            new.broker.create(topic)
        with closing(old.db), closing(new.db), closing(function.db):
            probe.send(new, "a1")
            [(_, sent)] = new.broker.pull(topology.JOBS, 30)
            Function(function).handle(sent)
            [(_, queued)] = new.broker.pull(topology.TASK_QUEUE, 30)
            for services, awaited in ((old, topology.TASK_QUEUE), (new, topology.WAKE_UPS)):
                probe.pass_on(services, [queued], [topology.TASK_QUEUE])
                assert probe.awaited_from(new, "a1") == awaited
