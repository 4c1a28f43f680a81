"""Where a job stands. `lifecycle.py` has the changes that it goes through."""

from enum import StrEnum
from typing import Final

from msgspec import Struct

from paceline.jobs.steps import read_step

READY: Final = 0.0


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    DEAD = "dead"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self not in (State.WAITING, State.RUNNING)


class Retries(Struct, frozen=True):
    attempts: int = 8
    gap_s: float | None = None
    """A fixed wait between attempts, instead of backoff."""
    repeat_uncertain: bool = True
    recovers_answer: bool = True
    """A repeat may bring back an answer that was lost. A task or command would only run again."""


class JobState(Struct, frozen=True, gc=False):
    """All that changes about a job."""

    state: str
    idempotency_key: str
    queued_at: float
    """Gives the order within a priority."""
    wake_at: float | None = READY
    """READY, the time it may start, or None if it is not waiting or is behind another job."""
    order_blocked: bool = False
    """An earlier job with its order key is unfinished."""
    deadline_at: float | None = None
    token: str | None = None
    lease_until: float | None = None
    runner: str | None = None
    attempts: int = 0
    calls: int = 0
    """Attempts, and also the calls that used none."""
    faults: int = 0
    expiries: int = 0
    uncertain: bool = False
    """Some call's outcome was lost, so the job may have taken effect more than once."""
    doubted_call: int | None = None
    """The number of the call that made it uncertain. None if the doubt came from elsewhere."""
    unanswered: bool = False
    """The API's answer to one of its calls never came, so the API may still be at work on it."""
    cancelling: bool = False
    gives_way: bool = False
    """A later version of its row waits for it to end. If it fails, it ends as cancelled."""
    status: int | None = None
    cause: str | None = None
    detail: str | None = None
    callback_due: bool | None = None
    finished_at: float | None = None
    strikes: str | None = None
    """The job's record of failures, as JSON. None if it has never failed."""
    blamed: str | None = None
    """The kind of failure that was last found to be the job's own fault."""
    step: str | None = None
    """Its `Step`, as JSON. None while it is at its own target's request."""
    accepted: bool = False
    """The API took some of its work with a 202, and gave no way to confirm how that ended."""
    batch: str | None = None
    """The `Batch` of its latest call, as JSON. While it waits, the one that it is bound to."""

    @property
    def polling(self) -> bool:
        return self.step is not None and read_step(self.step).poll is not None

    @property
    def awaits_pages(self) -> bool:
        """Whether it is a fetch's root, and nothing but the end of its pages will wake it."""
        return self.state == State.WAITING and self.wake_at is None and not self.order_blocked

    @property
    def under_way(self) -> bool:
        """Whether an unfinished job has work at the API, so that no other job may take its turn.

        A call whose lease has expired may still be going on. An unanswered one may have got a 202,
        which only a repeat under its key can recover. A lost batch needs all its jobs for that.
        """
        step, lost = read_step(self.step), self.unanswered or (self.uncertain and self.batch)
        return bool(self.token or step.poll or step.target or lost or self.awaits_pages)
