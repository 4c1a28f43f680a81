"""Secret Manager, OAuth2, hooks and Basic auth, against stand-ins on loopback."""

import base64
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import pytest

from benchmarks.api import Api
from benchmarks.harness import free_port
from paceline.calls.credentials import refresh_token, renewal, turns
from paceline.calls.credentials.auth import Auth
from paceline.calls.credentials.oauth import OAuthGrant
from paceline.calls.credentials.renewal import CredentialError
from paceline.config.settings import Settings
from paceline.jobs.claims import UNSTARTED
from paceline.store.database import Database
from paceline.store.turns import StoreTurns
from tests.support.calling import call
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    monkeypatch.setattr(renewal, "REST_S", 0)


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("PACELINE_FOLDER", str(tmp_path))


class Provider(Api):
    """A token endpoint, and in `guard` the API that honours its tokens."""

    def __enter__(self):
        super().__enter__()
        self.respond, self.expiries, self.lifetime_s = self.issue, {}, 3600
        url = f"{self.url}/{uuid.uuid4().hex}"
        self.auth = {"token_url": url, "client_id": "me", "client_secret": "client-secret"}
        return self

    def issue(self, call):
        number = len(self.calls)
        self.expiries[f"Bearer access-{number}"] = call.at + self.lifetime_s
        token = {"access_token": f"access-{number}", "refresh_token": f"refresh-{number}"}
        return 200, token | {"token_type": "bearer", "expires_in": self.lifetime_s}

    def issue_once(self, call):
        """Honours each refresh token once."""
        *earlier, this = (form["refresh_token"] for form in self.forms)
        return (400, {"error": "invalid_grant"}) if this in earlier else self.issue(call)

    def guard(self, call):
        token = call.headers["Authorization"]
        return (200, {}) if call.at < self.expiries.get(token, 0) else (401, {"bad": token})

    @property
    def forms(self):
        return [dict(parse_qsl(seen.body.decode())) for seen in self.calls]


@pytest.fixture
def provider(api):
    with Provider() as server:
        api.respond = server.guard
        yield server


def basic(pair):
    return f"Basic {base64.b64encode(pair).decode()}"


def test_a_secret_is_cached_reread_on_a_401_and_outlives_an_outage(api, vault):
    def status():
        return call(api.url, headers={"X": "${secret:api-token}"}).status

    def rotate(value):
        vault.values["api-token"] = value + "\n"
        api.respond = lambda call: (200 if call.headers["X"] == value else 401, {})

    rotate("first-value")
    assert [status(), status(), len(vault.calls)] == [200, 200, 1]
    rotate("second-value")
    assert [status(), status()] == [401, 200]
    vault.respond = lambda call: (503, {})
    api.respond = lambda call: (401, {})
    status()
    rotate("second-value")
    assert [status(), len(vault.calls)] == [200, 3]


def test_on_gcp_it_stands_in_for_the_environment(api, vault, monkeypatch):
    vault.values |= {"paceline-TOKEN_SHOP_A": "for-a", "paceline-TOKEN_": "x", "id-shop-a": "7"}
    headers = {"X": "${TOKEN_{key}} ${secret:id-{key}}"}
    assert "is not set" in call(api.url, "shop-a", headers=headers).reply.cause
    monkeypatch.setenv("K_SERVICE", "paceline")
    call(api.url, "shop-a", headers=headers)
    other = call(api.url, "shop-b", headers=headers).reply
    assert [seen.headers["X"] for seen in api.calls] == ["for-a 7"]
    assert other.blocked == "credentials"
    assert other.cause == "Secret Manager has no secret paceline-TOKEN_SHOP_B"


def test_settings_may_be_secrets(vault, tmp_path):
    vault.values |= {"db": "postgresql://db", "admin": "the-token"}
    env = {"PACELINE_DATABASE_URL": "${secret:db}", "PACELINE_TOKEN": "${secret:admin}"}
    settings = Settings.from_env(env, tmp_path)
    assert (settings.store_url(), settings.token) == ("postgresql://db", "the-token")


