"""A row is edited and sent again while the API is at work on its earlier version."""

import pytest
from msgspec.structs import replace

from paceline.base.timings import LEASE_S
from paceline.jobs.records import JobFilter
from paceline.jobs.state import State
from paceline.operations import jobs, runs
from paceline.store.jobs.pruning import prune
from paceline.store.scope import Scope
from tests.support.runs import rows, send


class Editor:
    """Sends files of which each run has its own runner, to an API that answers 202."""

    def __init__(self, engine, settings="", path="", **options):
        self.engine, self.store, self._options = engine, engine.store, options
        self.log, self.outcome = [], "running"
        self.store.configure(settings, url=engine.api.url + path)
        engine.api.respond = self._respond

    def _respond(self, call):
        if call.method != "GET":
            self.log.append(f"start {call.json['v']}")
            return 202, {}, {"Location": f"/operation/{call.json['v']}"}
        if self.outcome != "running":
            self.log.append(f"end {call.path.rpartition('/')[2]}")
        return 200, {"status": self.outcome}

    def send(self, *values, **more):
        self.run = send(self.store, rows(*values), **self._options, **more)
        self.scope = Scope(self.store.scope.targets, self.run.id)
        return self.run

    def claim(self):
        self.store.now += 60
        return self.store.claim(scope=self.scope)

    def turn(self, claims=None):
        reports = list(map(self.engine.call, claims or self.claim()))
        self.store.exchange(reports=reports, scope=self.scope)

    def finish(self):
        self.outcome = "succeeded"
        for _ in range(20):
            if runs.has_ended(self.store.backend, self.run.id):
                return self.log
            self.turn()
        raise AssertionError(f"the run has not ended: {self.log}")


@pytest.fixture(
    params=[
        {"id_field": "id"},
        {"id_field": "id", "settings": 'order_by = "id"'},
        {"settings": 'method = "PUT"', "path": "/{id}"},
    ],
    ids=["by id", "ordered", "by URL"],
)
def editor(engine, request):
    editor = Editor(engine, **request.param)
    editor.send("a")
    return editor


IN_TURN = ["start a", "end a", "start b", "end b"]


def test_the_new_run_sees_the_earlier_version_through_first(any_engine):
    editor, backend = Editor(any_engine, id_field="id"), any_engine.store.backend
    first = editor.send("a")
    editor.turn()
    second = editor.send("b")
    assert editor.finish() == IN_TURN
    for run in (first, second):
        summary = runs.summarise(backend, run.id)
        assert (summary.counts.succeeded, summary.uncertain) == (1, 0)
    editor.store.now += 86400
    while editor.store.db.write(prune, 60):
        pass
    assert [job.pruned for job in jobs.list_jobs(backend, JobFilter())] == [True, True]


def test_so_it_does_if_the_202_was_still_to_come(editor):
    in_flight = editor.claim()
    editor.send("b")
    assert not editor.store.claim(scope=editor.scope)
    editor.turn(in_flight)
    assert editor.finish() == IN_TURN


def test_so_it_does_if_it_has_replaced_the_whole_run(editor):
    editor.turn()
    runs.cancel_run(editor.store.backend, editor.run.id, callbacks=False)
    editor.send("b")
    assert editor.finish() == IN_TURN
    assert not runs.summarise(editor.store.backend, editor.run.id).uncertain


@pytest.mark.parametrize("between", ["b", "x"])
def test_a_third_run_takes_it_over_from_the_second(editor, between):
    editor.turn()
    second = editor.send(between)
    editor.send("b", "other")
    assert [line for line in editor.finish() if "other" not in line] == IN_TURN
    assert runs.tally(editor.store.backend, editor.run.id).succeeded == 2
    assert not runs.tally(editor.store.backend, second.id).unfinished


@pytest.mark.parametrize("between", ["b", "x"])
def test_a_third_run_resumes_it_if_it_was_cancelled_with_the_second(editor, between):
    editor.turn()
    runs.cancel_run(editor.store.backend, editor.send(between).id, callbacks=False)
    editor.send("b")
    assert editor.finish() == IN_TURN


def test_a_patch_with_fewer_fields_waits_for_the_one_whose_run_it_has_replaced(engine):
    editor = Editor(engine, 'method = "PATCH"', "/{id}")
    first = send(engine.store, [{"id": 0, "v": "a", "note": "since cleared"}])
    editor.scope = Scope(engine.store.scope.targets, first.id)
    editor.turn()
    runs.cancel_run(engine.store.backend, first.id, callbacks=False)
    editor.send("b")
    assert editor.finish() == IN_TURN


def test_retrying_the_cancelled_second_run_resumes_it(editor):
    editor.turn()
    runs.cancel_run(editor.store.backend, editor.send("b").id)
    assert runs.retry_failed(editor.store.backend, editor.run.id) == 1
    assert editor.finish() == IN_TURN


@pytest.mark.parametrize("polling", [False, True])
def test_one_that_is_cancelled_by_itself_is_not_waited_for(editor, polling):
    editor.turn()
    [earlier] = jobs.list_jobs(editor.store.backend, JobFilter())
    editor.send("x")
    in_flight = editor.claim() if polling else None
    assert jobs.cancel(editor.store.backend, JobFilter(seqs=(earlier.seq,))) == 1
    if in_flight:
        editor.turn(in_flight)
    editor.send("b")
    assert editor.finish() == ["start a", "start b", "end b"]


def test_the_second_run_takes_it_back_from_the_third_along_with_its_row(editor):
    editor.turn()
    second = editor.send("b")
    editor.send("b", "other")
    assert editor.send("b").id == second.id
    assert editor.finish() == IN_TURN
    assert runs.tally(editor.store.backend, second.id).succeeded == 1


