"""Installs and starts the servers to export from. Each yields its address, once it has the data."""

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Final

import requests

from benchmarks.harness import free_port, server
from benchmarks.peers import servers
from benchmarks.peers.environment import BUILD, program

HERE: Final = Path(__file__).parent
KINTO_RECORDS: Final = "/buckets/crm/collections/users/records"
_INSTALLED: Final = BUILD.with_name("fetch")
_KINTO_BATCH: Final = 25

Records = list[dict[str, Any]]


def installed(name: str) -> Path:
    if not (_INSTALLED / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", _INSTALLED], check=True)
        pip = [_INSTALLED / "bin/pip", "install", "-q", "-r", HERE / "requirements.txt"]
        subprocess.run(list(map(str, pip)), check=True)
        npm = [program("npm"), "install", "--silent", "--no-audit", "--ignore-scripts"]
        subprocess.run([*npm, "--prefix", _INSTALLED, "json-server@0.17.4"], check=True)
        (_INSTALLED / "installed").touch()
    return _INSTALLED / name


@contextmanager
def kinto(folder: Path, users: Records) -> Iterator[str]:
    with servers.kinto() as url:
        for path in ("/buckets/crm", "/buckets/crm/collections/users"):
            requests.put(f"{url}/v1{path}", timeout=60).raise_for_status()
        put_in_kinto(url, users)
        yield url


def put_in_kinto(url: str, users: Records) -> None:
    for start in range(0, len(users), _KINTO_BATCH):
        puts = [
            {"method": "PUT", "path": f"{KINTO_RECORDS}/{user['id']}", "body": {"data": own}}
            for user in users[start : start + _KINTO_BATCH]
            if (own := user | {"id": str(user["id"])})
        ]
        requests.post(f"{url}/v1/batch", json={"requests": puts}, timeout=60).raise_for_status()


@contextmanager
def rest_framework(folder: Path, users: Records) -> Iterator[str]:
    port, env = free_port(), os.environ | {"DATABASE": str(_database(folder, users))}
    command = [installed("bin/gunicorn"), "--bind", f"127.0.0.1:{port}", "rest_framework_app:app"]
    with server([*command, "--pythonpath", HERE], port, folder, env):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def json_server(folder: Path, users: Records, orders: Records | None = None) -> Iterator[str]:
    (folder / "db.json").write_text(json.dumps({"users": users, "orders": orders or []}))
    port, command = free_port(), installed("node_modules/.bin/json-server")
    with server([command, "db.json", "--host", "127.0.0.1", "--port", port, "-q"], port, folder):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def datasette(folder: Path, users: Records) -> Iterator[str]:
    port, file = free_port(), _database(folder, users)
    with server([installed("bin/datasette"), "serve", file, "-h", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


def _database(folder: Path, users: Records) -> Path:
    with closing(sqlite3.connect(path := folder / "crm.db")) as database, database:
        database.execute("CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, email TEXT)")
        database.executemany("INSERT INTO users VALUES (:id, :name, :email)", users)
    return path
