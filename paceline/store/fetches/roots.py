"""Starts a fetch when its root's turn comes, and ends the root once its pages have ended."""

from typing import Final

from msgspec import json
from sqlalchemy import bindparam, delete, func, select, text, update

from paceline.base.chunking import BATCH
from paceline.jobs import fetches as rules_of_fetches
from paceline.jobs import lifecycle
from paceline.jobs.fetches import FIRST_PAGE, STOPPED, UNDELIVERED
from paceline.jobs.rules import Targets
from paceline.jobs.state import State
from paceline.jobs.steps import read_step
from paceline.jobs.submission import split_lane
from paceline.replies.pages.page import Page
from paceline.store.fetches.dead_ends import must_start_over, others_are_under_way
from paceline.store.fetches.pages import first_page
from paceline.store.fetches.versions import drop_old_versions
from paceline.store.jobs.control import replay_jobs
from paceline.store.jobs.unit_of_work import StoredJob, UnitOfWork
from paceline.store.schema.fetches import UNSETTLED, fetches, marks, pages
from paceline.store.schema.jobs import jobs, queues
from paceline.store.transaction import Transaction

_FETCH: Final = select(fetches).where(fetches.c.job == bindparam("root"))
_IS_UNFINISHED: Final = select(jobs.c.seq).where(
    jobs.c.seq == bindparam("root"), jobs.c.finished_at.is_(None)
)
_UNSETTLED: Final = select(pages.c.job).where(text(UNSETTLED), pages.c.root == bindparam("root"))
# `+ ""` keeps SQLite from reading every failed job through the index by state.
_FAILED: Final = (jobs.c.state + "").in_((State.DEAD.value, State.CANCELLED.value))
_DELIVERIES: Final = (
    select(pages.c.job)
    .join(jobs, jobs.c.seq == pages.c.job)
    .where(pages.c.root == bindparam("root"), pages.c.address.is_(None))
)
_DEAD_DELIVERIES: Final = _DELIVERIES.where(jobs.c.state + "" == State.DEAD.value)
_OPEN_DELIVERIES: Final = _DELIVERIES.where(jobs.c.finished_at.is_(None))
_IS_SETTLED: Final = select(pages.c.job).where(pages.c.job == bindparam("seq"), ~pages.c.unsettled)


class FetchGate:
    """Deals with the jobs of fetches that come to the front of a locked lane."""

    def __init__(self, work: UnitOfWork, targets: Targets) -> None:
        self._work = work
        self._targets = targets
        self._unfinished: dict[int, bool] = {}

    def lets_call(self, job: StoredJob, target: str) -> bool:
        """A root makes no call, and starts its pages. A page is cancelled if its root has ended.

        A record that was not delivered, and has been replayed by itself, no longer needs its root.
        It is cancelled if a newer version has been fetched. A delivery that is under way goes on.
        """
        work, step = self._work, read_step(job.progress.step)
        root = step.root
        if root is None and (job.progress.step or self._targets[target].pages is None):
            return True
        if root in (None, job.seq):
            self._start(job, target)
            return False
        assert root is not None
        if not step.page and job.progress.under_way:
            return True
        if root not in self._unfinished:
            self._unfinished[root] = bool(work.tx.execute(_IS_UNFINISHED, {"root": root}).first())
        # A replay clears the cause of a job that has been called.
        looks_replayed = job.progress.calls and not (job.progress.cause or job.progress.polling)
        if self._unfinished[root] and not looks_replayed:
            return True
        if work.tx.execute(_IS_SETTLED, {"seq": job.seq}).first():
            return bool(drop_old_versions(work, [job]))
        if self._unfinished[root]:
            return True
        work.move(job, lifecycle.cancel(job.progress, work.tx.now, STOPPED))
        return False

    def _start(self, root: StoredJob, target: str) -> None:
        """Adds the first page. After a replay, puts a batch of the failed pages back in line.

        A fetch that cannot go on starts over instead, once none of its earlier jobs is under way.
        """
        work, tx = self._work, self._work.tx
        work.write_jobs()
        tx.insert_missing(fetches, [{"job": root.seq}])
        if root.progress.step:
            dead = _DEAD_DELIVERIES.params(root=root.seq).correlate(None)
            tx.execute(update(pages).where(pages.c.job.in_(dead)).values(unsettled=True))
        unsettled = jobs.c.seq.in_(_UNSETTLED.params(root=root.seq))
        lost = select(jobs.c.seq).where(unsettled, _FAILED, jobs.c.pruned).limit(1)
        if (
            root.progress.step is None
            or tx.execute(lost).first()
            or (must_start_over(tx, root.seq) and not others_are_under_way(tx, root.seq))
        ):
            self._begin(root, target)
        elif failed := work.lock_jobs(unsettled, _FAILED, limit=BATCH):
            replay_jobs(work, drop_old_versions(work, failed), self._targets)
            work.write_jobs()
            if len(failed) == BATCH:
                return
        tx.execute(update(fetches).where(fetches.c.job == root.seq).values(failed=None))
        work.move(root, lifecycle.await_pages(root.progress, root.seq))
        complete_if_settled(work, root)

    def _begin(self, root: StoredJob, name: str) -> None:
        work, tx, target = self._work, self._work.tx, self._targets[name]
        digest = tx.execute(select(jobs.c.digest).where(jobs.c.seq == root.seq)).scalar_one()
        key = split_lane(work.queue(root.queue_id).lane)[1]
        series = rules_of_fetches.series_of(target, key, digest)
        since = None
        if target.pages and target.pages.since:
            since = tx.execute(select(marks.c.mark).where(marks.c.series == series)).scalar()
        fresh = {"series": series, "since": since, "mark": None, "pages": 0, "records": 0}
        tx.execute(update(fetches).where(fetches.c.job == root.seq).values(fresh))
        tx.execute(delete(pages).where(pages.c.root == root.seq))
        page = Page(since=since and json.decode(since))
        first_page(work, root, FIRST_PAGE, page, rules_of_fetches.is_output(target, self._targets))


