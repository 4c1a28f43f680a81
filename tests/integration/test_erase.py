"""`erase` from the command line, the library and REST, and the credentials that it drops."""

import json
import sys

import pytest

import paceline
from paceline.calls.action import Call
from paceline.calls.credentials.refresh_token import TokenFile
from paceline.engine.store_source import StoreSource
from paceline.jobs.claims import ClaimRequest
from paceline.operations.keys import erase_key
from paceline.store.erasure.erase import erase
from tests.support.project import TOKEN

HOOK = """
from itertools import count
numbers = count()
def token(key):
    return f"{key}-token-{next(numbers)}"
"""


def test_the_command(project):
    project.configure('[targets.api]\nurl = "http://127.0.0.1/"')
    client = project.client()
    for key in "aab":
        client.submit("api", {}, key=key)
    assert project.run("erase", "--key", "a").stdout == "Erased a: 2 jobs, 1 lane.\n"
    assert json.loads(project.run("erase", "--key", "a", "--json").stdout)["jobs"] == 0
    assert [job.key for job in client.jobs()] == ["b"]


def test_over_rest_only_an_unlimited_admin_may(service):
    service.submit("mine", "a", key="shop")
    for token in (service.token("submitter"), service.token("admin", targets=("mine",))):
        assert service.post("/api/keys/erase", token, key="shop").status_code == 403
    with service.listening() as url, paceline.Client(url, TOKEN) as client:
        assert client.erase(key="shop") == paceline.Erased(jobs=1, lanes=1, schedules=0, tokens=0)
        with pytest.raises(paceline.InputError):
            client.erase(key=None)


def test_a_runner_drops_a_credential_that_another_process_erased(store, api, tmp_path, monkeypatch):
    module = f"erased_hook_{store.db.is_sqlite}"
    (tmp_path / f"{module}.py").write_text(HOOK)
    monkeypatch.setenv("PACELINE_FOLDER", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    store.configure(more=f'[targets.shop]\nurl = "{api.url}"\nauth = {{ hook = "{module}:token" }}')
    source = StoreSource(store.db, store.config, store.scope)
    caller = store.config.targets["shop"].action.caller()

    def token_of(key):
        store.now += 1
        store.submit("", target="shop", key=key)
        [response] = source.claim("test", [ClaimRequest(f"shop/{key}", (), 1)], 1)
        caller(Call(response.claims[0]))
        store.answer(response.claims[0], lane=f"shop/{key}")
        return api.calls[-1].headers["Authorization"].removeprefix("Bearer ")

    assert list(map(token_of, "aba")) == ["a-token-0", "b-token-1", "a-token-0"]
    store.now += 1
    erase(store.db, "a", store.config)
    assert list(map(token_of, "aba")) == ["a-token-2", "b-token-1", "a-token-2"]


def test_a_saved_refresh_token_is_deleted(store, tmp_path, monkeypatch):
    monkeypatch.setenv("PACELINE_FOLDER", str(tmp_path))
    auth = 'token_url = "http://127.0.0.1/", client_id = "me", refresh_token = "${REFRESH_{key}}"'
    store.configure(f"auth = {{ {auth} }}")
    for key in "ab":
        monkeypatch.setenv(f"REFRESH_{key.upper()}", f"first-of-{key}")
        TokenFile(f"first-of-{key}").save(f"newest-of-{key}")
    erase_key(store.backend, "a")
    erase_key(store.backend, "Has No Variable")
    saved = {file.read_text() for file in tmp_path.rglob("refresh-tokens/*")}
    assert saved - {""} == {"newest-of-b"}
