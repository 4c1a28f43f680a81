"""A target: what to do with a job, and how to pace and retry it."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import replace

from paceline.base.caching import cached_property
from paceline.base.errors import ConfigError
from paceline.base.names import NAME, not_a_name
from paceline.base.tables import (
    Count,
    Duration,
    Invalid,
    Text,
    Texts,
    keys_of,
    read_table,
    refuse_unknown,
)
from paceline.base.timings import MAX_CALL_S
from paceline.calls.action import MAX_REPLY_BYTES, Action
from paceline.calls.command.action import CommandAction
from paceline.calls.http.action import HttpAction
from paceline.calls.http.batch import BatchSettings
from paceline.calls.python.action import PythonAction, WorkersAction
from paceline.calls.python.definition import Task
from paceline.calls.templates import Field, parse
from paceline.jobs import payloads
from paceline.jobs.spending import Price
from paceline.jobs.state import Retries
from paceline.pacing import parse_limits
from paceline.replies.pages.settings import PageSettings

MAX_CONCURRENCY: Final = 1000
GROUP_TIMEOUT_S: Final = 86400
"""The default for a task or command on a worker, which has no platform to cut it short."""
GROUP_REPLY_MB: Final = MAX_REPLY_BYTES // 1_000_000
ACTIONS: Final[dict[str, type[Struct]]] = {"url": HttpAction, "command": CommandAction}
"""The key that marks each kind of target, and the settings that go with it."""
_OF_THE_QUOTA: Final = frozenset({"limits", "overall_limits", "concurrency", "reserve"})
_ASKS: Final = ("url", "method", "query", "body", "form", "headers", "auth")


class Target(Struct, frozen=True, kw_only=True, dict=True):
    name: str
    action: Action
    group: Text | None = None
    """The worker group that runs it. Without one, the function does."""
    quota: Text
    key: Text | None = None
    limits: Texts = ()
    overall_limits: Texts = ()
    concurrency: (
        Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY, description="a whole number from 1 to 1000")]
        | None
    ) = None
    reserve: Annotated[float, Meta(ge=0, lt=1, description="a share from 0 to below 1")] = 0.0
    cost: Text | None = None
    price: Price | None = None
    max_tokens_per_call: Count | None = None
    order_by: Text | None = None
    attempts: Count = Retries().attempts
    retry_gap: Duration | None = None
    deadline: Duration | None = None
    if_uncertain: Annotated[Literal["repeat", "hold"], Meta(description='"repeat" or "hold"')] = (
        "repeat"
    )
    on_success: Text | None = None
    on_failure: Text | None = None
    on_held: Text | None = None
    on_held_after: Duration | None = None
    give_up_after: Duration | None = None
    then: Text | None = None

    def __post_init__(self) -> None:
        for key, name in (("quota", self.quota), ("group", self.group)):
            if name and not NAME.fullmatch(name):
                raise Invalid(key, not_a_name(name))
        if self.group is None and self.action.timeout > MAX_CALL_S:
            found = self.action.timeout
            problem = f"expected at most {MAX_CALL_S} s without a group, found {found:g} s"
            raise Invalid("timeout", problem)
        if self.on_held_after and not self.on_held:
            raise Invalid("on_held_after", "it needs `on_held`, the target to tell")
        action = self.action
        if self.group and isinstance(action, HttpAction) and action.max_reply_mb > GROUP_REPLY_MB:
            problem = f"expected at most {GROUP_REPLY_MB} with a group, found {action.max_reply_mb}"
            raise Invalid("max_reply_mb", problem)
        for key, texts in (("limits", self.limits), ("overall_limits", self.overall_limits)):
            try:
                parse_limits(texts)
            except ConfigError as error:
                raise Invalid(key, error) from None
        try:
            named_field(self.order_by)
        except ConfigError as error:
            raise Invalid("order_by", error) from None

    @cached_property
    def _order(self) -> Field | None:
        return named_field(self.order_by)

    @property
    def order_field(self) -> str | None:
        """The field that `order_by` reads."""
        return self._order.name if self._order else None

    def order_key(self, payload: Any) -> str:
        """Blank without `order_by`. Raises InputError if the payload has no value for it."""
        return self._order.name_in(payload) if self._order else ""

    @cached_property
    def retries(self) -> Retries:
        repeats, is_http = self.if_uncertain == "repeat", isinstance(self.action, HttpAction)
        return Retries(self.attempts, self.retry_gap, repeats, recovers_answer=is_http)

    @cached_property
    def steps(self) -> tuple[str, ...]:
        """The targets that may take a job next."""
        rules = self.action.rules if isinstance(self.action, HttpAction) else ()
        names = (self.then, *(rule.then for rule in rules))
        return tuple(dict.fromkeys(name for name in names if isinstance(name, str) and name))

    @cached_property
    def pages(self) -> PageSettings | None:
        """Set if each of its jobs is a fetch."""
        return self.action.pages if isinstance(self.action, HttpAction) else None

    @property
    def reads_pages(self) -> bool:
        """Whether, as the `each` of a fetch, it gets records. Otherwise it is sent them."""
        is_get = isinstance(self.action, HttpAction) and self.action.method.upper() == "GET"
        goes_on = self.steps or self.on_success or self.on_failure
        return self.pages is not None or (is_get and not goes_on)

    @cached_property
    def series(self) -> str:
        """A hash of what its fetches ask for, and of whom. Secrets count by their names."""
        asked = [getattr(self.action, name, None) for name in _ASKS]
        paging = self.pages and (self.pages.since, self.pages.each)
        return payloads.digest(to_builtins([asked, paging], enc_hook=str))

    @property
    def awaits_worker(self) -> bool:
        return isinstance(self.action, WorkersAction)

    def common_settings(self) -> dict[str, Any]:
        """The table that gives this target's pacing and retries, without its action."""
        values = {key: getattr(self, key) for key in sorted(_COMMON)}
        values["price"] = to_builtins(self.price)
        plain = {k: float(v) if isinstance(v, float) else v for k, v in values.items()}
        return {key: value for key, value in plain.items() if value is not None}


