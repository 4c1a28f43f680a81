"""`paceline.toml` as a whole."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Final

from msgspec import Struct, field
from msgspec.structs import replace

from paceline.base.caching import cached_property
from paceline.base.errors import ConfigError, UnknownTarget
from paceline.base.tables import Duration, Seconds, Table, Tables, Text, Texts, read_table
from paceline.calls.command.presets import Presets
from paceline.calls.http.action import HttpAction
from paceline.calls.python.definition import Task
from paceline.config.fetches import check_fetch, with_children
from paceline.config.targets import Target, fill_in, read_target, task_target
from paceline.jobs.alerts import AlertSettings
from paceline.jobs.payloads import loose_name
from paceline.jobs.state import Retries
from paceline.jobs.steps import MAX_STEPS
from paceline.pacing import Policy, parse_limits
from paceline.pacing.policy import QuotaPolicy
from paceline.pacing.shared_hold import SharedKind
from paceline.schedules.config import Schedule, read_schedules, refuse_cycles, task_schedule

FILE_NAME: Final = "paceline.toml"


class Document(Struct, frozen=True):
    """The file's top-level keys."""

    keep_finished: Duration = Seconds(7 * 86400)
    timezone: Text = "UTC"
    targets: Tables = field(default_factory=dict)
    schedules: Tables = field(default_factory=dict)
    tasks: Texts = ()
    """The modules whose tasks are targets."""
    command_defaults: Table = field(default_factory=dict)
    command_templates: Tables = field(default_factory=dict)
    alerts: Table = field(default_factory=dict)

    def read_targets(self, folder: Path) -> dict[str, Target]:
        presets = Presets(self.command_defaults, self.command_templates, folder)
        return {
            name: read_target(name, presets.apply(table, f"targets.{name}"))
            for name, table in with_children(self.targets).items()
        }


class Config(Struct, frozen=True, dict=True):
    targets: Mapping[str, Target] = field(default_factory=dict)
    keep_finished_s: float = Document().keep_finished
    timezone: str = Document().timezone
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    alerts: AlertSettings = AlertSettings()
    default_target: str | None = None
    """The file's only target, which stays the default when workers register others."""
    limited_by_run: frozenset[str] = frozenset()
    """The targets whose limits were changed by `send --limit`."""
    ad_hoc: frozenset[str] = frozenset()
    """The targets that a command made of a URL."""
    lacks_file: bool = False

    def with_run_limits(self, overrides: Mapping[str, Mapping[str, Any]]) -> "Config":
        """Notes which targets have limits or a URL among the command line's `overrides`."""
        names = frozenset(name for name, table in overrides.items() if "limits" in table)
        ad_hoc = frozenset(name for name, table in overrides.items() if "url" in table)
        return replace(self, limited_by_run=names, ad_hoc=ad_hoc)

    def target(self, name: str | None) -> Target:
        """With one target configured, its name may be left out."""
        if not name and len(self.targets) == 1:
            return next(iter(self.targets.values()))
        name = name or self.default_target
        if name and name in self.targets:
            return self.targets[name]
        known = ", ".join(self.targets) or "none"
        if self.lacks_file:
            known += f". There is no {FILE_NAME} in the working directory or PACELINE_FOLDER"
        if not name:
            raise UnknownTarget(f"no target is named; the targets are: {known}")
        raise UnknownTarget(
            f"there is no target {name!r} in {FILE_NAME}, and no worker has registered it; "
            f"the targets are: {known}"
        )

    def retries(self, target: str) -> Retries:
        return self.targets[target].retries if target in self.targets else Retries()

    def policy(self, target: str) -> QuotaPolicy | None:
        return self.policies[self.targets[target].quota] if target in self.targets else None

    def shared(self, target: str) -> Mapping[SharedKind, str]:
        action = self.targets[target].action if target in self.targets else None
        return action.shared if isinstance(action, HttpAction) else {}

    @cached_property
    def listeners(self) -> frozenset[str]:
        """The targets to which Paceline itself reports: callbacks, and the one for alerts."""
        named = ((t.on_success, t.on_failure, t.on_held) for t in self.targets.values())
        return frozenset(filter(None, (self.alerts.target, *chain(*named))))

    @cached_property
    def batching(self) -> dict[str, HttpAction]:
        actions = ((name, target.action) for name, target in self.targets.items())
        return {name: one for name, one in actions if isinstance(one, HttpAction) and one.batch}

    @cached_property
    def batch_sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for name, target in self.targets.items() if self.batching else ():
            for step in (target, *later_steps(target, self.targets)):
                if action := self.batching.get(step.name):
                    sizes[name] = max(sizes.get(name, 0), action.caps.jobs)
        return sizes

    @cached_property
    def step_quotas(self) -> frozenset[str]:
        return frozenset(
            later.quota
            for target in self.targets.values()
            for later in map(self.targets.get, target.steps)
            if later and (later.key or later.quota != target.quota)
        )

    @cached_property
    def policies(self) -> dict[str, QuotaPolicy]:
        """By quota. What one target says about a shared quota binds them all."""
        sharing: dict[str, list[Target]] = {}
        for target in self.targets.values():
            sharing.setdefault(target.quota, []).append(target)
        return {quota: _merge(targets, self.limited_by_run) for quota, targets in sharing.items()}


