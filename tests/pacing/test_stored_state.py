"""Pacing state is stored as JSON, so its field names must outlive renames in the code."""

import json
from pathlib import Path

import msgspec
import pytest

from paceline.pacing import Pace

# Parts of a `Pace`, as commit 09379ca encoded them while it learned a cap, a window and a rate.
STORED = Path(__file__).with_name("released_state.jsonl").read_text().splitlines()


@pytest.mark.parametrize("text", STORED, ids=range(len(STORED)))
def test_released_state_is_read_and_written_back_unchanged(text):
    stored = json.loads(text)
    written = json.loads(msgspec.json.encode(msgspec.json.decode(text, type=Pace)))
    assert written["learned"] == stored["learned"]
    assert written["ledger"]["wariness"] == stored["ledger"]["wariness"]
