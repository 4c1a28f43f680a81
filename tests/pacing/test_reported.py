import json
from email.utils import formatdate

import pytest

from benchmarks.simulator.cases import Size, score
from paceline.pacing import Cost


def legacy(api, limit, remaining, reset_in, skew=0):
    clock = int(api.now + skew)
    return {
        "Date": formatdate(clock, usegmt=True),
        "X-RateLimit-Limit": str(limit),
        "X-RateLimit-Remaining": str(remaining),
        "X-RateLimit-Reset": str(clock + reset_in),
    }


def ietf(limit, remaining, reset):
    return {"RateLimit": f"limit={limit}, remaining={remaining}, reset={reset}"}


def tokens(limit, remaining, reset):
    return {
        "x-ratelimit-limit-tokens": str(limit),
        "x-ratelimit-remaining-tokens": str(remaining),
        "x-ratelimit-reset-tokens": reset,
    }


def test_no_more_calls_start_than_remain(lane):
    api = lane().warm_up()
    api.call(200, ietf(100, 3, 40))
    assert len(api.start(*[Cost()] * 10)) == 3


def test_a_reply_that_was_overtaken_does_not_raise_the_count(lane):
    api = lane().warm_up()
    first, second = api.start(Cost(), Cost())
    api.answer(second, 200, ietf(100, 0, 40))
    api.answer(first, 200, ietf(100, 1, 40))
    assert api.wait_s() == pytest.approx(40, abs=0.1)


def test_a_reset_is_measured_on_the_apis_clock(lane):
    api = lane()
    api.call(429, legacy(api, 60, 0, 30, skew=-20))
    assert api.wait_s() == pytest.approx(30, abs=0.1)


def test_a_reset_of_zero_gets_a_margin_and_then_one_probe(lane):
    api = lane().warm_up()
    api.call(200, ietf(60, 0, 0))
    assert 0.9 <= api.wait_s() <= 2
    api.now += 2
    assert len(api.start(*[Cost()] * 10)) == 1


def test_a_throttle_in_the_body_waits_for_the_shortfall(lane):
    bucket = {"maximumAvailable": 1000, "currentlyAvailable": 85, "restoreRate": 50}
    body = {
        "errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}],
        "extensions": {"cost": {"requestedQueryCost": 410, "throttleStatus": bucket}},
    }
    api = lane()
    api.call(200, {}, json.dumps(body).encode())
    assert api.wait_s() == pytest.approx(6.5, abs=0.1)


def test_retry_after_on_a_success_is_ignored_while_quota_remains(lane):
    api = lane()
    api.call(200, legacy(api, 2, 1, 31) | {"Retry-After": "30"})
    assert api.wait_s() == 0


def test_the_reserve_is_left_alone(lane):
    api = lane(reserve=0.2).warm_up()
    api.call(200, ietf(100, 25, 40))
    assert len(api.start(*[Cost()] * 10)) == 5


def test_a_spent_quota_with_no_reset_is_looked_at_ever_less_often(lane):
    api, waits = lane(reserve=0.1), []
    for used in range(950, 956):
        api.call(200, {"Sforce-Limit-Info": f"api-usage={used}/1000"})
        waits.append(round(api.wait_s()))
    assert waits == [1, 2, 4, 8, 16, 32]


def test_a_bucket_is_waited_on_for_one_call_and_not_until_full(lane):
    api = lane()
    api.call(200, tokens(6000, 0, "60s"))
    assert 1 < api.wait_s(Cost(1, 100)) < 2


def test_estimates_are_scaled_by_what_replies_report(lane):
    api = lane()
    api.call(200, tokens(6000, 0, "60s"), b'{"usage": {"total_tokens": 400}}', cost=Cost(1, 100))
    assert 4 < api.wait_s(Cost(1, 100)) < 6


def test_a_job_larger_than_a_reported_limit_is_impossible(lane):
    api = lane()
    api.call(200, tokens(6000, 5999, "10ms"))
    assert "limit of 6,000 that the API reports" in api.forecast(Cost(6001, 6001)).impossible
    assert api.wait_s(Cost(6000, 6000)) < 1


def test_an_estimate_above_a_reported_limit_is_put_to_the_api_first(lane):
    api, image = lane(), Cost(1, 250_000)
    api.call(200, tokens(6000, 5999, "10ms"))
    api.call(200, tokens(6000, 5000, "10s"), cost=image)
    assert api.wait_s(image) < 11
    api.call(429, tokens(6000, 6000, "0s"), cost=image)
    assert "can never fit" in api.forecast(image).impossible


def test_a_quota_that_is_no_longer_reported_is_forgotten(lane):
    api = lane()
    api.call(200, ietf(1, 0, 5))
    assert api.pace.describe(api.policy, api.now) == "1 per 5 s, reported by the API"
    api.now += 6
    api.call(200)
    assert api.pace.describe(api.policy, api.now) == "no limit seen"


def test_time_to_drain_counts_the_wait_for_each_reset(lane):
    api = lane()
    api.call(200, ietf(10, 9, 60))
    assert api.pace.seconds_for(api.policy, 25, api.now) == pytest.approx(120, abs=1)
    assert api.pace.rate(api.policy) == pytest.approx(10 / 60)


def test_a_long_call_in_flight_does_not_delay_the_look_after_a_reset(lane):
    api = lane().warm_up()
    api.start()
    api.call(200, ietf(100, 0, 5))
    api.now += api.wait_s() + 0.001
    assert len(api.start(Cost(), Cost())) == 1
    assert api.wait_s() is None


def test_a_bucket_that_reports_like_a_window_is_not_hammered():
    result = score("legacy headers, token bucket", Size(60, 60, 5))
    assert result.time < 1.2
    assert result.waste < 0.15


def openai_requests(remaining, reset_s):
    figures = {"limit": 40, "remaining": remaining, "reset": f"{reset_s:.3f}s"}
    return {f"x-ratelimit-{name}-requests": str(n) for name, n in figures.items()}


def test_a_window_that_borrows_a_buckets_headers_is_waited_out(lane):
    api = lane().warm_up()
    ends_at = api.now + 10
    for remaining in reversed(range(40)):
        api.call(200, openai_requests(remaining, ends_at - api.now))
    assert api.now + api.wait_s() == pytest.approx(ends_at, abs=0.05)
    api.call(200, openai_requests(39, 10))
    assert api.wait_s(*[Cost()] * 39) == 0
    assert api.pace.describe(api.policy, api.now) == "40 per 10 s, reported by the API"


def test_a_true_bucket_is_drawn_on_as_it_refills(lane):
    api = lane().warm_up()
    for remaining in reversed(range(40)):
        api.call(200, openai_requests(remaining, (40 - remaining) * 1.5))
    assert api.wait_s() < 3
