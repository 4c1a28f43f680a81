"""What becomes of fetched records, in a file and when that file is sent on."""

import os
import subprocess
from datetime import UTC, datetime
from email.utils import formatdate
from pathlib import Path

import pytest

from benchmarks.harness import PACELINE
from paceline.fetching.output import keep_earlier, write_records
from tests.fetch.conftest import in_turn, items, query
from tests.fetch.test_fetches import EACH

MIRROR = """
[targets.list]
url = "URL/list"
method = "GET"
pages = { each = "mirror" }

[targets.mirror]
url = "URL/mirror/{id}"
method = "PUT"
then = "index"

[targets.index]
url = "URL/index"

[schedules.list]
target = "list"
on_demand = true
"""


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_fetched_table_is_sent_on_with_the_values_that_were_fetched(project, api, name):
    record = {"phone": "+49 30 1", "@handle": "@ada", "quoted": "'=1", "input.error": "a_x000D_b"}
    api.respond = lambda call: (200, {"ok": True} if call.body else [record])
    project.run("fetch", f"{api.url}/list", "-o", name)
    project.run("send", name, "--to", f"{api.url}/contacts")
    assert api.calls[-1].json == record


def test_changes_replace_no_earlier_records_and_full_forgets_the_mark(project, api):
    api.respond = lambda call: (200, items(2, 3) if "from" in query(call) else items(0, 2))
    command = "fetch", f"{api.url}/list", "-o", "out.jsonl", "--since", "from=id"
    project.run(*command)
    said = project.run(*command).stdout
    [kept] = project.folder.glob("out-*.jsonl")
    assert "the changes since the mark 1." in said
    assert f"now in {kept.name}" in said
    assert project.read_jsonl(kept.name) == items(0, 2)
    assert project.read_jsonl("out.jsonl") == items(2, 3)

    project.run(*command, "--full")
    assert project.read_jsonl("out.jsonl") == items(0, 2)
    assert list(project.folder.glob("out-*.jsonl")) == [kept]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".xlsx"])
def test_each_earlier_file_that_has_records_is_kept_once(engine, tmp_path, suffix):
    path, written = tmp_path / f"out{suffix}", {}
    engine.api.respond = in_turn(items(0, 1), [], items(1, 2))
    for _ in range(3):
        engine.fetch("")
        write_records(engine.store.backend, lambda: [engine.state.job.seq], path)
        os.utime(path, (0, 0))
        kept = keep_earlier(path)
        assert keep_earlier(path) == kept
        if kept:
            written[kept.stem] = path.read_bytes()
    assert list(written) == ["out-19700101T000000Z", "out-19700101T000000Z_1"]
    assert {each.stem: each.read_bytes() for each in tmp_path.glob("out-*")} == written


def test_a_parents_field_never_overwrites_a_childs_own(engine):
    child = {"id": 77, "owner": "7", "region": None}
    engine.api.respond = lambda call: (200, [{"id": 7}] if call.path == "/list" else [child])
    assert "a child has its own 'id'" in engine.failure(EACH + ', copy = { id = "id" }')
    records = engine.fetch(EACH + ', copy = { owner = "id", region = "id" }')
    assert records == [{"id": 77, "owner": 7, "region": 7}]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_table_with_no_records_is_sent_on_as_that(project, api, name):
    api.respond = lambda call: (200, [])
    project.run("fetch", f"{api.url}/list", "-o", name)
    assert "Nothing to send" in project.run("send", name, "--to", api.url).stdout


def test_a_full_disk_behind_standard_output_is_named(project, api):
    api.respond = lambda call: (200, items(0, 2))
    with Path("/dev/full").open("w") as full:
        command = [PACELINE, "fetch", api.url]
        done = subprocess.run(command, cwd=project.folder, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode
    assert b"No space left" in done.stderr
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize(
    "written",
    [lambda at: at, lambda at: at * 1000, lambda at: datetime.fromtimestamp(at, UTC).isoformat()],
    ids=["seconds", "milliseconds", "text"],
)
def test_a_change_during_a_fetch_does_not_move_the_mark_past_earlier_pages(engine, written):
    began = 1_700_000_000  # The API's clock is far from ours.

    def page(at, changed, **more):
        records = [{"id": f"{at}-{each}", "at": written(began + each)} for each in changed]
        return 200, {"data": records, **more}, {"Date": formatdate(began + at, usegmt=True)}

    engine.api.respond = in_turn(page(0, [-90], next="?after=x"), page(60, [-20, 30]))
    assert len(engine.fetch('since = "from=at"')) == 3
    assert engine.state.mark == written(began - 20)


def test_a_fetch_with_children_does_not_start_from_the_mark_of_one_without(engine):
    engine.api.respond = lambda call: (200, [] if "from" in query(call) else items(1, 2))
    engine.fetch('since = "from=id"')
    assert engine.fetch(f'since = "from=id", {EACH}') == items(1, 2)


def test_a_fetch_says_how_to_go_on_without_a_refused_record(project, api):
    api.respond = lambda call: (200, items(1, 2)) if call.path == "/list" else (404, {})
    project.write("paceline.toml", MIRROR.replace("URL", api.url))
    said = project.run("fetch", "list", "-o", "out.jsonl", expect=1).stdout
    assert "--success-status" not in said
    project.run(*said.partition("without them: paceline ")[2].splitlines()[0].split())
    project.run("fetch", "list", "-o", "out.jsonl")
    assert project.read_jsonl("out.jsonl") == items(1, 2)


def test_a_schedule_run_by_hand_delivers_each_record_through_all_its_steps(project, api):
    api.respond = lambda call: (200, items(1, 2) if call.path == "/list" else {})
    project.write("paceline.toml", MIRROR.replace("URL", api.url))
    project.run("schedule", "run", "list")
    assert [call.path for call in api.calls] == ["/list", "/mirror/1", "/index"]
