"""Random histories against the real store. After each step, every view is read and checked.

The views must agree with each other, and with a model of what was submitted, claimed and answered.
For a longer search, which also shrinks what it finds: PACELINE_TEST_HISTORIES=500 pytest THIS_FILE
"""

import itertools
import json
import os
import sys
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from random import Random

import msgspec
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec import Raw
from msgspec.structs import replace

from paceline.base.errors import InputError
from paceline.base.timings import LEASE_S
from paceline.engine.alerts import AlertMonitor
from paceline.jobs.claims import INTERRUPTED, Result
from paceline.jobs.lifecycle import State
from paceline.jobs.records import JobFilter
from paceline.jobs.runs import RunPlan
from paceline.jobs.submission import Submission
from paceline.operations import jobs, lanes, runs, workers
from paceline.operations.index import all_operations
from paceline.operations.lane_names import alone
from paceline.replies import Outcome, Reply
from paceline.schedules.manifest import Manifest
from paceline.store.jobs import dispatch
from paceline.store.jobs.callbacks import create_callbacks
from paceline.store.jobs.pruning import prune
from paceline.store.schema import metadata, schema_version
from paceline.store.scope import Scope

START = 1_800_000_000.0
PER_LANE, OVERALL = 4, 6
API = f"""
attempts = 2
limits = ["{PER_LANE}/second"]
overall_limits = ["{OVERALL}/second"]
on_failure = "told"
"""
OTHER_TARGETS = """
[targets.careful]
url = "http://127.0.0.1/"
quota = "api"
if_uncertain = "hold"

[targets.told]
url = "http://127.0.0.1/"
"""
API_LANES = ("api", "api/a", "api/b")
WORKER = "worker"

REPLIES = {
    "success": (200,),
    "error": (500,),
    "refusal": (422,),
    "conflict": (409,),
    "bad credentials": (401,),
    "outage": (503,),
    "throttle": (429,),
    "throttle with a wait": (429, {"Retry-After": "2"}),
    "quota spent": (200, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "3"}),
    "timeout": Result(Reply(Outcome.RETRY, cause="timed out"), answered=False, outcome_lost=True),
    "no connection": Result(Reply(Outcome.RETRY, cause="cannot connect"), answered=False),
    "shutdown": INTERRUPTED,
}
SUCCESSES = ("success", "quota spent")

replies = st.sampled_from(["success", "refusal", *REPLIES])
picks = st.integers(0, 30)
new_jobs = st.fixed_dictionaries(
    {
        "target": st.sampled_from(["careful", "api", "invoice", "api"]),
        "count": st.integers(1, 4),
        "key": st.sampled_from(["", "a", "b"]),
        "order_key": st.sampled_from(["", "", "x"]),
        "priority": st.sampled_from([0, 0, 1]),
        "delay_s": st.sampled_from([None, None, 5]),
        "deadline_s": st.sampled_from([None, None, 30]),
    }
)


def views_needing(*arguments):
    """The GET operations that require just these arguments, so that a new view is read too."""

    def required(op):
        return tuple(f.name for f in msgspec.structs.fields(op.request_type) if f.required)

    return [op for op in all_operations() if op.method == "GET" and required(op) == arguments]


WHOLE_VIEWS, RUN_VIEWS = views_needing(), views_needing("run")


@dataclass(eq=False)
class Call:
    lane: str
    claim: object
    at: float
    reported: bool = False


def delete_everything(tx):
    for table in reversed(metadata.sorted_tables):
        if table is not schema_version:
            tx.execute(table.delete())


def pick(items, number):
    items = list(items)
    return items[number % len(items)]


def states_of(found):
    """Counts by state, of a list of jobs or of a `Counts`."""
    if isinstance(found, list):
        return Counter(job.state for job in found)
    return +Counter({state: getattr(found, state) for state in State})


