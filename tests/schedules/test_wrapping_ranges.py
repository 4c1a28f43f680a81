from datetime import UTC, datetime

import pytest

from paceline import next_runs
from paceline.schedules.crontab import time_fields
from paceline.schedules.when import to_rule

AFTER = datetime(2027, 1, 15, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("* * sat-sun", "* * 6,0"),
        ("* * MON-SUN", "* * 0-6"),
        ("* * 5-1", "* * 5,6,0,1"),
        ("* * 6-0", "* * 6,0"),
        ("* * 7-2", "* * 0-2"),
        ("* * wed,fri-tue/2", "* * 3,5,0,2"),
        ("* * Monday-Friday", "* * 1-5"),
        ("* * tues,thurs,monday#1", "* * 2,4,1#1"),
        ("15 * sat-sun", "15 * 6,0"),
        ("1 nov-feb *", "1 11,12,1,2 *"),
        ("1 12-3/3 *", "1 12,3 *"),
        ("1 april,july,sept *", "1 4,7,9 *"),
    ],
)
def test_weekdays_and_months_wrap_and_may_be_spelt_out(written, plain):
    runs = next_runs(f"0 0 {written}", AFTER, count=30)
    assert runs == next_runs(f"0 0 {plain}", AFTER, count=30)


def test_the_other_dialects_follow(utc_host):
    runs = next_runs("* * * 0 0 sat-sun", AFTER, count=3, year_first=True)
    assert [run.day for run in runs] == [16, 17, 23]
    assert time_fields(to_rule("0 0 * * fri-mon", "UTC"), AFTER.timestamp()) == ["0 0 * * 5,6,0,1"]


@pytest.mark.parametrize(
    "when",
    [
        "0 9-5 * * *",
        "0 0 * * 8-1",
        "0 0 * 13-2 *",
        "0 0 * 11-0 *",
        "0 0 * * 6-0/0",
        "0 0 * * sunny",
    ],
)
def test_other_falling_ranges_and_unknown_names_are_refused(when):
    with pytest.raises(ValueError, match="needs"):
        next_runs(when, AFTER)
