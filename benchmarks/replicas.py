"""Replicas of `paceline serve` behind nginx with TLS, and their workers, on loopback."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final, Self
from unittest import mock

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import paceline
from benchmarks.harness import free_port, server
from benchmarks.postgres import NotInstalled

EXAMPLE: Final = Path(__file__).parents[1] / "examples/serve"
_LONGEST_START_S: Final = 120


class Member:
    """A `paceline` command that can be started again. Its output is appended to `log`."""

    def __init__(self, arguments: Sequence[object], log: Path, env: dict[str, str]) -> None:
        self.log = log
        self._command = [sys.executable, "-P", "-m", "paceline", *map(str, arguments)]
        self._env = os.environ | env
        self.spawn()

    def spawn(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self.log.parent, env=self._env, stdout=log, stderr=log
            )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Replicas:
    """Serves the `paceline.toml` in `folder`, behind the nginx.conf of `examples/serve`."""

    def __init__(self, folder: Path, database_url: str, count: int = 3) -> None:
        self.folder = folder
        self.database_url = database_url
        self.token = secrets.token_urlsafe()
        self.certificate = folder / "nginx/cert.pem"
        self.ports: dict[Member, int] = {}
        """The replicas, each with its own port."""
        self.workers: list[Member] = []
        self._count = count

    def __enter__(self) -> Self:
        with ExitStack() as self._cleanup:
            free: set[int] = set()
            while len(free) <= self._count:
                free.add(free_port())
            port, *ports = free
            self.url = f"https://localhost:{port}"
            self._cleanup.enter_context(server(self._nginx(port, ports), port))
            env = {"PACELINE_DATABASE_URL": self.database_url, "PACELINE_TOKEN": self.token}
            for own in ports:
                command = "serve", "--port", own, "--public-url", self.url
                self.ports[self._start(command, self.folder / f"replica-{own}.log", env)] = own
            self.heal()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def add_worker(self, folder: Path, *arguments: object) -> Member:
        """Starts `paceline worker`, which knows only the proxy's address and the token."""
        log = folder / f"worker-{len(self.workers)}.log"
        self.workers.append(self._start(("worker", *arguments), log, self._outside))
        return self.workers[-1]

    def client(self) -> paceline.Client:
        with mock.patch.dict("os.environ", self._outside):
            return paceline.Client(folder=self.folder)

    def heal(self) -> None:
        """Starts whatever has ended, and waits until every replica is ready."""
        for member in (*self.ports, *self.workers):
            if not member.alive:
                member.spawn()
        give_up_at = time.monotonic() + _LONGEST_START_S
        for replica, port in self.ports.items():
            while not _is_ready(port):
                if not replica.alive or time.monotonic() > give_up_at:
                    raise RuntimeError(f"a replica is not ready: {replica.log.read_text()[-2000:]}")
                time.sleep(0.05)

    @property
    def _outside(self) -> dict[str, str]:
        return {
            "PACELINE_URL": self.url,
            "PACELINE_TOKEN": self.token,
            "REQUESTS_CA_BUNDLE": str(self.certificate),
        }

    def _start(self, arguments: Sequence[object], log: Path, env: dict[str, str]) -> Member:
        member = Member(arguments, log, env)
        self._cleanup.callback(member.kill)
        return member

    def _nginx(self, port: int, replicas: Sequence[int]) -> list[object]:
        """Writes its files, and returns its command. Only addresses and paths are changed."""
        if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
            raise NotInstalled("nginx is not installed")
        (home := self.certificate.parent).mkdir()
        _write_certificate(home)
        site = (EXAMPLE / "nginx.conf").read_text()
        upstream = next(line for line in site.splitlines() if "paceline:8080" in line)
        servers = (upstream.replace("paceline:8080", f"127.0.0.1:{own}") for own in replicas)
        site = site.replace(upstream, "\n".join(servers)).replace("/etc/nginx/tls", str(home))
        site = site.replace("listen 8443", f"listen 127.0.0.1:{port}")
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        scratch = "".join(f"{kind}_temp_path {kind};\n" for kind in kinds)
        (home / "nginx.conf").write_text(
            "daemon off;\nmaster_process off;\npid pid;\nevents {}\n"
            f"http {{\naccess_log off;\n{scratch}{site}}}\n"
        )
        return [program, "-p", home, "-c", "nginx.conf", "-e", "error.log"]


def _is_ready(port: int) -> bool:
    with suppress(requests.RequestException):
        return requests.get(f"http://127.0.0.1:{port}/readyz", timeout=10).ok
    return False


def _write_certificate(folder: Path) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    day = timedelta(days=1)
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    certificate = unsigned.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
