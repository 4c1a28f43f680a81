"""A process's way to the store or service, which outlives edits of paceline.toml."""

from contextlib import suppress

from msgspec.structs import replace

from paceline.base.errors import ConfigError
from paceline.config.settings import Settings
from paceline.engine.registry import TargetRegistry
from paceline.operations.connect import BrokerFinder, open_backend
from paceline.operations.operation import Backend


class StoreLink:
    def __init__(self, settings: Settings, brokers: BrokerFinder | None = None) -> None:
        self._settings, self._file = settings, settings.config_path
        self._loaded = self._file_version()
        self.backend = open_backend(settings, brokers)

    def refreshed(self) -> Backend:
        """The backend with the file as it is now. While that does not load, the last that did."""
        local = self.backend.local
        if local and (version := self._file_version()) not in (self._loaded, None):
            with suppress(ConfigError):
                registry = TargetRegistry(self._settings.load_config(), local.db)
                self.backend = replace(local, registry=registry)
            self._loaded = version
        return self.backend

    def _file_version(self) -> tuple[int, int] | None:
        """None while the file is missing or empty, as it is for a moment when it is saved."""
        with suppress(OSError):
            if (found := self._file.stat()).st_size:
                return found.st_mtime_ns, found.st_size
        return None
