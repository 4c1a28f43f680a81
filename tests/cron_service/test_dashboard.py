import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from paceline.base.access import dashboard_key
from paceline.store.jobs import dispatch
from tests.support.project import TOKEN

MARKUP = '<img src=x onerror="document.title=1">'
PAGES = ("/", "/jobs", "/job?id=bad", "/dead", "/runs", "/schedules", "/workers")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(chromium, service):
    """Signed in by the link that `paceline up` prints. Any script or policy error fails."""
    with service.listening() as url, chromium.new_context(base_url=url) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(url) or problems.append(sent.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"/signin#{dashboard_key(TOKEN)}")
        page.wait_for_url(f"{url}/")
        yield page
        assert problems == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def test_watching_and_steering_a_lane(page, service):
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    expect(page.locator("h1")).to_have_text("The dispatcher is not running")
    service.submit("mine", "a")
    page.get_by_text("Limit", exact=True).press("Enter")
    page.locator(".lane").get_by_label("New limit").fill("fast")
    press(page, "Set limit")
    expect(page.get_by_role("status")).to_contain_text("expected a limit")

    page.locator(".lane").get_by_label("New limit").fill("5/minute")
    service.answer("mine", 401)
    service.db.write(dispatch.beat)
    expect(page.locator(".reason")).to_contain_text("credentials")
    expect(page.locator(".lane").get_by_label("New limit")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".figures")).to_contain_text("/min")
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume", exact=True)).to_be_focused()
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_mending_a_dead_letter_on_a_phone(page, service):
    page.set_viewport_size({"width": 375, "height": 700})
    service.submit("mine", "bad", {"name": MARKUP}, key=MARKUP)
    service.answer(f"mine/{MARKUP}", 422, MARKUP.encode())
    for path in PAGES:
        assert page.goto(path).status == 200
        assert page.locator("main img").count() == 0
        assert "header-secret" not in page.content()
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
    page.goto("/dead")
    page.get_by_role("link", name="bad", exact=True).click()
    expect(page.locator(".timeline pre")).to_have_text(MARKUP)
    page.go_back()
    press(page, "Replay")
    expect(page.get_by_text("No dead letters")).to_be_visible()
    assert service.get("/api/job", id="bad").json["job"]["state"] == "waiting"


def test_a_schedule_from_adding_to_removing(page, service):
    page.goto("/schedules")
    page.get_by_text("Add a schedule").click()
    page.get_by_label("Name").fill("report")
    page.get_by_label("When, as").fill("weekday at 4:30 am")
    page.get_by_label("Target").select_option("mine")
    page.get_by_label("Retries").fill("2")
    page.get_by_label("Least gap").fill("30 days")
    page.get_by_label("run first").fill("fetch")
    fetch = {"on_demand": True, "target": "mine", "enabled": False}
    service.post("/api/schedules", name="fetch", settings=fetch)
    press(page, "Add")
    page.get_by_role("link", name="report").click()
    press(page, "Run now")
    expect(page.get_by_role("region", name="History")).to_contain_text("running")
    page.get_by_text("Change this schedule").click()
    page.get_by_label("When, as").fill("15 7 * * *")
    press(page, "Save")
    expect(page.locator(".facts")).to_contain_text("15 7 * * *")
    kept = service.get("/api/schedule", name="report").json["settings"]
    assert (kept["retries"], kept["gap"], kept["depends_on"]) == (2, 30 * 86400, ["fetch"])
    press(page, "Pause")
    expect(page.locator(".heading")).to_contain_text("paused")
    press(page, "Remove")
    expect(page.locator(".heading")).to_contain_text("removed")
    expect(page.get_by_role("region", name="History")).to_be_visible()
    page.goto("/schedules")
    expect(page.get_by_role("link", name="fetch")).to_be_visible()
    expect(page.get_by_role("link", name="report")).to_have_count(0)


def test_running_and_cancelling_a_groups_task(page, service):
    worker = {"group": "billing", "worker": "w1", "slots": 2}
    assert service.post("/api/workers/register", **worker, tasks={"invoice": {}}).status_code == 200
    page.goto("/workers")
    page.get_by_text("Run a task now").click()
    page.get_by_label("Payload").fill('{"customer": 7}')
    press(page, "Run")
    expect(page.get_by_role("status")).to_contain_text("Submitted invoice")
    claiming = worker | {"tasks": ["invoice"], "lane": "invoice"}
    assert service.post("/api/workers/exchange", **claiming).json["claims"]
    press(page, "Cancel")
    expect(page.get_by_role("status")).to_have_text(
        "Cancelling 1 running job; its call may still succeed."
    )


def test_a_double_click_pauses_the_lane_under_the_pointer_once(page, service):
    for key in ("b", "c"):
        service.submit("mine", key, key=key)
    page.goto("/")
    button = page.locator(".lane", has_text="mine/c").get_by_role("button")
    button.hover()
    place = button.bounding_box()
    service.submit("mine", "a", key="a")
    expect(page.locator("#live")).to_have_text("Held still")
    page.mouse.dblclick(place["x"] + 10, place["y"] + 10, delay=200)
    expect(button).to_have_text("Resume")
    assert button.bounding_box()["y"] == place["y"]
    page.mouse.move(0, 0)
    expect(page.locator(".lane")).to_have_count(3)
    lanes = service.get("/api/status").json["lanes"]
    assert [lane["name"] for lane in lanes if lane["paused"]] == ["mine/c"]


def test_an_open_form_keeps_its_target_while_the_targets_change(page, service):
    page.goto("/schedules")
    page.get_by_text("Add a schedule").press("Enter")
    page.get_by_label("Target").select_option("theirs")
    worker = {"group": "billing", "worker": "w1", "slots": 1, "tasks": {"archive": {}}}
    assert service.post("/api/workers/register", **worker).status_code == 200
    service.post("/api/schedules", name="other", settings={"every": "day", "target": "mine"})
    expect(page.get_by_role("link", name="other")).to_be_visible()
    expect(page.locator("select[name=target]")).to_have_value("theirs")
