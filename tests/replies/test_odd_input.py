"""Whatever an API sends, reading it neither raises nor gives the pacer a number it cannot use."""

import json
import math
import random
import tracemalloc
from pathlib import Path

import msgspec
import pytest

from paceline.replies import MAX_WAIT_S, Reply, Rule, read_reply

NOW = 1_800_000_000
CASES = json.loads(Path(__file__).with_name("replies.json").read_text())
HEADERS = [header for case in CASES for header in case["headers"].items()]
BODIES = [json.loads(case["body"]) for case in CASES if case["body"].startswith(("{", "["))] + [
    {"data": {"a": {"userErrors": [{"code": "TAKEN"}]}}, "usage": {"input_tokens": 1}},
    [{"success": False, "errors": [{"statusCode": "X"}], "body": {"error": {"code": 1}}}],
    {"status": "error", "code": 1, "results": [{"status": 400}], "retry_after_ms": 1},
]
ODD_TEXT = [
    *("", "-1", "0", "nan", "inf", "9" * 17, "9" * 400, "\x00", "\udc80", "²", "0/0", "a;r=@99999"),
    *("0001-01-01T00:00+23:59", "Fri, 15 Jan 99999999999 08:00:00 +9999999999", '%"%ff"', ":=:"),
]
ODD_JSON = [None, True, False, 0, -1, 1e308, 1e-320, 10**400, "", "x", [], {}, [[]], [None], [{}]]
RULES = (
    Rule(field="error.details.0", equals=1, outcome="retry"),
    Rule(status=418, header="Retry-After", text="é", outcome="throttled"),
    Rule(header="Age", means="reset", format="epoch-milliseconds"),
)


def mangle_text(rng, text):
    cut = rng.randrange(len(text) + 1)
    odd = rng.choice(ODD_TEXT)
    return rng.choice([text, text, odd, text[:cut] + odd + text[cut:], rng.choice(HEADERS)[1]])


def mangle_json(rng, value):
    if rng.random() < 0.12:
        return rng.choice(ODD_JSON)
    if isinstance(value, dict):
        return {key: mangle_json(rng, item) for key, item in value.items()}
    return [mangle_json(rng, item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(4))
def test_mangled_replies(seed):
    rng = random.Random(seed)
    for _ in range(1500):
        headers = rng.choice(CASES)["headers"] | dict(rng.sample(HEADERS, rng.randrange(4)))
        headers = {name: mangle_text(rng, value) for name, value in headers.items()}
        body = json.dumps(mangle_json(rng, rng.choice(BODIES))).encode()
        body = rng.choice([body, body, body, body[: len(body) // 2], rng.randbytes(20)])
        status = rng.choice([200, 200, 207, 400, 403, 429, 503, rng.randrange(1000)])

        sent = json.dumps(mangle_json(rng, rng.choice(BODIES))).encode()
        request = {"method": rng.choice(["GET", "POST"]), "request_body": rng.choice([sent, body])}

        reply = read_reply(status, headers, body, NOW, rules=rng.choice([(), RULES]), **request)

        waits = [reply.wait_s, reply.retry_after_s, *(quota.reset_s for quota in reply.quotas)]
        assert all(wait is None or 0 <= wait <= MAX_WAIT_S for wait in waits)
        sizes = [size for quota in reply.quotas for size in (quota.limit, quota.window_s)]
        assert all(size is None or 0 < size < math.inf for size in sizes)
        assert len({quota.name for quota in reply.quotas}) == len(reply.quotas)
        assert reply.outcome == "success" or 0 < len(reply.cause) < 100
        assert msgspec.json.decode(msgspec.json.encode(reply), type=Reply) == reply


@pytest.mark.parametrize("opening", [b"[", b'{"error":'])
@pytest.mark.parametrize("depth", [5_000, 200_000])
def test_deep_nesting_leaves_the_status_to_decide(opening, depth):
    assert read_reply(429, {}, opening * depth, NOW).outcome == "throttled"


def test_large_body_is_judged_without_being_built():
    rows = [{"id": number, "name": "x" * 20} for number in range(30_000)]
    result = {"rows": rows, "userErrors": [{"code": "TAKEN"}] * 1000}
    body = json.dumps({"data": {"save": result}, "usage": {"total_tokens": 12}}).encode()

    tracemalloc.start()
    reply = read_reply(200, {}, body, NOW)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (reply.cause, reply.tokens_used) == ("HTTP 200: TAKEN", 12)
    assert peak_bytes < len(body) / 2
