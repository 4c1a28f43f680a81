"""The one way that a recorded job changes, with the bookkeeping that follows from it."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from types import TracebackType
from typing import Any, Final, Self

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Row, bindparam, delete, select, text

from paceline.base.chunking import chunks
from paceline.base.timings import GATHER_S
from paceline.jobs import lifecycle
from paceline.jobs.state import READY, JobState, State
from paceline.jobs.steps import read_step
from paceline.jobs.submission import split_lane
from paceline.store.bulk import BulkUpdate
from paceline.store.lookup import Lookup
from paceline.store.schema.budgets import budgets
from paceline.store.schema.jobs import IN_ORDER_GROUP, jobs, lanes, queues
from paceline.store.together import Query, Rows
from paceline.store.transaction import Transaction


class Queue(Struct):
    """A lane's jobs of one target and run: their counts, and when they next need a runner."""

    id: int
    lane: str
    target: str
    run: str
    budgeted: bool
    """Its run has a budget. This is read with the queue, and is not stored in it."""
    private: bool
    due_at: float | None
    timer_at: float | None
    waiting: int
    running: int
    succeeded: int
    dead: int
    cancelled: int
    rejected_calls: int
    spent_tokens: float
    spent_money: float
    over_budget: bool
    step: str | None = None
    sizing: str | None = None
    gathers_until: float | None = None
    former_quotas: str | None = None

    @property
    def quotas(self) -> list[str]:
        """Its lane's quota, then those that its target had before."""
        return [split_lane(self.lane)[0], *read_quotas(self.former_quotas)]

    def was_in(self, lane: str) -> bool:
        quota, key = split_lane(lane)
        return quota in self.quotas[1:] and key == split_lane(self.lane)[1]

    def add_former(self, quotas: Iterable[str]) -> None:
        own, *former = self.quotas
        self.former_quotas = "/".join(sorted({*former, *quotas} - {own})) or None

    @property
    def paced_as(self) -> str:
        """A target whose limits are those of this queue's lane."""
        return self.step or self.target

    def count(self, state: str, change: int) -> None:
        setattr(self, state, getattr(self, state) + change)

    def wake(self, at: float, now: float) -> None:
        """Note that one of its jobs may start at `at`."""
        self.due_at = earliest(self.due_at, max(at, now))
        if at != READY:
            self.timer_at = earliest(self.timer_at, at)

    def gather(self, runner_asks_at: float, now: float) -> None:
        """Puts off the wake-ups for new jobs, since the runner that is here will likely take them.

        Otherwise a steady feed would cause a wake-up and a claim for every few jobs.
        """
        self.gathers_until = min(runner_asks_at, now + GATHER_S) + GATHER_S

    def wake_for_new_job(self, at: float, now: float) -> None:
        until = min(self.gathers_until or now, now + 2 * GATHER_S)  # The clock may be set back.
        self.wake(at, max(now, until))


class StoredJob(Struct, gc=False):
    seq: int
    queue_id: int
    order_group: str | None
    progress: JobState

    @classmethod
    def from_row(cls, row: Row[*tuple[Any, ...]]) -> Self:
        """The row starts with JOB_COLUMNS."""
        return cls(row[0], row[1], row[2], JobState(*row[3 : len(JOB_COLUMNS)]))


JOB_COLUMNS: Final = tuple(
    jobs.c[name] for name in ("seq", "queue_id", "order_group", *JobState.__struct_fields__)
)
_BUDGETED: Final = select(budgets.c.run).where(budgets.c.run == queues.c.run).exists()
SELECT_QUEUES: Final = select(
    *(_BUDGETED if name == "budgeted" else queues.c[name] for name in Queue.__struct_fields__)
)
_MOST_PARAMETERS: Final = 10_000
_LOCK_LANES: Final = Lookup(
    lambda among: (
        select(lanes).where(among(lanes.c.name, "names")).order_by(lanes.c.name).with_for_update()
    )
)
_LOCK_ALL_LANES: Final = text(f"LOCK TABLE {lanes.name} IN EXCLUSIVE MODE")
LANES_OF_QUEUES: Final = select(queues.c.lane).where(
    queues.c.id.in_(bindparam("ids", expanding=True))
)
_QUEUES_BY_ID: Final = SELECT_QUEUES.where(queues.c.id.in_(bindparam("ids", expanding=True)))
_JOBS_BY_SEQ: Final = Lookup(lambda among: select(*JOB_COLUMNS).where(among(jobs.c.seq, "seqs")))
_QUEUE_IDENTITY: Final = Queue.__struct_fields__.index("private")
_UPDATE_QUEUE: Final = BulkUpdate(queues, (*Queue.__struct_fields__[_QUEUE_IDENTITY:], "id"))
_FIRST_IN_GROUP: Final = (
    select(*JOB_COLUMNS, jobs.c.run_at)
    .where(text(IN_ORDER_GROUP), jobs.c.order_group == bindparam("order_group"))
    .order_by(jobs.c.order_blocked, jobs.c.seq)
    .limit(1)
)


