"""The public `@task`, which gives a function `.submit` as well as marking it."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from paceline.base.errors import InputError
from paceline.calls.python import definition
from paceline.calls.python.definition import TaskOptions

if TYPE_CHECKING:  # A module of tasks should not load the store until it submits.
    from paceline.client.client import Client, JobHandle, SubmitOptions

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)
_NO_PAYLOAD: Any = object()
DEFINED: dict[str, definition.Task] = {}
"""The latest task of each name in this process, for the test sandbox, which has no workers."""


# Protocols, because pyright cannot bind a method whose `self` is a `Callable`.
class _TakesPayload(Protocol[T_contra]):
    def __call__(self, payload: T_contra, /) -> object: ...


class _TakesNothing(Protocol):
    def __call__(self) -> object: ...


class TaskFunction(Protocol[P, R_co]):
    """A function marked with `@task`."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    @overload
    def submit(
        self: _TakesPayload[T],
        payload: T,
        *,
        client: "Client | None" = None,
        **options: "Unpack[SubmitOptions]",
    ) -> "JobHandle": ...
    @overload
    def submit(
        self: _TakesNothing,
        *,
        client: "Client | None" = None,
        **options: "Unpack[SubmitOptions]",
    ) -> "JobHandle": ...


@overload
def task(function: Callable[P, R], /) -> TaskFunction[P, R]: ...
@overload
def task(**options: Unpack[TaskOptions]) -> Callable[[Callable[P, R]], TaskFunction[P, R]]: ...
def task(function: Any = None, /, **options: Any) -> Any:
    """Makes a function a target of the same name, and leaves it callable as it was.

    It takes the job's payload, or nothing. What it returns is the job's response.
    `function.submit(payload)` submits a job to it, with the options of `Client.submit`.
    """

    def mark(function: Any) -> Any:
        [marked] = definition.find_tasks([definition.task(**options)(function)])
        DEFINED[marked.name] = marked
        function.submit = _submitter(marked)
        return function

    return mark if function is None else mark(function)


def _submitter(task: definition.Task) -> Callable[..., "JobHandle"]:
    def submit(
        payload: Any = _NO_PAYLOAD, *, client: "Client | None" = None, **options: Any
    ) -> "JobHandle":
        if (payload is not _NO_PAYLOAD) != task.takes_payload:
            needs = "needs a payload" if task.takes_payload else "takes no payload"
            raise InputError(f"the task {task.name} {needs}")
        given = payload if task.takes_payload else {}
        return (client or _shared_client()).submit(task.name, given, **options)

    return submit


@cache
def _shared_client() -> "Client":
    from paceline.client.client import Client

    return Client()
