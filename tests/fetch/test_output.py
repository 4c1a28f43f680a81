"""What becomes of fetched records, in a file and when that file is sent on."""

import pytest

from tests.fetch.conftest import items, query
from tests.fetch.test_fetches import EACH


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_fetched_table_is_sent_on_with_the_values_that_were_fetched(project, api, name):
    record = {"phone": "+49 30 1", "@handle": "@ada", "quoted": "'=1", "input.error": "it's"}
    api.respond = lambda call: (200, {"ok": True} if call.body else [record])
    project.run("fetch", f"{api.url}/list", "-o", name)
    project.run("send", name, "--to", f"{api.url}/contacts")
    assert api.calls[-1].json == record


def test_replaced_changes_can_be_written_again_and_full_forgets_the_mark(project, api):
    api.respond = lambda call: (200, [] if "from" in query(call) else items(0, 2))
    command = "fetch", f"{api.url}/list", "-o", "out.jsonl", "--since", "from=id"
    assert "no longer has" not in project.run(*command).stdout
    advice = project.run(*command).stdout.rpartition("paceline ")[2]
    assert project.read_jsonl("out.jsonl") == []
    project.run(*advice.replace("FILE", "first.jsonl").split())
    assert project.read_jsonl("first.jsonl") == items(0, 2)

    assert "no longer has" not in project.run(*command, "--full").stdout
    assert project.read_jsonl("out.jsonl") == items(0, 2)


def test_a_parents_field_never_overwrites_a_childs_own(engine):
    child = {"id": 77, "owner": "7", "region": None}
    engine.api.respond = lambda call: (200, [{"id": 7}] if call.path == "/list" else [child])
    assert "a child has its own 'id'" in engine.failure(EACH + ', copy = { id = "id" }')
    records = engine.fetch(EACH + ', copy = { owner = "id", region = "id" }')
    assert records == [{"id": 77, "owner": 7, "region": 7}]
