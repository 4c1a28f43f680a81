"""Where operations are carried out, and on whose behalf."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final, Self

from msgspec import Struct
from msgspec.structs import replace

from paceline.base.access import OWNER, Access, Role
from paceline.base.errors import Forbidden, InputError, Unavailable
from paceline.config.targets import Target
from paceline.engine.registry import TargetRegistry
from paceline.jobs.records import JobFilter
from paceline.store.database import UNSTORABLE_ERRORS, Database
from paceline.store.jobs.insert import SharedIntake

if TYPE_CHECKING:
    from paceline.engine.waiting_workers import WaitingWorkers
    from paceline.operations.operation import Operation

UNSTORABLE: Final = "a value holds a NUL character or invalid Unicode, or is too large a number"


class LocalBackend(Struct, frozen=True):
    db: Database
    registry: TargetRegistry
    wake_dispatcher: Callable[[], None]
    access: Access = OWNER
    intake: SharedIntake | None = None
    """For a service, where many threads submit single jobs at once."""
    waiting_workers: "WaitingWorkers | None" = None
    """For a service with no broker, whose workers wait for their wake-ups in a request."""
    caller_is_gone: Callable[[], bool] = lambda: False
    """Whether the request's connection has closed."""
    paused: bool = False
    """The service was started paused, so it gives workers no jobs."""

    @property
    def local(self) -> Self:
        return self

    def perform(
        self, operation: "Operation[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        self.require_role(operation.role)
        if self.access.key and not operation.per_key:
            raise Forbidden(f"a token that is limited to one key cannot use {operation.path}")
        try:
            return operation.function(self, *args, **kwargs)
        except UNSTORABLE_ERRORS as error:
            raise InputError(UNSTORABLE) from error

    def close(self) -> None:
        self.db.close()

    def wake(self) -> None:
        """Wakes the dispatcher. Call it after any change that makes work due."""
        with suppress(Unavailable):  # The dispatcher looks once a second anyway.
            self.wake_dispatcher()

    @property
    def visible_targets(self) -> tuple[str, ...] | None:
        """The names of the targets that the token may use, or None if it may use all."""
        if not (self.access.targets or self.access.groups):
            return None
        known = self.registry.config.targets.values()
        return (*self.access.targets, *(t.name for t in known if t.group in self.access.groups))

    @property
    def targets(self) -> dict[str, Target]:
        """The targets that the token may use."""
        visible, known = self.visible_targets, self.registry.config.targets
        return {name: known[name] for name in known if visible is None or name in visible}

    def target(self, name: str | None) -> Target:
        """Finds a target. A scoped token is not told whether targets outside its scope exist."""
        if (visible := self.visible_targets) is not None:
            with suppress(ValueError):
                if (target := self.registry.target(name)).name in visible:
                    return target
            raise Forbidden(f"this token may not touch the target {name!r}")
        return self.registry.target(name)

    def narrow(self, wanted: JobFilter) -> JobFilter:
        """Limits a filter to the token's targets and key."""
        if self.access.key:
            self.require_key(self.access.key if wanted.key is None else wanted.key)
            wanted = replace(wanted, key=self.access.key)
        if (visible := self.visible_targets) is None:
            return wanted
        asked = visible if wanted.targets is None else wanted.targets
        return replace(wanted, targets=tuple(name for name in asked if name in visible))

    def require_role(self, role: Role) -> None:
        if not self.access.role.includes(role):
            raise Forbidden(f"this needs the {role} role; the token is {self.access.role}")

    def require_key(self, key: str) -> None:
        if self.access.key not in ("", key):
            raise Forbidden(f"this token is limited to the key {self.access.key!r}")

    def require_unscoped(self, what: str) -> None:
        if self.access.scoped:
            raise Forbidden(f"a token that is limited to a key, targets or groups cannot {what}")
