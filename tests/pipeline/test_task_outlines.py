"""The cron service knows the user's tasks without importing them."""

import sys
from contextlib import closing

import pytest

from paceline.config.settings import Settings
from paceline.pipeline import task_outlines
from paceline.pipeline.services import Services

MODULE = "outlined_tasks"
TASKS = """
from datetime import timedelta
import paceline

@paceline.task(limits=("5/second",), timeout=timedelta(minutes=2), retry_gap="3s", on_success="sum")
def fetch(payload): ...

@paceline.task(name="sum", schedule={"every": "day", "at": "4:30 am", "grace": "5m"})
def add_up(): ...

@paceline.task(group="billing", schedule="0 * * * *")
def bill(): ...
"""
OWN_TIMING = """
class Hourly:
    def next_after(self, when):
        return when + timedelta(hours=1)

@paceline.task(schedule=Hourly())
def odd(): ...
"""


@pytest.fixture
def upload(tmp_path, database_url, monkeypatch):
    """Runs the schema check on an upload, and returns its config and a way to start the service."""
    path = list(sys.path)

    def start(folder, url=database_url, **settings):
        sys.modules.pop(MODULE, None)
        monkeypatch.setattr(sys, "path", list(path))
        services = Services(Settings(folder=folder, database_url=url, **settings))
        with closing(services.db):
            if not services.settings.on_app_engine:
                task_outlines.save(services.settings, services.db, services.registry.deployed)
            return services.registry.deployed

    def check(name, code):
        (folder := tmp_path / name).mkdir()
        (folder / "paceline.toml").write_text(f'tasks = ["{MODULE}"]\ntimezone = "Asia/Tokyo"')
        (folder / f"{MODULE}.py").write_text(code)
        (folder / task_outlines.UPLOAD_FILE).write_text(name)
        return start(folder), lambda *url: start(folder, *url, on_app_engine=True)

    yield check
    sys.modules.pop(MODULE, None)


def described(config):
    targets = {name: (t.common_settings(), t.action.timeout) for name, t in config.targets.items()}
    return targets, config.schedules


def test_each_upload_gets_the_settings_and_schedules_of_its_own_code(upload):
    old, new = upload("old", TASKS), upload("new", TASKS.replace("5/second", "9/second"))
    assert described(old[0]) != described(new[0])
    for config, start_service in (old, new):
        assert described(start_service()) == described(config)
        assert MODULE not in sys.modules


def test_a_timing_object_is_imported(upload):
    _, start_service = upload("timed", TASKS + OWN_TIMING)
    assert start_service().schedules["odd"].rule.next_after(0) == 3600


def test_the_service_starts_while_the_store_is_down(upload, tmp_path):
    config, start_service = upload("down", TASKS)
    assert described(start_service(f"postgresql:///none?host={tmp_path}")) == described(config)