def test_basic_auth(api, monkeypatch):
    monkeypatch.setenv("PASSWORD", "pässword")
    api.respond = lambda call: (401, call.headers["Authorization"].encode())
    result = call(api.url, "ann", auth={"user": "{key}", "password": "${PASSWORD}"})
    assert api.calls[0].headers["Authorization"] == basic("ann:pässword".encode())
    assert result.body == b"Basic [secret]"


def test_client_credentials_are_shared_and_renewed_once_on_a_401(api, provider):
    auth = provider.auth | {"scope": "read write", "params": {"audience": "api"}}
    assert [call(api.url, key, auth=auth).status for key in ("a", "b")] == [200, 200]
    assert provider.forms == [
        {"grant_type": "client_credentials", "scope": "read write", "audience": "api"}
    ]
    assert provider.calls[0].headers["Authorization"] == basic(b"me:client-secret")

    api.respond = lambda call: (401, call.headers["Authorization"].encode())
    first, second = call(api.url, auth=auth), call(api.url, auth=auth)
    assert [result.blameless for result in (first, second)] == [True, False]
    assert (second.reply.blocked, second.body) == ("credentials", b"Bearer [secret]")
    assert len(api.calls) == 4, "each call needs a permit of its own"


def test_refresh_tokens_are_per_key_and_may_rotate(api, provider, monkeypatch):
    def after_revoking(key):
        provider.expiries.clear()
        return [call(api.url, key, auth=auth).status for _ in range(2)]

    monkeypatch.setenv("REFRESH_A", "configured-a")
    auth = provider.auth | {"refresh_token": "${REFRESH_{key}}", "client_auth": "post"}
    assert call(api.url, "a", auth=auth).status == 200
    assert "REFRESH_B is not set" in call(api.url, "b", auth=auth).reply.cause
    assert after_revoking("a") == [401, 200]
    monkeypatch.setenv("REFRESH_A", "replaced-a")
    assert after_revoking("a") == [401, 200]
    sent = [form["refresh_token"] for form in provider.forms]
    assert sent == ["configured-a", "refresh-1", "replaced-a"]
    assert provider.forms[0]["client_secret"] == "client-secret"


def instance(provider, template):
    """What one process knows of the tokens of the key "a"."""
    provider.respond = provider.issue_once
    return OAuthGrant(Auth(**provider.auth, refresh_token=template), "a")


def test_instances_share_a_single_use_refresh_token_through_secret_manager(
    provider, vault, monkeypatch
):
    monkeypatch.setenv("K_SERVICE", "paceline")
    vault.values["paceline-REFRESH_A"] = "refresh-0"
    one, other, cold = (instance(provider, "${REFRESH_{key}}") for _ in range(3))
    for grant in (one, other, one, one, cold):
        grant.fetch()
    assert [form["refresh_token"] for form in provider.forms] == [f"refresh-{n}" for n in range(5)]
    assert vault.values == {"paceline-REFRESH_A": "refresh-5"}
    assert vault.versions["paceline-REFRESH_A"] == [None] * 4 + ["refresh-4", "refresh-5"]


@pytest.fixture
def shared_turns(store, monkeypatch):
    monkeypatch.setattr(turns, "_shared", shared := StoreTurns(store.db))
    return shared


def test_instances_take_turns_to_spend_a_shared_refresh_token(provider, vault, shared_turns):
    vault.values["refresh"] = "refresh-0"
    grants = [instance(provider, "${secret:refresh}") for _ in range(6)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(OAuthGrant.fetch, grants))
    assert [form["refresh_token"] for form in provider.forms] == [f"refresh-{n}" for n in range(6)]


