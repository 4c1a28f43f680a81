import json
import sqlite3
from contextlib import closing

from benchmarks.harness import free_port
from tests.support.project import TOKEN
from tests.support.waiting import wait_until

CONFIG = """
tasks = ["app"]
[targets.crm]
url = "{url}"
headers = {{ X-Key = "${{CRM_KEY}}", X-Shop = "${{SHOP_{{key}}}}" }}
auth = {{ hook = "hooks:token" }}
[targets.report]
command = ["{program}", "-c", "echo ${{NOT_OURS}}"]
env = {{ PASSWORD = "${{REPORT_KEY}}" }}
[targets.remote]
group = "far"
url = "{url}/${{FAR_KEY}}"
"""


def verdicts(project, *arguments, expect):
    output = project.run("check", "--json", *arguments, expect=expect).stdout
    assert "planted" not in output
    return {each["subject"]: each["verdict"] for each in json.loads(output)}


def test_it_names_every_problem_at_once_and_then_passes_without_touching_anything(project, api):
    project.write("app.py", "import paceline\n@paceline.task\ndef work(): ...")
    project.write("hooks.py", "raise ValueError('planted')")
    project.configure(CONFIG.format(url=api.url, program="./sh"))
    project.env["CRM_KEY"] = "planted-key"
    project.env["PACELINE_DATABASE_URL"] = f"postgresql://me:planted@127.0.0.1:{free_port()}/db"
    assert verdicts(project, expect=1) == {
        "configuration": "ok",
        "crm: secret CRM_KEY": "ok",
        "crm: secret SHOP_{key}": "skipped",
        "crm: hook hooks:token": "failed",
        "report: secret REPORT_KEY": "failed",
        "report: program ./sh": "failed",
        "group far": "skipped",
        "store": "failed",
    }

    project.write("hooks.py", "def token(key):\n    open('called', 'w')")
    project.configure(CONFIG.format(url=api.url, program="sh"))
    project.env |= {"REPORT_KEY": "planted", "SHOP_ACME": "planted", "PACELINE_DATABASE_URL": ""}
    found = verdicts(project, "--key", "acme", expect=0)
    assert [subject for subject, verdict in found.items() if verdict != "ok"] == ["group far"]
    assert not api.calls and not (project.folder / "called").exists()
    with closing(sqlite3.connect(project.folder / ".paceline/store.db")) as store:
        assert store.execute("SELECT name FROM sqlite_master").fetchall() == []


def test_a_broken_task_module_is_named_and_the_store_is_still_checked(project):
    project.write("app.py", "import absent")
    project.configure('tasks = ["app"]')
    first, second = project.run("check", expect=1).stdout.splitlines()
    assert first.startswith("failed") and "app.py, line 1" in first
    assert second.startswith("ok       store: SQLite")


def test_for_a_worker_it_checks_the_groups_secrets_and_the_token(project):
    port = free_port()
    project.configure('[targets.remote]\ngroup = "far"\nurl = "http://127.0.0.1/${FAR_KEY}"')
    project.env["PACELINE_TOKEN"] = TOKEN
    server = project.start("serve", "--port", port)
    wait_until(lambda: "serve.started" in server.output())
    assert verdicts(project, "--group", "far", expect=1)["service"] == "skipped"
    project.env["PACELINE_URL"] = f"http://127.0.0.1:{port}"
    found = verdicts(project, "--group", "far", expect=1)
    assert found == {"configuration": "ok", "remote: secret FAR_KEY": "failed", "service": "ok"}
    project.env |= {"FAR_KEY": "planted", "PACELINE_TOKEN": "planted-and-wrong"}
    assert verdicts(project, "--group", "far", expect=1)["service"] == "failed"
