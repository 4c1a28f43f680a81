"""A task as a kind of target."""

from typing import Any

from msgspec import Struct

from paceline.base.errors import ConfigError
from paceline.base.tables import Duration, Seconds
from paceline.calls.action import DEFAULT_TIMEOUT_S, Caller
from paceline.calls.python.definition import Task


class PythonAction(Struct, frozen=True, kw_only=True):
    task: Task
    timeout: Duration = Seconds(DEFAULT_TIMEOUT_S)

    def check(self, payload: Any, key: str) -> None:
        """Any JSON value will do."""

    def caller(self) -> Caller:
        from paceline.calls.python.caller import PythonCaller  # Spares the CLI importing asyncio.

        return PythonCaller(self.task)


class WorkersAction(Struct, frozen=True, kw_only=True):
    """A group's target as the service knows it. Only the group's workers have the code."""

    @property
    def timeout(self) -> float:
        return 0.0  # The worker keeps the time.

    def check(self, payload: Any, key: str) -> None:
        """The worker finds out."""

    def caller(self) -> Caller:
        raise ConfigError("only a worker of its group can run this target")
