"""A deployment on loopback whose parts may come from different checkouts."""

import http.client
import itertools
import os
import secrets
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Final

import requests

from benchmarks.harness import free_port, is_listening
from paceline.broker.pubsub import Broker
from paceline.config.settings import LOCAL_PROJECT
from paceline.emulator import Emulator
from paceline.local.cron_clock import CronClock

PARTS: Final = ("function", "cron-service", "worker")
"""In the order in which they are upgraded."""
_COMMANDS: Final = {
    "function": "functions_framework --source {checkout}/functions/main.py --target deliver "
    "--signature-type cloudevent --host 127.0.0.1 --port {port}",
    "cron-service": "gunicorn --bind 127.0.0.1:{port} --threads 32 --timeout 0 "
    "--no-control-socket --graceful-timeout 3 cron_service.main:app",
    "worker": "paceline worker --group billing tasks",
}


class Balancer(ThreadingHTTPServer):
    """One address for a service. It passes each request to the next of `ports`."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ports: list[int] = []
        self.counter = itertools.count()
        self.busy: list[int] = []
        """The port of each request that has not been answered yet."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def wait_until_idle(self, port: int) -> None:
        while port in self.busy:
            time.sleep(0.05)

    def handle_error(self, request: object, client_address: object) -> None:
        """A stopped instance cuts its connections, and the caller's is cut in turn."""


class _Forwarder(BaseHTTPRequestHandler):
    server: Balancer

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        ports = list(self.server.ports)
        port = ports[next(self.server.counter) % len(ports)]
        with ExitStack() as cleanup:
            self.server.busy.append(port)
            cleanup.callback(self.server.busy.remove, port)
            instance = cleanup.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port)))
            instance.request(self.command, self.path, body, dict(self.headers))
            reply = instance.getresponse()
            answer = reply.read()
        self.send_response_only(reply.status)
        self.send_header("Content-Type", reply.headers.get("Content-Type", ""))
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST  # noqa: N815


class Deployment(ExitStack):
    """Serves the `paceline.toml` in `folder`. Each part logs to VERSION-PART.log there."""

    def __init__(self, folder: Path, database_url: str, checkouts: dict[str, Path]) -> None:
        super().__init__()
        self._folder, self._checkouts = folder, checkouts
        self._running: dict[tuple[str, str], ExitStack] = {}
        self._balancers = {part: self.enter_context(Balancer()) for part in PARTS[:2]}
        for balancer in self._balancers.values():
            self.callback(balancer.shutdown)
        emulator = self.enter_context(Emulator())
        self.broker = Broker(LOCAL_PROJECT, emulator.host)
        self.broker.provision(self._balancers["function"].url)
        self.service_url, self.token = self._balancers["cron-service"].url, secrets.token_urlsafe()
        self._database_url = database_url
        self._env = {
            "PATH": os.defpath,
            "NO_GCE_CHECK": "True",
            "GOOGLE_CLOUD_PROJECT": LOCAL_PROJECT,
            "PUBSUB_EMULATOR_HOST": emulator.host,
            "PACELINE_FOLDER": str(folder),
            "PACELINE_TOKEN": self.token,
        }

    def start(self, version: str, part: str) -> None:
        """Returns once the part takes requests. Its calls to the API name its version."""
        checkout, port = self._checkouts[version], free_port()
        words = [word.format(checkout=checkout, port=port) for word in _COMMANDS[part].split()]
        env = self._env | {"VERSION": f"made-by-{version}"}
        if part == "worker":
            env["PACELINE_URL"] = self.service_url
        else:
            env["PACELINE_DATABASE_URL"] = self._database_url
        log = self._folder / f"{version}-{part}.log"
        self._running[version, part] = running = self.enter_context(ExitStack())
        process = subprocess.Popen(
            [checkout / ".venv/bin/python", "-m", *words],
            cwd=self._folder,
            env=env,
            stdout=running.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
        )
        running.enter_context(process)
        running.callback(process.terminate)
        while not ("runs:" in log.read_text() if part == "worker" else is_listening(port)):
            if process.poll() is not None:
                raise RuntimeError(f"the {version} {part} did not start: {log.read_text()}")
            time.sleep(0.05)
        if balancer := self._balancers.get(part):
            requests.get(
                f"http://127.0.0.1:{port}/robots.txt", timeout=120
            )  # Waits for its imports.
            balancer.ports.append(port)
            running.callback(balancer.wait_until_idle, port)
            running.callback(balancer.ports.remove, port)
        if part == "cron-service":
            running.callback(CronClock(port, self.token).stop)

    def stop(self, version: str, part: str) -> None:
        """Like GCP, takes its traffic away, lets its requests end, and then sends SIGTERM."""
        self._running[version, part].close()
