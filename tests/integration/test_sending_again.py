"""Second sends and summaries, through the real commands."""

import json

from tests.support.project import TOKEN, Project, printed_command
from tests.support.waiting import wait_until

EVERY_KEY = """
[targets.api]
url = "${API}/users/{id}"
method = "PUT"
headers = { X-Key = "plain" }
query = { since = "2024-03-01" }
body = { name = "{name}", city = "{town?}" }
blanks = "send"
timeout = "20s"
rules = [{ status = 418, outcome = "retry", wait_s = 1 }]
success_statuses = [302]
quota = "shared"
key = "tenant"
limits = ["100/second"]
overall_limits = ["1000/minute"]
concurrency = 2
reserve = 0.1
cost = "weight"
order_by = "tenant"
attempts = 2
retry_gap = "1s"
deadline = "1h"
if_uncertain = "hold"
on_success = "hook"
on_failure = "hook"

[targets.hook]
url = "${API}/hook"
body = { id = "{id}" }
deadline = 600
"""


def test_a_corrected_file_replaces_or_joins_the_waiting_one_as_told(project, api):
    command = ("send", "in.csv", "--to", api.url)
    project.write("in.csv", "name,amount\nAnn,1\nBob,9999\nCy,3\n")
    project.run(*command, "--no-wait")
    project.write("in.csv", "name,amount\nAnn,1\nBob,99\n")
    asked = project.run(*command, expect=2).stderr
    assert all(words in asked for words in ("2 waiting rows", "--replace", "--add"))
    assert "--replace" in project.run(*command, "--dry-run").stdout
    project.run(*command, "--add", "--no-wait")
    assert json.loads(project.run("status", "--json").stdout)["counts"]["waiting"] == 4
    assert "cancelled 2 waiting rows" in project.run(*command, "--replace").stdout
    assert sorted(call.json["amount"] for call in api.calls) == ["1", "99"]
    assert json.loads(project.run("status", "--json").stdout)["counts"]["waiting"] == 0

    project.write("in.csv", "name,amount\nAnn,1\nBob,99\nDi,4\n")
    shown = project.run(*command, "--dry-run").stdout
    assert ("1 to send, 2 unchanged" in shown, "Di" in shown, "Ann" in shown) == (True, True, False)
    assert "1 sent, 2 unchanged" in project.run(*command).stdout


def test_a_failed_callback_fails_the_send_until_it_is_retried(project, api):
    project.configure(
        f'targets.api = {{ url = "{api.url}/users", on_success = "hook" }}\n'
        f'targets.hook.url = "{api.url}/hook"'
    )
    api.respond = lambda call: (400, {"error": "no sheet"}) if call.path == "/hook" else (200, {})
    said = project.run("send", project.write("in.csv", "n\n1\n2\n"), "--to", "api", expect=1).stdout
    assert all(words in said for words in ("2 succeeded", "Callbacks: 2 dead", "no sheet"))
    api.respond = lambda call: (200, {})
    assert "Callbacks: 2 succeeded" in project.run(*printed_command(said, "--retry-failed")).stdout
    assert sorted(call.path for call in api.accepted) == ["/hook"] * 2 + ["/users"] * 2


def test_the_summary_and_results_name_repeated_jobs_and_cut_replies(project, api):
    def respond(call):
        if call.json["id"] == "cut":
            call.handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"id": 7')
        elif call.json["id"] != "twice" or sum(c.body == call.body for c in api.calls) > 1:
            return 200, {}
        return None

    api.respond = respond
    file = project.write("in.csv", "id\nfine\ntwice\ncut\n")
    said = project.run("send", file, "--to", api.url, "--id", "id", "--results", "out.jsonl").stdout
    assert "may have run twice: twice\n" in said
    assert "cut off: cut\n" in said
    marks = [line.keys() & {"uncertain", "truncated"} for line in project.read_jsonl("out.jsonl")]
    assert marks == [set(), {"uncertain"}, {"truncated"}]


def test_a_held_504_is_named_and_repeated_only_on_request_with_its_key(project, api):
    api.respond = lambda call: (504 if call.json["id"] == "lost" else 200, {})
    file = project.write("in.csv", "id\nfine\nlost\n")
    command = ("send", file, "--to", api.url, "--id", "id", "--if-uncertain", "hold")
    assert "until you decide: lost\n" in project.run(*command, expect=1).stdout
    api.respond = lambda call: (200, {})
    said = project.run(*command, "--retry-failed", expect=1).stdout
    assert ("until you decide: lost\n" in said, len(api.calls)) == (True, 2)
    assert "twice: lost\n" in project.run(*printed_command(said, "--retry-uncertain")).stdout
    assert len({call.key for call in api.calls}) == 2


def test_a_redirect_that_means_success_can_be_counted_as_one(project, api):
    api.respond = lambda call: (302, {}, {"Location": "/thanks"})
    command = ("send", project.write("in.csv", "n\n1\n2\n"), "--to", api.url)
    said = project.run(*command, "--first", 1, expect=1).stdout
    assert "--success-status 302" in said
    assert "--retry-failed" not in said
    assert "1 sent, 1 unchanged" in project.run(*command, "--success-status", 302).stdout
    assert len(api.calls) == 2


def test_a_quiet_night_succeeds_and_leaves_no_old_results(project, api):
    project.write("out.csv", "yesterday")
    project.run("send", project.write("in.csv", "a,b\n"), "--to", api.url, "--results", "out.csv")
    [header] = (project.folder / "out.csv").read_text().splitlines()
    assert '"a","b"' in header
    project.run("send", project.write("in.json", "[]"), "--to", api.url)


def test_a_target_with_every_key_takes_jobs_by_every_way_in(project, api, tmp_path_factory):
    def row(number, seen="Mon"):
        return {"id": number, "name": "Ann", "tenant": "acme", "weight": 2, "seen": seen}

    project.env["API"] = api.url
    project.configure(EVERY_KEY)
    command = ("send", "in.jsonl", "--to", "api", "--results", "out.jsonl")
    project.write_jsonl("in.jsonl", [row(1)])
    assert "optional field 'town'" in project.run(*command).stderr
    project.up()
    project.run("submit", "api", json.dumps(row(2)))
    project.client().submit("api", row(3))
    project.client().submit_many("api", [row(4)])
    with Project(tmp_path_factory.mktemp("laptop")) as laptop:
        laptop.env = {"PACELINE_URL": project.url, "PACELINE_TOKEN": TOKEN}
        laptop.write_jsonl("in.jsonl", [row(1, "Tue"), row(5)])
        assert "1 to send, 1 unchanged" in laptop.run(*command, "--dry-run").stdout
        assert "1 sent, 1 unchanged" in laptop.run(*command).stdout
        assert laptop.read_jsonl("out.jsonl")[0]["input"]["seen"] == "Tue"
        laptop.run("submit", "api", json.dumps(row(6)))
    wait_until(lambda: len(api.accepted) == 12)
    paths = sorted(call.path for call in api.calls if call.method == "PUT")
    assert paths == [f"/users/{number}?since=2024-03-01" for number in range(1, 7)]
