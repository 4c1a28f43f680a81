"""Only a definite refusal proves that a write did nothing."""

import json

import pytest

from paceline.replies import Rule, read_reply


def read(status, body=b"", headers=None, method="POST", **more):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return read_reply(status, headers or {}, body, 0, method=method, **more)


@pytest.mark.parametrize("method", ["POST", "patch"])
def test_the_statuses_after_which_a_write_may_have_run(method):
    lost = {status for status in range(200, 600) if read(status, method=method).outcome_lost}
    assert lost >= {302, 303, 500, 502, 504, 520, 522, 524, 599}
    assert lost.isdisjoint({*range(200, 302), *range(304, 500), 501, 503, 521, 525, 529})


@pytest.mark.parametrize("method", ["GET", "HEAD", "PUT", "DELETE", ""])
def test_a_call_that_is_safe_to_repeat_loses_nothing(method):
    assert not any(read(status, method=method).outcome_lost for status in range(200, 600))


@pytest.mark.parametrize(
    ("status", "body", "headers", "outcome", "lost"),
    [
        (200, {"ok": False, "error": "internal_error"}, {}, "retry", True),
        (200, {"ok": False, "error": "service_unavailable"}, {}, "retry", False),
        (200, b"", {"grpc-status": "4"}, "retry", True),
        (500, b"", {"Stripe-Should-Retry": "false"}, "fail", True),
        (504, {"code": "RequestTimeout"}, {}, "retry", True),
        (500, {"error": {"status": "RESOURCE_EXHAUSTED"}}, {}, "throttled", True),
    ],
    ids=str,
)
def test_codes_and_headers_count_too(status, body, headers, outcome, lost):
    reply = read(status, body, headers)
    assert (reply.outcome, reply.outcome_lost) == (outcome, lost)


def test_a_rule_settles_the_doubt_unless_it_asks_for_a_retry():
    outcomes = ["success", "throttled", "retry", "fail"]
    lost = [o for o in outcomes if read(500, rules=[Rule(status=500, outcome=o)]).outcome_lost]
    assert lost == ["retry"]


@pytest.mark.parametrize(
    "location",
    [
        "",
        "https://script.googleusercontent.com/macros/echo?user_content_key=abc",
        "/articles/how-to-login",
        "/authors/7",
        "https://auth.example.com/auth/users/17",
        "/logins/12",
        "/thanks?next=/login",
        "http://[",
    ],
)
def test_a_redirect_after_a_write_says_how_to_count_it_as_success(location):
    reply = read(303, headers={"Location": location})
    assert (reply.outcome, reply.outcome_lost, reply.blocked) == ("fail", True, None)
    assert "--success-status 303" in reply.cause and "success_statuses = [303]" in reply.cause


@pytest.mark.parametrize("method", ["POST", "GET"])
@pytest.mark.parametrize(
    "location",
    [
        "/login",
        "login.php?expired=1",
        "/accounts/login/?next=/api/rows/7",
        "https://example.com/users/sign_in",
        "/Account/LogOn?ReturnUrl=%2f",
        "/app/login;jsessionid=A1",
        "/wp-login.php",
        "/session/new",
        "/#/login",
        "https://accounts.google.com/ServiceLogin?continue=x",
        "https://login.microsoftonline.com/common/oauth2/v2.0/authorize",
        "https://team.cloudflareaccess.com/cdn-cgi/access/login/api.example.com?kid=1",
        "https://id.example.com/x?client_id=a&redirect_uri=b",
        "https://id.example.com/x?SAMLRequest=abc",
    ],
)
def test_a_redirect_to_sign_in_reads_like_a_401(location, method):
    rules = [Rule(status=302, outcome="success")]
    reply = read(302, headers={"location": location}, method=method, rules=rules)
    assert (reply.outcome, reply.outcome_lost, reply.blocked) == ("fail", False, "credentials")
    assert reply.cause == "HTTP 302: redirected to a sign-in page"


def test_a_rule_about_the_location_can_accept_a_redirect_to_sign_in():
    rules = [Rule(header="Location", equals="/login?registered=1", outcome="success")]
    assert read(302, headers={"Location": "/login?registered=1"}, rules=rules).outcome == "success"


def test_only_a_lookup_finds_nothing():
    methods = ["GET", "HEAD", "POST", "PUT", "DELETE"]
    found = [(m, s) for m in methods for s in range(200, 600) if read(s, method=m).not_found]
    assert found == [("GET", 404), ("GET", 410), ("HEAD", 404), ("HEAD", 410)]


@pytest.mark.parametrize(
    "body",
    [
        b"<br />\n<b>Fatal error</b>:  Uncaught Error in <b>a.php</b> on line <b>3</b><br />\n",
        b"\nParse error: syntax error in /srv/a.php on line 3\n",
    ],
)
def test_a_script_that_crashed_under_a_200_may_have_run(body):
    reply = read(200, body)
    assert (reply.outcome, reply.outcome_lost) == ("retry", True)
    assert read(200, body, method="GET").outcome == "success"
    assert read(201, {"id": 1, "log": body.decode()}).outcome == "success"


@pytest.mark.parametrize(
    "notice",
    [
        b'<br />\n<b>Warning</b>:  Undefined key "a" in <b>a.php</b> on line <b>3</b><br />\n',
        b"\nDeprecated: f() is old in /srv/a.php on line 3\n" * 2,
    ],
)
def test_a_notice_before_the_json_hides_nothing(notice):
    assert read(200, notice + b'{"success":false}').outcome == "fail"
    assert read(200, notice + b'{"success":true}').outcome == "success"


def test_a_page_that_says_saved_is_held_although_it_has_a_sign_in_box():
    page = b"<!doctype html><h1>Saved</h1><aside><form><input type=password></form></aside>"
    reply = read(200, page, expects_json=True)
    assert (reply.outcome, reply.outcome_lost, reply.blocked) == ("fail", True, None)
