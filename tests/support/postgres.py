"""A PostgreSQL server, and PgBouncer, each in a scratch folder, on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from benchmarks.harness import free_port, is_listening
from tests.support.waiting import wait_until


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return _require("PostgreSQL", debian[-1] if debian else shutil.which("initdb")).parent


def _require(name, found):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return Path(found)


class Postgres:
    def __init__(self, durable=False):
        self._durable = durable

    def __enter__(self):
        self._bin = _programs()
        self._folder = Path(tempfile.mkdtemp(prefix="paceline-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self.log = self._folder / "log"
        self._run("initdb", "--auth=trust", "--username=paceline", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={'on' if self._durable else 'off'}"
        self._run("pg_ctl", "start", "--wait", "--log", self.log, "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        server = f"postgresql://paceline@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    @contextmanager
    def pgbouncer(self, database_url, sessions=2):
        """Yields the database's URL through PgBouncer, in transaction mode."""
        found = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        program, port = _require("PgBouncer", found), free_port()
        settings = self._folder / f"pgbouncer-{port}.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=paceline\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {sessions}\n"
        )
        user = ["--user", self._user] if self._user else []
        with subprocess.Popen([program, "--quiet", *user, settings]) as process:
            try:
                wait_until(lambda: is_listening(port))
                yield database_url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def _run(self, program, *arguments):
        command = [self._bin / program, "-D", self._folder / "data", *arguments]
        if self._user:  # Not `user=`, which needs a full fork, and gRPC can abort in one.
            command = ["setpriv", "--reuid", self._user, "--clear-groups", *command]
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True)
