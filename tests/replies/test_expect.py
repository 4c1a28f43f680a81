import json

import pytest

from paceline.base.errors import ConfigError
from paceline.config.targets import read_target
from tests.support.calling import call

ANSWER = {"field": "text", "keys": ["label", "why"]}


@pytest.mark.parametrize(
    ("expect", "body", "cause"),
    [
        (ANSWER, {"text": '{"label": "a", "why": null}'}, ""),
        (ANSWER, {"text": '```json\n{"label": "a", "why": ""}\n```'}, ""),
        (ANSWER, {"text": 'Sure! {"label": "a"}'}, "expected text to be a JSON object"),
        (ANSWER, {"text": '{"label": "a", "why": "be'}, "expected text to be a JSON object"),
        (ANSWER, {"text": '{"label": "a"}'}, "expected text to have why"),
        ({"field": "a.1"}, {"a": [0, 0], "pad": "x" * 100_000}, ""),
        ({"field": "a"}, {"a": " "}, "expected a value at a"),
        ({"field": "a", "equals": "stop"}, {"a": "length"}, "expected a to be stop"),
        ({"field": "a", "equals": False}, {"a": False}, ""),
        ({"field": "a", "equals": False}, {"a": 0}, "expected a to be false"),
        ({"keys": ["id"]}, [], "expected the reply to be a JSON object"),
    ],
)
def test_a_success_that_lacks_something_is_retried(api, expect, body, cause):
    api.respond = lambda _: (200, body)
    reply = call(api.url, expect=[expect]).reply
    assert (reply.outcome, reply.cause) == ("retry" if cause else "success", cause)


def test_a_refusal_keeps_its_own_cause(api):
    api.respond = lambda _: (422, {})
    assert call(api.url, expect=[ANSWER]).reply.cause == "HTTP 422"


@pytest.mark.parametrize(
    "expect", [{}, {"field": "a..b"}, {"equals": 1, "keys": ["a"]}, {"key": 1}]
)
def test_a_wrong_expectation_is_refused_at_load(expect):
    with pytest.raises(ConfigError, match="expect"):
        read_target("api", {"url": "http://127.0.0.1/", "expect": [expect]})


def test_a_reply_that_stays_bad_makes_a_dead_letter(project, api):
    good, bad = json.dumps({"label": "a", "why": "b"}), "Sure!"
    script = {3: [bad, good], 5: [bad] * 99}
    api.respond = lambda call: (200, {"text": script.get(call.json["n"], [good]).pop(0)})
    project.configure(
        f'[targets.llm]\nurl = "{api.url}"\nattempts = 2\nretry_gap = 0.05\n'
        'expect = [{ field = "text", keys = ["label"] }]\n'
    )
    file = project.write_jsonl("in.jsonl", [{"n": n} for n in range(20)])
    done = project.run("send", file, "--to", "llm", "--failed", "fix.jsonl", expect=1)
    assert "19 succeeded, 1 dead" in done.stdout
    [failed] = project.read_jsonl("fix.jsonl")
    assert (failed["n"], failed["error"]) == (
        5,
        "expected text to be a JSON object (gave up after 2 attempts)",
    )
