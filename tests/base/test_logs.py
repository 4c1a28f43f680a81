import json
import os
import subprocess
import sys
from datetime import datetime

import pytest

PROGRAM = """
import logging, sys, threading
from paceline.base import logs

def parse():
    try:
        int(sys.argv[1])
    except ValueError as error:
        raise ExceptionGroup(sys.argv[1], [KeyError(sys.argv[1])]) from error

logs.configure()
log = logs.EventLog("paceline.test")
log.warning("lane.held", lane="a\\nb", severity="DEBUG")
try:
    parse()
except Exception as error:
    log.bug("call.crashed", job="7")
    logging.getLogger("library").exception("failed: %s", error)
threading.Thread(target=parse).start()
"""


def logged(**env):
    command = [sys.executable, "-c", PROGRAM, "payload-marker"]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True).stderr


@pytest.mark.parametrize("platform", ["K_SERVICE", "GAE_ENV"])
def test_on_gcp_each_event_is_one_line_of_json(platform):
    text = logged(**{platform: "standard"})
    held, *crashes = map(json.loads, text.splitlines())
    assert datetime.fromisoformat(held.pop("time")).tzinfo
    assert held == {"severity": "WARNING", "message": "lane.held", "lane": "a\nb"}
    assert [crash["severity"] for crash in crashes] == ["ERROR"] * 3
    for crash in crashes:
        for kept in ("Traceback (most recent", "in parse", "ValueError", "KeyError"):
            assert kept in crash["message"]
    assert "payload-marker" not in text


def test_elsewhere_events_are_plain_lines():
    text = logged()
    assert "warning lane.held lane='a\\nb'" in text
    assert "error   call.crashed job='7'\nTraceback" in text
    assert "payload-marker" not in text