def complete_if_settled(work: UnitOfWork, root: StoredJob) -> None:
    tx = work.tx
    if (
        not root.progress.awaits_pages
        or tx.execute(_UNSETTLED.limit(1), {"root": root.seq}).first()
        or _awaits_replayed(work, root)
    ):
        return
    fetch = tx.execute(_FETCH, {"root": root.seq}).one()
    detail = f"records: {fetch.records:,}; pages: {fetch.pages:,}"
    counted = _DEAD_DELIVERIES.with_only_columns(func.count(), func.min(pages.c.job))
    dead, first = tx.execute(counted, {"root": root.seq}).one()
    if dead:
        detail += f"; dead letters: {dead:,}"
        tx.execute(update(fetches).where(fetches.c.job == root.seq).values(failed=first))
    work.move(
        root, lifecycle.end_pages(root.progress, tx.now, UNDELIVERED if dead else None, detail)
    )
    # The dead letters keep their records, so the next fetch need not read those again.
    if not fetch.unwritten:
        remember_mark(tx, root.seq)


def _awaits_replayed(work: UnitOfWork, root: StoredJob) -> bool:
    """Whether any of a root's deliveries has been replayed. Those count as unsettled again."""
    own = jobs.c.seq.in_(_OPEN_DELIVERIES.params(root=root.seq).correlate(None))
    if seqs := [job.seq for job in work.lock_jobs(own, jobs.c.finished_at.is_(None), limit=BATCH)]:
        work.tx.execute(update(pages).where(pages.c.job.in_(seqs)).values(unsettled=True))
    return bool(seqs)


def remember_mark(tx: Transaction, root: int) -> None:
    """Makes a complete fetch's mark the one to start from, unless a later fetch has left one."""
    fetch = tx.execute(_FETCH, {"root": root}).one()
    if fetch.mark is None:
        return
    its_lane = select(queues.c.lane).join(jobs, jobs.c.queue_id == queues.c.id)
    key = split_lane(tx.execute(its_lane.where(jobs.c.seq == root)).scalar_one())[1]
    values = {"root": root, "mark": fetch.mark}
    tx.insert_missing(marks, [{"series": fetch.series, "key": key, **values}])
    tx.execute(
        update(marks).where(marks.c.series == fetch.series, marks.c.root < root).values(values)
    )


def forget_mark(tx: Transaction, series: str) -> None:
    tx.execute(delete(marks).where(marks.c.series == series))
