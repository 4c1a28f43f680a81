"""A row that may have taken effect stays in doubt when its file is edited."""

import pytest

from paceline.jobs.lifecycle import UNCERTAIN
from paceline.jobs.records import JobFilter
from paceline.jobs.state import State
from paceline.operations import jobs, runs
from paceline.store.scope import Scope
from tests.support.runs import deliver, history, rows, send

HOLD = 'if_uncertain = "hold"'


def lose_second_row(store):
    """Its first call is throttled, and its runner dies during the second."""
    deliver(store, send(store, rows("a"), id_field="id"))
    scope = Scope(store.scope.targets, send(store, rows("a", "b"), id_field="id").id)
    store.exchange(reports=[store.report(*store.claim(scope=scope), 429)], scope=scope)
    store.now += 60
    assert store.claim(scope=scope)
    store.now += 60
    store.lapse()


def second_row(store, run):
    return runs.results(store.backend, run.id)[1]


@pytest.mark.parametrize("settings", [HOLD, f'{HOLD}\norder_by = "id"'])
def test_an_edited_row_stays_held_until_it_is_retried(store, settings):
    store.configure(settings)
    lose_second_row(store)
    for edit in "cd":
        with history(store, rows("a", edit), id_field="id") as dry_run:
            assert dry_run.split(retrying=False)[:3] == (0, 1, 1)
        run = send(store, rows("a", edit), id_field="id")
        assert deliver(store, run) == []
        assert (second_row(store, run).state, second_row(store, run).cause) == (
            State.DEAD,
            UNCERTAIN,
        )
        assert store.counts.dead == 1

    assert runs.retry_failed(store.backend, run.id) == 0
    assert runs.retry_failed(store.backend, run.id, uncertain=True) == 1
    assert deliver(store, run) == [{"id": 1, "v": "d"}]
    assert second_row(store, run).uncertain


def test_again_sends_an_edited_row_that_was_held(store):
    store.configure(HOLD)
    lose_second_row(store)
    assert deliver(store, send(store, rows("a", "c"), id_field="id", again=True)) == rows("a", "c")


def test_a_command_that_was_cut_off_is_not_run_again_before_its_edited_row(store):
    store.configure('command = ["echo", "{v}"]', url=None)
    lose_second_row(store)
    run = send(store, rows("a", "c"), id_field="id")
    assert deliver(store, run) == [{"id": 1, "v": "c"}]
    assert second_row(store, run).uncertain


def test_rows_that_the_api_never_answers_do_not_bar_their_corrections(store):
    first = send(store, rows(*"aaaa"), id_field="id")
    store.drain(
        respond=lambda claim: (504,), until_s=20, scope=Scope(store.scope.targets, first.id)
    )
    run = send(store, rows(*"bbbb"), id_field="id")
    deliver(store, run, lambda row: 504 if row["v"] == "a" else 200)
    assert runs.tally(store.backend, run.id).succeeded == 4
    assert not (store.counts.dead or store.counts.unfinished)


def test_without_hold_an_edited_row_is_sent_and_marked(store):
    lose_second_row(store)
    run = send(store, rows("a", "c"), id_field="id")
    assert deliver(store, run) == [{"id": 1, "v": "b"}, {"id": 1, "v": "c"}]
    assert runs.summarise(store.backend, run.id).repeated.ids == ["1"]

    later = send(store, rows("a", "d"), id_field="id")
    assert deliver(store, later) == [{"id": 1, "v": "d"}]
    assert not second_row(store, later).uncertain


def test_a_lost_call_does_not_show_the_status_of_the_call_before(store):
    store.configure(HOLD)
    lose_second_row(store)
    assert [call.status for call in store.calls("1")] == [429, None]
    assert store.job("1").status is None


def test_a_dismissed_row_no_longer_waits_for_a_decision(store):
    store.configure(HOLD)
    lose_second_row(store)
    jobs.cancel(store.backend, JobFilter(ids=("1",), state=State.DEAD))
    run = send(store, rows("a", "b"), id_field="id")
    summary = runs.summarise(store.backend, run.id)
    assert (summary.held.ids, summary.unconfirmed.ids) == ([], ["1"])
    assert runs.retry_failed(store.backend, run.id) == 0
