"""Runs give their space back, and their delivered rows are still recognised."""

import json

import pytest

from paceline.base.errors import InputError, NotFound
from paceline.operations import runs
from paceline.store.jobs.pruning import prune
from tests.support.runs import deliver, rows, send

KEEP_S = 100


def prune_after(store, seconds):
    store.now += seconds
    while store.db.write(prune, KEEP_S):
        pass


def pruned(store, run):
    return [job.pruned for job in runs.results(store.backend, run.id)]


def test_a_run_is_pruned_as_a_whole_once_it_has_ended_and_keeps_its_dead_letters(store):
    store.configure('limits = ["2/day"]')
    run = send(store, [200, 422, 201])
    runs.attend(store.backend, run.id, private=False, present=False)
    store.drain(respond=lambda claim: (json.loads(claim.payload),), until_s=60)
    prune_after(store, 86400)
    assert pruned(store, run) == [False] * 3
    store.now += KEEP_S / 2
    assert len(store.drain()) == 1
    prune_after(store, KEEP_S - 1)
    assert pruned(store, run) == [False] * 3
    prune_after(store, 2)
    assert pruned(store, run) == [True, False, True]
    assert runs.tally(store.backend, run.id).succeeded == 2


def test_pruned_rows_are_not_sent_again_though_an_unused_column_changes(store):
    store.configure('body = { id = "{id}" }')
    run = send(store, rows("a", "b"), id_field="id")
    deliver(store, run)
    prune_after(store, 10**8)
    assert pruned(store, run) == [True, True]
    assert deliver(store, send(store, rows("A", "B", "C"), id_field="id")) == rows(*"ABC")[2:]


def test_cancelled_rows_that_were_pruned_are_refilled_from_the_file(store):
    run = send(store, list("ab"))
    runs.cancel_run(store.backend, run.id)
    prune_after(store, KEEP_S + 1)
    assert runs.retry_failed(store.backend, run.id) == 0
    assert runs.summarise(store.backend, run.id).pruned == 2
    assert deliver(store, send(store, list("ab"), retrying=True)) == ["a", "b"]


def test_a_deleted_run_is_gone_and_only_its_undelivered_rows_go_again(store):
    run = send(store, [200, 422])
    with pytest.raises(InputError, match="runs cancel"):
        runs.delete_run(store.backend, run.id)
    deliver(store, run, status=lambda row: row)
    ids = [job.id for job in runs.results(store.backend, run.id)]
    assert runs.delete_run(store.backend, run.id) == 2
    with pytest.raises(NotFound):
        runs.get_run(store.backend, run.id)
    assert (runs.list_runs(store.backend), store.counts.dead) == ([], 0)
    assert [(bytes(store.job(id).input), store.calls(id)) for id in ids] == [(b"null", [])] * 2
    assert deliver(store, send(store, [200, 422])) == [422]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("by_deleting", [False, True])
def test_the_file_shrinks(store, tmp_path, by_deleting):
    def size():
        store.db.close()  # The last connection to close moves the log into the file.
        return (tmp_path / "store.db").stat().st_size

    run = send(store, [f"{number:>2000}" for number in range(1100)])
    deliver(store, run, body=b"x" * 1000)
    full = size()
    runs.delete_run(store.backend, run.id) if by_deleting else prune_after(store, KEEP_S + 1)
    assert size() < full / 4
