"""Finds the order group that each new job joins, and whether it has to wait there.

A group's name is a hash that includes the quota, and the order key itself is not stored. So after
a move to another quota, jobs join the group of the former quota until their target has left it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Final, cast

from msgspec.structs import replace
from sqlalchemy import bindparam, select, text

from paceline.jobs.steps import read_step
from paceline.jobs.submission import NewJob
from paceline.store.jobs.unit_of_work import Queue, UnitOfWork
from paceline.store.schema.jobs import IN_ORDER_GROUP, jobs

_HEADS: Final = select(*jobs.c["order_group", "queue_id", "step"]).where(
    text(IN_ORDER_GROUP),
    jobs.c.order_group.in_(bindparam("groups", expanding=True)),
    ~jobs.c.order_blocked,
)
_member = jobs.alias()
_WITH_TARGET: Final = _HEADS.with_only_columns(jobs.c.order_group).where(
    select(_member.c.seq)
    .where(text(IN_ORDER_GROUP), _member.c.order_group == jobs.c.order_group)
    .where(_member.c.target == bindparam("target"))
    .exists()
)


def under_each_quota(job: NewJob, queue: Queue) -> list[NewJob]:
    """The job as it is recorded in the queue's quota, and as it would have been in former ones."""
    return [job if quota == job.quota else replace(job, quota=quota) for quota in queue.quotas]


class OrderGroups:
    def __init__(
        self, work: UnitOfWork, batch: Iterable[NewJob], queues: Mapping[tuple[str, str], Queue]
    ) -> None:
        ordered = {(job.queue, key): job for job in batch if (key := job.serial_key)}
        names = {
            identity: [
                cast(str, each.order_group) for each in under_each_quota(job, queues[job.queue])
            ]
            for identity, job in ordered.items()
        }
        self.live = _lock_live(work, {name for some in names.values() for name in some})
        """The groups that have an unfinished job."""
        in_doubt: dict[str, list[str]] = defaultdict(list)
        for ((_, target), _), some in names.items():
            if not self.live.isdisjoint(some[1:]):
                in_doubt[target] += some
        occupied = {
            (target, name)
            for target, some in in_doubt.items()
            for name in work.tx.execute(_WITH_TARGET, {"groups": some, "target": target}).scalars()
        }
        self._chosen = {
            (queue, key): next((name for name in some if (queue[1], name) in occupied), some[0])
            for (queue, key), some in names.items()
        }

    def of(self, job: NewJob) -> str | None:
        """None if the job has no order key or replace key."""
        return self._chosen[job.queue, key] if (key := job.serial_key) else None


def _lock_live(work: UnitOfWork, groups: Collection[str]) -> set[str]:
    """Keeps the groups' first jobs from ending unseen, by locking the lanes where they began."""
    while groups:
        heads = work.tx.execute(_HEADS, {"groups": list(groups)}).all()
        if not work.lock_queues({read_step(step).home or queue for _, queue, step in heads}):
            return {head.order_group for head in heads}
    return set()
