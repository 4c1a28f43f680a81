import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.replicas import Replicas
from paceline.base.access import dashboard_key
from paceline.store.jobs import dispatch
from tests.support.project import TOKEN
from tests.support.waiting import wait_until

MARKUP = '<img src=x onerror="document.title=1">'
PAGES = ("/", "/jobs", "/job?id=bad", "/dead", "/runs", "/schedules", "/workers")
UNUSED_FEATURES = [
    # This list replaces Playwright's, so it repeats what that turns off to stay offline.
    *("AimEnabled", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades", "LensOverlay"),
    *("MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PreconnectToSearch"),
    # It repeats these too, which change how input and navigation reach a page.
    *("AvoidCorsURLLoaderRestartOnRedirect", "AvoidUnnecessaryBeforeUnloadCheckSync"),
    *("DestroyProfileOnBrowserClose", "PaintHolding", "ThirdPartyStoragePartitioning"),
    # These start processes or renderers for each window and page, and double a test's cost.
    *("RenderDocument", "SpareRendererForSitePerProcess"),
    *("WebUIOmniboxAimPopup", "WebUIOmniboxPopup"),
]
OFFLINE = [
    f"--disable-features={','.join(UNUSED_FEATURES)}",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def service(any_service):
    return any_service


@contextmanager
def watched_page(chromium, url, **options):
    """Any script or policy error fails, and so does a request to another address."""
    with chromium.new_context(base_url=url, **options) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(url) or problems.append(sent.url))
        page.on("dialog", lambda dialog: dialog.accept())
        context.set_default_timeout(60_000)
        yield page
        assert problems == []


@pytest.fixture
def page(chromium, service):
    """Signed in by the link that `paceline up` prints."""
    with service.listening() as url, watched_page(chromium, url) as page:
        page.goto(f"/signin#{dashboard_key(TOKEN)}")
        page.wait_for_url(f"{url}/")
        yield page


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
    expect(page.locator(".verdict")).to_contain_text("3 jobs to go")
    assert button.bounding_box()["y"] == place["y"]
    page.mouse.move(0, 0)
    expect(page.locator(".lane")).to_have_count(3)
    expect(page.locator(".verdict")).to_have_css("overflow", "visible")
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


def tab_to(page, control):
    """Reaches a control with the Tab key alone."""
    for _ in range(60):
        page.keyboard.press("Tab")
        if control.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {control}")


def states(service):
    return {f"{job['target']}/{job['id']}": job["state"] for job in service.get("/api/jobs").json}


def test_selected_rows_alone_are_replayed_or_cancelled_by_keyboard(page, service):
    for target, id in (("theirs", "a"), ("mine", "a"), ("mine", "b")):
        service.submit(target, id)
        service.answer(target, 422)
    page.goto("/jobs")
    press(page, "Replay selected")
    expect(page.locator("#toast")).to_have_text("Select some jobs first.")
    tab_to(page, page.get_by_label("Select a", exact=True).first)
    page.keyboard.press("Space")
    expect(page.locator("#live")).to_have_text("Held still")
    service.submit("mine", "unseen")
    press(page, "Replay selected")
    expect(page.locator("#toast")).to_have_text("Replayed 1 job.")
    expect(page.get_by_label("Select unseen")).to_be_visible()
    expect(page.locator(":checked")).to_have_count(0)
    assert [job for job, state in states(service).items() if state == "dead"] == [
        "mine/b",
        "theirs/a",
    ]

    page.get_by_label("Select all").press("Space")
    expect(page.locator("output")).to_have_text("4 selected")
    service.answer("mine", 200)
    service.submit("mine", "later")
    press(page, "Cancel selected")
    expect(page.locator("#toast")).to_contain_text("Cancelled 3 jobs. 1 other had changed")
    assert sorted(states(service).values()) == [*["cancelled"] * 3, "succeeded", "waiting"]
    assert states(service)["mine/later"] == "waiting"


def test_correcting_a_payload_by_keyboard(page, service):
    service.submit("mine", "bad", {"note": f"</textarea>{MARKUP}", "big": 2**70 + 1})
    service.answer("mine", 422)
    page.goto("/job?id=bad")
    tab_to(page, page.get_by_text("Correct the payload"))
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    shown = (box := page.get_by_label("Payload, as JSON")).input_value()
    expect(box).to_be_focused()
    box.fill(shown[:-1])
    press(page, "Save and replay")
    expect(page.locator("#toast")).to_contain_text("not valid JSON")
    box.fill(shown.replace("note", "text"))
    press(page, "Save and replay")
    expect(page.locator(".timeline")).to_contain_text("Payload corrected")
    expect(page.locator("main")).to_be_focused()
    job = service.get("/api/job", id="bad").json["job"]
    assert job["input"] == {"text": f"</textarea>{MARKUP}", "big": 2**70 + 1}
    assert job["state"] == "waiting"


def test_mending_a_credential_behind_an_https_proxy(chromium, postgres, vault, api, tmp_path):
    vault.values["crm-key"] = "expired-secret"

    def respond(call):
        key = call.headers["Authorization"]
        return (200, {}) if key == "renewed-secret" else (401, {"error": f"bad key {key}"})

    api.respond = respond
    (tmp_path / "paceline.toml").write_text(
        f'[targets.crm]\nurl = "{api.url}"\nheaders = {{ Authorization = "${{secret:crm-key}}" }}'
    )
    with (
        Replicas(tmp_path, postgres.new_database(), count=1) as served,
        served.client() as client,
        watched_page(chromium, served.url, ignore_https_errors=True) as page,
    ):
        page.goto("/workers")
        page.get_by_label("Token").fill(served.token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("region", name="Replicas")).to_contain_text("serving")
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]

        client.submit_many("crm", [{"n": n} for n in range(3)])
        page.goto("/")
        expect(page.locator("h1")).to_have_text("crm is held")
        expect(page.locator(".reason")).to_contain_text(["credentials", "Last reply: bad key"])
        called = wait_until(lambda: [job for job in client.jobs() if job.response])[0]
        page.goto(f"/job?id={called.id}")
        expect(page.locator(".timeline")).to_contain_text("bad key [secret]")
        assert "expired-secret" not in page.content()

        # Paused, so that the lane's own probes cannot end the hold before the page's form does.
        page.goto("/")
        press(page, "Pause")
        expect(page.locator(".lane")).to_contain_text("paused")
        vault.values["crm-key"] = "renewed-secret"
        page.locator(".lane").get_by_role("button", name="Resume", exact=True).press("Enter")
        expect(page.locator("h1")).to_have_text("All caught up", timeout=120_000)
        assert sorted(call.json["n"] for call in api.accepted) == [0, 1, 2]
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()


def test_tab_reaches_every_control_and_shows_where_it_is(page, service):
    for id in ("bad", "next"):
        service.submit("mine", id)
    service.answer("mine", 422)
    service.post("/api/schedules", name="daily", settings={"every": "day", "target": "mine"})
    controls = """[...document.querySelectorAll("a, button, summary, input, [tabindex='0']")]
        .filter((node) => node.checkVisibility())"""
    note_focus = """addEventListener("keyup", () => {
        const node = document.activeElement;
        node.seen ||= getComputedStyle(node).outlineStyle !== "none";
    })"""
    for path in (*PAGES, "/schedule?name=daily"):
        page.goto(path)
        page.evaluate("document.querySelector('#live').ariaPressed = 'false'")  # Frozen.
        page.evaluate(note_focus)
        for _ in range(page.evaluate(f"{controls}.length")):
            page.keyboard.press("Tab")
        assert page.evaluate(f"{controls}.filter((n) => !n.seen).map((n) => n.outerHTML)") == []
