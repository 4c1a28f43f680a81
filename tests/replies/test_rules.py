import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from paceline.replies import Quota, Rule, read_reply

NOW = 1_800_000_000
BODY = b'{"result": {"codes": [1006], "done": false}, "note": "Try LATER"}'


def read(*rules, status=200, headers=None, body=BODY):
    loaded = msgspec.convert(rules, tuple[Rule, ...])
    return read_reply(status, headers or {"X-Error": "Busy"}, body, NOW, rules=loaded)


@pytest.mark.parametrize(
    ("conditions", "matches"),
    [
        ({"status": 200}, True),
        ({"status": [200, 201]}, True),
        ({"status": 201}, False),
        ({"header": "x-error"}, True),
        ({"header": "x-error", "equals": "busy"}, True),
        ({"header": "x-error", "equals": "bus"}, False),
        ({"header": "x-other"}, False),
        ({"field": "result.codes.0", "equals": 1006}, True),
        ({"field": "result.codes.1"}, False),
        ({"field": "result.done"}, False),
        ({"field": "result.done", "equals": False}, True),
        ({"field": "result.done", "equals": 0}, False),
        ({"text": "try later"}, True),
        ({"text": "try later", "status": 400}, False),
    ],
    ids=str,
)
def test_all_conditions_must_hold(conditions, matches):
    assert read(conditions | {"outcome": "retry"}).outcome == ("retry" if matches else "success")


def test_first_match_wins_and_is_named_in_the_cause():
    reply = read(
        {"status": 404, "outcome": "success"},
        {"status": 200, "outcome": "throttled", "wait_s": 9},
        {"status": 200, "outcome": "fail"},
    )
    assert (reply.outcome, reply.retry_after_s, reply.cause) == ("throttled", 9, "HTTP 200: rule 2")


def test_stated_wait_beats_the_rules():
    rule = {"status": 400, "outcome": "throttled", "wait_s": 9}
    assert read(rule, status=400, headers={"Retry-After": "30"}).retry_after_s == 30


def test_rule_can_add_or_lift_a_hold():
    assert read({"status": 403, "hold": "credit"}, status=403).blocked == "credit"
    assert read({"status": 401, "outcome": "fail"}, status=401).blocked is None


def test_rule_can_make_an_error_a_success():
    reply = read({"status": 409, "outcome": "success"}, status=409)
    assert (reply.outcome, reply.cause) == ("success", "")


def test_prisjakt_reset_in_milliseconds_from_now():
    rule = {"header": "x-rate-limit-reset", "means": "reset", "format": "milliseconds"}
    headers = {"X-Rate-Limit-Remaining": "0", "X-Rate-Limit-Reset": "2500"}
    assert read(rule, headers=headers).wait_s == 2.5


def test_headers_with_unknown_names():
    reply = read(
        {"header": "Plan-Size", "means": "limit", "quota": "daily"},
        {"header": "Plan-Spent", "means": "used", "quota": "daily"},
        {"header": "Backoff", "means": "retry-after"},
        {"header": "X-RateLimit-Remaining", "means": "nothing"},
        status=429,
        headers={"Plan-Size": "9", "Plan-Spent": "5", "Backoff": "3", "X-RateLimit-Remaining": "0"},
    )
    assert reply.quotas == (Quota("daily", limit=9, remaining=4, window_s=86400),)
    assert reply.retry_after_s == 3


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"outcome": "fail"}, "needs one of status, header, field or text; it has none"),
        ({"status": 400}, "needs one of outcome, hold, then or means; it has none"),
        ({"status": 42, "outcome": "fail"}, "100 to 599, or a list of those; it is 42"),
        ({"status": [], "outcome": "fail"}, "100 to 599"),
        ({"status": 400, "outcome": "later"}, "success, throttled, retry, fail; it is 'later'"),
        ({"status": 400, "hold": "money"}, "credentials, credit; it is 'money'"),
        ({"status": 400, "outcome": "retry", "hold": "credit"}, "fail or left out; it is retry"),
        ({"status": 400, "outcome": "retry", "wait_s": -1.0}, "0 or more seconds; it is -1.0"),
        ({"status": 400, "outcome": "fail", "wait_s": 1}, "throttled or retry; it is fail"),
        ({"status": 400, "outcome": "fail", "equals": 1}, "header or field; the rule has neither"),
        ({"status": 400, "outcome": "fail", "format": "seconds"}, "format needs means"),
        ({"field": "a..b", "outcome": "fail"}, "such as error.code; it is 'a..b'"),
        ({"text": "", "outcome": "fail"}, "text needs to be some text; it is ''"),
        ({"means": "reset"}, "needs the header"),
        ({"header": "A", "means": "reset", "status": 400}, "found status"),
        ({"header": "A", "means": "limit", "format": "seconds"}, "retry-after; it is limit"),
        ({"status": 400, "outcom": "fail"}, "unknown field `outcom`"),
    ],
    ids=str,
)
def test_invalid_rule_says_what_was_expected(rule, message):
    with pytest.raises(msgspec.ValidationError, match=re.escape(message)):
        msgspec.convert(rule, Rule)


def test_examples_in_the_docs_load():
    page = (Path(__file__).parents[2] / "docs" / "replies.md").read_text()
    examples = tomllib.loads("\n".join(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)))
    assert msgspec.convert(examples["targets"]["shop"]["rules"], list[Rule])
