"""Prepares a job that was refused or cancelled on arrival, when it is replayed.

It never joined a line. Called as it is, it would escape its quota, its order key and its replace
key.
"""

from collections.abc import Sequence
from typing import cast

from msgspec import Raw, json
from msgspec.structs import replace
from sqlalchemy import select, update

from paceline.base.errors import InputError
from paceline.jobs import payloads
from paceline.jobs.rules import Targets
from paceline.jobs.submission import (
    MISFIT,
    UNKNOWN_TARGET,
    NewJob,
    Original,
    Submission,
    prepare,
    refused,
    split_lane,
)
from paceline.store.jobs import replacing
from paceline.store.jobs.insert import open_first_queues
from paceline.store.jobs.order_groups import OrderGroups
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.schema.jobs import jobs


def prepare_again(work: UnitOfWork, job: StoredJob, targets: Targets) -> NewJob:
    """What a locked job would be if it arrived now. It has a `refusal` if it still does not fit."""
    queue = work.queue(job.queue_id)
    stored = select(*jobs.c["id", "payload", "original"]).where(jobs.c.seq == job.seq)
    job_id, payload, text = work.tx.execute(stored).one()
    known = Submission(queue.target, Raw(), job_id, split_lane(queue.lane)[1])
    original = json.decode(text, type=Original) if text else Original(known)
    given = replace(original.submission, payload=Raw(payload))
    if (target := targets.get(queue.target)) is None:
        return refused(given, UNKNOWN_TARGET, "it was replayed, and waits for its target")
    try:
        new = prepare(given, target, payloads.decode_stored(payload))
    except InputError as error:
        return refused(given, MISFIT, str(error))
    return replace(new, submitted_at=original.submitted_at, message_number=original.message_number)


def place(work: UnitOfWork, job: StoredJob, new: NewJob) -> None:
    """Gives a locked job the lane and order group that `new` would get if it were submitted."""
    origin = work.queue(job.queue_id)
    homes, _ = open_first_queues(work, {new.queue}, origin.run, origin.private, ())
    work.transfer(job, homes[new.queue])
    job.order_group = job.order_group or OrderGroups(work, [new], homes).of(new)
    values = {"queue_id": job.queue_id, "order_group": job.order_group, "original": None}
    work.tx.execute(update(jobs).where(jobs.c.seq == job.seq).values(values))


def apply_settings(work: UnitOfWork, job: StoredJob, new: NewJob) -> None:
    """Gives a locked job the cost and callbacks of `new`."""
    owed = new.has_callback or job.progress.callback_due
    work.move(job, replace(job.progress, callback_due=owed))
    cost = {"cost": new.cost.units, "tokens": new.cost.tokens}
    work.tx.execute(update(jobs).where(jobs.c.seq == job.seq).values(cost))


def note_refusal(work: UnitOfWork, job: StoredJob, refusal: tuple[str, str]) -> None:
    cause, detail = refusal
    work.move(job, replace(job.progress, cause=cause, detail=detail))


def enter_slots(work: UnitOfWork, replayed: Sequence[tuple[StoredJob, NewJob]]) -> None:
    """Has waiting jobs replace others, or be replaced, by when they were first submitted."""
    if keyed := [(job, new) for job, new in replayed if new.submission.replace_key]:
        replacing.enter(work.tx, [(job.seq, new, work.queue(job.queue_id)) for job, new in keyed])
        replacing.drop_outdated(work, {cast(str, job.order_group) for job, _ in keyed})
