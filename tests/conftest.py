import os
import time
from contextlib import closing
from unittest import mock

import pytest
from hypothesis import settings

from benchmarks.api import Api
from benchmarks.bytecode import compile_checkout
from benchmarks.postgres import NotInstalled, Postgres
from tests.support.clockwork import Clockwork
from tests.support.project import Project
from tests.support.service import Service
from tests.support.store import Store
from tests.support.vault import secret_manager

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Google's libraries must never look for credentials, and no test may find a real deployment.
os.environ["NO_GCE_CHECK"] = "True"
for name in list(os.environ):
    ours = name.startswith("PACELINE_") and not name.startswith("PACELINE_TEST_")
    if ours or name in ("PUBSUB_EMULATOR_HOST", "GOOGLE_CLOUD_PROJECT"):
        del os.environ[name]


def pytest_configure():
    compile_checkout()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Skips a test that needs a program which this machine lacks. In CI it fails."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(NotInstalled) and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    return report


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def api():
    with Api() as server:
        yield server


@pytest.fixture
def vault(monkeypatch):
    with secret_manager(monkeypatch) as server:
        yield server


@pytest.fixture
def project(tmp_path):
    """An empty folder to run commands in, with the default store."""
    with Project(tmp_path) as folder:
        yield folder


@pytest.fixture
def any_project(tmp_path, database_url):
    """The same, once on each database."""
    with Project(tmp_path, database_url) as folder:
        yield folder


@pytest.fixture
def store(database_url):
    store = Store(database_url, fake_clock=True)
    yield store
    store.db.close()


@pytest.fixture
def engine(engine_class, tmp_path, api):
    """The real store and callers on a fake clock, driven by the folder's `engine_class`."""
    store = Store(f"sqlite:///{tmp_path}/store.db", fake_clock=True)
    yield engine_class(store, api)
    store.db.close()


@pytest.fixture
def any_engine(engine_class, store, api):
    """The same, once on each database."""
    return engine_class(store, api)


@pytest.fixture
def service(tmp_path):
    service = Service(tmp_path)
    with closing(service.db):
        yield service


@pytest.fixture
def any_service(tmp_path, database_url):
    service = Service(tmp_path, database_url)
    with closing(service.db):
        yield service


def _clockwork(url):
    clockwork = Clockwork(url)
    yield clockwork
    clockwork.db.close()


@pytest.fixture
def clock(tmp_path):
    yield from _clockwork(f"sqlite:///{tmp_path}/store.db")


@pytest.fixture
def any_clock(database_url):
    """The same, once on each database."""
    yield from _clockwork(database_url)


@pytest.fixture
def utc_host():
    with mock.patch.dict(os.environ, TZ="UTC"):
        time.tzset()
        yield
    time.tzset()
