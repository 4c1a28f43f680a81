import gc
import os
import sys
import time
from contextlib import closing
from unittest import mock

import pytest
from hypothesis import settings

from benchmarks.api import Api
from benchmarks.bytecode import compile_checkout
from benchmarks.postgres import NotInstalled, Postgres
from paceline.base import importing
from tests.support.clockwork import Clockwork
from tests.support.databases import Templates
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


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # xdist's workers start after this.
        compile_checkout()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the rewritten test modules for the next worker, and hides them from the collector."""
    with mock.patch.object(sys, "dont_write_bytecode", False), importing.for_life():
        collected = yield
    gc.set_threshold(20_000)
    return collected


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run the quick tests go last, so that no core idles behind a long one."""

    def rank(item):
        if item.get_closest_marker("slow"):
            return 0
        return 1 if {"project", "any_project", "chromium"} & set(item.fixturenames) else 2

    if hasattr(config, "workerinput"):
        items.sort(key=rank)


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
    # Autovacuum would visit the database of every finished test once a minute.
    settings = ["autovacuum=off", "wal_level=minimal", "max_wal_senders=0", "full_page_writes=off"]
    with Postgres(settings=settings) as server:
        yield server


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    return Templates(tmp_path_factory.mktemp("templates"))


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database. It has Paceline's tables if the test or a fixture asks for `templates`."""
    if "templates" in request.fixturenames:
        templates = request.getfixturevalue("templates")
        if request.param == "sqlite":
            return templates.sqlite(tmp_path)
        return templates.postgres(request.getfixturevalue("postgres"))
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
def store(database_url, templates):
    store = Store(database_url, fake_clock=True)
    yield store
    store.db.close()


@pytest.fixture
def engine(engine_class, tmp_path, api, templates):
    """The real store and callers on a fake clock, driven by the folder's `engine_class`."""
    store = Store(templates.sqlite(tmp_path), fake_clock=True)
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
def any_service(tmp_path, database_url, templates):
    service = Service(tmp_path, database_url)
    with closing(service.db):
        yield service


def _clockwork(url):
    clockwork = Clockwork(url)
    yield clockwork
    clockwork.db.close()


@pytest.fixture
def clock(tmp_path, templates):
    yield from _clockwork(templates.sqlite(tmp_path))


@pytest.fixture
def any_clock(database_url, templates):
    """The same, once on each database."""
    yield from _clockwork(database_url)


@pytest.fixture
def utc_host():
    with mock.patch.dict(os.environ, TZ="UTC"):
        time.tzset()
        yield
    time.tzset()
