"""The `@task` decorator, and finding the functions that it marked."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from datetime import timedelta
from functools import reduce, wraps
from types import ModuleType
from typing import Any, Final, Literal, TypedDict, TypeVar, Unpack, overload

import msgspec
from msgspec import Struct

from paceline.base.errors import ConfigError
from paceline.calls.python.context import JobContext, PermanentFailure

F = TypeVar("F", bound=Callable[..., Any])
_MARK: Final = "__paceline_task__"


class TaskOptions(TypedDict, total=False):
    name: str
    schedule: Any
    on_start: Callable[[JobContext], object]
    on_finish: Callable[[JobContext, BaseException | None], object]
    # The rest are the settings of any target.
    group: str
    quota: str
    key: str
    limits: Sequence[str]
    overall_limits: Sequence[str]
    concurrency: int
    reserve: float
    cost: str
    order_by: str
    attempts: int
    timeout: str | float | timedelta
    retry_gap: str | float | timedelta
    deadline: str | float | timedelta
    if_uncertain: Literal["repeat", "hold"]
    on_success: str
    on_failure: str
    on_held: str
    on_held_after: str | float | timedelta
    give_up_after: str | float | timedelta


class Task(Struct, frozen=True):
    name: str
    function: Callable[..., Any]
    takes_payload: bool
    schedule: Any
    on_start: Callable[[JobContext], object] | None
    on_finish: Callable[[JobContext, BaseException | None], object] | None
    settings: Mapping[str, Any]


@overload
def task(function: F, /) -> F: ...
@overload
def task(**options: Unpack[TaskOptions]) -> Callable[[F], F]: ...
def task(function: Any = None, /, **options: Any) -> Any:
    """Marks a function as a task. Users call `paceline.task`, which also adds `.submit`."""

    def mark(function: F) -> F:
        if not callable(function):
            raise ConfigError(f"@task takes settings by name, as in name=…; found {function!r}")
        settings = dict(options)
        name = settings.pop("name", None) or function.__name__
        extras = [settings.pop(key, None) for key in ("schedule", "on_start", "on_finish")]
        takes_payload = _takes_payload(name, function)
        run = _with_typed_payload(function) if takes_payload else function
        definition = Task(name, run, takes_payload, *extras, settings)  # type: ignore[call-arg]
        setattr(function, _MARK, definition)
        return function

    return mark if function is None else mark(function)


def find_tasks(sources: Iterable[ModuleType | Callable[..., Any]]) -> list[Task]:
    """Returns the tasks that `sources` are, define or import, loaded submodules included."""
    found: dict[str, Task] = {}
    for source in sources:
        for value in _members(source) if isinstance(source, ModuleType) else [source]:
            # Looked up statically, since a module may hold proxies that act on any attribute.
            definition = inspect.getattr_static(value, _MARK, None)
            if not isinstance(definition, Task):
                if value is source:
                    raise ConfigError(f"{source!r} is not marked with @paceline.task")
            elif (other := found.setdefault(definition.name, definition)) is not definition:
                homes = f"{other.function.__module__} and {definition.function.__module__}"
                raise ConfigError(f"two tasks are named {other.name}, in {homes}; give one a name=")
    return list(found.values())


def _members(module: ModuleType) -> list[Any]:
    inside = [m for name, m in list(sys.modules.items()) if name.startswith(f"{module.__name__}.")]
    return [value for one in (module, *inside) if one for value in vars(one).values()]


def _with_typed_payload(function: Callable[..., Any]) -> Callable[..., Any]:
    """If the payload is annotated as a dataclass or a Struct, builds one from the job's JSON."""
    annotation = next(iter(inspect.signature(function).parameters.values())).annotation
    if not (isinstance(annotation, str) or _is_record(annotation)):
        return function

    @wraps(function)
    def run(payload: Any) -> Any:
        record = annotation
        if isinstance(annotation, str):  # Looked up late, since it may be defined further down.
            module = sys.modules.get(function.__module__)
            record = reduce(lambda at, name: getattr(at, name, None), annotation.split("."), module)
        if _is_record(record):
            try:
                payload = msgspec.convert(payload, record)
            except msgspec.ValidationError as error:
                raise PermanentFailure(f"the payload is no {record.__name__}: {error}") from None
        return function(payload)

    return run


def _is_record(kind: object) -> bool:
    return isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, Struct))


def _takes_payload(name: str, function: Callable[..., Any]) -> bool:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"task {name}: a generator cannot be a task")
    signature = inspect.signature(function)
    for arguments in (("payload",), ()):
        try:
            signature.bind(*arguments)
        except TypeError:
            continue
        return bool(arguments)
    raise ConfigError(f"task {name}: expected one parameter, the payload, or none; has {signature}")
