"""Gets a worker's wake-ups in the way that its service sends them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from paceline.base import importing
from paceline.config.settings import Settings
from paceline.operations.workers import Standing

if TYPE_CHECKING:
    from paceline.workers.subscription import GroupSubscription

_CHECK_S: Final = 0.5


class WakeUps:
    """Threads share it without a lock. A `follow` during a `pull` applies from the next one."""

    def __init__(
        self, settings: Settings, group: str, long_poll: Callable[[float], list[str]]
    ) -> None:
        self._settings = settings
        self._group = group
        self._long_poll = long_poll
        self._subscription: GroupSubscription | None = None
        self._pull: Callable[[float], list[str]] | None = None
        self._from_google = False

    @property
    def is_found(self) -> bool:
        return self._pull is not None

    def follow(self, standing: Standing) -> None:
        self._from_google = not (standing.long_poll or standing.emulator_host)
        if standing.long_poll:
            self._pull = self._long_poll
            return
        if self._subscription is None:
            with importing.quickly():  # Pub/Sub is slow to import.
                from paceline.workers.subscription import GroupSubscription
            self._subscription = GroupSubscription(self._settings, self._group)
        self._subscription.follow(standing)
        self._pull = self._subscription.pull

    def check(self) -> list[str]:
        """Raises ConfigError if Google's Pub/Sub refuses a pull. Returns any lanes that it gave.

        An empty pull takes its whole time, which is not worth spending where nothing can refuse.
        """
        return self.pull(_CHECK_S) if self._from_google else []

    def pull(self, wait_s: float) -> list[str]:
        """Returns the lanes to run, as soon as there are some."""
        return self._pull(wait_s) if self._pull else []