class History(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        # One store serves all histories, since a new one would compile its SQL all over again.
        self.store = store
        store.db.write(delete_everything)
        store.now, store.rng = START, Random(1)
        self.store.configure(API, OTHER_TARGETS)
        self.backend = self.store.backend
        self.numbers, self.steps = itertools.count(), itertools.count()

        # The model. Jobs are known by their `seq`, except in `submitted`.
        self.submitted = {}
        self.calls = []
        self.jobs = {}
        """As the views showed them after the last step."""
        self.answered_with_success = set()
        self.idempotency_keys = {}
        self.deaths = Counter()
        self.callbacks = Counter()
        self.paused = set()
        self.limit = PER_LANE
        self.may_reopen = False
        """Whether the last step may change a job that had finished."""

    @initialize(batches=st.lists(new_jobs, min_size=2, max_size=4))
    def start(self, batches):
        self.join_group()
        self.store.config = self.backend.registry.config
        self.store.scope = Scope(frozenset(self.store.config.targets))
        for batch in batches:
            self.submit(batch)

    # What users do.

    @rule(batch=new_jobs)
    def submit(self, batch):
        now, given = self.store.now, dict(batch)
        ids = [f"job-{next(self.numbers)}" for _ in range(given.pop("count"))]
        for field, length in (("run_at", "delay_s"), ("deadline_at", "deadline_s")):
            seconds = given.pop(length)
            given[field] = seconds and now + seconds
        self.store.submit(*ids, **given)
        self.submitted |= dict.fromkeys(ids, given)

    @rule(which=picks)
    def submit_again(self, which):
        id, given = pick(self.submitted.items(), which)
        self.store.submit(id, **given)
        with pytest.raises(InputError, match="another payload"):
            self.store.submit(id, payload={"other": 1}, **given)

    @rule(which=picks, dismiss=st.booleans())
    def cancel(self, which, dismiss):
        job = pick(self.jobs.values(), which)
        dismiss &= job.state is State.DEAD
        jobs.cancel(self.backend, JobFilter(ids=(job.id,), state=State.DEAD if dismiss else None))
        self.may_reopen = dismiss
        if dismiss or job.state is State.WAITING:
            assert self.read_jobs()[job.seq].state is State.CANCELLED

    @precondition(lambda self: self.in_state(State.DEAD, State.CANCELLED))
    @rule(which=picks, everything=st.booleans())
    def replay(self, which, everything):
        job = pick(self.in_state(State.DEAD, State.CANCELLED), which)
        wanted = JobFilter() if everything else JobFilter(ids=(job.id,))
        count = jobs.replay(self.backend, wanted, everything)
        self.may_reopen = True
        after = self.read_jobs()
        assert count == sum(after[seq].state != job.state for seq, job in self.jobs.items())
        if job.id in self.submitted and not job.pruned and not everything:
            assert after[job.seq].state is State.WAITING

    @rule(lane=st.sampled_from(API_LANES), paused=st.sampled_from([False, True, False]))
    def pause_or_resume(self, lane, paused):
        (lanes.pause if paused else lanes.resume)(self.backend, lane)
        affected = set(API_LANES) if lane == "api" else {lane}
        self.paused = self.paused | affected if paused else self.paused - affected

    @rule(limit=st.sampled_from([None, 1, 2]))
    def set_limit(self, limit):
        lanes.set_limits(self.backend, "api", limit and [f"{limit}/second"])
        self.limit = limit or PER_LANE

    @rule(values=st.lists(st.integers(0, 1), min_size=1, max_size=3))
    def send_file(self, values):
        """Each file has the same ids, so a later one repeats some rows and edits others."""
        plan = RunPlan(
            target="api",
            source="rows",
            content_digest=str(values),
            shape_digest=runs.describe_target(self.backend, "api").shape_digest,
            total=len(values),
        )
        rows = [Submission("api", Raw(str(value)), f"row-{n}") for n, value in enumerate(values)]
        run = runs.open_run(self.backend, plan)
        runs.attend(self.backend, run.id, private=False, present=False)
        if run.recorded < run.total:
            runs.record_rows(self.backend, run.id, run.recorded, rows[run.recorded :])
        self.may_reopen = True

    @precondition(lambda self: any(job.run for job in self.jobs.values()))
    @rule(which=picks, action=st.sampled_from(["retry_failed", "cancel_run", "delete_run"]))
    def change_run(self, which, action):
        if found := runs.list_runs(self.backend):
            run = pick(found, which)
            refused = action == "delete_run" and not runs.has_ended(self.backend, run.id)
            with suppress(InputError) if refused else nullcontext():
                getattr(runs, action)(self.backend, run.id)
            self.may_reopen = True

    # What runners and workers do.

    @precondition(lambda self: self.in_state(State.WAITING))
    @rule(which=picks, slots=st.sampled_from([5, 1]))
    def claim(self, which, slots):
        self.start_calls(pick(self.in_state(State.WAITING), which).lane, slots)

    @precondition(lambda self: self.in_state(State.WAITING))
    @rule(which=picks, answers=st.lists(replies, min_size=1, max_size=4))
    def make_calls(self, which, answers):
        """Several claims and replies in a row, so that short histories get far."""
        lane = pick(self.in_state(State.WAITING), which).lane
        for reply in answers:
            for call in self.start_calls(lane, 2)[:1]:
                self.answer(call, reply)
            self.check_changes()

    @precondition(lambda self: self.calls)
    @rule(which=picks, reply=replies)
    def report(self, which, reply):
        """Perhaps late, after the lease has passed on, or for a second time."""
        self.answer(pick([c for c in self.calls if not c.reported] or self.calls, which), reply)

    @precondition(lambda self: any(not call.reported for call in self.calls))
    @rule()
    def renew_leases(self):
        """This restores a lease that has expired, unless another call has begun."""
        for call in self.calls:
            if not call.reported:
                self.exchange(call.lane, renew=[call.claim])

    @rule()
    def join_group(self):
        manifest = Manifest(source="app", tasks={"invoice": {}})
        workers.register_worker(self.backend, "billing", WORKER, 8, manifest)

    @rule()
    def leave_group(self):
        workers.leave_group(self.backend, "billing", WORKER)

    # What time and the dispatcher do.

    @rule(seconds=st.sampled_from([1.1, LEASE_S + 1, 0.3, 60]))
    def wait(self, seconds):
        store, running = self.store, self.in_state(State.RUNNING)
        store.now += seconds
        store.lapse()
        store.db.write(dispatch.expire_overdue)
        store.db.write(create_callbacks, store.config, store.scope)
        AlertMonitor(store.db, self.backend.registry).look(60)
        self.check_changes()
        for job in self.in_state(State.DEAD):
            assert job.target != "api" or self.callbacks[job.id], "a callback is missing"
        if seconds > LEASE_S:
            assert not self.in_state(State.RUNNING)
            for job in (self.jobs[job.seq] for job in running):
                assert job.uncertain and (job.state.finished or job.target != "careful")

    @rule()
    def prune(self):
        self.store.now += 0.01
        while self.store.db.write(prune, 0):
            pass

    # The checks.

    @invariant()
    def check(self):
        self.check_changes()
        self.check_views()

    def check_changes(self):
        """Holds each job against the model, and against how it stood a step ago."""
        before, self.jobs = self.jobs, self.read_jobs()
        assert self.jobs.keys() >= before.keys()
        ids = [job.id for job in self.jobs.values() if job.id.startswith("job-")]
        assert sorted(ids) == sorted(self.submitted)
        for seq, job in reversed(self.jobs.items()):
            was = before[seq].state if seq in before else None
            if job.state is State.DEAD and was is not State.DEAD:
                self.deaths[job.id] += 1
            if job.target == "told" and was is None:
                source = json.loads(bytes(job.input))["id"]
                self.callbacks[source] += 1
                assert self.callbacks[source] <= self.deaths[source]
            if was and was.finished and job.state is not was:
                assert self.may_reopen and was is not State.SUCCEEDED, job
                if not before[seq].uncertain:
                    self.idempotency_keys.pop(seq, None)
            assert (job.finished_at is not None) == job.state.finished
            assert job.state is not State.SUCCEEDED or seq in self.answered_with_success
            assert job.state.finished or not job.pruned
            if job.id in self.submitted and not job.pruned:
                assert json.loads(bytes(job.input)) == {"id": job.id}
        self.may_reopen = False

    def check_views(self):
        backend, everything = self.backend, list(self.jobs.values())
        views = {op.name: self.read(op) for op in WHOLE_VIEWS}

        def having(**fields):
            wanted = fields.items()
            return [job for job in everything if all(getattr(job, f) == v for f, v in wanted)]

        status = views["get_status"]
        assert states_of(status.counts) == states_of(views["count_jobs"]) == states_of(everything)
        assert {lane.name for lane in status.lanes} >= {job.lane for job in everything}
        for lane in status.lanes:
            assert states_of(lane.counts) == states_of(having(lane=lane.name))
            assert lane.paused == (lane.name in self.paused)
        for target in views["list_targets"]:
            assert states_of(target.counts) == states_of(having(target=target.name))
        # The filters take turns, as do the runs below.
        step = next(self.steps)
        for field, values in (("state", State), ("lane", [lane.name for lane in status.lanes])):
            wanted = {field: pick(values, step)}
            asked = {"lane": alone(wanted["lane"])} if field == "lane" else wanted
            assert jobs.list_jobs(backend, JobFilter(**asked), 1000) == having(**wanted)

        half = jobs.list_jobs(backend, JobFilter(), len(everything) // 2)
        assert half + jobs.list_jobs(backend, JobFilter(), 1000, half[-1].seq) == everything
        grouped = Counter()
        for one in views["list_causes"]:
            grouped[one.target, one.cause] += one.count
        assert grouped == Counter((job.target, job.cause or "") for job in everything)

        [group] = views["list_groups"]
        invoices = states_of(having(target="invoice"))
        assert [(task.waiting, task.running, task.dead) for task in group.tasks] == [
            (invoices["waiting"], invoices["running"], invoices["dead"])
        ]
        busy = {job.id for worker in group.workers for job in worker.running}
        assert busy <= {job.id for job in having(target="invoice", state=State.RUNNING)}

        for seq in {call.claim.job for call in self.calls[-2:]}:
            job = self.jobs[seq]
            detail = jobs.show_job(backend, job.id, job.target, before=seq + 1)
            assert detail.job == job
            if not job.pruned:
                assert [call.number for call in detail.calls] == [*range(1, job.calls + 1)]
            assert job.attempts <= job.calls <= sum(call.claim.job == seq for call in self.calls)

        if views["list_runs"]:
            self.check_run(pick(views["list_runs"], step))

    def check_run(self, run):
        views = {op.name: self.read(op, run=run.id) for op in RUN_VIEWS}
        results, summary = views["results"], views["summarise"]
        assert views["get_run"] == run
        assert [job.id for job in results] == [f"row-{n}" for n in range(run.recorded)]
        assert all(job.state is self.jobs[job.seq].state for job in results)
        assert [seq for seq, _ in views["row_jobs"]] == [job.seq for job in results]
        assert states_of(views["tally"]) == states_of(results)
        assert states_of(summary.counts).total() + summary.replaced == len(results)
        assert summary.counts.succeeded == views["tally"].succeeded

    def teardown(self):
        """Whatever happened, every job ends, with lanes served only when the dispatcher says so."""
        if sys.exc_info()[1] or not self.submitted:
            return
        self.pause_or_resume("api", paused=False)
        for _ in range(30):
            self.wait(600)
            if not self.in_state(State.WAITING):
                break
            for lane in set(self.store.release()):
                while calls := self.start_calls(lane, 100):
                    for call in calls:
                        self.answer(call, "success")
                    self.check_changes()
                    self.store.now += 1.1
            self.check_changes()
        self.check()
        assert not self.in_state(State.WAITING, State.RUNNING)

    # Helpers.

    def in_state(self, *states):
        return [job for job in self.jobs.values() if job.state in states]

    def read_jobs(self):
        return {job.seq: job for job in jobs.list_jobs(self.backend, JobFilter(), 1000)}

    def read(self, op, **arguments):
        return op(self.backend, **op.from_request(op.request_type(**arguments)))

    def exchange(self, lane, reports=(), renew=(), slots=0):
        if not lane.startswith("invoice"):
            return self.store.exchange(lane, reports=reports, renew=renew, slots=slots)
        leases = tuple((claim.job, claim.token) for claim in renew)
        tasks = ("invoice",)
        return workers.work(
            self.backend, "billing", WORKER, tasks, lane, (*reports,), leases, slots
        )

    def start_calls(self, lane, slots):
        now, claims = self.store.now, self.exchange(lane, slots=slots).claims
        assert len(claims) <= (0 if lane in self.paused else slots)
        busy = {self.order_group(job) for job in self.in_state(State.RUNNING)}
        for claim in claims:
            job, given = self.jobs[claim.job], self.submitted.get(claim.id, {})
            assert (job.state, job.lane) == (State.WAITING, lane)
            assert (given.get("run_at") or now) <= now
            assert not (job.target == "careful" and job.uncertain and job.cause), "it was not held"
            key = self.idempotency_keys.setdefault(job.seq, claim.idempotency_key)
            assert claim.idempotency_key == key
            if group := self.order_group(job):
                assert group not in busy, "two jobs with one order key run at once"
                busy.add(group)
        started = [Call(lane, claim, now) for claim in claims]
        self.calls += started
        if started and lane in API_LANES:
            recent = [c.lane for c in self.calls if c.lane in API_LANES and c.at > now - 1]
            assert recent.count(lane) <= self.limit and len(recent) <= OVERALL
        return started

    def order_group(self, job):
        return job.lane if self.submitted.get(job.id, {}).get("order_key") else None

    def answer(self, call, reply):
        store, seq, given = self.store, call.claim.job, REPLIES[reply]
        store.now += 0.01
        if isinstance(given, Result):
            report = replace(store.report(call.claim), result=given)
        else:
            report = store.report(call.claim, *given)
        is_latest = call is [other for other in self.calls if other.claim.job == seq][-1]
        holds_lease = is_latest and not call.reported and store.now < call.at + LEASE_S
        self.exchange(call.lane, reports=[replace(report, sent_at=call.at)])
        call.reported = True
        if reply in SUCCESSES:
            self.answered_with_success.add(seq)
        if holds_lease:
            state = self.read_jobs()[seq].state
            assert state is not State.RUNNING
            assert (state is State.SUCCEEDED) == (reply in SUCCESSES)


@pytest.mark.slow
@pytest.mark.timeout(0 if "PACELINE_TEST_HISTORIES" in os.environ else 300)
def test_any_history_keeps_the_views_true_and_every_job_ends(store):
    few = 8 if store.db.read(lambda tx: tx.connection.dialect.name) == "sqlite" else 5
    longer = int(os.environ.get("PACELINE_TEST_HISTORIES", 0))
    options = settings(
        max_examples=longer or few,
        stateful_step_count=30,
        phases=[Phase.generate, Phase.shrink] if longer else [Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: History(store), settings=options)
