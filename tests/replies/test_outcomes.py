import json

import pytest

from paceline.replies import read_reply

NOW = 1_800_000_000
FLASK_LIMITER = {
    "X-RateLimit-Limit": "12",
    "X-RateLimit-Remaining": "9",
    "X-RateLimit-Reset": str(NOW + 52),
    "Retry-After": "51",
}


def read(status, body=b"", headers=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return read_reply(status, headers or {}, body, NOW)


@pytest.mark.parametrize(
    ("outcome", "statuses"),
    [
        ("success", [200, 201, 202, 204, 207]),
        ("throttled", [420, 429]),
        ("retry", [408, 423, 425, 500, 502, 503, 504, 520, 529]),
        ("fail", [101, 301, 400, 401, 402, 403, 404, 409, 413, 422, 501]),
    ],
)
def test_bare_status(outcome, statuses):
    assert {s: read(s).outcome for s in statuses} == dict.fromkeys(statuses, outcome)


@pytest.mark.parametrize(
    "body",
    [
        b"Rate limit exceeded",
        {"message": "Rate limit exceeded", "code": "rate_limited"},
        {"data": {"user": {"name": "Ada"}}, "errors": []},
        {"data": {}, "errors": None, "error": None},
        {"error": ""},
        {"errors": False, "items": []},
        {"errors": 3, "warnings": 0},
        {"user": {"success": False, "ok": False, "errors": [{"message": "typo"}]}},
        {"data": {"user": {"errors": [{"message": "typo"}], "success": False}}},
        {"id": 7, "status": "error", "message": "build broke", "errors": [{"line": 3}]},
        {"name": "Ada", "errors": ["spelling"]},
        {"name": "Ada", "status": "error"},
        {"data": {"productCreate": {"userErrors": []}}},
        {"ok": True, "errors": [{"message": "only a warning"}]},
        {"result": 1, "error": {"code": 0, "message": "fine"}},
        {"success": 0, "failure": 0},
        [{"ok": False}],
    ],
    ids=str,
)
def test_success_that_resembles_a_failure(body):
    reply = read(200, body)
    assert (reply.outcome, reply.cause) == ("success", "")


@pytest.mark.parametrize(
    ("status", "body", "outcome", "detail"),
    [
        (200, {"ok": False, "error": "channel_not_found"}, "fail", "channel_not_found"),
        (200, {"success": False, "error": "No user ada@example.com"}, "fail", "success is false"),
        (200, {"success": False, "error": "Rate limit exceeded."}, "throttled", "success is false"),
        (200, b'\xef\xbb\xbf{"ok": false}', "fail", "ok is false"),
        (200, {"ok": False, "error": "internal_error"}, "retry", "internal_error"),
        (200, {"data": None, "errors": [{"message": "No such field"}]}, "fail", "errors"),
        (200, {"errors": [{"message": 'Bad name "too many requests"'}]}, "fail", "errors"),
        (200, {"errors": [{"type": "RATE_LIMITED"}]}, "throttled", "RATE_LIMITED"),
        (200, {"errors": True, "items": []}, "fail", "errors"),
        (200, {"data": {"a": {"userErrors": [{"code": "TAKEN"}]}}}, "fail", "TAKEN"),
        (200, {"data": {"a": {"customerUserErrors": [{"message": "x"}]}}}, "fail", "userErrors"),
        (200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32601}}, "fail", "-32601"),
        (200, {"error": {"code": 429, "message": "Upstream is busy"}}, "throttled", "429"),
        (200, {"status": "OVER_QUERY_LIMIT", "results": []}, "throttled", "OVER_QUERY_LIMIT"),
        (200, {"status": "error", "message": "No such list"}, "fail", "error status"),
        (207, {"results": [], "errors": [{"code": "rate_limited"}]}, "fail", "partial failure"),
        (207, {"results": [{"status": 201}, {"status": 422}]}, "fail", "partial failure"),
        (207, b"<d:status>HTTP/1.1 423 Locked</d:status>", "fail", "partial failure"),
        (308, b"", "fail", "redirects are not followed"),
        (400, {"errors": [{"extensions": {"code": "RATELIMITED"}}]}, "throttled", "RATELIMITED"),
        (400, {"error": {"type": "OAuthException", "code": 613}}, "throttled", "613"),
        (400, {"error": {"code": 613}}, "fail", "613"),
        (400, {"message": "Rate limit exceeded."}, "throttled", None),
        (400, {"message": "Too many requests is not a valid name"}, "fail", None),
        (400, {"error": "bad_name", "message": "Too many requests"}, "fail", "bad_name"),
        (400, {"input": {"code": "rate_limited"}}, "fail", None),
        (403, {"message": "No access to the board 'rate limit exceeded'"}, "fail", None),
        (403, b"Rate limit exceeded", "throttled", None),
        (409, {"error": {"code": "idempotency_key_in_use"}}, "retry", "idempotency_key_in_use"),
        (422, {"error": "ada@example.com", "code": "key_51Hx9"}, "fail", None),
        (429, {"error": {"message": "Request too large for a model"}}, "fail", "request_too_large"),
        (500, {"error": {"status": "RESOURCE_EXHAUSTED"}}, "throttled", "RESOURCE_EXHAUSTED"),
        (503, b"<Error><Code>SlowDown</Code></Error>", "throttled", "SlowDown"),
    ],
    ids=str,
)
def test_body_decides_outcome_and_cause(status, body, outcome, detail):
    reply = read(status, body)
    assert reply.outcome == outcome
    assert reply.cause == (f"HTTP {status}: {detail}" if detail else f"HTTP {status}")


