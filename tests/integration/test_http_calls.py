"""One call against a real server, well-behaved or not."""

import gzip
import socket
import ssl
import subprocess
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from benchmarks.harness import free_port
from paceline.calls.action import MAX_REPLY_BYTES
from paceline.calls.http import connections, pools
from tests.support.calling import call
from tests.support.waiting import wait_until


def test_the_request(api, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    result = call(f"{api.url}/users?x=1", headers={"authorization": "Bearer ${API_TOKEN}"})
    [seen] = api.calls
    assert (seen.method, seen.path, seen.json, seen.key) == (
        "POST",
        "/users?x=1",
        {"a": 1},
        "the-key",
    )
    assert seen.headers["Authorization"] == "Bearer hunter2"
    assert seen.headers["Content-Type"] == "application/json"
    assert (result.status, result.reply.outcome) == (200, "success")


def test_redirects_are_not_followed_and_cookies_not_kept(api):
    api.respond = lambda call: (302, b"", {"Location": "/other", "Set-Cookie": "a=1"})
    assert [call(api.url).reply.outcome for _ in range(2)] == ["fail", "fail"]
    assert [(seen.path, seen.headers["Cookie"]) for seen in api.calls] == [("/", None)] * 2


def test_a_huge_reply_is_cut_off_even_when_compressed(api):
    bomb = gzip.compress(b"x" * 10 * MAX_REPLY_BYTES)
    api.respond = lambda call: (200, bomb, {"Content-Encoding": "gzip"})
    result = call(api.url)
    assert (result.reply.outcome, result.truncated) == ("success", True)
    assert result.body == b"x" * MAX_REPLY_BYTES


def test_a_trickle_ends_at_the_timeout(api):
    def trickle(call):
        call.handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
        for _ in range(9999):
            call.handler.wfile.write(b"x")
            time.sleep(0.05)

    api.respond = trickle
    assert call(api.url, timeout=1).truncated


def test_only_a_call_that_left_may_have_run(api):
    api.respond = lambda call: None
    cut = call(api.url)
    api.respond = lambda call: time.sleep(2)
    hung = call(api.url, timeout=0.2)
    refused = call(f"http://127.0.0.1:{free_port()}/")
    assert [(r.reply.outcome, r.reply.cause, r.outcome_lost) for r in (cut, hung, refused)] == [
        ("retry", "the connection was cut", True),
        ("retry", "timed out", True),
        ("retry", "cannot connect", False),
    ]


@pytest.mark.parametrize("header", ["Bearer ${API_TOKEN}", "Bearer hunter2"])
def test_an_echoed_secret_is_masked(api, monkeypatch, header):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    api.respond = lambda call: (401, {"bad": call.headers["Authorization"]})
    assert call(api.url, headers={"Authorization": header}).body == b'{"bad": "Bearer [secret]"}'


def test_a_tenant_never_gets_another_credential(api, monkeypatch):
    monkeypatch.setenv("TOKEN_SHOP_A", "for-a")
    monkeypatch.setenv("TOKEN_", "fallback")
    results = [call(api.url, key, headers={"X": "${TOKEN_{key}}"}) for key in ("shop-a", "shop-b")]
    assert [seen.headers["X"] for seen in api.calls] == ["for-a"]
    assert results[1].reply.blocked == "credentials"
    assert "TOKEN_SHOP_B is not set" in results[1].reply.cause


def test_proxy_settings_are_obeyed(api, monkeypatch):
    behind_proxy = f"http://127.0.0.1:{free_port()}/users"
    monkeypatch.setenv("http_proxy", api.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert call(behind_proxy).status == 200
    assert api.calls[0].path == behind_proxy


def test_a_secret_keeps_its_place_in_a_url(api, monkeypatch):
    monkeypatch.setenv("ODD", "a+b/c=&d#e%f ?")
    api.respond = lambda call: (404, call.path.encode())
    result = call(f"{api.url}/${{ODD}}/end?k=${{ODD}}&last=1")
    sent = urlsplit(api.calls[0].path)
    assert sent.path == "/a+b/c=&d%23e%25f%20%3F/end"
    assert parse_qs(sent.query) == {"k": ["a+b/c=&d#e%f ?"], "last": ["1"]}
    assert result.body == b"/[secret]/end?k=[secret]&last=1"


def test_a_secret_cannot_add_a_header(api, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2\r\n X-Other: 1")
    reply = call(api.url, headers={"Authorization": "${API_TOKEN}"}).reply
    assert (reply.blocked, api.calls) == ("credentials", [])
    assert reply.cause == "the secret for Authorization is not ASCII text on one line"


def test_innocent_settings_are_not_masked_in_replies(api):
    api.respond = lambda call: (200, b"python created_at PROJECT")
    result = call(f"{api.url}/?keyword=python&sort_key=created_at", body={"key": "PROJECT"})
    assert result.body == b"python created_at PROJECT"


def test_a_connection_is_reused_unless_closed_or_long_idle(api, monkeypatch):
    monkeypatch.setattr(connections, "MAX_IDLE_S", 600)
    results = [call(api.url), call(api.url)]
    api.calls[-1].handler.connection.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: api.calls[-1].handler.wfile.closed)
    results.append(call(api.url))
    monkeypatch.setattr(connections, "MAX_IDLE_S", 0)
    results.append(call(api.url))
    assert [(result.status, result.outcome_lost) for result in results] == [(200, False)] * 4
    first, second, third, fourth = (seen.handler for seen in api.calls)
    assert first is second is not third is not fourth


def test_a_failed_handshake_is_not_uncertain():
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
        result = call(f"https://127.0.0.1:{server.getsockname()[1]}/")
    assert (result.reply.outcome, result.outcome_lost) == ("retry", False)


def test_a_private_certificate_authority(api, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    make += " -out ca.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    accept = api._server.socket.accept
    api._server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), None)

    def trusting(bundle, host="127.0.0.1"):
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle))
        pools.route_to.cache_clear()
        result = call(api.url.replace("http://127.0.0.1", f"https://{host}"))
        assert not result.outcome_lost
        return result.reply.cause or result.status

    assert trusting(tmp_path / "ca.pem") == 200
    assert trusting(tmp_path / "ca.pem", "localhost") == "the server's certificate is not trusted"
    assert trusting(pools.DEFAULT_CA_BUNDLE_PATH) == "the server's certificate is not trusted"
    assert trusting(tmp_path / "none.pem").startswith("cannot read the CA bundle")
    assert len(api.calls) == 1


def test_a_write_without_a_definite_answer_may_have_run(api):
    def lost(status, **settings):
        api.respond = lambda call: (status, b"")
        return call(api.url, **settings).outcome_lost

    assert [lost(status) for status in (504, 302, 503, 429)] == [True, True, False, False]
    assert not lost(504, method="PUT")


def test_a_redirect_can_be_counted_as_success(api):
    api.respond = lambda call: (302, b"", {"Location": "/thanks"})
    result = call(api.url, success_statuses=[302])
    assert (result.reply.outcome, result.outcome_lost) == ("success", False)