def test_a_dead_instances_turn_ends(provider, vault, store, shared_turns, monkeypatch):
    monkeypatch.setattr(turns, "_WAIT_S", 0)
    vault.values["refresh"] = "refresh-0"
    grant = instance(provider, "${secret:refresh}")
    lapsed = shared_turns.take("refresh", turns.TURN_S)
    with pytest.raises(CredentialError, match="another instance is still renewing"):
        grant.fetch()
    store.now += turns.TURN_S
    with turns.turn("refresh"):
        shared_turns.give_back("refresh", lapsed)
        assert shared_turns.take("refresh", 1) is None
    grant.fetch()
    assert len(provider.forms) == 1


def test_without_the_store_no_shared_token_is_spent(provider, vault, monkeypatch, tmp_path):
    monkeypatch.setattr(turns, "_shared", StoreTurns(Database(f"sqlite:///{tmp_path}/no/db")))
    vault.values["refresh"] = "refresh-0"
    with pytest.raises(CredentialError, match="has to wait: the store is unavailable"):
        instance(provider, "${secret:refresh}").fetch()
    assert not provider.calls


@pytest.mark.parametrize(("secret", "lag"), [("paceline-REFRESH", 1), ("refresh", 3)])
def test_a_stale_latest_version_is_never_spent(provider, vault, secret, lag):
    vault.values[secret], vault.lag = "refresh-0", lag
    for _ in range(5):
        instance(provider, f"${{secret:{secret}}}").fetch()
    assert [form["refresh_token"] for form in provider.forms] == [f"refresh-{n}" for n in range(5)]


@pytest.mark.parametrize(("wanted", "requests"), [(b"me:a+b/c=", 2), (b"me:a%2Bb%2Fc%3D", 3)])
def test_a_client_secret_is_spelled_as_the_server_reads_it(provider, wanted, requests):
    def respond(call):
        known = call.headers["Authorization"] == basic(wanted)
        return provider.issue(call) if known else (401, {"error": "invalid_client"})

    provider.respond = respond
    grant = OAuthGrant(Auth(**provider.auth | {"client_secret": "a+b/c="}), "")
    grant.fetch()
    grant.fetch()
    assert len(provider.calls) == requests


def test_a_users_own_secret_keeps_its_versions_and_a_cached_token_is_never_spent(provider, vault):
    vault.values["refresh"] = "refresh-0"
    grant = instance(provider, "${secret:refresh}")
    grant.fetch()
    assert not [seen for seen in vault.calls if seen.path.endswith(":destroy")]
    vault.respond = lambda call: (503, {})
    with pytest.raises(CredentialError, match="answers 503"):
        grant.fetch()
    assert len(provider.forms) == 1


@pytest.mark.parametrize(
    ("status", "tries", "said"), [(403, 1, "needs the role"), (503, 3, "answers 503")]
)
def test_a_refresh_token_that_cannot_be_saved_is_kept_until_it_can(
    provider, vault, monkeypatch, caplog, status, tries, said
):
    monkeypatch.setattr(refresh_token, "_SAVE_PAUSES_S", (0, 0))
    vault.values["refresh"], working = "refresh-0", vault.respond
    vault.respond = lambda call: working(call) if call.method == "GET" else (status, {})
    one, other = (instance(provider, "${secret:refresh}") for _ in range(2))
    one.fetch()
    assert [seen.method for seen in vault.calls].count("POST") == tries
    assert said in caplog.text and "refresh-1" not in caplog.text
    with pytest.raises(CredentialError, match="add a new refresh token to the secret refresh"):
        other.fetch()
    vault.respond = working
    one.fetch()
    other.fetch()


def test_a_single_use_refresh_token_outlasts_its_process_in_a_private_file(
    provider, monkeypatch, tmp_path
):
    monkeypatch.setenv("REFRESH", "refresh-0")
    one = instance(provider, "${REFRESH}")
    one.fetch()
    provider.auth["scope"] = "edited"
    instance(provider, "refresh-0").fetch()
    one.fetch()
    assert [form["refresh_token"] for form in provider.forms] == [f"refresh-{n}" for n in range(3)]
    files = list((tmp_path / ".paceline/refresh-tokens").iterdir())
    assert {file.read_text() for file in files} == {"", "refresh-3"}
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    assert (tmp_path / ".paceline/.gitignore").read_text() == "*\n"


