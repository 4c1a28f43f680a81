"""Reading groups: their workers, what each is running, and what waits for them."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, Final

import msgspec
from sqlalchemy import BigInteger, func, select

from paceline.base.timings import WAKE_UP_PATIENCE_S
from paceline.jobs.membership import Group, GroupTask, Member, RunningJob, WorkerState
from paceline.jobs.rules import Targets
from paceline.jobs.state import State
from paceline.store.lanes.permits import decode_permit
from paceline.store.schema.jobs import jobs, permits, queues
from paceline.store.schema.workers import workers
from paceline.store.together import Rows
from paceline.store.transaction import Transaction

_MOST_GONE: Final = 20
_MOST_LANES: Final = 200
MEMBERS: Final = select(*(column for column in workers.c if column.name != "manifest")).order_by(
    workers.c.seen_at.desc()
)


def members(tx: Transaction, *conditions: Any) -> list[Member]:
    """Lists the matching workers, most recently seen first."""
    return as_members(tx.execute(MEMBERS.where(*conditions)).all())


def as_members(rows: Rows) -> list[Member]:
    return [
        Member(
            group=row.group_name,
            name=row.name,
            state=WorkerState(row.state),
            slots=row.slots,
            tasks=msgspec.json.decode(row.tasks),
            version=row.version,
            started_at=row.started_at,
            seen_at=row.seen_at,
            lost_at=row.lost_at,
        )
        for row in rows
    ]


def list_groups(tx: Transaction, targets: Targets, only: Collection[str] | None) -> list[Group]:
    group_of = {name: target.group for name, target in targets.items() if target.group}
    everyone = members(tx, *(() if only is None else (workers.c.group_name.in_(only),)))
    _add_running(tx, everyone, group_of)
    sums = (func.sum(queues.c[name]).cast(BigInteger) for name in ("waiting", "running", "dead"))
    by_target = select(queues.c.target, *sums).where(queues.c.target.in_(group_of))
    counts = {row[0]: row[1:] for row in tx.execute(by_target.group_by(queues.c.target))}
    names = {*group_of.values(), *(member.group for member in everyone)}
    groups = []
    for name in sorted(names if only is None else names.intersection(only)):
        ours = [member for member in everyone if member.group == name]
        live = sorted((m for m in ours if m.state is WorkerState.LIVE), key=lambda m: m.name)
        gone = [member for member in ours if member.state is not WorkerState.LIVE]
        able = Counter(task for member in live for task in member.tasks)
        tasks = [
            GroupTask(task, able[task], *counts.get(task, (0, 0, 0)))
            for task in sorted(group_of)
            if group_of[task] == name
        ]
        groups.append(Group(name, tasks, live + gone[:_MOST_GONE]))
    return groups


def is_due(now: float) -> Any:
    """True of a queue that needs a runner, even just after a wake-up has put `due_at` off."""
    return queues.c.due_at <= now + WAKE_UP_PATIENCE_S + 1


def due_lanes(tx: Transaction, tasks: Collection[str]) -> list[str]:
    due = select(queues.c.lane).where(is_due(tx.now), queues.c.target.in_(tasks))
    return list(tx.execute(due.order_by(queues.c.due_at).limit(_MOST_LANES)).scalars())


def _add_running(tx: Transaction, everyone: list[Member], group_of: Mapping[str, str]) -> None:
    by_name = {(member.group, member.name): member for member in everyone}
    running = (
        select(*jobs.c["id", "target", "attempts", "runner"], permits.c.permit)
        .outerjoin(permits, permits.c.token == jobs.c.token)
        .where(jobs.c.state == State.RUNNING.value, jobs.c.target.in_(group_of))
    )
    for job in tx.execute(running.order_by(jobs.c.seq)):
        if member := by_name.get((group_of[job.target], job.runner)):
            since = decode_permit(job.permit).at if job.permit else None
            member.running.append(RunningJob(job.id, job.target, job.attempts + 1, since))