@pytest.mark.parametrize(
    ("status", "headers", "outcome"),
    [
        (200, {"grpc-status": "0"}, "success"),
        (200, {"grpc-status": "8"}, "throttled"),
        (200, {"grpc-status": "3"}, "fail"),
        (400, {"x-amzn-ErrorType": "ThrottlingException:http://example.com/"}, "throttled"),
        (403, {"Retry-After": "5"}, "throttled"),
        (409, {"Retry-After": "5"}, "retry"),
        (409, {"x-should-retry": "true"}, "retry"),
        (429, {"x-should-retry": "false"}, "throttled"),
        (503, {"X-RateLimit-Remaining": "0"}, "throttled"),
        (422, {"X-RateLimit-Remaining": "0"}, "fail"),
    ],
    ids=str,
)
def test_headers_decide_outcome(status, headers, outcome):
    assert read(status, headers=headers).outcome == outcome


@pytest.mark.parametrize(("status", "outcome"), [(403, "fail"), (409, "fail"), (500, "retry")])
def test_retry_after_that_only_repeats_the_reset_binds_nothing(status, outcome):
    reply = read(status, headers=FLASK_LIMITER)
    assert (reply.outcome, reply.wait_s, reply.retry_after_s) == (outcome, 0, None)


@pytest.mark.parametrize(
    ("status", "body", "blocked"),
    [
        (401, {"error": "rate_limited"}, "credentials"),
        (200, {"ok": False, "error": "invalid_auth"}, "credentials"),
        (200, {"ok": False, "error": "token_expired"}, "credentials"),
        (400, {"error": "token_expired"}, None),
        (400, {"error": {"details": [{"reason": "API_KEY_INVALID"}]}}, "credentials"),
        (403, b"", None),
        (402, b"", "credit"),
        (402, {"error": {"type": "card_error", "code": "expired_card"}}, None),
        (429, {"error": {"code": "insufficient_quota"}}, "credit"),
        (400, {"error": {"message": "Your credit balance is too low to go on."}}, "credit"),
    ],
    ids=str,
)
def test_only_the_accounts_own_faults_block(status, body, blocked):
    reply = read(status, body)
    assert (reply.outcome, reply.blocked) == ("fail", blocked)


def test_only_503_and_529_are_overloaded():
    assert [status for status in range(200, 600) if read(status).overloaded] == [503, 529]


@pytest.mark.parametrize(
    ("body", "tokens"),
    [
        ({"usage": {"prompt_tokens": 5, "completion_tokens": 7, "total_tokens": 12}}, 12),
        ({"usage": {"input_tokens": 5, "output_tokens": 7, "cache_read_input_tokens": 90}}, 12),
        ({"usageMetadata": {"totalTokenCount": 12}}, 12),
        ({"data": {}, "extensions": {"cost": {"actualQueryCost": 12}}}, 12),
        ({"usage": {"total_tokens": "many"}}, None),
        ({"usage": "heavy"}, None),
    ],
    ids=str,
)
def test_tokens_used(body, tokens):
    assert read(200, body).tokens_used == tokens
