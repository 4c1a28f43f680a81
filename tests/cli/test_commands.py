import json
import re
import shlex
import signal
from functools import partial

import pytest
from click.testing import CliRunner

from paceline import Client
from paceline.cli import main
from paceline.config.file import Config
from paceline.jobs.alerts import Kind, new_alert
from paceline.scheduler import by_hand
from paceline.store.jobs.dispatch import beat
from paceline.store.lanes.outlook import Measured
from paceline.store.schema.jobs import queues
from paceline.store.schema.workers import alerts
from tests.support.project import TOKEN


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(line, expect=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, color=True)
        assert result.exit_code == expect, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    return run


@pytest.fixture(params=["local", "remote"])
def _anywhere(request, service, monkeypatch):
    with service.listening() as url:
        if request.param == "remote":
            monkeypatch.setenv("PACELINE_URL", url)
            monkeypatch.setenv("PACELINE_TOKEN", TOKEN)
        yield


@pytest.mark.usefixtures("_anywhere")
def test_a_slow_pace_is_written_as_on_the_dashboard(run, service, monkeypatch):
    monkeypatch.setattr("paceline.store.lanes.status.measure", lambda *_: Measured(1 / 30))
    service.submit("mine", "a")
    assert "delivering 2/min" in run("status")


def test_looking_creates_no_state(run, tmp_path):
    assert "No jobs yet" in run("status")
    assert run("jobs --json") == run("token list --json") == []
    assert "no job" in run("show a", expect=2)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("option", ["--target", "--key", "--run"])
def test_a_filter_that_matches_nothing_does_not_say_that_there_are_no_jobs(run, option):
    assert run(f"status {option} other") == "No jobs match.\n"


@pytest.mark.usefixtures("_anywhere")
def test_a_day_on_call(run, service):
    run("pause mine")
    assert "Paused: mine" in run("status")
    run("resume mine")
    assert run("""submit mine '{"price": 1.10}' --id a --json""") == {"id": "a", "target": "mine"}
    run("submit mine --id b --delay 1h")
    assert "not valid JSON" in run("submit mine '{'", expect=2)
    assert "Nothing is running to deliver 2 jobs" in run("status")

    service.answer("mine", 422, b'{"error": "it\'s wrong"}')
    assert '{"price":1.10}' in run("show a")
    [newest] = run("jobs --limit 1 --json")
    assert [job["id"] for job in run(f"jobs --before {newest['seq']} --json")] == ["a"]
    assert [job["id"] for job in run("jobs --search PRICE --json")] == ["a"]
    assert "its delay to end" in run("show b")
    assert "there is no lane" in run("cancel --lane mien", expect=2)
    suggested = run("jobs --causes").splitlines()[-1]
    replayed = run(suggested.replace("paceline", ""))
    assert replayed.startswith("Replayed 1 job.\nNothing is running to deliver 2 jobs")

    run("limit mine 5/minute")
    assert "5 per 1 min" in run("status")
    assert "--all" in run("cancel --state waiting", expect=2)
    assert run("cancel --all --json") == {"cancelled": 2}

    token = run("token create ci --role viewer --target mine --json")["token"]
    assert "viewer" in run("token list")
    run("token revoke ci")
    assert service.get("/api/status", token).status_code == 401


@pytest.mark.parametrize("key", ["acme", ""])
def test_the_suggested_replay_covers_only_the_key_that_was_listed(run, service, key):
    for name in (key, "other"):
        service.submit("mine", f"of-{name}", key=name)
        service.answer(f"mine/{name}".rstrip("/"), 422)
    suggested = run(f"jobs --causes --key '{key}'").splitlines()[-1]
    run(suggested.replace("paceline", ""))
    assert [job["id"] for job in run("jobs --state dead --json")] == ["of-other"]


@pytest.mark.parametrize(
    ("error", "heading"),
    [("not_found", "HTTP 422: not_found"), ("No such plan", "HTTP 422: No such plan")],
)
def test_a_group_of_failures_gives_the_apis_words_once(run, service, error, heading):
    service.submit("mine", "a")
    service.answer("mine", 422, json.dumps({"error": error}).encode())
    assert run("jobs --causes").splitlines()[0] == f"1 job: {heading}"


def test_other_peoples_text_cannot_drive_the_terminal(run, service):
    text = "\x1b[2J\x9b2J\u202e\x7f\r\U000e0001é"
    service.submit("mine", "a", {"text": text})
    service.answer("mine", 422, json.dumps({"error": text}).encode())
    for line in ("show a", "jobs", "jobs --causes", "status"):
        assert run(line).replace("\n", "").isprintable()
    assert run("show a --json")["job"]["input"] == {"text": text}
    narrow = CliRunner(charset="cp1251").invoke(main, "show a --json")
    assert json.loads(narrow.stdout)["job"]["input"] == {"text": text}


def test_status_leads_with_what_matters(run, service):
    for number in range(30):
        service.submit("mine", str(number), key=f"done-{number}")
    run("cancel --all")
    service.submit("mine", "left", key="busy")
    service.db.write(lambda tx: tx.execute(queues.update().values(private=True, run="r1")))
    printed = run("status")
    assert printed.index("mine/busy") < printed.index("mine/done")
    assert "26 more lanes" in printed
    assert "paceline runs resume r1" in printed and "Nothing is running" not in printed


def test_no_time_is_promised_while_nothing_is_running(run, service):
    run("limit mine 1/minute")
    for number in range(10):
        service.submit("mine", str(number))
    service.answer("mine", 200)
    printed, page = run("status"), service.browser().get("/").text
    assert "Nothing is running" in printed and "Nothing is running" in page
    assert "done in" not in printed and "next call" not in printed + page
    assert "<dt>Time left</dt><dd>\N{EN DASH}</dd>" in page
    service.db.write(beat)
    assert re.search(r"<dt>Time left</dt><dd>\d+ min", service.browser().get("/").text)


