"""Random steps against the real store, with its invariants checked after each."""

from collections import Counter
from random import Random

import pytest
from sqlalchemy import select

from paceline.base.timings import LEASE_S
from paceline.jobs.lifecycle import READY
from paceline.operations import jobs as job_operations
from paceline.operations import lanes as lane_operations
from paceline.store.jobs import dispatch
from paceline.store.jobs.views import JobFilter
from paceline.store.schema.jobs import jobs, lanes, queues

LANES = ("api", "api/a", "api/b")
STATES = ("waiting", "running", "succeeded", "dead", "cancelled")
REPLIES = [(200,)] * 4 + [(500,), (400,), (401,), (429, {"Retry-After": "2"})]
STEPS = 150


class History:
    def __init__(self, store, seed):
        self.store, self.rng = store, Random(seed)
        self.ids, self.held, self.succeeded = [], [], set()

    def submit(self):
        rng, now = self.rng, self.store.now
        ids = [str(len(self.ids) + n) for n in range(rng.randint(1, 3))]
        self.ids += ids
        self.store.submit(
            *ids,
            target=rng.choice(["api", "careful"]),
            key=rng.choice(["", "a", "b"]),
            order_key=rng.choice(["", "x"]),
            priority=rng.choice([0, 0, 1]),
            run_at=rng.choice([None, None, now + 5]),
            deadline_at=rng.choice([None, None, None, now + 30]),
        )

    def claim(self):
        lane = self.rng.choice(LANES)
        claims = self.store.claim(lane, self.rng.choice([0, 1, 5]))
        assert self.succeeded.isdisjoint(claim.id for claim in claims)
        self.held += [(lane, claim) for claim in claims]

    def report(self):
        """Some claims are kept, to be reported again or after their leases have passed on."""
        for lane, claim in self._some_held():
            self.store.answer(claim, *self.rng.choice(REPLIES), lane=lane)
            if self.rng.random() < 0.8:
                self.held.remove((lane, claim))

    def renew(self):
        for lane, claim in self._some_held():
            self.store.exchange(lane, renew=[claim])

    def wait(self):
        self.store.now += self.rng.choice([0.5, 2, LEASE_S + 1])
        self.store.lapse()
        self.store.db.write(dispatch.expire_overdue)
        self.store.release()

    def cancel(self):
        job_operations.cancel(self.store.site, JobFilter(ids=(self.rng.choice(self.ids),)))

    def replay(self):
        ids = tuple(self.rng.choices(self.ids, k=4))
        job_operations.replay(self.store.site, JobFilter(ids=ids))

    def pause_or_resume(self):
        change = self.rng.choice([lane_operations.pause, *[lane_operations.resume] * 2])
        change(self.store.site, self.rng.choice(LANES))

    def check(self):
        tables = self.store.db.read(
            lambda tx: [tx.execute(select(table)).all() for table in (jobs, queues, lanes)]
        )
        all_jobs, queue_of = tables[0], {queue.id: queue for queue in tables[1]}
        paused = {lane.name for lane in tables[2] if lane.paused}
        assert sorted(job.id for job in all_jobs) == sorted(self.ids)
        counted = {(q.id, state): getattr(q, state) for q in queue_of.values() for state in STATES}
        assert Counter(counted) == Counter((job.queue_id, job.state) for job in all_jobs)
        unfinished = [job for job in all_jobs if job.finished_at is None]
        for job in unfinished:
            queue = queue_of[job.queue_id]
            assert (job.state == "running") == (job.lease_until is not None)
            if job.state == "waiting" and not job.behind:
                assert queue.due_at is not None or queue.lane in paused
                assert job.wake_at == READY or queue.timer_at <= job.wake_at
        fronts = Counter(job.chain for job in unfinished if job.chain and not job.behind)
        assert fronts == dict.fromkeys({job.chain for job in unfinished} - {None}, 1)
        succeeded = {job.id for job in all_jobs if job.state == "succeeded"}
        assert succeeded >= self.succeeded
        self.succeeded = succeeded

    def _some_held(self):
        return self.rng.sample(self.held, min(2, len(self.held)))


@pytest.mark.parametrize("seed", [1, 2])
def test_any_history_keeps_the_invariants_and_every_job_ends(store, seed):
    careful = '[targets.careful]\nurl = "http://127.0.0.1/"\nquota = "api"\nif_uncertain = "hold"'
    store.configure('attempts = 2\nlimits = ["5/second"]', careful)
    history = History(store, seed)
    for key in ("", "a", "b"):
        history.ids.append(f"first{key}")
        store.submit(f"first{key}", key=key)
    rare = [history.submit, history.renew, history.wait, history.cancel, history.replay]
    steps = [*rare, history.pause_or_resume, *[history.claim, history.report] * 3]
    for _ in range(STEPS):
        history.rng.choice(steps)()
        history.check()

    # From here on, a lane is served only when the dispatcher says so.
    lane_operations.resume(store.site, "api")
    for _ in range(20):
        store.now += 60
        store.lapse()
        for lane in store.release():
            store.drain(lane)
    history.check()
    assert store.counts.unfinished == 0
