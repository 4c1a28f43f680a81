"""What every `Client` is connected to while a sandbox is open."""

import math
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from textwrap import dedent
from typing import Any, Final

from msgspec.structs import replace

from paceline.base.caching import cached_property
from paceline.base.modules import import_user_module
from paceline.base.tables import read_table
from paceline.calls.python.definition import find_tasks
from paceline.client import tasks
from paceline.config.file import Config, Document, parse_config, task_schedules, with_tasks
from paceline.config.settings import Settings
from paceline.config.targets import Target
from paceline.engine.registry import TargetRegistry
from paceline.jobs.records import Job
from paceline.jobs.submission import Submission
from paceline.operations import jobs, lanes
from paceline.operations.local_backend import LocalBackend
from paceline.store import commits
from paceline.store.jobs.insert import record_unattended
from paceline.testing.engine import SteppedEngine

MOST_CALLS: Final = 10_000
_HELD_CALLS: Final = 20
"""Calls in a row that end no job, after which held lanes are taken to stay held."""
_FRUITLESS_CALLS_PER_JOB: Final = 100


class SandboxLink:
    """Loads the configuration on first use, so a test can still write it or change folder."""

    def __init__(
        self, engine: SteppedEngine, folder: Path | None, default_folder: Path | None
    ) -> None:
        self._engine = engine
        self._folder = folder
        self._default_folder = default_folder
        self._text: str | None = None
        self._uncommitted: list[commits.Check] = []

    def for_client(self, settings: Settings) -> "SandboxLink":
        """The first client that has a paceline.toml says where it is."""
        if self._folder is None and settings.config_path.exists():
            self._folder = settings.folder
        return self

    def configure(self, text: str) -> None:
        self._text = dedent(text)
        self.__dict__.pop("_backend", None)
        self._backend  # noqa: B018  So that a mistake in it is raised here.

    @property
    def backend(self) -> LocalBackend:
        for check in list(self._uncommitted):
            if check():
                self._uncommitted.remove(check)
        return self._backend

    def now(self) -> float:
        return self._engine.now

    def submit(self, job: Submission) -> None:
        jobs.submit(self.backend, [job])

    def stage(self, batch: list[Submission], connection: Any) -> None:
        self._uncommitted += commits.on_commit(connection, self._recorder(batch))

    async def stage_async(self, batch: list[Submission], connection: Any) -> None:
        self._uncommitted += await commits.on_commit_async(connection, self._recorder(batch))

    def before_wait(self, look: Callable[[], Job | None], timeout_s: float | None) -> None:
        """Runs jobs until this one ends, since nothing else would."""

        def has_ended() -> bool:
            return (job := look()) is None or job.state.finished

        if not has_ended():
            self.run_jobs(has_ended, math.inf if timeout_s is None else timeout_s)
        if (job := look()) is None:
            raise TimeoutError("the job is not in the sandbox; was its transaction committed?")
        if not job.state.finished:
            reason = jobs.show_job(self.backend, job.id, job.target).waiting_for
            raise TimeoutError(f"job {job.id} is still {job.state}, for {reason or 'its task'}")

    def close(self) -> None:
        """The sandbox outlives its clients."""

    def run_jobs(self, is_done: Callable[[], bool], for_s: float = math.inf) -> None:
        """Runs jobs, skipping their waits, until `is_done` or until the rest seem never to end."""
        engine, backend = self._engine, self.backend
        start = looked_at = ended_at = engine.calls
        ended = -1

        def should_stop() -> bool:
            nonlocal ended, ended_at, looked_at
            if engine.calls - start > MOST_CALLS:
                raise RuntimeError(f"jobs are still coming after {MOST_CALLS:,} calls")
            if engine.calls < looked_at + _HELD_CALLS:
                return is_done()
            looked_at, status = engine.calls, lanes.get_status(backend, limit=1000)
            counts = status.counts
            if ended != (ended := counts.succeeded + counts.dead + counts.cancelled):
                ended_at = engine.calls
                return is_done()
            stuck = all(x.hold or x.paused or not x.counts.unfinished for x in status.lanes)
            return stuck or engine.calls - ended_at > _FRUITLESS_CALLS_PER_JOB * counts.unfinished

        engine.run(engine.now + for_s, should_stop, fire=False)

    @cached_property
    def _backend(self) -> LocalBackend:
        settings = Settings.from_env(folder=self._folder)
        if not (self._folder or settings.config_path.exists()):
            settings = Settings.from_env(folder=self._default_folder)
        if self._text is None:
            config = settings.load_whole_config()
        else:
            document = tomllib.loads(self._text)
            names = read_table(Document, document, "").tasks
            found = find_tasks(import_user_module(name, settings.folder) for name in names)
            config = parse_config(document, settings.folder, found)
        return LocalBackend(self._engine.db, _Registry(config, self._engine), lambda: None)

    def _recorder(self, batch: list[Submission]) -> Callable[[], None]:
        prepared = jobs.prepare_all(self.backend, batch)
        return lambda: self._engine.db.write(record_unattended, prepared)


class _Registry(TargetRegistry):
    """Adds a task when it is first named, as a worker would have registered it."""

    def __init__(self, config: Config, engine: SteppedEngine) -> None:
        super().__init__(config, engine.db)
        self._engine = engine
        self._add([name for name, target in config.targets.items() if target.awaits_worker], config)

    @property
    def config(self) -> Config:
        return self.deployed

    def refresh(self) -> Config:
        return self.deployed

    def target(self, name: str | None) -> Target:
        if name and name not in self.deployed.targets:
            self._add([name], self.deployed)
        return self.deployed.target(name)

    def _add(self, names: Iterable[str], config: Config) -> None:
        targets, wanted = dict(config.targets), list(names)
        for name in wanted:
            if task := tasks.DEFINED.get(name):
                targets = with_tasks(targets, [task])
                added = targets[name]
                later = {added.on_success, added.on_failure, added.on_held, *added.steps}
                wanted += sorted(one for one in later if one and one not in (*targets, *wanted))
        # The schedules of a group's tasks come from its workers.
        own = [getattr(target.action, "task", None) for target in targets.values()]
        schedules = task_schedules(filter(None, own), config.timezone) | dict(config.schedules)
        self.deployed = replace(config, targets=targets, schedules=schedules)
        self._engine.configure(self.deployed)
