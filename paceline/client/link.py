"""What connects a `Client` to the world. The test sandbox puts its own link in place of this."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from paceline.config.settings import Settings
from paceline.jobs.records import Job
from paceline.jobs.submission import Submission
from paceline.operations import jobs, running
from paceline.operations.connect import BrokerFinder
from paceline.operations.operation import Backend
from paceline.operations.store_link import StoreLink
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
        brokers = BrokerFinder(settings)
        self._store = StoreLink(settings, brokers)
        self._submitter = Submitter(self._store.backend, brokers)

    @property
    def backend(self) -> Backend:
        running.check_same_store(self._settings)
        return self._store.refreshed()

    def now(self) -> float:
        return time.time()

    def submit(self, job: Submission) -> None:
        self._submitter.submit(self.backend, job)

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
        self._store.backend.close()
