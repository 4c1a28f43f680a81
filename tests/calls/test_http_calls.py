"""One call against a real server, well-behaved or not."""

import gzip
import json
import socket
import ssl
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from benchmarks.harness import free_port, make_certificate
from paceline.calls.http import connections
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
    bomb = gzip.compress(b"x" * 10_000_000)
    api.respond = lambda call: (200, bomb, {"Content-Encoding": "gzip"})
    result = call(api.url, max_reply_mb=1)
    assert (result.reply.outcome, result.truncated) == ("success", True)
    assert result.body == b"x" * 1_000_000


@pytest.mark.parametrize(
    "sent",
    [
        gzip.compress,
        lambda body: gzip.compress(body[:70_000]) + gzip.compress(body[70_000:]) + b"\r\n",
    ],
    ids=["one member", "two members and a line break"],
)
@pytest.mark.parametrize(("ok", "outcome"), [(True, "success"), (False, "fail")])
def test_a_body_labelled_gzip_is_read_whole_and_judged(api, sent, ok, outcome):
    body = json.dumps({"ok": ok, "log": list(range(50_000))}).encode()
    api.respond = lambda call: (200, sent(body), {"Content-Encoding": "gzip"})
    result = call(api.url)
    assert (result.reply.outcome, result.truncated, result.body) == (outcome, False, body)


@pytest.mark.parametrize("body", [b"\x1f\x8b" + b"\xff" * 40, b'{"ok": false}'])
@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
@pytest.mark.parametrize(
    ("method", "status", "outcome", "lost"),
    [("POST", 200, "fail", True), ("GET", 200, "retry", False), ("POST", 201, "success", False)],
)
def test_a_body_that_cannot_be_decompressed_proves_nothing(
    api, body, encoding, method, status, outcome, lost
):
    api.respond = lambda call: (status, body, {"Content-Encoding": encoding})
    result = call(api.url, method=method)
    assert (result.reply.outcome, result.outcome_lost, result.truncated) == (outcome, lost, True)
    assert ("broken compression" in result.reply.cause) == (status == 200)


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
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*make_certificate(tmp_path))
    accept = api._server.socket.accept
    api._server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), None)

    def trusting(bundle, host="127.0.0.1"):
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle))
        connections._routes.get().cache_clear()
        result = call(api.url.replace("http://127.0.0.1", f"https://{host}"))
        assert not result.outcome_lost
        return result.reply.cause or result.status

    assert trusting(tmp_path / "ca.pem") == 200
    assert trusting(tmp_path / "ca.pem", "localhost").endswith("is for another host")
    assert trusting(connections.DEFAULT_CA_BUNDLE_PATH).endswith("set REQUESTS_CA_BUNDLE")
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


def cut_after(body):
    def respond(call):
        call.handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" + body)

    return respond


def test_what_arrived_of_a_cut_reply_is_judged(api):
    api.respond = cut_after(b'{"ok":false,"error":"no","de')
    failed = call(api.url)
    api.respond = cut_after(b'{"ok":true,"de')
    wrote, looked_up = call(api.url), call(api.url, method="GET")
    assert [(r.reply.outcome, r.reply.cause, r.truncated) for r in (failed, wrote, looked_up)] == [
        ("fail", "HTTP 200: no", True),
        ("success", "", True),
        ("retry", "the reply was cut off", True),
    ]


def test_a_lookups_reply_is_kept_whole_or_fails(api):
    body = json.dumps({"data": "x" * 17_000_000}).encode()
    api.respond = lambda call: (200, body)
    whole = call(api.url, method="GET")
    assert (whole.reply.outcome, whole.truncated, whole.body == body) == ("success", False, True)
    reply = call(api.url, method="GET", max_reply_mb=17).reply
    assert (reply.outcome, reply.cause) == ("fail", "the reply is over 17 MB; raise max_reply_mb")


@pytest.mark.parametrize("closing", [b"", b"Connection: close\r\n"])
def test_each_read_gets_only_the_time_left(api, monkeypatch, closing):
    """Were the timeout to start anew, a late and stalled reply would outlast the runner's wait."""
    timeouts, done, read = [], threading.Event(), socket.SocketIO.readinto

    def noting(reader, buffer):
        if (timeout := reader._sock.gettimeout()) is not None:
            timeouts.append(timeout)
        return read(reader, buffer)

    def late_then_stalled(call):
        time.sleep(0.3)
        call.handler.wfile.write(b"HTTP/1.1 200 OK\r\n%bContent-Length: 9\r\n\r\n{" % closing)
        done.wait(60)

    monkeypatch.setattr(socket.SocketIO, "readinto", noting)
    api.respond = late_then_stalled
    result = call(api.url, timeout=2)
    done.set()
    assert (result.reply.outcome, result.truncated, result.outcome_lost) == ("success", True, False)
    assert timeouts[-1] <= 1.7


