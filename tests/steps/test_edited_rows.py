"""A row is edited and sent again while the API is at work on its earlier version."""

import pytest

from paceline.jobs.records import JobFilter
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


def test_an_earlier_version_that_then_fails_is_never_sent_again(editor):
    editor.turn()
    first, backend = editor.run, editor.store.backend
    editor.send("b")
    editor.outcome = "failed"
    editor.turn()
    assert editor.finish() == IN_TURN
    assert runs.summarise(backend, first.id).replaced == 1
    assert runs.retry_failed(backend, first.id, out_of_order=True) == 0
    assert jobs.replay(backend, JobFilter(), all=True) == 0


def test_a_call_in_flight_that_fails_is_not_retried(editor):
    [claim] = editor.claim()
    editor.send("b")
    editor.store.exchange(reports=[editor.store.report(claim, 503)], scope=editor.scope)
    assert editor.finish() == ["start b", "end b"]
