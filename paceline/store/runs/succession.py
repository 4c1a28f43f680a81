"""Lets a row's new job take the place of its earlier ones.

An earlier version that is under way goes on, as it does under a replace key. The new run takes it
over, since its own may never be resumed, and the row's new job waits behind it.
"""

from collections.abc import Collection, Mapping
from typing import Final

from sqlalchemy import select

from paceline.jobs import lifecycle
from paceline.jobs.state import State
from paceline.jobs.steps import read_step
from paceline.store.bulk import BulkUpdate
from paceline.store.jobs.adoption import adopt
from paceline.store.jobs.unit_of_work import LANES_OF_QUEUES, StoredJob, UnitOfWork
from paceline.store.schema.jobs import jobs
from paceline.store.schema.submitting import replaceable
from paceline.store.transaction import Transaction

REPLACED: Final = "replaced by a later send of the same row"
_UNSETTLED: Final = (jobs.c.state + "").in_((State.WAITING, State.RUNNING, State.DEAD))
_SET_GROUP: Final = BulkUpdate(jobs, ("order_group", "seq"))


def drop_replaced(tx: Transaction, seqs: Collection[int]) -> list[int]:
    """Returns those that go on. Dead jobs are cancelled too, and stop counting as failures."""
    if not seqs:
        return []
    with UnitOfWork(tx) as work:
        found = work.lock_jobs(jobs.c.seq.in_(seqs), _UNSETTLED, limit=len(seqs))
        for job in found:
            if not job.progress.cancelling:
                work.move(job, lifecycle.give_way(job.progress, tx.now, REPLACED))
    return [job.seq for job in found if job.progress.finished_at is None]


def line_up(
    tx: Transaction, going_on: Mapping[int, str], heirs: Mapping[str, int], run: str, private: bool
) -> int:
    """Puts rows' jobs behind their unfinished earlier versions. Returns how many those are.

    The versions of a row share a slot, by which a later run finds them, and only the last can be
    replayed. `going_on` has the slots of the jobs just replaced, and `heirs` each slot's last job.
    """
    if not heirs:
        return 0
    unfinished = jobs.c.finished_at.is_(None)
    entered = select(*replaceable.c["job", "slot"]).join(jobs, jobs.c.seq == replaceable.c.job)
    slots = dict(tx.execute(entered.where(replaceable.c.slot.in_(heirs), unfinished)).all())
    slots = {seq: slot for seq, slot in (slots | dict(going_on)).items() if seq != heirs[slot]}
    if not slots:
        return 0
    members = slots | {heirs[slot]: slot for slot in slots.values()}
    entries = [
        {"job": seq, "slot": slot, "submitted_at": 0.0, "tiebreak": 0}
        for seq, slot in members.items()
    ]
    with UnitOfWork(tx) as work:
        found = work.lock_jobs(jobs.c.seq.in_(members), unfinished, limit=len(members))
        tx.insert_missing(replaceable, entries)
        by_seq, ahead = {job.seq: job for job in found}, [job for job in found if job.seq in slots]
        for job in ahead:
            if heir := by_seq.get(heirs[slots[job.seq]]):
                _put_behind(work, heir, job, job.order_group or slots[job.seq])
        adopt(work, ahead, run, private)
    return len(ahead)


def _put_behind(work: UnitOfWork, heir: StoredJob, job: StoredJob, order_group: str) -> None:
    """A job with an order key has its place already, and an order group belongs to one lane."""
    if heir.order_group or heir.progress.under_way:
        return
    began_in = {"ids": [read_step(job.progress.step).home or job.queue_id]}
    if work.tx.execute(LANES_OF_QUEUES, began_in).scalar() == work.queue(heir.queue_id).lane:
        heir.order_group = job.order_group = order_group
        _SET_GROUP(work.tx, [(order_group, job.seq), (order_group, heir.seq)])
        work.move(heir, lifecycle.block(heir.progress))
