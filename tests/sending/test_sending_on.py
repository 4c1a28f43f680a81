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