def read_quotas(column: str | None) -> list[str]:
    return column.split("/") if column else []


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)


def job_queries(seqs: Collection[int]) -> list[Query]:
    """The queries that read these jobs. `by_seq` takes their results."""
    return [_JOBS_BY_SEQ.query({"seqs": some}) for some in chunks(list(seqs), _MOST_PARAMETERS)]


def by_seq(results: Iterable[Rows]) -> dict[int, StoredJob]:
    return {row[0]: StoredJob.from_row(row) for rows in results for row in rows}


@lru_cache(maxsize=256)
def _update_of(fields: tuple[str, ...]) -> BulkUpdate:
    return BulkUpdate(jobs, (*fields, "seq"))


def _write(tx: Transaction, moves: Collection[tuple[JobState, StoredJob]]) -> None:
    """Writes only the fields that changed in some job, which spares the store most indexes."""
    befores = zip(*(astuple(before) for before, _ in moves), strict=True)
    afters = zip(*(astuple(job.progress) for _, job in moves), strict=True)
    fields = zip(JobState.__struct_fields__, befores, afters, strict=True)
    if changed := {name: after for name, before, after in fields if before != after}:
        seqs = [job.seq for _, job in moves]
        rows = list(zip(*changed.values(), seqs, strict=True))
        waits = any(State.WAITING in (before.state, job.progress.state) for before, job in moves)
        _update_of(tuple(changed))(tx, rows, is_history=not waits)