def test_a_reply_is_judged_before_it_is_masked_and_stays_json(api, monkeypatch):
    monkeypatch.setenv("ACCOUNT", "48151623")
    sent = {"ok": False, "account": 48151623, "of": "no. 48151623", "score": 0.48151623}
    api.respond = lambda call: (200, sent)
    result = call(f"{api.url}/${{ACCOUNT}}")
    assert result.reply.outcome == "fail"
    assert json.loads(result.body) == sent | {"account": "[secret]", "of": "no. [secret]"}


def test_a_cut_through_a_secret_shows_none_of_it(api, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2-hunter3")
    api.respond = cut_after(b'{"token":"hunter2-hunt')
    assert call(api.url, headers={"X": "${API_TOKEN}"}).body == b'{"token":"[secret]'


def test_an_echo_of_the_payload_is_no_failure(api):
    api.respond = lambda call: (200, {"id": 7, **call.json})
    assert call(api.url, payload=b'{"success":false}').reply.outcome == "success"


SIGN_IN = b"<!DOCTYPE html><title>Log in</title><form><input type='password'></form>"
HOME = b"<!DOCTYPE html><title>Shop</title><a href='/login'>Log in</a>"


@pytest.mark.parametrize(
    ("page", "settings", "expected"),
    [
        (SIGN_IN, {}, "refused"),
        (SIGN_IN, {"form": {"a": "{a}"}}, "refused"),
        (SIGN_IN, {"method": "GET", "headers": {"Authorization": "Bearer abc"}}, "refused"),
        (SIGN_IN, {"method": "GET"}, "success"),
        (HOME, {}, "may have run"),
        (HOME, {"headers": {"accept": "text/html"}}, "success"),
        (HOME, {"form": {"a": "{a}"}}, "success"),
        (HOME, {"method": "GET", "headers": {"Authorization": "Bearer abc"}}, "success"),
        (b"OK", {}, "success"),
    ],
)
def test_a_web_page_is_a_success_only_where_one_may_be_wanted(api, page, settings, expected):
    api.respond = lambda call: (200, page, {"Content-Type": "text/html"})
    result = call(api.url, **settings)
    assert (result.reply.outcome, result.reply.blocked, result.outcome_lost) == {
        "success": ("success", None, False),
        "refused": ("fail", "credentials", False),
        "may have run": ("fail", None, True),
    }[expected]


def test_json_is_preferred(api):
    call(api.url)
    assert api.calls[0].headers["Accept"] == "application/json, */*;q=0.5"


@pytest.mark.parametrize(
    ("body", "charset", "kept"),
    [
        ('{"id":"Zoë"}'.encode("latin-1"), "ISO-8859-1", '{"id":"Zoë"}'),
        ("café".encode("latin-1"), "ISO-8859-1", "café"),
        ('{"id":"Zoë"}'.encode(), "ISO-8859-1", '{"id":"Zoë"}'),
        ('{"id":"表"}'.encode("shift_jis"), "Shift_JIS", '{"id":"表"}'),
        ('{"id":"a"}'.encode("utf-16-le"), "utf-16le", '{"id":"a"}'),
        ('{"id":"Zoë"}'.encode("utf-8-sig"), "utf8mb4", '{"id":"Zoë"}'),
        (rb'["\ud83d \ud83d\ude00 \\ud83d"]', "utf-8", '["\ufffd \\ud83d\\ude00 \\\\ud83d"]'),
    ],
)
def test_a_reply_is_kept_as_standard_utf8(api, body, charset, kept):
    api.respond = lambda call: (200, body, {"Content-Type": f"application/json; charset={charset}"})
    result = call(api.url)
    assert (result.reply.outcome, result.body.decode()) == ("success", kept)


def test_a_reply_in_utf16_is_judged_and_masked(api, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    body = '{"success":false,"message":"hunter2"}'.encode("utf-16")
    api.respond = lambda call: (200, body, {"Content-Type": "application/json; charset=utf-16"})
    result = call(api.url, headers={"authorization": "Bearer ${API_TOKEN}"})
    assert result.reply.cause == "HTTP 200: success is false"
    assert json.loads(result.body)["message"] == "[secret]"
