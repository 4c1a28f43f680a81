"""Several function instances and cron services on one store, as real processes on loopback."""

import itertools
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from unittest import mock

import paceline
from paceline.base.timings import FUNCTION_TIMEOUT_S
from paceline.config.settings import LOCAL_PROJECT
from paceline.emulator.endpoint import Endpoint
from paceline.local.cron_clock import CronClock
from paceline.local.part import Part, bind


class Cluster:
    """Serves the `paceline.toml` in `folder`. The parts log to `cluster.log` there.

    Unlike `paceline up`, and like GCP, it learns of a function's death only from its leases.
    """

    def __init__(
        self,
        folder: Path,
        database_url: str | None = None,
        *,
        functions: int = 1,
        dispatchers: int = 1,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.folder = folder
        self.env = {
            "PACELINE_FOLDER": str(folder),
            "PACELINE_DATABASE_URL": database_url or "",
            "PACELINE_TOKEN": secrets.token_urlsafe(),
            "GOOGLE_CLOUD_PROJECT": LOCAL_PROJECT,
            **(env or {}),
        }
        self._counts = {"function": functions, "cron-service": dispatchers}
        self._orders: dict[Part, dict[str, Any]] = {}
        self._clocks: dict[Part, CronClock] = {}

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            log = cleanup.enter_context((self.folder / "cluster.log").open("a"))
            self.emulator = Part("emulator", log=log)
            self._orders[self.emulator] = {"port": 0, "file": str(self.folder / "pubsub.db")}
            cleanup.callback(self._stop)
            for name, count in self._counts.items():
                for bound in (cleanup.enter_context(bind(0)) for _ in range(count)):
                    orders = {"socket": bound.fileno(), "port": bound.getsockname()[1]}
                    self._orders[Part(name, [bound.fileno()], log)] = orders
            self.emulator_host = self.env["PUBSUB_EMULATOR_HOST"] = self._start(self.emulator)
            self._orders[self.emulator]["port"] = int(self.emulator_host.rpartition(":")[2])
            front = cleanup.enter_context(_round_robin(map(self.url, self.parts("function"))))
            for part in self.parts("function", "cron-service"):
                self._orders[part] |= {"function_url": front, "take_over": False}
                self._start(part)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def parts(self, *names: str) -> list[Part]:
        """Of "emulator", "function" and "cron-service"; by default, all."""
        return [part for part in self._orders if not names or part.name in names]

    def url(self, part: Part) -> str:
        return f"http://127.0.0.1:{self._orders[part]['port']}"

    def client(self) -> paceline.Client:
        with mock.patch.dict("os.environ", self.env):
            return paceline.Client(folder=self.folder)

    def heal(self) -> None:
        """Starts the parts that have died."""
        for part in self.parts():
            if not part.alive:
                part.stop()
                part.spawn()
                self._start(part)

    def _start(self, part: Part) -> str:
        part.order({"env": self.env, **self._orders[part]})
        if not (answer := part.answer()):
            last_words = (self.folder / "cluster.log").read_text()[-2000:]
            raise RuntimeError(f"the {part.name} did not start: {last_words}")
        if part in self._clocks:
            self._clocks[part].tick_now()
        elif part.name == "cron-service":
            self._clocks[part] = CronClock(self._orders[part]["port"], self.env["PACELINE_TOKEN"])
        return answer

    def _stop(self) -> None:
        for clock in self._clocks.values():
            clock.stop()
        for part in self.parts():
            part.stop()


class _Front(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: object, client_address: object) -> None:
        """The emulator cuts pushes, and may be killed."""


@contextmanager
def _round_robin(urls: Iterable[str]) -> Iterator[str]:
    """Yields a URL that passes each push to the next instance."""
    instances = [Endpoint(url, FUNCTION_TIMEOUT_S) for url in urls]
    turns = itertools.cycle(instances)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(next(turns).post(body) or 502)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with _Front(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{front.server_port}"
        finally:
            front.shutdown()
            for instance in instances:
                instance.close()
