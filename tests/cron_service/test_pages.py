"""What the pages say and their forms do, as far as that needs no browser."""

import html
import re

from msgspec.structs import replace

from paceline.jobs.records import Counts
from paceline.jobs.runs import Run, RunState
from paceline.operations import run_figures


def form(page, action):
    """The hidden fields of the first form that posts to `action`."""
    found = re.search(rf'<form[^>]* action="{action}".*?</form>', page.text, re.DOTALL)[0]
    fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', found)
    return {name: html.unescape(value) for name, value in fields}


def post(browser, action, **fields):
    data = {"csrf": browser.csrf, **fields}
    return browser.post(action, data=data, headers={"Accept": "application/json"}).json


def test_dismissing_a_group_spares_the_jobs_that_died_since(any_service):
    browser = any_service.browser()
    any_service.submit("mine", "shown")
    any_service.submit("mine", "later")
    any_service.answer("mine", 422, b'{"error": "Unknown plan"}')
    page = browser.get("/dead")
    assert "HTTP 422: Unknown plan" in page.text
    any_service.answer("mine", 422, b'{"error": "Unknown plan"}')
    said = post(browser, "/jobs/cancel", **form(page, "/jobs/cancel"))
    assert said == {"message": "Cancelled 1 job."}


def test_a_lanes_card_steers_that_lane_alone(service):
    service.submit("mine", "plain")
    service.submit("mine", "keyed", key="a")
    browser = service.browser()
    post(browser, "/lanes/pause", **form(browser.get("/?lane=mine"), "/lanes/pause"))
    lanes = service.get("/api/status").json["lanes"]
    assert [lane["name"] for lane in lanes if lane["paused"]] == ["mine"]
    assert browser.get("/?lane=nothing").status_code == 404


def test_try_now_reports_the_apis_next_answer(service, monkeypatch):
    service.submit("mine", "a")
    service.answer("mine", 401)
    monkeypatch.setattr("paceline.operations.lanes.sleep", lambda _: service.answer("mine", 401))
    said = post(service.browser(), "/lanes/resume", lane="mine/")
    assert "is still refused" in said["message"]


def test_search_stays_within_a_tokens_scope(service):
    for target in ("mine", "theirs"):
        service.submit(target, f"for-{target}", {"email": "ada@example.com"})
    page = service.browser(service.token("viewer", ("mine",))).get("/jobs?search=ADA@")
    assert "for-mine" in page.text
    assert "for-theirs" not in page.text


def test_a_schedule_keeps_a_target_that_is_gone_and_cannot_be_saved_with_it(service):
    worker = {"group": "billing", "worker": "w1"}
    service.post("/api/workers/register", **worker, slots=1, tasks={"invoice": {}})
    service.post("/api/schedules", name="bill", settings={"every": "day", "target": "invoice"})
    service.post("/api/workers/leave", **worker)
    assert service.post("/api/groups/remove", group="billing").status_code == 200
    browser = service.browser()
    page = browser.get("/schedule?name=bill").text
    assert '<option value="invoice" selected>' in page
    assert "cannot run" in page
    for target in ("invoice", ""):
        assert "error" in post(browser, "/schedules/change", name="bill", target=target)


def test_the_schedule_form_has_every_setting_and_times_are_in_the_zone(service):
    browser = service.browser()
    fields = {"target": "mine", "key": "acme", "priority": "-2", "grace": "10m", "enabled": "no"}
    post(browser, "/schedules/add", name="first", timing="on_demand", **fields)
    kept = service.get("/api/schedule", name="first").json["settings"]
    expected = {"on_demand": True, "key": "acme", "priority": -2, "grace": 600, "enabled": False}
    assert kept.items() >= expected.items()
    timed = {"when": "0 9 * * *", "timezone": "Asia/Tokyo", "depends_on": "first"}
    post(browser, "/schedules/add", name="second", target="mine", **timed)
    assert "09:00:00 JST" in browser.get("/schedules").text
    assert "These depend on it: second." in browser.get("/schedule?name=first").text


def test_a_run_is_finished_only_when_its_rows_are(monkeypatch):
    numbers = dict.fromkeys(("number", "created_at", "seen_at", "new", "changed", "carried"), 0)
    texts = dict.fromkeys(("id", "target", "source", "content_digest", "shape_digest"), "x")
    own = {"total": 10, "recorded": 10, "counts": Counts(succeeded=4), "state": RunState.FINISHED}
    run = Run(**numbers, **texts, **own, private=False, cancelled=False)
    monkeypatch.setattr(run_figures.runs, "tally", lambda *_: Counts(succeeded=4, waiting=6))
    assert run_figures.figures(None, run)[::2] == ("superseded", 6)
    halted = replace(run, total=100, state=RunState.INTERRUPTED)
    assert run_figures.figures(None, halted)[::2] == ("interrupted", 96)
    replaced = replace(run, counts=Counts(succeeded=4, cancelled=6))
    assert run_figures.figures(None, replaced)[::2] == ("partly sent", 0)


def test_a_zone_that_the_expression_would_override_is_refused(service):
    settings = {"cron": "CRON_TZ=Asia/Tokyo 0 9 * * *", "target": "mine"}
    service.post("/api/schedules", name="daily", settings=settings)
    reply = service.post(
        "/api/schedules/change", name="daily", settings={"timezone": "Europe/Oslo"}
    )
    assert "sets the time zone Asia/Tokyo" in reply.json["error"]


def test_a_token_for_one_task_sees_its_group_and_no_other_task(service):
    worker = {"group": "billing", "worker": "w1", "slots": 1}
    service.post("/api/workers/register", **worker, tasks={"invoice": {}, "refund": {}})
    service.submit("refund", "theirs")
    assert service.post("/api/workers/exchange", **worker, tasks=["refund"], lane="refund").json[
        "claims"
    ]
    token = service.token("viewer", ("invoice",))
    assert "w1" in service.browser(token).get("/workers").text
    shown = service.get("/api/groups", token).text
    assert "invoice" in shown
    assert "refund" not in shown
    assert "theirs" not in shown
