"""Hands jobs to another run, whose runner then delivers them."""

from collections.abc import Sequence
from typing import Final

from paceline.store.bulk import BulkUpdate
from paceline.store.jobs.insert import open_queues
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.schema.jobs import jobs

_MOVE: Final = BulkUpdate(jobs, ("queue_id", "seq"))


def adopt(work: UnitOfWork, found: Sequence[StoredJob], run_id: str, private: bool) -> None:
    """Moves jobs from other runs' queues into this run's, in the same lanes."""
    if not found:
        return
    origins = {job.seq: work.queue(job.queue_id) for job in found}
    homes = open_queues(work, {(q.lane, q.target) for q in origins.values()}, run_id, private)
    for job in found:
        origin = origins[job.seq]
        home = homes[origin.lane, origin.target]
        home.step = home.step or origin.step
        work.transfer(job, home)
    _MOVE(work.tx, [(job.queue_id, job.seq) for job in found])
