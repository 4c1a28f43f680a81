"""A command target's settings, and how they turn a job into arguments and variables."""

import re
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any, Final, NamedTuple

from msgspec import Meta, Struct, field

from paceline.base.caching import cached_property
from paceline.base.errors import ConfigError
from paceline.base.tables import Duration, Flag, Invalid, Seconds, Text, TextTable
from paceline.calls.action import DEFAULT_TIMEOUT_S, Caller
from paceline.calls.command.arguments import Arguments, fill_text
from paceline.calls.templates import Part, Secret, Shape, fields_in, parse

Words = Annotated[
    tuple[str, ...], Meta(min_length=1, description='a list such as ["ls", "-l", "{folder}"]')
]
_VARIABLE: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Invocation(NamedTuple):
    arguments: list[str]
    env: dict[str, str]


class CommandAction(Struct, frozen=True, kw_only=True, dict=True):
    command: Words
    env: TextTable = field(default_factory=dict)
    cwd: Text = "."
    timeout: Duration = Seconds(DEFAULT_TIMEOUT_S)
    payload_on_stdin: Flag = False
    stdout: Text | None = None
    stderr: Text | None = None
    """Each a file to append to, from `cwd`. Without one, the stream is kept in the job's reply."""

    def __post_init__(self) -> None:
        for name in self.env:
            if not _VARIABLE.fullmatch(name):
                raise Invalid("env", f"expected a variable's name, found {name[:20]!r}")
        for key in ("command", "env"):
            try:
                getattr(self, f"_{key}")  # Parses its templates, so that errors show at load.
            except ConfigError as error:
                raise Invalid(key, error) from None

    @cached_property
    def fields(self) -> dict[str, bool]:
        return fields_in(Shape([self.command, self.env]).parts())

    @property
    def secrets(self) -> tuple[str, ...]:
        """The names of the secrets that it refers to."""
        parts = chain(self._command.parts(), *self._env.values())
        return tuple(dict.fromkeys(part.name for part in parts if isinstance(part, Secret)))

    @property
    def sends_payload(self) -> bool:
        return self.payload_on_stdin

    def check(self, payload: Any, key: str) -> None:
        self.invocation(payload, key, lambda name: "secret")

    def invocation(self, payload: Any, key: str, secret: Callable[[str], str]) -> Invocation:
        env = {name: fill_text(parts, payload, key, secret) for name, parts in self._env.items()}
        return Invocation(self._command.fill(payload, key, secret), env)

    def caller(self) -> Caller:
        from paceline.calls.command.caller import CommandCaller

        return CommandCaller(self)

    @cached_property
    def _command(self) -> Arguments:
        return Arguments(self.command)

    @cached_property
    def _env(self) -> dict[str, tuple[Part, ...]]:
        return {name: parse(value) for name, value in self.env.items()}
