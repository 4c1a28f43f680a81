"""From a file with bad rows to a complete import, with nothing but `paceline send`."""

import csv

import pytest

from tests.support.project import TOKEN, printed_command

LEADS = """email,phone,age
ann@x.org,+44 1,30
bob@x.org,+44 2,old
cy@x.org,+44 x,40
di@x.org,#NV,50
ann@x.org,+44 5,31
"""


def table(project, name):
    with (project.folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def leads(project, api):
    api.respond = lambda call: (
        (400, {"phone": ["Enter a number."]}) if "x" in call.json["phone"] else (201, {"id": 7})
    )
    body = '{ phone = "{phone}", age = "{age:int}" }'
    project.configure(f'[targets.crm]\nurl = "{api.url}"\nbody = {body}\n')
    return project.write("leads.csv", LEADS)


@pytest.mark.parametrize("remote", [False, True])
def test_the_corrected_file_completes_the_import(project, api, leads, remote):
    if remote:
        project.up()
        project.env |= {"PACELINE_URL": project.url, "PACELINE_TOKEN": TOKEN}
    to = ("--to", "crm", "--id", "email")
    refused = project.run("send", leads, *to, expect=2).stderr
    assert all(f"line {n}:" in refused for n in (3, 5, 6))
    assert not api.calls

    out = ("--results", "out.csv", "--pick", "new_id=id", "--failed", "fix.csv")
    done = project.run("send", leads, *to, "--skip-invalid", "--duplicates", "last", *out, expect=1)
    assert "1 succeeded, 1 dead, 2 invalid" in done.stdout
    assert [(row["state"], row["new_id"]) for row in table(project, "out.csv")] == [
        *(("duplicate", ""), ("invalid", ""), ("dead", ""), ("invalid", ""), ("succeeded", "7"))
    ]
    failed = table(project, "fix.csv")
    assert [row["email"] for row in failed] == ["bob@x.org", "cy@x.org", "di@x.org"]
    assert failed[1]["error"] == "HTTP 400: phone: Enter a number."
    project.run(*printed_command(done.stdout, "--retry-failed"), expect=1)
    assert table(project, "fix.csv") == failed

    text = (project.folder / "fix.csv").read_text()
    project.write("fix.csv", text.replace("old", "9").replace("44 x", "44 3").replace("#NV", "4"))
    project.run("send", "fix.csv", *to, "--failed", "left.csv")
    assert sorted((call.json["phone"], call.json["age"]) for call in api.calls[3:]) == [
        *(("+44 2", 9), ("+44 3", 40), ("4", 50))
    ]
    assert table(project, "left.csv") == []


def test_unreadable_rows_are_all_listed_and_never_skipped(project, api):
    file = project.write("in.csv", "a,b\n1,2\n1,2,3\n4,5\n6,7\n8,9,10\n")
    refused = project.run("send", file, "--to", api.url, "--skip-invalid", expect=2).stderr
    assert "line 3: 3 cells" in refused
    assert "1 more like it: line 6" in refused
    assert not api.calls


def test_a_resumed_run_writes_numbers_as_typed_while_it_has_its_file(project, api):
    api.respond = lambda call: (422, {"error": "No."})
    body = '{ price = "{price:number}" }'
    project.configure(f'[targets.crm]\nurl = "{api.url}"\nbody = {body}\n')
    file = project.write("in.csv", "sku;price\na;3,5\nb;1.200\n")
    done = project.run("send", file, "--to", "crm", "--failed", "fix.csv", expect=1)
    for cells in (["3,5", "1.200"], ["3.5", "1200"]):
        project.run(*printed_command(done.stdout, "--retry-failed"), expect=1)
        assert [row["price"] for row in table(project, "fix.csv")] == cells
        project.write("in.csv", "sku;price\na;unknown\n")
