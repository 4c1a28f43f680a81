"""`Sandbox`: the real store, pacing and retries, for one test of an application."""

import os
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final, Self
from unittest import mock

from paceline.base.errors import InputError
from paceline.client.client import Client
from paceline.jobs.records import Job
from paceline.operations.jobs import When, instant
from paceline.testing import network
from paceline.testing.apis import Request, Responder, Response
from paceline.testing.engine import SteppedEngine
from paceline.testing.link import SandboxLink

__all__ = ["Request", "Response", "Sandbox"]

_WAYS_OUT: Final = ("PACELINE_URL", "PACELINE_TOKEN", "PUBSUB_EMULATOR_HOST")


class Sandbox:
    """While it is open, every `Client` in the process uses it, and the network is blocked.

    Nothing runs until the test calls `run_all` or `advance`, or waits for a job.
    """

    def __init__(
        self, folder: str | Path | None = None, *, default_folder: Path | None = None
    ) -> None:
        """`folder` has the paceline.toml. By default, it is the one that a `Client` would use."""
        self._folders = Path(folder) if folder else None, default_folder

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            scratch = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            # Live calls and child processes find a store of their own, which keeps real time.
            elsewhere = {"PACELINE_DATABASE_URL": f"sqlite:///{scratch}/elsewhere.db"}
            for name, value in (dict.fromkeys(_WAYS_OUT, "") | elsewhere).items():
                stack.callback(_set_variable, name, os.environ.get(name))
                _set_variable(name, value or None)
            self._allowed = stack.enter_context(network.blocked())
            self._engine = SteppedEngine(f"sqlite:///{scratch}/store.db")
            stack.enter_context(closing(self._engine.db))
            self._link = SandboxLink(self._engine, *self._folders)
            stack.enter_context(mock.patch.object(Client, "_sandbox", self._link.for_client))
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @property
    def client(self) -> Client:
        return Client()

    @property
    def now(self) -> float:
        """The sandbox's time, in epoch seconds. It starts at the real time."""
        return self._engine.now

    @property
    def requests(self) -> list[Request]:
        """Every call so far, oldest first, apart from the runs of tasks."""
        return self._engine.apis.requests

    def configure(self, toml: str) -> None:
        """Uses this text in place of paceline.toml."""
        self._link.configure(toml)

    def reply(self, target: str, first: Responder, *then: Responder) -> None:
        """Answers the target's calls with each of these in turn, and from then on with the last.

        Each is a `Response`, a status, a JSON body, or a function that makes one of a `Request`.
        Until then, the answer is a 200 with `{}`. For a task, the replies take the task's place.
        """
        self._engine.apis.reply(self._link.backend.target(target).name, (first, *then))

    def allow_host(self, host: str) -> None:
        """Lets the test and its tasks connect to a host. Jobs' own calls still reach none."""
        network.allow(self._allowed, host)

    def jobs(self, target: str | None = None, **filters: Any) -> list[Job]:
        """The jobs as they stand, oldest first. The filters are those of `Client.jobs`."""
        wanted = {**filters, "target": target} if target else filters
        found = list(self.client.jobs(**wanted))[::-1]
        if target and not found:  # A misspelt name must not pass a test that expects no jobs.
            self._link.backend.target(target)
        return found

    def run_all(self) -> list[Job]:
        """Runs every job to its end, with those that it leads to, and returns `jobs()`.

        The clock skips over delays, limits and backoff, and no schedule fires. Jobs that are
        paused, held or throttled for ever are left waiting.
        """
        self._link.run_jobs(lambda: False)
        return self.jobs()

    def advance(self, by: When = timedelta()) -> None:
        """Moves the clock on, and runs the jobs and schedules that fall due on the way."""
        until = instant(by, self.now) or 0.0
        if not self.now <= until < float("inf"):
            raise InputError(f"the sandbox's clock moves only forward, and not by {by!r}")
        self._link.backend  # noqa: B018  Loads the schedules, and takes the committed jobs.
        self._engine.run(until, lambda: False, fire=True)
        self._engine.now = max(self.now, until)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
