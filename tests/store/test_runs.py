import csv
import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

from paceline.base.access import Access, Role
from paceline.base.errors import Forbidden, InputError, NotFound
from paceline.cli.results import export
from paceline.config.file import parse_config
from paceline.engine.registry import TargetRegistry
from paceline.operations import runs
from paceline.sending import command
from paceline.sending.options import Options
from paceline.sending.results import check_destination, write_results
from paceline.store.scope import Scope
from tests.support.runs import checked, deliver, history, rows, send


def test_identical_rows_are_each_sent_and_an_edit_sends_only_what_is_new(store):
    assert deliver(store, send(store, ["a", "a", "b"])) == ["a", "a", "b"]
    edited = send(store, ["c", "a", "a", "a", "b"])
    assert (edited.new, edited.carried) == (2, 3)
    assert deliver(store, edited) == ["c", "a"]
    assert runs.tally(store.backend, edited.id).succeeded == 5
    assert send(store, ["c", "a", "a", "a", "b"]).id == edited.id


def test_a_run_of_many_lanes_is_looked_at_more_rarely(store):
    store.configure('key = "id"')
    run = send(store, rows("a", "b", "c"))
    assert (run.lanes, run.look_scale) == (3, 1)
    assert replace(run, lanes=90_000).look_scale == 10 * replace(run, lanes=9_000).look_scale > 10


def test_a_trial_is_not_repeated(store):
    assert deliver(store, send(store, list("abc"), first=2)) == ["a", "b"]
    assert deliver(store, send(store, list("abc"))) == ["c"]


@pytest.mark.parametrize("first_delivered", [True, False])
def test_a_row_that_changes_back_is_sent_again(store, first_delivered):
    first = send(store, rows("a", "x"), id_field="id")
    if first_delivered:
        deliver(store, first)
    second = send(store, rows("b", "x"), id_field="id")
    assert second.changed == 1
    assert len(deliver(store, second)) == (1 if first_delivered else 2)
    assert deliver(store, send(store, rows("a", "x"), id_field="id")) == rows("a")
    assert runs.retry_failed(store.backend, first.id) == 0
    assert deliver(store, first) == []


def test_an_interrupted_again_is_resumed_and_a_finished_one_is_not(store):
    deliver(store, send(store, list("ab")))
    again = send(store, list("ab"), again=True)
    assert again.state == "interrupted"
    assert send(store, list("ab"), again=True).id == again.id
    assert deliver(store, again) == ["a", "b"]
    assert send(store, list("ab"), again=True, retrying=True).id == again.id
    assert deliver(store, send(store, list("ab"), again=True)) == ["a", "b"]


def test_an_interrupted_run_waits_until_asked_and_takes_back_its_rows(store):
    first, second = send(store, list("ab")), send(store, list("bc"))
    assert store.drain() == []
    assert deliver(store, first) == ["a"]
    runs.attend(store.backend, second.id, private=True)
    assert not runs.has_ended(store.backend, first.id)
    assert deliver(store, first) == []

    store.now += 60
    assert not runs.has_ended(store.backend, first.id)
    assert deliver(store, first) == ["b"]
    assert runs.has_ended(store.backend, first.id)
    assert deliver(store, second) == ["c"]
    assert runs.tally(store.backend, second.id).succeeded == 2


def test_sends_at_once_make_one_job_per_row(store):
    send(store, [0])
    files = [range(1500), range(1500), range(1000, 2500)]
    with ThreadPoolExecutor() as pool:
        one, same, other = pool.map(lambda file: send(store, file), files)
    assert one.id == same.id != other.id
    assert store.counts.waiting == 2500


