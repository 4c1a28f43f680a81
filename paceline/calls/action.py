"""What every kind of target provides."""

import math
from collections.abc import Callable
from typing import Any, Final, Protocol

from paceline.jobs.claims import Claim, Result

MAX_REPLY_BYTES: Final = 20_000_000
"""The most that a task may return or a worker report, which has to fit one request in base64."""
DEFAULT_TIMEOUT_S: Final = 300.0


class Call:
    """One job in flight."""

    __slots__ = ("claim", "may_wait_s", "stopped")

    def __init__(self, claim: Claim, may_wait_s: float = math.inf) -> None:
        self.claim = claim
        self.may_wait_s = may_wait_s
        """How long it may wait for credentials before its permit has gone stale."""
        self.stopped = False
        """Set when the job is cancelled, overdue or lost to another runner."""


Caller = Callable[[Call], Result]
"""Makes one call. It is used from many threads, and returns failures instead of raising them."""


class Action(Protocol):
    @property
    def timeout(self) -> float: ...

    def check(self, payload: Any, key: str) -> bytes | None:
        """Raise InputError if this job could never be run. Return a JSON body made from it."""

    def caller(self) -> Caller: ...
