"""Where this process finds its configuration, its store and Pub/Sub."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Final, Self, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from paceline.base.errors import ConfigError
from paceline.base.modules import import_user_module, is_loading
from paceline.base.state_folder import state_path
from paceline.base.tables import read_table
from paceline.calls.python.definition import Task, find_tasks
from paceline.calls.secrets import expand
from paceline.config.file import FILE_NAME, Config, Document, parse_config, read_document

V = TypeVar("V")
LOCAL_PROJECT: Final = "paceline-local"


class _TasksNotLoaded(ConfigError):
    pass


class _Deferred(Mapping[str, V]):
    """A mapping that calls `load` each time it is used, so `load` should cache."""

    def __init__(self, load: Callable[[], Mapping[str, V]]) -> None:
        self._load = load

    def __getitem__(self, name: str) -> V:
        return self._load()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._load())

    def __len__(self) -> int:
        return len(self._load())


class Settings(Struct, frozen=True, kw_only=True):
    folder: Path
    """Holds `paceline.toml` and the local state."""
    database_url: str | None = None
    service_url: str | None = None
    token: str | None = None
    emulator_host: str | None = None
    project: str | None = None
    on_gcp: bool = False
    on_app_engine: bool = False
    app_engine_version: str = ""
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Target settings from the command line, by target."""

    @classmethod
    def from_env(cls, env: Mapping[str, str] = os.environ, folder: Path | None = None) -> Self:
        return cls(
            folder=(folder or Path(env.get("PACELINE_FOLDER", "."))).resolve(),
            database_url=env.get("PACELINE_DATABASE_URL") or None,
            service_url=env.get("PACELINE_URL") or None,
            token=expand(env.get("PACELINE_TOKEN", "")) or None,
            emulator_host=env.get("PUBSUB_EMULATOR_HOST") or None,
            project=env.get("GOOGLE_CLOUD_PROJECT") or None,
            on_gcp="K_SERVICE" in env or "GAE_ENV" in env,
            on_app_engine=env.get("GAE_ENV") == "standard",
            app_engine_version=env.get("GAE_VERSION", ""),
        )

    def to_env(self) -> dict[str, str]:
        return {
            "PACELINE_FOLDER": str(self.folder),
            "PACELINE_DATABASE_URL": self.database_url or "",
            "GOOGLE_CLOUD_PROJECT": self.project or "",
        }

    @property
    def config_path(self) -> Path:
        return self.folder / FILE_NAME

    @property
    def ignores_file(self) -> bool:
        """A URL from the command line is a whole target, so `paceline.toml` need not even load."""
        tables = self.overrides.values()
        names_a_target = any("/" not in table.get("pages", {}).get("each", "/") for table in tables)
        return any("url" in table for table in tables) and not names_a_target

    def broker_address(self) -> tuple[str, str | None]:
        """The Pub/Sub project, and the emulator's host if there is one."""
        if self.emulator_host:
            return self.project or LOCAL_PROJECT, self.emulator_host
        if not self.project:
            raise ConfigError("set GOOGLE_CLOUD_PROJECT, or PUBSUB_EMULATOR_HOST for an emulator")
        return self.project, None

    def store_url(self) -> str:
        return expand(self.database_url or "") or f"sqlite:///{state_path(self.folder, 'store.db')}"

    def load_config(self) -> Config:
        """Where the task modules do not load yet, that waits until a target or schedule is needed.

        So a broken module does not stop `status`, and a task module may create a Client.
        """
        try:
            return self.load_whole_config()
        except _TasksNotLoaded:
            document = read_table(Document, read_document(self.config_path), "")
            whole = cache(self.load_whole_config)
            return Config(
                _Deferred(lambda: whole().targets),
                document.keep_finished,
                document.timezone,
                _Deferred(lambda: whole().schedules),
            )

    def load_whole_config(self, tasks: Sequence[Task] | None = None) -> Config:
        """`tasks` stand in for those of the file's modules, which are then not imported."""
        if self.ignores_file:
            config = parse_config({"targets": self.overrides}, self.folder)
            return config.with_run_limits(self.overrides)
        document = read_document(self.config_path)
        try:
            if tasks is None:
                tasks = self._import_tasks(read_table(Document, document, "").tasks)
            config = parse_config(document, self.folder, tasks)
        except ConfigError as error:
            kind = _TasksNotLoaded if isinstance(error, _TasksNotLoaded) else ConfigError
            raise kind(f"{FILE_NAME}: {error}") from None
        config = self._overridden(document, tasks) if self.overrides else config
        return config if self.config_path.exists() else replace(config, lacks_file=True)

    def _overridden(self, document: Mapping[str, Any], tasks: Sequence[Task]) -> Config:
        targets = dict(document.get("targets", {}))
        for name, override in self.overrides.items():
            table = targets.get(name, {})
            targets[name] = {**table, **override}
            if "headers" in table and "headers" in override:
                targets[name]["headers"] = {**table["headers"], **override["headers"]}
        tasks = [
            replace(task, settings={**task.settings, **targets.pop(task.name)})
            if task.name in targets and task.name not in document.get("targets", {})
            else task
            for task in tasks
        ]
        config = parse_config({**document, "targets": targets}, self.folder, tasks)
        return config.with_run_limits(self.overrides)

    def _import_tasks(self, names: Sequence[str]) -> list[Task]:
        try:
            modules = [import_user_module(name, self.folder) for name in names]
        except ConfigError as error:
            raise _TasksNotLoaded(f"tasks: {error}") from None
        for module in filter(is_loading, modules):
            raise _TasksNotLoaded(f"tasks: {module.__name__} uses a target while it is imported")
        return find_tasks(modules)