def test_instances_in_one_folder_take_turns_to_spend_a_refresh_token(provider):
    grants = [instance(provider, "refresh-0") for _ in range(6)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(OAuthGrant.fetch, grants))
    assert [form["refresh_token"] for form in provider.forms] == [f"refresh-{n}" for n in range(6)]


def test_where_no_file_can_be_written_the_process_keeps_the_token(provider, tmp_path, caplog):
    (tmp_path / ".paceline").write_text("not a folder")
    grant = instance(provider, "refresh-0")
    grant.fetch()
    grant.fetch()
    assert "cannot create" in caplog.text and "refresh-1" not in caplog.text
    with pytest.raises(CredentialError, match="invalid_grant: set a new refresh token"):
        instance(provider, "refresh-0").fetch()


def test_a_single_use_refresh_token_serves_one_send_after_another(project, api, provider):
    provider.respond = provider.issue_once
    project.configure(f"""
        [targets.api]
        url = "{api.url}"
        auth = {{ token_url = "{provider.url}", client_id = "me", refresh_token = "refresh-0" }}
    """)
    for n in range(2):
        project.run("send", project.write_jsonl(f"{n}.jsonl", [{"n": n}]), "--to", "api")
    assert [seen.json["n"] for seen in api.accepted] == [0, 1]
    assert [form["refresh_token"] for form in provider.forms] == ["refresh-0", "refresh-1"]


@pytest.mark.parametrize("lifetime_s", [3600, 0.01])
def test_a_call_that_waited_for_a_token_gives_up_its_permit_unless_every_call_would(
    api, provider, lifetime_s
):
    provider.lifetime_s = lifetime_s
    provider.respond = lambda call: time.sleep(0.2) or provider.issue(call)
    result = call(api.url, auth=provider.auth, may_wait_s=0.1)
    assert (result == UNSTARTED, len(api.calls)) == ((True, 0) if lifetime_s > 1 else (False, 1))


def test_a_token_that_outlasts_the_timeout_leaves_the_job_unstarted(api, provider):
    may_answer = threading.Event()
    provider.respond = lambda call: may_answer.wait(30) and provider.issue(call)
    try:
        assert call(api.url, auth=provider.auth, timeout=0.2) == UNSTARTED
        assert not api.calls
    finally:
        may_answer.set()
    assert call(api.url, auth=provider.auth).status == 200
    assert len(provider.calls) == 1


def test_a_slow_token_lets_no_burst_through(project, api, provider):
    provider.respond = lambda call: time.sleep(2.5) or provider.issue(call)
    project.env["CLIENT"] = "client-secret"
    project.configure(oauth_target(api, provider.url))
    file = project.write_jsonl("in.jsonl", [{"n": n} for n in range(25)])
    project.run("send", file, "--to", "api", "--results", "out.jsonl")
    rows = project.read_jsonl("out.jsonl")
    assert {(row["attempts"], row.get("uncertain", False)) for row in rows} == {(1, False)}
    # At 10 a second, the last five belong to a third window. Stale permits would put all in one.
    assert len(api.calls) == 25 and api.calls[-1].at - provider.calls[0].at > 2.5 + 1.5


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((400, {"error": "invalid_scope", "error_description": "x"}), "400 invalid_scope"),
        ((400, {"error": "invalid_client"}), 'or try client_auth = "post"'),
        ((401, {"error": "bad client-secret"}), "401 with no token"),
        ((200, b"<html>"), "200 with no token"),
        ((307, b"", {"Location": "/elsewhere"}), "307 with no token"),
        (None, "cannot be reached"),
    ],
)
def test_a_failing_token_endpoint_blocks_the_lane(api, provider, answer, cause):
    provider.respond = lambda call: answer
    result = call(api.url, auth=provider.auth)
    assert (result.reply.blocked, result.outcome_lost, api.calls) == ("credentials", False, [])
    assert result.reply.cause.endswith(cause)
    assert len(provider.calls) == 1


