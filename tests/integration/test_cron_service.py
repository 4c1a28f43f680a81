from pathlib import Path

import yaml

from benchmarks.harness import free_port
from cron_service.app import create_app
from paceline.config.settings import Settings
from paceline.emulator import Emulator
from paceline.pipeline.dispatcher import LOOP_S
from paceline.pipeline.services import Services


def test_on_app_engine_cron_is_let_in_and_a_failure_is_reported_as_one(tmp_path):
    with Emulator() as emulator:
        settings = Settings(
            folder=tmp_path,
            on_app_engine=True,
            emulator_host=emulator.host,
            database_url=f"postgresql://127.0.0.1:{free_port()}/down",
        )
        service = create_app(Services(settings)).test_client()
        reply = service.get("/cron/dispatch?seconds=0.3", headers={"X-Appengine-Cron": "true"})
    assert reply.status_code == 500
    assert "the store is unavailable" in reply.json["last_failure"]


def test_cron_yaml_leaves_no_second_uncovered():
    entries = yaml.safe_load((Path(__file__).parents[2] / "cron.yaml").read_text())["cron"]
    starts = []
    for entry in entries:
        _, step, _, _, first, _, last = entry["schedule"].split()
        assert int(step) * 60 > LOOP_S + 30  # A start is skipped while its last run goes on.
        first, last = (int(time[:2]) * 60 + int(time[3:]) for time in (first, last))
        starts += range(first, last + 1, int(step))
    assert sorted(starts) == list(range(24 * 60))
    assert LOOP_S > 60