@pytest.mark.usefixtures("_anywhere")
def test_a_held_lane_shows_the_apis_words(run, service):
    service.submit("mine", "a")
    service.answer("mine", 401, b'{"detail": "Token <b>revoked</b>."}')
    assert "(HTTP 401)\n  last reply: Token <b>revoked</b>.\n" in run("status")
    assert "(HTTP 401): Token <b>revoked</b>" in run("show a")
    page = service.browser().get("/").text
    assert "Last reply: Token &lt;b&gt;revoked&lt;/b&gt;." in page
    assert "Throttled calls" in page and "0 throttled" in page


@pytest.mark.usefixtures("_anywhere")
def test_status_tells_of_a_group_with_no_worker(run, service):
    alert = new_alert(Kind.GROUP_EMPTY, "mail", 0, group="mail", tasks="welcome")
    row = alert.kind.value, alert.subject, alert.text, alert.group, alert.target, alert.since
    service.db.write(lambda tx: tx.execute(alerts.insert().values(row)))
    assert alert.text in run("status")
    assert alert.text not in run("status --target mine")


def test_a_long_traceback_is_quoted_by_its_end(run, service):
    service.submit("mine", "a")
    frames = b'  File "tasks.py", line 8, in welcome\n' * 50
    service.answer("mine", 422, b"Traceback (most recent call last):\n%bKeyError: shop\n" % frames)
    assert "in welcome\\nKeyError: shop\n" in run("jobs --causes")
    assert "in welcome\nKeyError: shop</pre>" in service.browser().get("/dead").text


def test_jobs_that_nothing_can_deliver_are_pointed_out(run, service):
    service.submit("mine", "a")
    service.db.write(beat)
    assert "Nothing is running to deliver 1 job" in run("status")  # `up` has only just stopped.
    assert "Nothing can deliver" not in run("status")

    (service.folder / "paceline.toml").write_text("")
    assert "Nothing can deliver 1 job for mine" in run("status")
    assert run("status --json")["unknown_targets"] == {"mine": 1}
    service.services.registry.__init__(Config(), service.db)
    page = service.browser().get("/").text
    assert "1 job cannot be delivered" in page
    assert "paceline cancel --target mine" in page
    run("cancel --target mine")
    assert "Nothing can deliver" not in run("status")


def test_a_schedule_that_outlives_its_target_is_pointed_out(run, service):
    run("schedule add digest @daily --to mine")
    assert "cannot run" not in run("status")
    (service.folder / "paceline.toml").write_text('[targets.new]\nurl = "http://127.0.0.1/"\n')
    assert "The schedule digest cannot run: its target mine" in run("status")
    assert "cannot run" not in run("status --target new")
    assert "no target 'mine'" in run("schedule run digest --no-wait", expect=2)
    run("schedule remove digest")
    assert "cannot run" not in run("status")


def test_a_run_by_hand_that_is_stuck_says_so(run, service, monkeypatch):
    run("schedule add digest @daily --to mine")
    monkeypatch.setattr(by_hand, "_PATIENCE_S", 0)
    monkeypatch.setattr(by_hand, "has_dispatcher", lambda *_: True)
    told = []

    def tell(cause):
        told.append(cause)
        raise InterruptedError

    with Client(folder=service.folder) as client, pytest.raises(InterruptedError):
        fire = partial(client.schedules.run, "digest")
        by_hand.run_to_end(service.services.settings, client.backend, "digest", fire, tell)
    assert "paceline status" in told[0]


@pytest.mark.usefixtures("_anywhere")
def test_correcting_a_dead_job_from_the_command_line_and_the_library(run, service):
    service.submit("mine", "a", {"price": "dear"})
    service.answer("mine", 422)
    assert "needs one id" in run("replay a b --payload '{}'", expect=2)
    assert "not valid JSON" in run("replay a --payload '{'", expect=2)
    assert "Replayed 1 job" in run("""replay a --payload '{"price": 1.10}'""")
    shown = run("show a")
    assert '{"price":1.10}' in shown
    assert "after 1 call" in shown
    service.answer("mine", 422)
    with Client() as client:
        assert client.correct("a", {"price": 2}).target == "mine"
        assert client.show("a").job.input == {"price": 2}


@pytest.mark.usefixtures("_anywhere")
def test_replay_says_why_an_id_was_not_replayed(run, service):
    for id, status in (("done", 200), ("dead", 422)):
        service.submit("mine", id)
        service.answer("mine", status)
    said = run("replay done absent dead --cause other", expect=1)
    assert "'done' is not dead or cancelled, but succeeded; there is no job 'absent'" in said
    assert "'dead' does not match the filters" in said
    assert "Skipped 1 id" in run("replay done dead")
    run("cancel early")
    assert "since it was cancelled before it arrived" in run("replay early", expect=1)


@pytest.mark.usefixtures("_anywhere")
def test_a_key_is_paused_in_every_quota(run, service):
    def paused():
        return {lane["name"] for lane in run("status --json")["lanes"] if lane["paused"]}

    service.submit("mine", "before", key="acme")
    assert "acme is paused in 2 quotas" in run("pause --key acme")
    service.submit("theirs", "after", key="acme")
    service.submit("mine", "other", key="rival")
    assert paused() == {"mine/acme", "theirs/acme"}
    run("pause theirs")
    assert "with the whole quota: theirs/acme" in run("resume --key acme")
    assert paused() == {"theirs/acme"}
    assert "has no lane" in run("resume --key acne", expect=2)
    assert "either" in run("pause mine --key acme", expect=2)
