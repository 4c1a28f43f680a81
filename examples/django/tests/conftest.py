"""What pytest-django would do. The tests use SQLite, so they need no server."""

import os

import django
import pytest
from django.conf import settings
from django.core.management import call_command
from django.test import Client, utils

os.environ["DJANGO_SETTINGS_MODULE"] = "shops.settings"
settings.DATABASES["default"] = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
django.setup()


@pytest.fixture(scope="session", autouse=True)
def database():
    utils.setup_test_environment()
    utils.setup_databases(verbosity=0, interactive=False)


@pytest.fixture
def web(paceline_sandbox):
    """A browser, with the shops `acme` and `zenith` installed."""
    browser = Client()
    for name in ("acme", "zenith"):
        browser.put(f"/{name}")
    yield browser
    call_command("flush", interactive=False)