class UnitOfWork:
    """Collects moves of jobs in locked lanes, and writes them in few statements."""

    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self._locked: set[str] = set()
        self._all_locked = not tx.on_postgres  # A writer has all of SQLite locked.
        self._queues: dict[int, Queue] = {}
        self._moved: dict[int, tuple[JobState, StoredJob]] = {}
        """By seq: each moved job's state as it is stored, and the job as it is now."""
        self._order_groups: set[str] = set()
        self._homes: set[int] = set()
        """The queues in which those groups' jobs began, where they are now in other lanes."""
        self.blocked: set[int] = set()
        """The seqs of the jobs that have been taken out of a line, to wait for an earlier one."""
        self.joined: set[int] = set()
        """The ids of the queues whose line a moved job has joined."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if kind is None:
            self.write_jobs()
            rows = [
                (*astuple(queue)[_QUEUE_IDENTITY:], queue.id) for queue in self._queues.values()
            ]
            _UPDATE_QUEUE(self.tx, rows)

    def lock_lanes(self, names: Collection[str]) -> Rows:
        """Locks lanes in name order, so that two transactions cannot deadlock."""
        return self.lock_and_read(names)[0]

    def lock_and_read(self, lane_names: Collection[str], *queries: Query) -> list[Rows]:
        """Locks lanes, then runs queries in the same round trip. The lanes' rows come first."""
        found = self.tx.together(_LOCK_LANES.query({"names": lane_names}), *queries)
        self._locked.update(row.name for row in found[0])
        self.tx.tick()
        return found

    def lock_all_lanes(self) -> None:
        """Waits until no other transaction has a lane locked, and keeps them all out."""
        if not self._all_locked:
            self.tx.execute(_LOCK_ALL_LANES)
            self._all_locked = True

    def lock_queues(self, ids: Collection[int]) -> bool:
        """Locks these queues' lanes. Returns whether any was not locked, so reads may be stale."""
        if self._all_locked or not (untracked := set(ids) - self._queues.keys()):
            return False
        before = len(self._locked)
        self.queues(untracked)
        return len(self._locked) > before

    def track(self, rows: Iterable[Row[*tuple[Any, ...]]]) -> list[Queue]:
        """Makes queues, whose changes are saved, from SELECT_QUEUES rows read under lane locks."""
        return [self._queues.setdefault(row[0], Queue(*row)) for row in rows]

    def tracked(self, queue_id: int) -> Queue | None:
        return self._queues.get(queue_id)

    def all_tracked(self) -> Iterable[Queue]:
        return self._queues.values()

    def queue(self, queue_id: int) -> Queue:
        return self._queues.get(queue_id) or self.queues([queue_id])[0]

    def queues(self, ids: Collection[int]) -> list[Queue]:
        """Reads queues with their lanes locked. One may move to another lane during the wait."""
        tried = set(self._locked)
        while True:
            rows = self.tx.execute(_QUEUES_BY_ID, {"ids": list(ids)}).all()
            if self._all_locked or not (names := {row.lane for row in rows} - tried):
                return self.track(rows)
            self.lock_lanes(names)
            tried |= names

    def load(self, seqs: Collection[int]) -> dict[int, StoredJob]:
        """Reads jobs by seq. Their lanes must be locked before any of them is moved."""
        return by_seq(self.tx.execute(*query).all() for query in job_queries(seqs))

    def lock_jobs(self, *conditions: Any, limit: int, oldest: bool = False) -> list[StoredJob]:
        """Locks the lanes of up to `limit` matching jobs, and returns those that still match."""
        query = select(jobs.c.seq, jobs.c.queue_id).where(*conditions).limit(limit)
        found = self.tx.execute(query.order_by(jobs.c.seq) if oldest else query).all()
        if not found:
            return []
        self.queues({row.queue_id for row in found})
        seqs = [row.seq for row in found]
        # Pruning locks jobs and no lane, and must not empty one that is being replayed.
        still = select(*JOB_COLUMNS).where(jobs.c.seq.in_(seqs), *conditions)
        rows = self.tx.execute(still.with_for_update(of=jobs))
        return sorted(map(StoredJob.from_row, rows), key=lambda job: job.seq)

    def move(self, job: StoredJob, after: JobState) -> None:
        queue = self.queue(job.queue_id)
        queue.count(job.progress.state, -1)
        queue.count(after.state, +1)
        if after.wake_at is not None:
            queue.wake(after.wake_at, self.tx.now)
            if job.progress.wake_at is None:
                self.joined.add(queue.id)
        elif after.order_blocked and job.progress.wake_at is not None:
            self.blocked.add(job.seq)
        if job.order_group and (after.order_blocked or after.finished_at is not None):
            self._order_groups.add(job.order_group)
            if home := read_step(after.step).home:
                self._homes.add(home)
        stored = self._moved[job.seq][0] if job.seq in self._moved else job.progress
        job.progress = after
        self._moved[job.seq] = stored, job

    def transfer(self, job: StoredJob, home: Queue) -> None:
        """Counts a job in another queue. The caller writes its `queue_id`."""
        self.queue(job.queue_id).count(job.progress.state, -1)
        home.count(job.progress.state, +1)
        if job.progress.wake_at is not None:
            home.wake(job.progress.wake_at, self.tx.now)
        job.queue_id = home.id

    def forget(self, seq: int) -> None:
        for job in self.lock_jobs(jobs.c.seq == seq, limit=1):
            self.queue(job.queue_id).count(job.progress.state, -1)
            self.tx.execute(delete(jobs).where(jobs.c.seq == seq))

    def write_jobs(self) -> None:
        """Makes the moves so far visible to this transaction's queries."""
        while self._moved:
            _write(self.tx, self._moved.values())
            self._moved.clear()
            if self._homes:  # Jobs join an order group under the lock of the lane where it begins.
                self.lock_queues(self._homes)
                self._homes.clear()
            while self._order_groups:
                self._advance(self._order_groups.pop())

    def _advance(self, order_group: str) -> None:
        head = self.tx.execute(_FIRST_IN_GROUP, {"order_group": order_group}).first()
        if head is None:
            return
        # A group spans lanes after a step, or after one of its targets has changed its quota.
        job = StoredJob.from_row(head)
        home = None if head.order_blocked else read_step(job.progress.step).home
        if self.lock_queues([home or job.queue_id]):
            self._order_groups.add(order_group)
        elif head.order_blocked:
            self.move(job, lifecycle.unblock(job.progress, head.run_at))
