"""Lets processes take turns at something that only one may do at a time, such as a renewal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final, Protocol

from paceline.base.errors import Unavailable
from paceline.calls.credentials.renewal import FETCH_TIMEOUT_S, SourceDown

TURN_S: Final = 9 * FETCH_TIMEOUT_S
"""Long enough for every request of a renewal to time out. A dead process's turn ends then."""
_WAIT_S: Final = 2 * FETCH_TIMEOUT_S
_ASK_EVERY_S: Final = 0.1


class Turns(Protocol):
    """Leases that all the processes of a deployment see. Its methods may raise Unavailable."""

    def take(self, name: str, for_s: float) -> float | None:
        """Returns when the turn ends, or None if another process has it."""

    def give_back(self, name: str, ends_at: float) -> None: ...


_shared: Turns | None = None


def share_through(turns: Turns) -> None:
    """For a process's entry point. Credentials belong to the process, so their turns do too."""
    global _shared
    _shared = turns


@contextmanager
def turn(name: str) -> Iterator[None]:
    """Waits for the turn, and holds it during the block. Raises SourceDown if it cannot be had."""
    if (turns := _shared) is None:
        yield
        return
    gives_up_at = time.monotonic() + _WAIT_S
    try:
        while (ends_at := turns.take(name, TURN_S)) is None:
            if time.monotonic() > gives_up_at:
                raise SourceDown(f"another instance is still renewing the secret {name}")
            time.sleep(_ASK_EVERY_S)
    except Unavailable as error:
        raise SourceDown(f"renewing the secret {name} has to wait: {error}") from None
    try:
        yield
    finally:
        with suppress(Unavailable):  # It ends by itself.
            turns.give_back(name, ends_at)
