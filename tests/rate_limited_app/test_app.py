import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from rate_limited_app import main
from rate_limited_app.main import STRATEGIES, ApiSettings, create_app

FOLDER = Path(main.__file__).parent


def serve(**settings):
    return create_app(ApiSettings(**settings)).test_client()


def create_user(api, headers=None):
    return api.post("/create-user", json={"name": "Ada"}, headers=headers)


def test_report_starts_empty_and_is_not_limited():
    api = serve(limit=1)
    for _ in range(3):
        assert api.get("/users").json == {
            "users": [],
            "count": 0,
            "rejected": 0,
            "repeats": 0,
            "first_call_at": None,
            "last_accepted_at": None,
        }


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_calls_over_the_limit_are_refused_and_counted(strategy):
    api = serve(strategy=strategy, window_s=10**8)
    started = time.time()

    statuses = [create_user(api).status_code for _ in range(5)]

    report = api.get("/users").json
    assert statuses == [201, 201, 429, 429, 429]
    assert (report["users"], report["count"], report["rejected"]) == ([{"name": "Ada"}] * 2, 2, 3)
    assert started <= report["first_call_at"] <= report["last_accepted_at"] <= time.time()


def test_quota_returns_after_the_window(monkeypatch):
    api = serve(limit=1)
    create_user(api)
    refusal = create_user(api)
    assert refusal.headers["X-RateLimit-Remaining"] == "0"
    assert 0 < int(refusal.headers["Retry-After"]) <= 31

    monkeypatch.setattr(time, "time", lambda: float(refusal.headers["X-RateLimit-Reset"]))
    assert create_user(api).status_code == 201


def test_silent_limiter_gives_no_hint():
    api = serve(limit=1, headers=False)
    for reply in (create_user(api), create_user(api)):
        assert set(reply.headers.keys()) == {"Content-Type", "Content-Length"}
    assert (reply.status_code, reply.json) == (429, {"error": "rate_limited"})


def test_repeats_are_counted_and_not_hidden():
    api = serve(limit=5)
    for key in ("a", "b", "a", None, None, "b"):
        create_user(api, {"Idempotency-Key": key} if key else None)
    report = api.get("/users").json
    assert (report["count"], report["repeats"], report["rejected"]) == (5, 1, 1)


@pytest.mark.parametrize("body", [b"", b"{", b"[1]"])
def test_body_must_be_an_object(body):
    api = serve()
    assert api.post("/create-user", data=body).status_code == 400
    assert api.get("/users").json["count"] == 0


def test_each_credential_has_its_own_quota():
    api = serve(limit=1)
    statuses = [create_user(api, {"Authorization": token}).status_code for token in "aba"]
    assert statuses == [201, 201, 429]


@pytest.mark.parametrize(("on_app_engine", "status"), [(True, 201), (False, 429)])
def test_address_header_is_trusted_only_on_app_engine(monkeypatch, on_app_engine, status):
    monkeypatch.delenv("GAE_ENV", raising=False)
    if on_app_engine:
        monkeypatch.setenv("GAE_ENV", "standard")
    api = serve(limit=1)
    create_user(api, {"X-Appengine-User-IP": "192.0.2.1"})
    assert create_user(api, {"X-Appengine-User-IP": "192.0.2.2"}).status_code == status


def test_settings_from_the_environment():
    assert ApiSettings.from_env({}) == ApiSettings(2, 30, "fixed-window", 0, True)
    assert ApiSettings.from_env(
        {
            "API_LIMIT": "50",
            "API_WINDOW_S": "4.0",
            "API_STRATEGY": "moving-window",
            "API_LATENCY_S": "0.02",
            "API_HEADERS": "off",
        }
    ) == ApiSettings(50, 4, "moving-window", 0.02, False)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_LIMIT", "0"),
        ("API_LIMIT", "two"),
        ("API_WINDOW_S", "0.5"),
        ("API_STRATEGY", "leaky"),
        ("API_LATENCY_S", "nan"),
        ("API_HEADERS", "maybe"),
    ],
)
def test_bad_setting_is_quoted(name, value):
    with pytest.raises(ValueError, match=f"needs to be .*; it is '?{value}"):
        ApiSettings.from_env({name: value})


def test_main_imports_alone_as_on_app_engine(tmp_path):
    shutil.copy(FOLDER / "main.py", tmp_path)
    check = "import sys, main; assert main.app and 'paceline' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)


def test_command_serves_on_loopback():
    command = [sys.executable, "-m", "rate_limited_app", "--limit", "7"]
    with subprocess.Popen(command, cwd=FOLDER.parent, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "Serving on" in line).split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with build_opener(ProxyHandler({})).open(f"{url}/create-user", b"{}", 10) as reply:
                assert reply.headers["X-RateLimit-Limit"] == "7"
                assert json.load(reply) == {"id": 1, "user": {}}
        finally:
            server.terminate()
