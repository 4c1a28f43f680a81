"""Steps and polls through the real commands."""

from tests.steps.test_then import UPSERT, crm
from tests.support.project import Project

ROWS = [{"email": name, "name": "N"} for name in ("old", "new", "unsure")]


def slow_crm(call):
    if call.method == "POST":
        return 202, {}, {"Location": "/made"} if call.json["email"] == "new" else {}
    return (200, {"did": "POST"}) if call.path == "/made" else crm(call)


def test_send_gives_each_row_one_outcome_and_counts_the_unconfirmed(tmp_path, api):
    api.respond = slow_crm
    with Project(tmp_path) as project:
        project.configure(UPSERT.replace("URL", api.url))
        rows = project.write_jsonl("rows.jsonl", ROWS)
        shown = project.run("send", rows, "--to", "upsert", "--dry-run").stdout
        assert "are not shown: create, update." in shown
        done = project.run("send", rows, "--to", "upsert", "--results", "out.jsonl")
    old, new, unsure = project.read_jsonl("out.jsonl")
    assert (old["response"]["did"], new["response"]["did"]) == ("PATCH", "POST")
    assert ("accepted" in new, unsure["accepted"]) == (False, True)
    assert "1 job accepted with a 202" in done.stdout + done.stderr
    assert len(api.calls) == 7
