"""Wake-ups wait behind a burst in Cloud Run's queue, so the function must not need them then."""

from contextlib import closing

from paceline.broker import topology
from paceline.broker.messages import Message
from paceline.config.settings import Settings
from paceline.emulator import Emulator
from paceline.pipeline.function import Function
from paceline.pipeline.services import Services
from paceline.store.jobs.dispatch import DueLanes


def test_during_a_burst_a_due_lane_runs_without_its_wake_up(store, database_url, tmp_path, api):
    targets = f'[targets.api]\nurl = "{api.url}"\n[targets.bulk]\nurl = "{api.url}"'
    (tmp_path / "paceline.toml").write_text(targets)
    with Emulator() as emulator:
        settings = Settings(folder=tmp_path, database_url=database_url, emulator_host=emulator.host)
        services = Services(settings)
        services.broker.create(topology.TASK_QUEUE)
        with closing(services.db):
            store.now = services.db.read(lambda tx: tx.now)
            store.submit("due")
            assert services.db.write(DueLanes(store.scope).release, 0.7), "its wake-up is out"
            function, later = Function(services), {"target": "bulk", "run_at": "2199-01-01T00:00Z"}
            function.handle(Message(b"{}", later, "first"))
            assert not api.calls, "a lone message costs no look at the store"
            for n in range(20):
                function.handle(Message(b"{}", later, str(n)))
    assert [call.json for call in api.calls] == [{"id": "due"}]
