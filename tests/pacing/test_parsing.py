import pytest

from paceline.base.durations import format_duration, parse_duration
from paceline.base.errors import ConfigError
from paceline.pacing import Limit, parse_limits


@pytest.mark.parametrize(
    ("text", "limit", "shown"),
    [
        ("100/minute", Limit(100, 60), "100 per 1 min"),
        ("50/4s", Limit(50, 4), "50 per 4 s"),
        ("5000/day", Limit(5000, 86400), "5,000 per 1 d"),
        ("10 per second", Limit(10, 1), "10 per 1 s"),
        (" 2 PER 30 Seconds ", Limit(2, 30), "2 per 30 s"),
        ("90000 tokens/minute", Limit(90000, 60, "tokens"), "90,000 tokens per 1 min"),
        ("500 requests/min", Limit(500, 60, "requests"), "500 requests per 1 min"),
        ("1,000/15min", Limit(1000, 900), "1,000 per 15 min"),
        ("3/1.5s", Limit(3, 1.5), "3 per 1.5 s"),
        ("7/1h30m", Limit(7, 5400), "7 per 1 h 30 min"),
    ],
)
def test_a_limit_reads_back_from_its_own_text(text, limit, shown):
    assert Limit.parse(text) == limit
    assert str(limit) == shown
    assert Limit.parse(shown) == limit


@pytest.mark.parametrize(
    "text",
    ["", "100", "/s", "0/s", "-1/s", "5/0s", "5/4", "1,5/s", "5/fortnight", "5 apples/s", "inf/s"],
)
def test_a_bad_limit_is_quoted_beside_examples(text):
    with pytest.raises(ConfigError, match="100/minute") as error:
        Limit.parse(text)
    assert repr(text) in str(error.value)


def test_less_than_one_call_per_period_is_one_call_per_longer_period():
    assert Limit.parse("0.5/second") == Limit(1, 2, written_period_s=1)


def test_a_plain_limit_counts_requests_only_beside_a_token_limit():
    assert [limit.counts for limit in parse_limits(["5/s", "9/min"])] == ["units", "units"]
    assert [x.counts for x in parse_limits(["5/s", "9 tokens/min"])] == ["requests", "tokens"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("10m", 600), ("1h30m", 5400), ("2 hours", 7200), ("7 days", 604800), ("0s", 0)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "90", "s", "-1s", "1 month", "1h30", "9" * 400 + "s"])
def test_bad_durations(text):
    with pytest.raises(ConfigError, match="expected a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.02, "20 ms"),
        (1.24, "1.2 s"),
        (59.99, "1 min"),
        (90, "1 min 30 s"),
        (3599.9, "1 h"),
        (86399, "1 d"),
        (93600, "1 d 2 h"),
    ],
)
def test_durations_are_shown_rounded(seconds, text):
    assert format_duration(seconds) == text
