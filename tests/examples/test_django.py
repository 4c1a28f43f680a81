"""The Django example: its own tests, and its README's steps on PostgreSQL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import requests
from psycopg.conninfo import conninfo_to_dict

from benchmarks.harness import free_port, server
from tests.support.waiting import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples/django"


@pytest.fixture
def shops(project):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    return project


def python(project, *arguments):
    env = os.environ | project.env
    done = subprocess.run(
        [sys.executable, *arguments], cwd=project.folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_its_own_tests_pass(shops):
    shops.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    python(shops, "-m", "pytest", "-q", "-p", "paceline.testing.plugin")


def test_it_runs_on_postgresql(shops, postgres, api):
    url = postgres.new_database().replace("+psycopg", "")
    address = conninfo_to_dict(url)
    shops.env |= {f"PG{name.upper()}": value for name, value in address.items()}
    shops.env |= {"PGDATABASE": address["dbname"], "SHOP_API": api.url}
    shops.env["PACELINE_DATABASE_URL"] = f"{url}?options=-csearch_path%3Dpaceline"
    api.respond = lambda call: (200, {"id": "A-7"})
    port = free_port()
    acme = f"http://127.0.0.1:{port}/acme"
    web = [sys.executable, "manage.py", "runserver", "--noreload", port]
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("CREATE SCHEMA paceline")
        python(shops, "manage.py", "migrate", "--run-syncdb")
        shops.start("serve", "--port", 0)
        with server(web, port, shops.folder, os.environ | shops.env):
            requests.put(acme).raise_for_status()
            requests.post(f"{acme}/orders/5").raise_for_status()
            for count in range(1, 6):
                requests.put(f"{acme}/stock/mug/{count}").raise_for_status()
            accepted = "SELECT 1 FROM shops_order WHERE remote_id = 'A-7'"
            wait_until(lambda: database.execute(accepted).fetchone())
            wait_until(lambda: requests.get(acme).json()["to_send"] == 0)
            assert [call.json for call in api.calls if call.method == "PUT"][-1] == {"count": 5}
            requests.delete(acme).raise_for_status()
        assert database.execute("SELECT count(*) FROM paceline.jobs").fetchone() == (0,)
