import pytest

from cron_service.replica import create_app
from paceline.base.errors import ConfigError
from paceline.engine.replica import ReplicaEngine
from paceline.local.replica import as_origin
from tests.support.project import TOKEN
from tests.support.store import Store

PUBLIC = "https://jobs.example.com:8443"


@pytest.fixture
def site(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    engine = ReplicaEngine(store.db, store.backend.registry)
    yield lambda url, local=True: create_app(store.backend, engine, TOKEN, url, local).test_client()
    store.db.close()


@pytest.mark.parametrize("host", ["jobs.example.com:8443", "jobs.example.com", "127.0.0.1:8080"])
def test_signing_in_works_whichever_host_the_proxy_passes(site, host):
    def sign_in(origin):
        headers = {"Host": host, "Origin": origin, "X-Forwarded-Host": "other.example.com"}
        return site(PUBLIC).post("/signin", data={"token": TOKEN}, headers=headers)

    reply = sign_in(PUBLIC)
    assert reply.status_code == 303
    assert "Secure" in reply.headers["Set-Cookie"]
    others = "https://other.example.com", "http://jobs.example.com:8443", f"http://{host}", "null"
    assert {sign_in(origin).status_code for origin in others} == {403}


def test_other_names_reach_only_the_probes(site):
    headers = {"Host": "other.example.com", "Authorization": f"Bearer {TOKEN}"}
    refused = site(PUBLIC).get("/api/status", headers=headers)
    assert (refused.status_code, PUBLIC in refused.json["error"]) == (400, True)
    assert site(PUBLIC).get("/readyz", headers=headers).status_code == 503  # It has not started.
    assert site(PUBLIC).get("/metrics", headers=headers).status_code == 200
    assert site("").get("/api/status", headers=headers).status_code == 400
    assert site("", local=False).get("/api/status", headers=headers).status_code == 200
    assert site("", local=False).get("/api/status").status_code == 401


@pytest.mark.parametrize(
    ("given", "origin"),
    [
        ("https://Jobs.Example.com:443/", "https://jobs.example.com"),
        ("http://[::1]:81", "http://[::1]:81"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
    ],
)
def test_a_public_url_is_read_as_a_browser_would(given, origin):
    assert as_origin(given) == origin


@pytest.mark.parametrize(
    "url", ["a.test", "ftp://a.test", "https://a.test/jobs", "https://u:p@a.test", "https://a:b"]
)
def test_a_public_url_is_only_an_origin(url):
    with pytest.raises(ConfigError, match="--public-url"):
        as_origin(url)