_COMMON: Final = keys_of(Target) - {"name", "action"}


def named_field(text: str | None) -> Field | None:
    """A field's name, or one field in braces with its conversions."""
    if text is None or not text.startswith("{"):
        return Field(text) if text else None
    match parse(text):
        case (Field(optional=False) as field,):
            return field
    raise ConfigError('expected one required field, such as "email" or "{email:trim|lower}"')


def read_target(name: str, table: Mapping[str, Any]) -> Target:
    where = f"targets.{name}"
    kinds = [marker for marker in ACTIONS if marker in table]
    if len(kinds) == 1:
        return _read(ACTIONS[kinds[0]], name, table, where)
    refuse_unknown(table, _COMMON.union(*map(keys_of, ACTIONS.values())), where)
    if not kinds and "group" in table and table.keys() <= _COMMON:
        return read_workers_target(name, table, where)
    found = " and ".join(kinds) or "none"
    raise ConfigError(f"{where}: expected one of {', '.join(ACTIONS)}, found {found}")


def read_workers_target(name: str, table: Mapping[str, Any], where: str) -> Target:
    return _read(WorkersAction, name, table, where, stated=frozenset(table))


def fill_in(kept: Target, task: Target, others: Iterable[Target]) -> Target:
    """The task, with the keys of the table that the file keeps for it in place of its own.

    The file alone paces a quota that is used outside the group, since not every host sees the task.
    """
    assert isinstance(kept.action, WorkersAction)
    stated = kept.action.stated
    if any(other.quota == kept.quota and other.group != kept.group for other in others):
        stated |= {"quota", *_OF_THE_QUOTA}
    return replace(task, **{key: getattr(kept, key) for key in stated})


_INSTEAD: Final = {
    "timezone": 'write schedule={"cron": "30 2 * * *", "timezone": "Europe/Berlin"}',
    "queue": "did you mean group?",
    "max_retries": "did you mean attempts? It counts the first try too",
    "bind": "call paceline.current_job() inside the task",
    "autoretry_for": "every exception is retried, except paceline.PermanentFailure",
}
"""Options of a task that people expect, mostly from Celery, and what to write in their place."""


def task_target(task: Task) -> Target:
    for key in sorted(task.settings.keys() & _INSTEAD.keys()):
        raise ConfigError(f"task {task.name}.{key}: unknown key; {_INSTEAD[key]}")
    return _read(PythonAction, task.name, task.settings, f"task {task.name}", task=task)


def _read(
    kind: type[Struct], name: str, table: Mapping[str, Any], where: str, **given: Any
) -> Target:
    if not NAME.fullmatch(name):
        raise ConfigError(f"targets: {not_a_name(name)}")
    refuse_unknown(table, _COMMON | keys_of(kind) - given.keys(), where)
    own = {key: value for key, value in table.items() if key not in _COMMON}
    if table.get("group") and kind in (PythonAction, CommandAction):
        own.setdefault("timeout", GROUP_TIMEOUT_S)
    if table.get("group") and kind is HttpAction:
        own.setdefault("max_reply_mb", GROUP_REPLY_MB)
    if isinstance(own.get("batch"), dict):  # Read apart, so that an error names its key.
        given["batch"] = read_table(BatchSettings, own.pop("batch"), f"{where}.batch")
    action = read_table(kind, own, where, **given)
    settings = {"quota": name} | {key: value for key, value in table.items() if key in _COMMON}
    return read_table(Target, settings, where, name=name, action=action)
