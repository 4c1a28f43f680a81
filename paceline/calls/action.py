"""The interface between the engine and each kind of target.

An *action* is the half of a target that says what to do with a job; the other half, pacing and
retries, is the same for every kind. To add a kind, follow `http/` or `command/`:

1. In a new folder here, write `action.py`: a frozen Struct that implements `Action`. Its attributes
   are the keys of the target's table in paceline.toml.
2. Beside it, write `caller.py`: the `Caller` that runs one job.
3. Add the Struct to `ACTIONS` in `paceline.config.targets`, under the key that selects it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Protocol

from paceline.base.errors import InputError
from paceline.calls.credentials.renewal import CredentialError, StillFetching
from paceline.jobs.claims import UNSTARTED, Claim, Result
from paceline.jobs.submission import MISFIT, printable
from paceline.replies import Outcome, Reply

MAX_REPLY_BYTES: Final = 20_000_000
"""The most that a task may return or a worker report, which has to fit one request in base64."""
DEFAULT_TIMEOUT_S: Final = 300.0


@dataclass(slots=True, eq=False)
class Call:
    """One attempt at a job. The runner's thread sets `stopped`, and the caller's reads it."""

    claim: Claim
    may_wait_s: float = math.inf
    """How long it may wait for credentials before its permit is too old to use."""
    stopped: bool = False
    """Set when the job is cancelled, overdue or lost to another runner."""


Caller = Callable[[Call], Result]
"""Makes one call. It is used from many threads, and returns failures instead of raising them."""


class Action(Protocol):
    @property
    def timeout(self) -> float:
        """The seconds that one call may take."""

    @property
    def fields(self) -> dict[str, bool]:
        """The payload's fields that its templates name, and whether each is required."""

    @property
    def sends_payload(self) -> bool:
        """Whether the API, program or task gets the whole payload, and not only `fields`."""

    def check(self, payload: Any, key: str) -> bytes | None:
        """Raises InputError at submission for a job that could never run.

        Returns the JSON body that a template makes of it, if any, for estimating its tokens.
        """

    def caller(self) -> Caller:
        """Makes the caller. Slow imports belong here, since most commands make no call."""


def not_sent(error: CredentialError | InputError) -> Result:
    """The result of a call that could not be prepared, and so cannot have taken effect."""
    if isinstance(error, StillFetching):
        return UNSTARTED
    if isinstance(error, CredentialError):
        return Result(Reply(Outcome.FAIL, blocked="credentials", cause=printable(str(error))))
    return Result(Reply(Outcome.FAIL, cause=MISFIT), body=str(error).encode())