def later_steps(
    target: Target, targets: Mapping[str, Target], *, with_each: bool = False
) -> list[Target]:
    """Every target that `then` can take a job of this one to.

    `with_each` adds those that a fetch calls for each record, without which it cannot end either.
    """
    found = [target]
    for one in found:
        each = one.pages.each if with_each and one.pages else None
        for name in filter(None, (*one.steps, each)):
            if all(step.name != name for step in found):
                found.append(targets[name])
    return found[1:]


def read_document(path: Path) -> dict[str, Any]:
    """No file is the same as an empty one."""
    try:
        return tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError:
        raise ConfigError(f"{path.name}: TOML has to be saved as UTF-8") from None
    except OSError as error:
        raise ConfigError(f"{path.name}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path.name}: {error}{_odd_character(text, str(error))}") from None


def _odd_character(text: str, error: str) -> str:
    """Names the character at an error's place if it is not ASCII, since it may look like one."""
    if not (place := re.search(r"line (\d+), column (\d+)\)$", error)):
        return ""
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if found.isascii():
        return ""
    return f", where it has a {unicodedata.name(found, 'stray character')}"


def parse_config(
    raw: Mapping[str, Any], folder: Path = Path(), tasks: Sequence[Task] = ()
) -> Config:
    """`tasks` are those of the modules that the file names."""
    document = read_table(Document, raw, "")
    targets = with_tasks(document.read_targets(folder), tasks)
    for target in targets.values():
        check_fetch(target, targets)
        check_callbacks(target, targets)
    schedules = read_schedules(document.schedules, document.timezone, targets)
    # A group's schedules come from its workers, so that they follow the code that is running.
    groupless = [task for task in tasks if targets[task.name].group is None]
    for name, schedule in task_schedules(groupless, document.timezone).items():
        if schedules.setdefault(name, schedule) is not schedule:
            raise ConfigError(f"schedules.{name}: the task {name} has a schedule of that name")
    refuse_cycles(schedules)
    alerts = read_table(AlertSettings, document.alerts, "alerts")
    if alerts.target and alerts.target not in targets:
        known = ", ".join(targets) or "the targets"
        raise ConfigError(f"alerts.target: expected one of {known}, found {alerts.target!r}")
    return Config(targets, document.keep_finished, document.timezone, schedules, alerts)


def with_tasks(targets: Mapping[str, Target], tasks: Iterable[Task]) -> dict[str, Target]:
    """A task may fill the place that the file keeps for it with a bare `group`."""
    merged = dict(targets)
    for task in tasks:
        target = task_target(task)
        if kept := targets.get(task.name):
            if not kept.awaits_worker or kept.group != target.group:
                raise ConfigError(f"targets.{task.name}: a task has the same name")
            target = fill_in(kept, target, targets.values())
        merged[task.name] = target
    return merged


def task_schedules(tasks: Iterable[Task], timezone: str) -> dict[str, Schedule]:
    scheduled = [task for task in tasks if task.schedule is not None]
    return {task.name: task_schedule(task.name, task.schedule, timezone) for task in scheduled}


def check_callbacks(
    target: Target, targets: Mapping[str, Target], before: tuple[str, ...] = (), steps: int = 1
) -> None:
    """Checks the targets that a job can go on to. `steps` counts the job's steps up to this one."""
    path = (*before, target.name)
    callbacks = ("on_success", target.on_success), ("on_failure", target.on_failure)
    steps_on = (("then", name) for name in target.steps)
    for key, name in (*callbacks, ("on_held", target.on_held), *steps_on):
        if name is None:
            continue
        where, is_step = f"targets.{target.name}.{key}", key == "then"
        if name not in targets:
            raise ConfigError(
                f"{where}: expected one of {', '.join(targets)}, found {name!r}; for a worker's "
                f"task, give the service's file a [targets.{name}] table with its `group`"
            )
        if name in path:
            what = "steps" if is_step else "callbacks"
            raise ConfigError(f"{where}: {what} go in a circle: {' → '.join((*path, name))}")
        if is_step and steps == MAX_STEPS:
            raise ConfigError(f"{where}: a job takes at most {MAX_STEPS} steps, and this is more")
        if is_step and targets[name].group != target.group:
            raise ConfigError(f"{where}: a job's steps need the same `group`, and {name} differs")
        if is_step:
            _check_step(targets[name])
        check_callbacks(targets[name], targets, path, steps + 1 if is_step else 1)


def _check_step(step: Target) -> None:
    settings = filter(None, (step.key, step.cost))
    for name in {*step.action.fields, *settings} - {"key"}:
        if loose_name(name.partition(".")[0]) not in ("input", "response"):
            raise ConfigError(
                f"targets.{step.name}: a step sees `input` and `response`, so in place of "
                f"{name} write input.{name} or response.{name}"
            )


def _merge(targets: list[Target], limited_by_run: frozenset[str]) -> QuotaPolicy:
    limits = parse_limits(list(dict.fromkeys(text for t in targets for text in t.limits)))
    overall = parse_limits(list(dict.fromkeys(text for t in targets for text in t.overall_limits)))
    concurrency = min((t.concurrency for t in targets if t.concurrency), default=None)
    run_limits = limits if any(target.name in limited_by_run for target in targets) else ()
    per_key = Policy(limits, concurrency, max(target.reserve for target in targets), run_limits)
    return QuotaPolicy(per_key, Policy(overall) if overall else None)
