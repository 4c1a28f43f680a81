"""Sending a file that an earlier `send` wrote."""

import pytest

TARGETS = """
[targets.label]
url = "URL/label"

[targets.desk]
url = "URL/desk"
body = { ref = "{ref}", label = "{label}" }
"""


@pytest.fixture
def project(project, api):
    api.respond = lambda call: (422, {}) if call.json["ref"] == "b" else (200, {"label": "x"})
    project.write("paceline.toml", TARGETS.replace("URL", api.url))
    project.write("in.csv", "ref,text\na,1\nb,2\n")
    return project


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_row_that_failed_does_not_go_on_without_its_pick(project, api, name):
    picking = "--results", name, "--pick", "label=label"
    project.run("send", "in.csv", "--to", "label", *picking, expect=1)
    assert "did not succeed" in project.run("send", name, "--to", "desk", expect=2).stderr
    project.run("send", name, "--to", "desk", "--skip-invalid", expect=1)
    assert [call.json for call in api.calls[2:]] == [{"ref": "a", "label": "x"}]


@pytest.mark.parametrize(("status", "code", "calls"), [(504, 2, 2), (422, 1, 3)])
def test_a_file_to_fix_needs_its_id_if_a_row_may_have_run(project, api, status, code, calls):
    api.respond = lambda call: (status if call.json["ref"] == "b" else 200, {})
    common = "--to", "label", "--if-uncertain", "hold"
    project.run("send", "in.csv", *common, "--id", "ref", "--failed", "fix.csv", expect=1)
    done = project.run("send", "fix.csv", *common, expect=code)
    assert ("--id ref" in done.stderr, len(api.calls)) == (code == 2, calls)


def test_an_old_file_to_fix_does_not_undo_a_later_send(project, api):
    api.respond = lambda call: (422 if call.json["text"] in "12" else 200, {})
    common = "--to", "label", "--id", "ref"
    project.run("send", "in.csv", *common, "--failed", "fix.csv", expect=1)
    project.write("later.csv", "ref,text\na,newer\n")
    project.run("send", "later.csv", *common)
    fix = project.folder / "fix.csv"
    fix.write_bytes(fix.read_bytes().replace(b'"b","2"', b'"b","mended"'))
    assert "1 sent, 1 unchanged" in project.run("send", "fix.csv", *common).stdout
    project.run("send", "later.csv", *common)
    assert [call.json["text"] for call in api.calls[2:]] == ["newer", "mended"]


def test_one_tenants_file_does_not_replace_the_rows_of_another_with_the_same_ids(project, api):
    common = "--to", "label", "--id", "ref", "--key", "shop"
    for shop in ("acme", "beta"):
        project.write(f"{shop}.csv", f"ref,shop\na,{shop}\n")
    project.run("send", "acme.csv", *common, "--no-wait")
    assert "the key 'acme'" in project.run("send", "beta.csv", *common, expect=2).stderr
    project.run("send", "acme.csv", *common)
    project.run("send", "beta.csv", *common, "--replace")
    assert [call.json["shop"] for call in api.calls] == ["acme", "beta"]
