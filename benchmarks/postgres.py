"""A PostgreSQL server, and PgBouncer, each in a scratch folder, on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import psycopg

from benchmarks.harness import free_port, server


class NotInstalled(RuntimeError):
    """A program is missing from this machine."""


def _programs() -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return _require("PostgreSQL", debian[-1] if debian else shutil.which("initdb")).parent


def _require(name: str, found: Path | str | None) -> Path:
    if not found:
        raise NotInstalled(f"{name} is not installed")
    return Path(found)


class Postgres:
    def __init__(self, durable: bool = False, settings: Sequence[str] = ()) -> None:
        """Each of `settings` is `name=value`."""
        self._settings = [f"fsync={'on' if durable else 'off'}", *settings]

    def __enter__(self) -> Self:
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

    def __exit__(self, *_: object) -> None:
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        options = " -c ".join([f"-h 127.0.0.1 -p {self.port} -k ''", *self._settings])
        self._run("pg_ctl", "start", "--wait", "--log", self.log, "-o", options)

    def crash(self) -> None:
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self, template: str = "template1") -> str:
        name = f"test_{uuid.uuid4().hex}"
        address = f"postgresql://paceline@127.0.0.1:{self.port}"
        with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{address}/{name}"

    def dump(self, database_url: str) -> str:
        """Returns the database as plain SQL, which a driver can run without psql."""
        command = [str(self._bin / "pg_dump"), "--inserts", "--no-owner", database_url]
        lines = subprocess.check_output(command, text=True).splitlines()
        session_only = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
        return "".join(f"{line}\n" for line in lines if line and not line.startswith(session_only))

    @contextmanager
    def pgbouncer(self, database_url: str, sessions: int = 2) -> Iterator[str]:
        """Yields the database's URL through PgBouncer, in transaction mode."""
        found = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        program, port = _require("PgBouncer", found), free_port()
        settings = self._folder / f"pgbouncer-{port}.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=paceline\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {sessions}\n"
            "server_login_retry = 1\n"  # By default it stays away for 15 s after a crash.
        )
        user = ["--user", self._user] if self._user else []
        with server([program, *user, settings], port) as process:
            try:
                yield database_url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def _run(self, program: str, *arguments: str | Path) -> None:
        command: list[str | Path] = [self._bin / program, "-D", self._folder / "data", *arguments]
        if self._user:  # Not `user=`, which needs a full fork, and gRPC can abort in one.
            command = ["setpriv", "--reuid", self._user, "--clear-groups", *command]
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True)
