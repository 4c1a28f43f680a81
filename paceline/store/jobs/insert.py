"""Recording new jobs, each once."""

import os
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, Final, NamedTuple, cast

from sqlalchemy import bindparam, select

from paceline.base.chunking import BATCH
from paceline.base.group_commit import GroupCommit
from paceline.jobs.state import READY, State
from paceline.jobs.steps import read_step
from paceline.jobs.submission import NewJob, Submission, split_lane, under_own_id
from paceline.store.bulk import BulkInsert
from paceline.store.database import Database
from paceline.store.jobs import arrivals, erased, placing, replacing
from paceline.store.jobs.order_groups import OrderGroups
from paceline.store.jobs.unit_of_work import SELECT_QUEUES, Queue, UnitOfWork
from paceline.store.lanes.inheritance import create_lanes
from paceline.store.lookup import Lookup
from paceline.store.schema.jobs import jobs, queues
from paceline.store.transaction import Transaction

TOMBSTONE: Final = ""
"""The digest of the row left by cancelling an id that had not arrived. It is the row's target too,
if the id is cancelled for every target."""

_KNOWN: Final = (
    select(jobs.c.id, jobs.c.target, jobs.c.seq, jobs.c.digest, jobs.c.revision, jobs.c.state)
    .add_columns(queues.c.lane, jobs.c.step)
    .join_from(jobs, queues, queues.c.id == jobs.c.queue_id)
    .where(jobs.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(jobs.c.id, jobs.c.target, jobs.c.revision)
)
_RUN_QUEUES: Final = Lookup(
    lambda among: SELECT_QUEUES.add_columns(
        select(jobs.c.id).where(among(jobs.c.id, "ids")).exists()
    ).where(among(queues.c.lane, "lanes"), queues.c.run == bindparam("run"))
)
"""A run's queues, and whether any id is recorded. That saves a round trip when all are new."""
_INSERT: Final = BulkInsert(
    jobs,
    (
        *("queue_id", "id", "target", "revision", "digest", "origin", "priority", "cost", "tokens"),
        *(
            "created_at",
            "run_at",
            "order_group",
            "due",
            "payload",
            "state",
            "idempotency_key",
            "queued_at",
        ),
        *(
            "wake_at",
            "order_blocked",
            "deadline_at",
            "cause",
            "detail",
            "callback_due",
            "finished_at",
            "trace",
            "original",
        ),
    ),
)


class Match(Enum):
    NEW = auto()
    SAME = auto()
    DIFFERENT = auto()
    """The id is known, with another payload or under another key."""
    ERASED = auto()
    """Its key was erased after it was submitted."""


class Known(NamedTuple):
    seq: int
    digest: str
    revision: int
    state: str
    key: str | None


class Inserter:
    """Locks the lanes of some jobs, says which are already recorded, and adds the chosen ones."""

    def __init__(
        self, work: UnitOfWork, batch: Sequence[NewJob], run: str = "", private: bool = False
    ) -> None:
        self._work = work
        self._tx = work.tx
        if batch and batch[0].digest == TOMBSTONE:
            # The job may be arriving in any lane just now, and one must see the other.
            work.lock_all_lanes()
        self._ids = [job.submission.id for job in batch]
        wanted_queues = {job.queue for job in batch}
        self._queues, any_known = open_first_queues(work, wanted_queues, run, private, self._ids)
        self._tombstones: dict[tuple[str, str], int] = {}
        self._known = look_up(self._tx, self._ids, self._tombstones) if any_known else {}
        self._stale = False
        self._groups = OrderGroups(work, batch, self._queues)
        self._rows: list[tuple[Any, ...]] = []
        self._replacing: list[NewJob] = []

    def known(self, job: NewJob) -> Known | None:
        if self._stale:
            self._known |= look_up(self._tx, self._ids)
            self._stale = False
        return self._known.get((job.submission.id, job.submission.target))

    def order_group(self, job: NewJob) -> str | None:
        """Returns the job's order group, or None if it has no order key or replace key."""
        return self._groups.of(job)

    def wait_behind(self, order_group: str) -> None:
        """Notes that the caller is putting a job of this group back in line, ahead of any added."""
        self._groups.live.add(order_group)

    def match(self, job: NewJob) -> Match:
        return compare(job, self.known(job))

    def add(self, job: NewJob) -> None:
        """Adds a job to those that `write` inserts. A known id gets a further revision."""
        given, now = job.submission, self._tx.now
        if job.digest == TOMBSTONE and self._is_needless(given.id, given.target):
            return
        previous = self.known(job)
        revision = previous.revision + 1 if previous else 0
        order_group = self.order_group(job)
        cancelled = job.digest == TOMBSTONE or (self._tombstones and self._meet_tombstones(given))
        state = State.DEAD if job.refusal else State.CANCELLED if cancelled else State.WAITING
        waiting = state is State.WAITING
        order_blocked = waiting and order_group in self._groups.live
        starts_at = max(given.run_at or now, now)
        wake_at = None
        queue = self._queues[job.queue]
        if waiting and not order_blocked:
            wake_at = starts_at if starts_at > now else READY
            queue.wake_for_new_job(wake_at, now)
            if order_group:
                self._groups.live.add(order_group)
        queue.count(state, +1)
        if given.replace_key and waiting:
            self._replacing.append(job)
        if job.digest != TOMBSTONE:
            self._known[given.id, given.target] = Known(0, job.digest, revision, state, job.key)
        deadline_at = job.deadline_from(starts_at)
        original = None if waiting or job.digest == TOMBSTONE else job.original(now)
        self._rows.append(
            (
                *(queue.id, given.id, given.target, revision, job.digest, given.origin),
                *(given.priority, job.cost.units, job.cost.tokens, now, given.run_at, order_group),
                *(given.due, bytes(given.payload), state, new_idempotency_key(), starts_at),
                *(wake_at, order_blocked, deadline_at, *(job.refusal or (None, None))),
                *(job.has_callback or None, None if waiting else now, job.trace or None, original),
            )
        )

    def write(self) -> None:
        """Inserts the added jobs. Afterwards `known` gives each one's seq."""
        _INSERT(self._tx, self._rows)
        self._stale |= bool(self._rows)
        self._rows.clear()
        if added := self._replacing:
            self._replacing = []
            placed = [(cast(Known, self.known(j)).seq, j, self._queues[j.queue]) for j in added]
            replacing.enter(self._tx, placed)
            replacing.drop_outdated(self._work, {cast(str, self.order_group(job)) for job in added})

    def _is_needless(self, job_id: str, target: str) -> bool:
        """Whether a tombstone is there already, or its job has arrived since the caller looked."""
        if (job_id, target) in self._tombstones or (job_id, target) in self._known:
            return True
        return target == TOMBSTONE and any(job_id == known_id for known_id, _ in self._known)

    def _meet_tombstones(self, given: Submission) -> bool:
        """Removes the tombstones that waited for this job, and returns whether it is cancelled.

        A file's rows never pass through Pub/Sub, so no cancellation can have been meant for one.
        """
        is_row = given.origin == "file"
        keys = [(given.id, given.target)] + [(given.id, TOMBSTONE)] * (not is_row)
        met = [seq for key in keys if (seq := self._tombstones.pop(key, None))]
        for seq in met:
            self._work.forget(seq)
        return bool(met) and not is_row


def compare(job: NewJob, known: Known | None) -> Match:
    if known is None:
        return Match.NEW
    is_another_tenants = job.submission.key and known.key not in (job.key, None) and not job.refusal
    return Match.DIFFERENT if known.digest != job.digest or is_another_tenants else Match.SAME


def submitted_key(lane: str, step: str | None) -> str | None:
    """The key that a job was submitted under. None if a later step has chosen another."""
    return None if read_step(step).rekeyed else split_lane(lane)[1]


def look_up(
    tx: Transaction, ids: Sequence[str], tombstones: dict[tuple[str, str], int] | None = None
) -> dict[tuple[str, str], Known]:
    """The latest revision of each job, by id and target. Fills `tombstones` with their seqs."""
    known = {}
    for row in tx.execute(_KNOWN, {"ids": ids}).all() if ids else ():
        if row[3] != TOMBSTONE:
            key = submitted_key(row.lane, row.step)
            known[row[0], row[1]] = Known(row[2], row[3], row[4], row[5], key)
        elif tombstones is not None:
            tombstones[row[0], row[1]] = row[2]
    return known


def record(
    tx: Transaction, batch: Sequence[NewJob], run: str = "", private: bool = False
) -> list[Match]:
    """Adds the jobs that are NEW, and leaves the rest. Returns what each job was."""
    if late := erased.too_late(tx, batch):
        rest = iter(record(tx, [job for n, job in enumerate(batch) if n not in late], run, private))
        return [Match.ERASED if n in late else next(rest) for n in range(len(batch))]
    matches = []
    with UnitOfWork(tx) as work:
        inserter = Inserter(work, batch, run, private)
        for job in arrivals.screen(tx, batch):
            matches.append(inserter.match(job))
            if matches[-1] is Match.NEW:
                inserter.add(job)
        inserter.write()
    return matches


def record_unattended(tx: Transaction, batch: Sequence[NewJob]) -> None:
    """For jobs whose submitter has gone: one that reuses an id becomes a dead letter."""
    while batch:
        matches = zip(batch, record(tx, batch), strict=True)
        batch = [under_own_id(job) for job, match in matches if match is Match.DIFFERENT]


class SharedIntake:
    """Lets jobs from many threads share a transaction, and so one wait for the disk."""

    def __init__(self, db: Database) -> None:
        self.record = GroupCommit[NewJob, Match](lambda batch: db.write(record, batch), BATCH)


def open_queues(
    work: UnitOfWork, wanted: set[tuple[str, str]], run: str, private: bool
) -> dict[tuple[str, str], Queue]:
    """Locks or creates lanes and their queues, which are given and returned by lane and target."""
    found, _ = _lock_queues(work, wanted, run, ())
    if missing := wanted - found.keys():
        _create_queues(work, missing, run, private)
        found, _ = _lock_queues(work, wanted, run, ())
    return found


def open_first_queues(
    work: UnitOfWork, wanted: set[tuple[str, str]], run: str, private: bool, ids: Sequence[str]
) -> tuple[dict[tuple[str, str], Queue], bool]:
    """`open_queues` for new jobs, whose queue may be in another quota than the one wanted.

    Also returns whether any of `ids` is recorded, as read with the locks held.
    """
    tx, actual = work.tx, {each: each for each in wanted}

    def place(some: set[tuple[str, str]]) -> dict[tuple[str, str], placing.Place]:
        places = placing.places(tx, some, run)
        actual.update({each: (place.lane, each[1]) for each, place in places.items()})
        return places

    # Locking the wanted lanes first and the right ones later would break the order of locks.
    if unplaced := placing.lately_redirected(wanted):
        place(unplaced)
    asked = set(actual.values())
    found, any_known = _lock_queues(work, asked, run, ids)
    unplaced.update(each for each in wanted if each not in found or found[each].step)
    if not unplaced:
        return found, any_known
    places, locked = place(unplaced), {lane for lane, _ in asked}
    while others := {lane for lane, _ in actual.values()} - locked:
        work.lock_lanes(others)
        locked |= others
        places = place(unplaced)  # They may have moved during the wait.
    needed = set(actual.values())
    if needed != asked:
        found, any_known = _lock_queues(work, needed, run, ids)
    if missing := needed - found.keys():
        _create_queues(work, missing, run, private)
        found, any_known = _lock_queues(work, needed, run, ids)
    for each, (_, former_quotas) in places.items():
        found[actual[each]].add_former(former_quotas)
    return {each: found[actual[each]] for each in wanted}, any_known


def _lock_queues(
    work: UnitOfWork, wanted: set[tuple[str, str]], run: str, ids: Sequence[str]
) -> tuple[dict[tuple[str, str], Queue], bool]:
    """Of two that are alike, it returns the one in which jobs begin, or else the one that moved."""
    names = {lane for lane, _ in wanted}
    existing = _RUN_QUEUES.query({"lanes": names, "ids": ids}, run=run)
    if work.tx.on_postgres:
        locked, rows = work.lock_and_read(names, existing)
        names = {row.name for row in locked}  # One that was created just now is not locked.
    else:  # A writer has all of SQLite locked, and a queue's lane exists.
        rows = work.tx.execute(*existing).all()
    tracked = work.track(cast(Any, row[:-1]) for row in rows if row.lane in names)
    tracked.sort(key=lambda queue: (not queue.step, len(queue.former_quotas or ""), -queue.id))
    return {(queue.lane, queue.target): queue for queue in tracked}, any(row[-1] for row in rows)


def _create_queues(
    work: UnitOfWork, missing: set[tuple[str, str]], run: str, private: bool
) -> None:
    names, own = {lane for lane, _ in missing}, {"run": run, "private": private}
    if new := names - {row.name for row in work.lock_lanes(names)}:
        create_lanes(work.tx, sorted(new))
        work.lock_lanes(new)
    rows = [{"lane": lane, "target": target, **own} for lane, target in missing]
    work.tx.insert_missing(queues, rows)


def new_idempotency_key() -> str:
    """A version 4 UUID, which some APIs insist on, at a fifth of the cost of `uuid.uuid4`."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
