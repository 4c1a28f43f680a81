import pytest

from paceline.replies import MAX_WAIT_S, read_reply

NOW = 1_800_000_000  # Fri, 15 Jan 2027 08:00:00 GMT


@pytest.mark.parametrize(
    ("value", "wait_s"),
    [
        ("0", 0),
        (" 0.25 ", 0.25),
        ("30, 30", 30),
        ("1m30s", 90),
        (str(NOW + 40), 40),
        ("Fri, 15 Jan 2027 08:00:09 GMT", 9),
        ("Friday, 15-Jan-27 08:00:09 GMT", 9),
        ("Fri Jan 15 08:00:09 2027", 9),
        ("2027-01-15T09:00:09+01:00", 9),
        *[(junk, None) for junk in ("", "-5", "inf", "nan", "1e9", "soon", "2027-13-45T00:00Z")],
    ],
)
def test_retry_after(value, wait_s):
    reply = read_reply(429, {"Retry-After": value}, b"", NOW)
    assert (reply.wait_s, reply.retry_after_s) == (wait_s, wait_s)


@pytest.mark.parametrize(
    "body",
    [
        b'{"retry_after": 1.5, "global": true}',
        b'{"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 1500}',
        b'{"ok": false, "parameters": {"retry_after": 1.5}}',
        b'{"error": {"retry_after": "1.5"}}',
    ],
)
def test_wait_in_the_body(body):
    assert read_reply(429, {}, body, NOW).retry_after_s == 1.5


@pytest.mark.parametrize("value", ["90001", "1000000000", "9999999999", "9" * 30, "400d"])
def test_absurd_wait_is_capped_and_reported(value):
    reply = read_reply(429, {"Retry-After": value}, b"", NOW)
    assert reply.wait_s == reply.retry_after_s == MAX_WAIT_S
    assert reply.cause == "HTTP 429 (wait capped at 25 h)"


def test_absurd_reset_is_capped_in_the_quota_too():
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(NOW * 2)}
    reply = read_reply(200, headers, b"", NOW)
    assert reply.wait_s == reply.quotas[0].reset_s == MAX_WAIT_S
    assert reply.cause == "wait capped at 25 h"


def test_reset_is_measured_on_the_servers_clock_and_is_not_binding():
    headers = {
        "Date": "Fri, 15 Jan 2027 07:59:40 GMT",
        "X-RateLimit-Remaining": "0",
        "X-RateLimit-Reset": str(NOW + 10),
    }
    reply = read_reply(429, headers, b"", NOW)
    assert (reply.wait_s, reply.retry_after_s) == (30, None)


def test_refusal_with_quota_left_states_no_wait():
    headers = {"X-RateLimit-Remaining": "5", "X-RateLimit-Reset": "30"}
    assert read_reply(429, headers, b"", NOW).wait_s is None


def test_refusal_with_a_reset_and_no_count_waits_for_the_reset():
    assert read_reply(429, {"x-rate-limit-reset-tokens": "55"}, b"", NOW).wait_s == 55


@pytest.mark.parametrize(("status", "wait_s"), [(200, 5), (202, None)])
def test_retry_after_on_a_success_is_never_binding(status, wait_s):
    reply = read_reply(status, {"Retry-After": "5"}, b"", NOW)
    assert (reply.wait_s, reply.retry_after_s) == (wait_s, None)
