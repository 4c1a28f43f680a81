from msgspec import Raw

from paceline.config.targets import read_target
from paceline.jobs.submission import Submission, prepare


def test_the_token_estimate_counts_what_a_template_adds():
    body = {"max_tokens": "{most:int}", "system": "x" * 4000, "user": "{text}"}
    target = read_target("llm", {"url": "http://127.0.0.1/", "body": body})
    job = prepare(Submission("llm", Raw(b'{"most": "500", "text": "hi"}'), "a"), target)
    assert 1500 < job.cost.tokens < 1520
