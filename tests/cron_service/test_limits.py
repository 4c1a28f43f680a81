"""Changing a lane's limits from the command line and the dashboard."""

from click.testing import CliRunner

from paceline.cli import main


def test_the_command_lists_all_the_limits_that_apply(tmp_path, monkeypatch):
    text = '[targets.t]\nurl = "http://127.0.0.1/"\nlimits = ["10/second", "30/day"]'
    (tmp_path / "paceline.toml").write_text(text)
    monkeypatch.chdir(tmp_path)

    def limit(*arguments):
        return CliRunner().invoke(main, ["limit", "t", *arguments]).output

    assert limit("5/second") == "t is limited to 5 per 1 s and 30 per 1 d.\n"
    assert limit("9/hour", "--replace-all") == "t is limited to 9 per 1 h.\n"
    assert limit("--reset") == "t is limited to 10 per 1 s and 30 per 1 d.\n"
    assert "--reset alone" in limit("--reset", "--replace-all")


def test_the_dashboard_keeps_the_other_limits_unless_told(service):
    browser = service.browser()
    browser.environ_base["HTTP_ACCEPT"] = "application/json"

    def limit(**fields):
        form = {"lane": "mine", "csrf": browser.csrf, **fields}
        reply = browser.post("/lanes/limits", data=form)
        return reply.json["message"]

    limit(limits="30/day")
    assert limit(limits="5/second") == "mine is limited to 5 per 1 s and 30 per 1 d."
    assert limit(limits="4/second", replace_all="on") == "mine is limited to 4 per 1 s."
