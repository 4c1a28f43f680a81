"""Lets a row's new job, its heir, take the place of its earlier versions.

An earlier version that is under way goes on, as it does under a replace key. The heir's run takes
it over, since its own may never be resumed, and the heir waits behind it in one order group. The
two are then entered in the row's slot, by which a later run finds them, and only the last job of a
slot can be replayed.
"""

from collections.abc import Mapping, Sequence
from typing import Final

from sqlalchemy import or_, select, text, update

from paceline.base.chunking import BATCH, chunks
from paceline.jobs import lifecycle
from paceline.jobs.runs import Run
from paceline.jobs.state import State
from paceline.store.bulk import BulkUpdate
from paceline.store.jobs.adoption import adopt
from paceline.store.jobs.control import replay_jobs
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.runs import matching
from paceline.store.schema.jobs import IN_ORDER_GROUP, jobs, queues
from paceline.store.schema.runs import runs
from paceline.store.schema.submitting import replaceable
from paceline.store.transaction import Transaction

_STATE: Final = jobs.c.state + ""  # Keeps SQLite from reading every job of a state.
_UNSETTLED: Final = or_(
    _STATE.in_((State.WAITING, State.RUNNING, State.DEAD)),
    (_STATE == State.CANCELLED) & jobs.c.step.is_not(None) & ~jobs.c.pruned,
)
"""True of a job that has to be cancelled, or that the API may still be at work on."""
_ENTRIES: Final = select(replaceable.c.job, replaceable.c.slot)
_SET_GROUP: Final = BulkUpdate(jobs, ("order_group", "seq"))


def succeed(
    tx: Transaction, heirs: Mapping[str, int], replaced: Mapping[int, str], run: str, private: bool
) -> None:
    """Cancels the heirs' earlier versions, or puts the heirs behind those that go on.

    `heirs` has each slot's newest job, and `replaced` the slots of the jobs just replaced, by seq.
    """
    if not heirs:
        return
    entered = tx.execute(_ENTRIES.where(replaceable.c.slot.in_(heirs)))
    slots = {seq: slot for seq, slot in entered if seq < heirs[slot]} | dict(replaced)
    going_on = _give_way(tx, {seq: heirs[slot] for seq, slot in slots.items()})
    if going_on and (taken := _line_up(tx, {n: slots[n] for n in going_on}, heirs, run, private)):
        count = runs.c.earlier_versions + taken
        tx.execute(update(runs).where(runs.c.id == run).values(earlier_versions=count))


def bring_earlier_versions(tx: Transaction, run: Run, seqs: Sequence[int] | None = None) -> None:
    """Takes over the earlier versions of a run's waiting jobs, or of those among `seqs`.

    Another run may have taken those versions since, or been cancelled with them.
    """
    own = jobs.c.queue_id.in_(select(queues.c.id).where(queues.c.run == run.id))
    among = own if seqs is None else jobs.c.seq.in_(seqs)
    waiting = select(jobs.c.seq).where(among, _STATE == State.WAITING, jobs.c.origin == "file")
    entered = _ENTRIES.where(replaceable.c.job.in_(waiting)).order_by(replaceable.c.job)
    newest = {slot: seq for seq, slot in tx.execute(entered)}
    for some in chunks(list(newest.items()), BATCH):
        succeed(tx, dict(some), {}, run.id, run.private)


def _give_way(tx: Transaction, heir_of: Mapping[int, int]) -> list[int]:
    """Returns the jobs that go on. Dead ones are cancelled too, and stop counting as failures."""
    if not heir_of:
        return []
    with UnitOfWork(tx) as work:
        found = work.lock_jobs(jobs.c.seq.in_(heir_of), _UNSETTLED, limit=len(heir_of))
        stopped = {job.seq for job in found if _was_cancelled(job)}
        resumed = _to_resume(tx, {seq: heir_of[seq] for seq in stopped})
        if ended := [job for job in found if job.seq in resumed and job.progress.finished_at]:
            replay_jobs(work, ended, {})
        for job in found:
            if job.seq in resumed or job.seq not in stopped:
                wanted = lifecycle.undo_cancel(job.progress)
                work.move(job, lifecycle.give_way(wanted, tx.now, matching.REPLACED))
    return [job.seq for job in found if job.progress.finished_at is None]


def _was_cancelled(job: StoredJob) -> bool:
    return job.progress.cancelling or job.progress.state == State.CANCELLED


def _to_resume(tx: Transaction, heir_of: Mapping[int, int]) -> set[int]:
    """Of cancelled jobs, those whose work at the API could end after that of an unsent heir."""
    stored = matching.load(tx, {*heir_of, *heir_of.values()})
    unsent = {seq for seq, job in stored.items() if job.state == State.WAITING and not job.step}
    return {seq for seq, heir in heir_of.items() if stored[seq].left_at_work and heir in unsent}


def _line_up(
    tx: Transaction, slots: Mapping[int, str], heirs: Mapping[str, int], run: str, private: bool
) -> int:
    """Puts heirs behind the jobs in `slots`. Returns how many of those are new to the run."""
    members = {**slots, **{heirs[slot]: slot for slot in slots.values()}}
    entries = [
        {"job": seq, "slot": slot, "submitted_at": 0.0, "tiebreak": 0}
        for seq, slot in members.items()
    ]
    with UnitOfWork(tx) as work:
        unfinished = jobs.c.seq.in_(members), jobs.c.finished_at.is_(None)
        found = {job.seq: job for job in work.lock_jobs(*unfinished, limit=len(members))}
        tx.insert_missing(replaceable, entries)
        ahead = [job for job in found.values() if job.seq in slots]
        for job in ahead:
            heir = found.get(heirs[slots[job.seq]])
            if heir and not heir.progress.under_way:
                _put_behind(work, heir, job, slots[job.seq])
        taken = [job for job in ahead if work.queue(job.queue_id).run != run]
        adopt(work, taken, run, private)
    return len(taken)


def _put_behind(work: UnitOfWork, heir: StoredJob, job: StoredJob, slot: str) -> None:
    """Brings two jobs into one order group: the heir's, if the edit has changed its order key.

    That group may then have two jobs under way, and its next one waits for both.
    """
    left, order_group = job.order_group, heir.order_group or job.order_group or slot
    moved = [each for each in (job, heir) if each.order_group != order_group]
    _SET_GROUP(work.tx, [(order_group, each.seq) for each in moved])
    heir.order_group = job.order_group = order_group
    work.move(heir, lifecycle.block(heir.progress))
    if left not in (None, order_group):
        work.write_jobs()
        rest = text(IN_ORDER_GROUP), jobs.c.order_group == left, jobs.c.order_blocked
        for behind in work.lock_jobs(*rest, limit=1):
            work.move(behind, behind.progress)  # Has the group choose its next job.
