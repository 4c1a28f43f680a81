"""Who is in a group, and what follows from that."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Final

from msgspec import Struct

REMEMBERED_S: Final = 86400.0
SLOTS: Final = 16
MAX_SLOTS: Final = 1024
GRACE_S: Final = 7.0
"""With the goodbye, this fits the 10 s that Docker and Cloud Run allow after SIGTERM."""


class WorkerState(StrEnum):
    LIVE = "live"
    LOST = "lost"
    STOPPED = "stopped"


class RunningJob(Struct, frozen=True):
    id: str
    target: str
    attempt: int
    since: float | None
    """None if its lease lapsed and was restored, since the start of the call is then unknown."""


class Member(Struct, kw_only=True):
    """A worker. Times are epoch seconds."""

    group: str
    name: str
    """Also the `runner` of each attempt that it made."""
    state: WorkerState
    slots: int
    tasks: list[str]
    version: str
    """The same for workers whose tasks, settings and schedules are."""
    started_at: float
    seen_at: float
    lost_at: float | None
    running: list[RunningJob] = []
    """The jobs that it has claimed. If they are very short, some may still wait for a slot."""

    @property
    def busy_slots(self) -> int:
        return min(len(self.running), self.slots)


class GroupTask(Struct, frozen=True):
    name: str
    workers: int
    """The live ones that have it."""
    waiting: int
    running: int
    dead: int


class Group(Struct, frozen=True):
    name: str
    tasks: list[GroupTask]
    workers: list[Member]
    """The live ones first, then the latest of those that have gone."""


def local_token_name(group: str, worker: str) -> str:
    return f"worker/{group}/{worker}"


def unreplaced(members: Iterable[Member]) -> list[Member]:
    """The lost workers whose place is still empty. Each that starts later fills one place."""
    members = sorted(members, key=lambda member: member.seen_at)
    newcomers = sorted(members, key=lambda member: member.started_at)
    missed = []
    for lost in (member for member in members if member.state is WorkerState.LOST):
        heirs = (m for m in newcomers if m.group == lost.group and m.started_at > lost.seen_at)
        if heir := next(heirs, None):
            newcomers.remove(heir)
        else:
            missed.append(lost)
    return missed
