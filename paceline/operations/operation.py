"""Declares an operation, and maps its arguments to and from a request."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeVar, get_type_hints

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from paceline.base.access import Role
from paceline.base.caching import cached_property
from paceline.operations.local_backend import LocalBackend

P = ParamSpec("P")
R = TypeVar("R")
Method = Literal["GET", "POST"]
Repeatable = Callable[[Mapping[str, Any]], bool]
"""Says of a request's arguments whether sending them twice does no more than once."""


class Backend(Protocol):
    """Carries out operations: on a store in this process, or on a service over HTTP."""

    @property
    def local(self) -> LocalBackend | None:
        """The backend with its store and configuration, or None if those belong to a service."""

    def perform(
        self, operation: "Operation[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any: ...

    def close(self) -> None: ...


class Operation(Generic[P, R]):
    """A function that can be called on any backend, and is served as a REST route.

    Its arguments are the query of a GET, or the JSON object that is posted.
    The fields of an argument that is a Struct stand directly among the others.
    """

    def __init__(
        self,
        function: Callable[Concatenate[LocalBackend, P], R],
        method: Method,
        path: str,
        role: Role,
        per_key: bool = False,
        repeatable: Repeatable | None = None,
    ) -> None:
        self.function = function
        self.name = function.__name__
        self.method = method
        self.path = f"/api{path}"
        self.role = role
        self.per_key = per_key
        self.repeatable: Repeatable = repeatable or (lambda _: method == "GET")

    def __call__(self, backend: Backend, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = backend.perform(self, args, kwargs)
        return result

    @cached_property
    def response_type(self) -> Any:
        return self._hints["return"]

    @cached_property
    def request_type(self) -> type[Struct]:
        fields: list[Any] = []
        for name, parameter in self._parameters.items():
            if name in self._structs:
                for inner in msgspec.structs.fields(self._structs[name]):
                    given = msgspec.field(
                        default=inner.default, default_factory=inner.default_factory
                    )  # type: ignore[call-overload]
                    fields.append((inner.name, inner.type, given))
            elif parameter.default is parameter.empty:
                fields.append((name, self._hints[name]))
            else:
                fields.append((name, self._hints[name], parameter.default))
        title = f"{self.name.title().replace('_', '')}Request"
        return msgspec.defstruct(title, fields, kw_only=True, forbid_unknown_fields=True)

    def to_request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, value in (dict(zip(self._parameters, args, strict=False)) | kwargs).items():
            flat |= asdict(value) if name in self._structs else {name: value}
        return flat

    def from_request(self, request: Struct) -> dict[str, Any]:
        flat = asdict(request)
        for name, kind in self._structs.items():
            flat[name] = kind(**{field: flat.pop(field) for field in kind.__struct_fields__})
        return flat

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(self.function).parameters.items())[1:])

    @cached_property
    def _structs(self) -> dict[str, type[Struct]]:
        kinds = {name: self._hints[name] for name in self._parameters}
        return {name: kind for name, kind in kinds.items() if isinstance(kind, type(Struct))}


def operation(
    method: Method,
    path: str,
    role: Role,
    per_key: bool = False,
    repeatable: Repeatable | None = None,
) -> Callable[[Callable[Concatenate[LocalBackend, P], R]], Operation[P, R]]:
    """Declares an operation. Its role is checked for it, but it must check a token's scope.

    It refuses a token that is limited to one key, unless `per_key` says that it keeps to that key.
    """
    return lambda function: Operation(function, method, path, role, per_key, repeatable)
