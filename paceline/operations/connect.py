"""Finds the store, and the Pub/Sub of whatever is running."""

from typing import TYPE_CHECKING, NamedTuple

from paceline.base import importing
from paceline.base.forks import PerProcess, no_fork
from paceline.config.settings import LOCAL_PROJECT, Settings
from paceline.engine.registry import TargetRegistry
from paceline.operations import running
from paceline.operations.local_backend import LocalBackend
from paceline.operations.operation import Backend
from paceline.store.database import Database

if TYPE_CHECKING:
    from paceline.broker.pubsub import Broker


class _Address(NamedTuple):
    project: str
    emulator_host: str | None


class BrokerFinder:
    """Finds the Pub/Sub to use on every call, since `paceline up` may start or stop meanwhile."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._brokers: PerProcess[dict[_Address, Broker]] = PerProcess(dict)

    def durable(self) -> "Broker | None":
        """Google's Pub/Sub. An emulator does not count, since its messages go with its machine."""
        address = self._address()
        return self._open(address) if address and address.emulator_host is None else None

    def wake_dispatcher(self) -> None:
        if address := self._address():
            self._open(address).wake_dispatcher()

    def _open(self, address: _Address) -> "Broker":
        brokers = self._brokers.get()
        if address not in brokers:
            # A child would wait for ever on an import that was under way.
            with no_fork(), importing.quickly():
                from paceline.broker.pubsub import Broker  # Slow, and often not needed.

                brokers.setdefault(address, Broker(*address))
        return brokers[address]

    def _address(self) -> _Address | None:
        settings = self._settings
        if up := running.find(settings.folder):
            return _Address(up.project, up.emulator_host) if up.emulator_host else None
        if settings.emulator_host:
            return _Address(settings.project or LOCAL_PROJECT, settings.emulator_host)
        # A project alone proves nothing: many laptops have one set for other reasons.
        if settings.project and settings.on_gcp and settings.database_url:
            return _Address(settings.project, None)
        return None


def connect(settings: Settings) -> Backend:
    """As `open_backend`, for a command, which is about to use it."""
    running.check_same_store(settings)
    return open_backend(settings)


def open_backend(settings: Settings, brokers: BrokerFinder | None = None) -> Backend:
    """The service at PACELINE_URL if that is set, and otherwise the store."""
    if settings.service_url:
        from paceline.operations.http_backend import HttpBackend

        return HttpBackend(settings.service_url, settings.token)
    config, db = settings.load_config(), Database(settings.store_url())
    return LocalBackend(
        db, TargetRegistry(config, db), (brokers or BrokerFinder(settings)).wake_dispatcher
    )