@pytest.mark.parametrize("cancelled", [False, True])
def test_the_second_run_takes_it_again_after_the_first_was_resumed(editor, cancelled):
    editor.turn()
    first, backend = editor.run, editor.store.backend
    second = editor.send("b")
    assert not runs.has_ended(backend, first.id)
    assert runs.get_run(backend, first.id).counts.waiting == 1
    if cancelled:
        runs.cancel_run(backend, first.id)
    runs.attend(backend, second.id, private=True)
    assert editor.finish() == IN_TURN


@pytest.mark.parametrize(
    ("before", "after"),
    [({"order_field": "v"},) * 2, ({}, {"order_field": "v"}), ({"order_field": "v"}, {})],
    ids=["changed", "added", "dropped"],
)
def test_the_edit_waits_whatever_becomes_of_its_order_key(any_engine, before, after):
    editor = Editor(any_engine, id_field="id")
    editor.send("a", **before)
    editor.turn()
    editor.send("b", **after)
    editor.turn()
    assert editor.finish() == IN_TURN


def test_the_order_key_that_a_row_has_left_goes_on(any_engine):
    editor = Editor(any_engine, 'order_by = "v"', id_field="id")
    editor.send("a", "a")
    editor.turn()
    editor.send("b", "a")
    log = editor.finish()
    assert sorted(log) == sorted([*IN_TURN, "start a", "end a"])
    assert log.index("end a") < log.index("start b")


def test_the_edit_waits_though_it_has_another_key(any_engine):
    editor = Editor(any_engine, 'key = "v"', id_field="id")
    editor.send("a")
    for lane, edit in (("api/a", True), *((lane, False) for lane in ["api/b", "api/a"] * 3)):
        editor.store.now += 60
        reports = list(map(any_engine.call, editor.store.claim(lane, scope=editor.scope)))
        editor.store.exchange(lane, reports=reports, scope=editor.scope)
        if edit:
            editor.send("b")
            editor.outcome = "succeeded"
    assert editor.log == IN_TURN


def test_an_earlier_version_that_then_fails_is_never_sent_again(editor):
    editor.turn()
    first, backend = editor.run, editor.store.backend
    editor.send("b")
    editor.outcome = "failed"
    editor.turn()
    assert editor.finish() == IN_TURN
    assert runs.summarise(backend, first.id).replaced == 1
    assert not jobs.list_jobs(backend, JobFilter(state=State.DEAD))
    assert runs.retry_failed(backend, first.id, out_of_order=True) == 0
    assert jobs.replay(backend, JobFilter(), all=True) == 0


@pytest.mark.parametrize("edited_in_flight", [False, True])
@pytest.mark.parametrize("how", ["crash", 504])
def test_an_unanswered_call_is_repeated_under_its_key_first(editor, how, edited_in_flight):
    store, [claim] = editor.store, editor.claim()
    editor.engine.call(claim)
    if edited_in_flight:
        editor.send("b")
    if how == "crash":
        store.now += 2 * LEASE_S
        store.lapse()
    else:
        store.exchange(reports=[store.report(claim, how)], scope=editor.scope)
    editor.send("b")
    assert editor.finish() == ["start a", *IN_TURN]
    writes = [call for call in editor.engine.api.calls if call.method != "GET"]
    lost, repeated, edited = (call.headers["Idempotency-Key"] for call in writes)
    assert lost == repeated != edited


def test_a_call_in_flight_that_fails_is_not_retried(editor):
    [claim] = editor.claim()
    editor.send("b")
    editor.store.exchange(reports=[editor.store.report(claim, 503)], scope=editor.scope)
    assert editor.finish() == ["start b", "end b"]


def test_an_earlier_version_at_a_later_step_finishes_its_steps_first(engine):
    editor = Editor(engine, id_field="id")
    last = f'[targets.last]\nurl = "{engine.api.url}/last"\nbody = {{ v = "{{input.v}}" }}'
    engine.store.configure('then = "last"', last, url=f"{engine.api.url}/first")
    engine.api.respond = lambda call: (200, {})
    editor.send("a")
    editor.turn()
    editor.send("b")
    for lane in ("api", "last") * 2:
        engine.store.now += 60
        reports = list(map(engine.call, engine.store.claim(lane, scope=editor.scope)))
        engine.store.exchange(lane, reports=reports, scope=editor.scope)
    written = [call.json["v"] + call.path for call in engine.api.calls]
    assert written == ["a/first", "a/last", "b/first", "b/last"]
    assert runs.has_ended(engine.store.backend, editor.run.id)


@pytest.mark.parametrize("settings", ["", 'order_by = "id"'])
def test_a_lost_batch_is_repeated_as_it_was_before_its_edited_row(engine, settings):
    editor = Editor(engine, f'batch = {{ size = 2, results = "." }}\n{settings}', id_field="id")
    engine.api.respond = lambda call: (200, [{"status": 200}] * len(call.json))
    editor.send("a", "z")
    engine.call(*editor.claim())
    for _ in range(2):
        engine.store.now += 60
        engine.store.lapse()
    editor.send("b", "z")
    for _ in range(2):
        [claim] = editor.claim()
        report = replace(engine.call(claim), members=tuple(each.job for each in claim.members))
        engine.store.exchange(reports=[report], scope=editor.scope)
    lost, repeated, edited = engine.api.calls
    assert (repeated.json, edited.json) == (lost.json, rows("b"))
    keys = [call.headers["Idempotency-Key"] for call in engine.api.calls]
    assert keys[0] == keys[1] != keys[2]
