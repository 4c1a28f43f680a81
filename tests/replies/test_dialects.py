"""One reply in each provider's format, with invented values and the page that describes it."""

import json
from pathlib import Path

import pytest

from paceline.replies import read_reply

CASES = json.loads(Path(__file__).with_name("replies.json").read_text())


@pytest.mark.parametrize("spell", [str, str.lower, str.upper])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reply_is_understood(case, spell):
    headers = {spell(name): value for name, value in case["headers"].items()}

    reply = read_reply(case["status"], headers, case["body"].encode(), now=case["now"])

    assert {name: getattr(reply, name) for name in case["expect"]} == pytest.approx(case["expect"])
