"""What connects a `Client` to the world. The test sandbox puts its own link in place of this."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from paceline.base.errors import ConfigError
from paceline.config.settings import Settings
from paceline.engine.registry import TargetRegistry
from paceline.jobs.records import Job
from paceline.jobs.submission import Submission
from paceline.operations import jobs
from paceline.operations.connect import BrokerFinder, connect
from paceline.operations.operation import Backend
from paceline.operations.submitter import Submitter
from paceline.store import connections


class Link(Protocol):
    @property
    def backend(self) -> Backend: ...

    def now(self) -> float:
        """The time from which delays and deadlines are counted."""

    def submit(self, job: Submission) -> None: ...

    def stage(self, batch: list[Submission], connection: Any) -> None:
        """Submits jobs in the transaction of the application's connection."""

    def stage_async(self, batch: list[Submission], connection: Any) -> Awaitable[None]: ...

    def before_wait(self, look: Callable[[], Job | None], timeout_s: float | None) -> None:
        """Called when someone starts to wait for the job that `look` reads."""

    def close(self) -> None: ...


class DirectLink:
    """Reaches the store, or the service, that the settings name."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._brokers = BrokerFinder(settings)
        self._file = settings.config_path
        self._file_version = _version(self._file)
        self._use(connect(settings, self._brokers))

    @property
    def backend(self) -> Backend:
        self._follow_file()
        return self._backend

    def now(self) -> float:
        return time.time()

    def submit(self, job: Submission) -> None:
        self._follow_file()
        self._submitter.submit(job)

    def stage(self, batch: list[Submission], connection: Any) -> None:
        connections.write(connection, jobs.prepare_staging(self.backend, batch))

    async def stage_async(self, batch: list[Submission], connection: Any) -> None:
        import asyncio  # Slow to import, and loaded by now.

        # The connection stays off the thread, which would go on writing after a cancellation.
        staging = await asyncio.to_thread(lambda: jobs.prepare_staging(self.backend, batch))
        await connections.write_async(connection, staging)

    def before_wait(self, look: Callable[[], Job | None], timeout_s: float | None) -> None:
        """Another process runs the jobs."""

    def close(self) -> None:
        self._backend.close()

    def _use(self, backend: Backend) -> None:
        self._backend = backend
        self._submitter = Submitter(backend, self._brokers)

    def _follow_file(self) -> None:
        """A program outlives edits of paceline.toml. Like `up`, it keeps the last that loaded."""
        local = self._backend.local
        if local and (version := _version(self._file)) != self._file_version:
            with suppress(ConfigError):
                registry = TargetRegistry(self._settings.load_config(), local.db)
                self._use(replace(local, registry=registry))
            self._file_version = version


def _version(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size
