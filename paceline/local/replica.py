"""One process of `paceline serve`: its address, its claim on the store, its start and its stop."""

import importlib
import ipaddress
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

from paceline.base import locks
from paceline.base.errors import ConfigError, Unavailable
from paceline.base.logs import EventLog
from paceline.base.state_folder import state_path
from paceline.calls.credentials import turns
from paceline.config.settings import Settings
from paceline.engine.registry import TargetRegistry
from paceline.engine.replica import ReplicaEngine
from paceline.engine.waiting_workers import MOST_WAITING
from paceline.local import dead_runners
from paceline.local.http_server import HttpServer
from paceline.local.part import bind
from paceline.operations import running
from paceline.operations.local_backend import LocalBackend
from paceline.store.database import Database
from paceline.store.jobs.insert import SharedIntake
from paceline.store.turns import StoreTurns

_DEFAULT_PORTS: Final = {"http": 80, "https": 443}
_LAST_REQUESTS_S: Final = 2.0

log = EventLog(__name__)


@contextmanager
def serving(
    settings: Settings, host: str, port: int, public_url: str, paused: bool, grace_s: float
) -> Iterator[str]:
    """Serves during the block, and then drains. Yields the address for browsers.

    A KeyboardInterrupt during the drain cuts it short.
    """
    public_url = public_url and as_origin(public_url)
    _require_token(settings, host, public_url)
    config = settings.load_whole_config()
    db = Database(settings.store_url())
    with suppress(Unavailable):  # An outage will pass, but a store of the wrong kind will not.
        db.read(lambda tx: None)
    turns.share_through(StoreTurns(db))
    registry = TargetRegistry(config, db)
    engine = ReplicaEngine(db, registry, paused)
    backend = LocalBackend(
        db,
        registry,
        engine.wake,
        intake=SharedIntake(db),
        waiting_workers=engine.workers,
        paused=paused,
    )
    site = importlib.import_module("cron_service.replica")
    app = site.create_app(backend, engine, settings.token, public_url, _is_loopback(host))
    with ExitStack() as held:
        if db.is_sqlite:
            _own_the_file(held, Path(str(db.engine.url.database)))
        bound = bind(port, host)
        url = _own_url(*bound.getsockname()[:2])
        _announce(held, settings, url)
        if db.is_sqlite:
            with suppress(ConfigError):  # The folder is read-only.
                dead_runners.take_over(settings, db, config, engine.name)
        engine.start()
        server = HttpServer(app, bound, long_polls=MOST_WAITING)
        held.callback(_drain, engine, server, grace_s)
        log.info("serve.started", replica=engine.name, url=url, state=engine.state.value)
        yield public_url or url


def as_origin(url: str) -> str:
    """Writes a public URL as browsers do in `Origin`. Raises ConfigError if it is more than one."""
    with suppress(ValueError):
        parts = urlsplit(url)
        extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and not extras:
            name = _in_url(parts.hostname.encode("idna").decode())
            usual = parts.port in (None, _DEFAULT_PORTS[parts.scheme])
            return f"{parts.scheme}://{name}" + ("" if usual else f":{parts.port}")
    raise ConfigError("--public-url: expected https://HOST or https://HOST:PORT, with no path")


def _require_token(settings: Settings, host: str, public_url: str) -> None:
    names = [host, urlsplit(public_url).hostname or ""] if public_url else [host]
    if not (settings.token or all(map(_is_loopback, names))):
        raise ConfigError(
            "set PACELINE_TOKEN to serve other hosts; `openssl rand -hex 32` makes a good one"
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _own_url(address: str, port: int) -> str:
    """Where a process on this machine reaches the replica."""
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://{_in_url(address)}:{port}"


def _own_the_file(held: ExitStack, store: Path) -> None:
    try:
        lock = locks.acquire(Path(f"{store.resolve()}.serve"))
    except OSError as error:
        raise ConfigError(f"cannot use the store {store}: {error.strerror}") from None
    if lock is None:
        raise ConfigError(
            f"paceline serve is already running on {store}, and SQLite is for one replica; "
            "for more, set PACELINE_DATABASE_URL to a PostgreSQL database"
        )
    held.enter_context(lock)


def _announce(held: ExitStack, settings: Settings, url: str) -> None:
    """Lets the folder's workers and commands find this replica, unless they have another."""
    with suppress(ConfigError, OSError):  # The folder may also be read-only.
        state_path(settings.folder, "")
        file = held.enter_context(running.sole_owner(settings.folder))
        held.enter_context(running.noting_store(settings))
        running.announce(file, running.Running(url))


def _drain(engine: ReplicaEngine, server: HttpServer, grace_s: float) -> None:
    """Requests are served until the calls have ended, while the readiness check turns them away."""
    log.info("serve.draining", replica=engine.name, in_flight=engine.in_flight)
    ends_at = time.monotonic() + grace_s
    with suppress(KeyboardInterrupt):
        engine.drain(grace_s)
        server.refuse()
        server.finish(max(_LAST_REQUESTS_S, ends_at - time.monotonic()))
    cut_off = engine.in_flight
    engine.stop()
    log.info("serve.stopped", replica=engine.name, calls_cut_off=cut_off)