def test_sends_that_open_one_file_at_once_share_its_run(store):
    with checked(store, ["a"]) as (_, plan), ThreadPoolExecutor(4) as pool:
        plans = [replace(plan, content_digest=str(number // 4)) for number in range(120)]
        opened = pool.map(lambda plan: runs.open_run(store.backend, plan).id, plans)
        assert len(set(opened)) == 30


def test_failed_rows_are_grouped_and_retried_whichever_run_holds_them(store):
    first = send(store, [200, 404, 422, 422])
    deliver(store, first, status=lambda row: row)
    send(store, [404])
    failures = runs.summarise(store.backend, first.id).failures
    assert [(failure.count, failure.example.status) for failure in failures] == [(2, 422), (1, 404)]
    assert runs.retry_failed(store.backend, first.id) == 3
    assert store.drain() == []
    assert deliver(store, first) == [404, 422, 422]


def test_a_cancelled_file_can_be_sent_anew(store):
    run = send(store, list("ab"))
    assert runs.cancel_run(store.backend, run.id) == 2
    assert runs.get_run(store.backend, run.id).state == "cancelled"
    assert deliver(store, run) == []
    assert deliver(store, send(store, list("ab"))) == ["a", "b"]


def test_a_run_knows_that_it_waits_behind_an_interrupted_one(store):
    ahead = send(store, rows("a"), order_field="id")
    behind = send(store, rows("b"), order_field="id")
    assert runs.blocked_by(store.backend, behind.id) == [ahead.id]
    runs.attend(store.backend, ahead.id, private=True)
    assert runs.blocked_by(store.backend, behind.id) == []
    runs.cancel_run(store.backend, ahead.id)
    assert deliver(store, behind) == rows("b")


def test_a_changed_request_is_noticed_only_for_rows_that_were_delivered(store):
    run = send(store, [200, 422])
    deliver(store, run, status=lambda row: row)
    store.configure('headers = { Authorization = "${NEW}" }')
    assert not runs.has_changed(store.backend, "api", run.content_digest)
    store.configure('method = "PUT"')
    assert runs.has_changed(store.backend, "api", run.content_digest)
    with history(store, [200]) as done, history(store, [422]) as failed:
        assert done.sent_otherwise()
        assert not failed.sent_otherwise()


@pytest.mark.parametrize(
    ("settings", "payload"),
    [
        ("", {"b": "1"}),
        ('blanks = "send"', {"a": "", "b": "1"}),
        ('body = { x = "{a}" }', {"a": "", "b": "1"}),
    ],
)
def test_blank_cells_stay_in_the_results_if_not_in_the_payload(store, tmp_path, settings, payload):
    store.configure(settings)
    run = send(store, [{"a": "", "b": "1"}], columns=("a", "b"))
    assert deliver(store, run) == [payload]
    export(store.backend, run, tmp_path / "out.jsonl")
    assert '"input":{"a":"","b":"1"}' in (tmp_path / "out.jsonl").read_text()


def test_csv_results_hold_no_formula(store, tmp_path):
    run = send(store, [{"id": "=1+1", "@x": " +SUM(A1)", "n": -5, "blank": ""}])
    assert deliver(store, run, body=b"-cmd")[0]["blank"] == ""
    export(store.backend, run, tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert [row[name] for name in ("state", "input.id", "'@x", "n", "response")] == [
        *("succeeded", "'=1+1", "' +SUM(A1)", "-5", "'-cmd")
    ]


def test_results_never_damage_another_file(store, tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    (earlier := folder / "out.jsonl").write_text("earlier")
    (link := folder / "link.jsonl").symlink_to(earlier)
    with pytest.raises(InputError, match="overwrite the input"):
        check_destination(link, earlier)

    def cut_short():
        yield from runs.results(store.backend, run.id)
        raise KeyboardInterrupt

    run = send(store, ["a"])
    with pytest.raises(KeyboardInterrupt):
        write_results(earlier, run, cut_short())
    assert earlier.read_text() == "earlier"
    assert sorted(folder.iterdir()) == [link, earlier]


def test_the_estimate_counts_what_is_spent_of_a_daily_quota(store):
    store.configure('limits = ["3/day"]')
    assert runs.estimate(store.backend, "api", 3) == 0
    deliver(store, send(store, list("ab")))
    assert runs.estimate(store.backend, "api", 3) == pytest.approx(86400, rel=0.02)


def test_a_scoped_token_sees_and_touches_only_its_own_runs(store):
    run = send(store, ["a"])
    config = parse_config(tomllib.loads('targets.api.url = "http://127.0.0.1/"'))
    backend = replace(
        store.backend,
        registry=TargetRegistry(config, store.db),
        access=Access(Role.ADMIN, ("other",)),
    )
    assert runs.list_runs(backend) == []
    by_run = ("attend", "retry_failed", "cancel_run", "has_ended", "results", "tally", "summarise")
    for name, *more in [
        *zip((*by_run, "blocked_by", "row_jobs", "delete_run")),
        *(("record_rows", 0, []), ("failures_since", 0), ("waiting_reply", "api")),
    ]:
        with pytest.raises(NotFound):
            getattr(runs, name)(backend, run.id, *more)
    for name, *more in [
        *(("describe_target",), ("find_refusals", []), ("preview_rows", []), ("estimate", 1)),
        *(("has_changed", ""), ("confirm_held",), ("recognise_rows", [])),
    ]:
        with pytest.raises(Forbidden):
            getattr(runs, name)(backend, "api", *more)
    for operation in (runs.open_run, runs.find_start):
        with pytest.raises(Forbidden):
            operation(backend, run)


def test_a_run_remembers_its_options_but_no_secret(store):
    headers = ("A: Bearer ${TOKEN}", "B: hunter2")
    options = Options(file=Path("/in.csv"), to="api", headers=headers, limits=("1/s",))
    run = replace(send(store, ["a"]), command=command.remember(options))
    assert "hunter2" not in run.command + command.resume_command(run, options)
    with pytest.raises(InputError, match="--header 'B: …' again"):
        command.recall(run, None, ())
    assert command.recall(run, None, headers[1:]) == options

    hook = Options(file=Path("in"), to="https://example.com/hooks/T0K3N?key=hunter2")
    assert "T0K3N" not in command.remember(hook) + command.resume_command(run, hook)


def test_held_jobs_are_counted_by_what_happened_to_them(store):
    store.configure('if_uncertain = "hold"')
    run = send(store, rows(500, 504, 500))
    scope = Scope(store.scope.targets, run.id)
    while claims := store.claim(scope=scope):
        reports = [store.report(claim, json.loads(claim.payload)["v"]) for claim in claims]
        lost = [replace(one, result=replace(one.result, outcome_lost=True)) for one in reports]
        store.exchange(reports=lost, scope=scope)
    failures = runs.summarise(store.backend, run.id).failures
    assert [(one.count, one.example.detail) for one in failures] == [
        (2, "HTTP 500"),
        (1, "HTTP 504"),
    ]
