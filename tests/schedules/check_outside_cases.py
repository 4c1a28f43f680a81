"""Cases drawn from other projects' tests, which are not ours to copy. Run `make check-cases`."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from paceline import every, next_runs
from paceline.schedules.crontab import time_fields
from paceline.schedules.when import to_rule

CASES = Path(os.environ["PACELINE_TEST_CASES"])


def test_cron_cases():
    for case in json.loads((CASES / "cron.json").read_text()):
        if case.get("invalid"):
            with pytest.raises(ValueError):
                next_runs(case["expr"])
        else:
            (found,) = next_runs(case["expr"], datetime.fromisoformat(case["after"]), case["tz"])
            assert found.isoformat() == case["next"], case


def test_every_cases(utc_host):
    after = datetime(2027, 2, 27, 23, 58, tzinfo=UTC)

    def runs(lines):
        return sorted({run for line in lines for run in next_runs(line, after, count=80)})[:80]

    for case in json.loads((CASES / "every.json").read_text()):
        words = every(case["every"], case["at"])
        lines = time_fields(to_rule(words, "UTC"), after.timestamp())
        if case["cron"] == ["@reboot"]:
            assert lines == ["@reboot"]
        else:
            assert next_runs(words, after, count=80) == runs(case["cron"]) == runs(lines), case