def test_a_rotated_client_secret_is_read_again(api, provider, vault):
    vault.values["client"] = "old-secret"
    auth = provider.auth | {"client_secret": "${secret:client}"}
    provider.respond = lambda call: (401, {"error": "invalid_client"})
    assert call(api.url, auth=auth).reply.blocked
    vault.values["client"], provider.respond = "new-secret", provider.issue
    assert call(api.url, auth=auth).status == 200
    assert provider.calls[-1].headers["Authorization"] == basic(b"me:new-secret")


HOOK = """
def token(key):
    return {"a": "token-a", "b": ({"x-key": "key-b"}, 60), "c": None}[key]
"""


def test_a_hook(api, tmp_path, monkeypatch):
    (tmp_path / "tenant_hook.py").write_text(HOOK)
    monkeypatch.setenv("PACELINE_FOLDER", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    causes = [call(api.url, key, auth={"hook": "tenant_hook:token"}).reply.cause for key in "abcd"]
    assert [(seen.headers["Authorization"], seen.headers["X-Key"]) for seen in api.calls] == [
        ("Bearer token-a", None),
        (None, "key-b"),
    ]
    assert causes[2].endswith("returned neither a token nor a dict of headers")
    assert causes[3] == "the hook tenant_hook:token raised KeyError"
    assert "no module absent" in call(api.url, auth={"hook": "absent:token"}).reply.cause


def oauth_target(api, token_url):
    return f"""
        [targets.api]
        url = "{api.url}"
        limits = ["10/second"]
        attempts = 1
        auth = {{ token_url = "{token_url}", client_id = "me", client_secret = "${{CLIENT}}" }}
    """


def test_a_run_outlasts_three_tokens_and_a_revocation(project, api, provider):
    def revoke_once(call):
        if len(api.calls) == 15:
            provider.expiries.clear()
        return provider.guard(call)

    provider.lifetime_s, api.respond = 2, revoke_once
    project.env["CLIENT"] = "client-secret"
    project.configure(oauth_target(api, provider.url))
    file = project.write_jsonl("in.jsonl", [{"n": n} for n in range(80)])
    done = project.run("send", file, "--to", "api", "--results", "out.jsonl")
    assert 401 in {seen.status for seen in api.calls}
    assert "credentials are missing or rejected" not in done.stdout + done.stderr
    assert sorted(seen.json["n"] for seen in api.accepted) == list(range(80))
    assert len({seen.headers["Authorization"] for seen in api.accepted}) > 3
    assert {row["attempts"] for row in project.read_jsonl("out.jsonl")} == {1}


def test_a_new_token_that_is_rejected_too_holds_the_lane(project, api, provider):
    api.respond = lambda call: (401, {})
    project.env["CLIENT"] = "client-secret"
    project.configure(oauth_target(api, provider.url))
    send = project.start("send", project.write_jsonl("in.jsonl", [{"n": 1}]), "--to", "api")
    wait_until(lambda: "credentials are missing or rejected" in send.output())
    tokens = [seen.headers["Authorization"] for seen in api.calls]
    assert tokens[:2] == ["Bearer access-1", "Bearer access-2"]
    api.respond = provider.guard
    assert send.wait(60) == 0


def test_send_says_why_the_token_endpoint_holds_it(project, api):
    project.env["CLIENT"] = "client-secret"
    project.configure(oauth_target(api, f"http://127.0.0.1:{free_port()}/token"))
    send = project.start("send", project.write_jsonl("in.jsonl", [{"n": 1}]), "--to", "api")
    wait_until(lambda: "the token endpoint cannot be reached" in send.output())
    assert (send.poll(), api.calls) == (None, [])
