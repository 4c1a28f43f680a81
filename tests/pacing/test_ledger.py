import random
from bisect import bisect_left

import msgspec
import pytest

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import Simulation, plain_jobs
from benchmarks.simulator.limiters import FixedWindow, SlidingWindow, TokenBucket
from paceline.pacing import Cost, Ledger, Limit, Observation, Pace, Permit, Policy, parse_limits
from paceline.pacing.timeline import MAX_ENTRIES, Timeline
from paceline.replies.reply import Outcome, Reply

NOW = 1_800_000_000.0


@pytest.mark.parametrize("limiter", [FixedWindow, SlidingWindow, TokenBucket])
def test_a_configured_limit_is_never_refused_and_wastes_no_time(limiter):
    policy = Policy(parse_limits(["50/4s"]))
    trace = Simulation(SimulatedApi([limiter(50, 4)]), plain_jobs(500), policy).run()
    assert not trace.rejected
    assert trace.duration_s <= 1.03 * 36


@pytest.mark.parametrize("seed", range(12))
def test_no_span_holds_more_than_any_of_several_limits(seed):
    dice = random.Random(seed)
    limits = (Limit(dice.randint(1, 40), 1), Limit(dice.randint(40, 200), dice.uniform(5, 60)))
    latency_s = dice.choice([0.005, 0.1, 0.25, 3])
    times = Simulation(
        SimulatedApi(), plain_jobs(500), Policy(limits), latency_s, 0.8, seed=seed
    ).run()
    for limit in limits:
        spans = zip(times.accepted, times.accepted[int(limit.amount) :], strict=False)
        assert min(last - first for first, last in spans) >= limit.period_s


def test_an_api_slower_than_the_window_is_not_slowed_by_its_latency():
    policy = Policy(parse_limits(["10/second"]))
    trace = Simulation(
        SimulatedApi([SlidingWindow(10, 1)]), plain_jobs(1000), policy, latency_s=5
    ).run()
    assert not trace.rejected
    assert trace.accepted[-1] - trace.accepted[-801] <= 1.05 * 80


def test_a_call_that_left_late_counts_from_when_it_left():
    ledger, policy = Ledger(), Policy(parse_limits(["1/10s"]))
    ledger.book(policy, [permit := Permit(NOW)])
    ledger.observe(policy, Observation(permit, Reply(Outcome.SUCCESS), NOW + 3, NOW + 3.1))
    assert ledger.forecast(policy, [Cost()], 0, NOW + 4).next_at == pytest.approx(
        NOW + 13.1, abs=0.002
    )


def test_a_heavy_job_is_not_overtaken_and_one_too_heavy_is_refused(lane):
    api = lane("100/minute").warm_up()
    assert len(api.start(*[Cost(1)] * 30)) == 30
    behind_heavy = api.forecast(Cost(80), Cost(1))
    assert behind_heavy.count == 0
    assert behind_heavy.next_at == pytest.approx(api.now + 61, abs=1)
    too_heavy = api.forecast(Cost(1), Cost(150), Cost(1))
    assert too_heavy.count == 1
    assert too_heavy.impossible == (
        "its cost of 150 can never fit the configured limit of 100 per 1 min"
    )


def test_a_reply_corrects_the_token_estimate(lane):
    api = lane("1000 tokens/minute")
    api.call(200, {}, b'{"usage": {"total_tokens": 100}}', cost=Cost(1, 900))
    assert api.wait_s(Cost(1, 900)) == 0
    assert api.wait_s(Cost(1, 901)) > 59


def test_a_refunded_permit_can_be_spent_again(lane):
    api = lane("1/hour")
    [permit] = api.start()
    api.pace.refund(api.policy, permit)
    api.in_flight = 0
    assert api.wait_s() == 0


def test_editing_a_limit_keeps_what_was_spent(lane):
    api = lane("5/minute")
    for _ in range(3):
        api.call()
    api.policy = Policy(parse_limits(["4/minute"]))
    assert len(api.start(Cost(), Cost())) == 1


def test_a_ledger_over_all_keys_takes_the_permits_of_their_lanes():
    overall, policy = Ledger(), Policy(parse_limits(["2/minute"]))
    permits = [Pace().spend(Policy(), [Cost()], 0, NOW)[0] for _ in range(2)]
    overall.book(policy, permits)
    assert overall.room(policy, 2, NOW) == 0
    overall.refund(policy, permits[0])
    assert overall.room(policy, 1, NOW) == 1


def test_a_backlog_beyond_the_daily_limit_takes_days(lane):
    api = lane("10/second", "5000/day")
    assert api.pace.seconds_for(api.policy, 1000, api.now) == pytest.approx(99)
    assert api.pace.seconds_for(api.policy, 12_000, api.now) == pytest.approx(2 * 86400)


def test_a_million_calls_a_day_fit_in_a_few_kilobytes():
    ledger, policy = Ledger(), Policy(parse_limits(["1000000/day"]))
    for step in range(5000):
        ledger.book(policy, [Permit(NOW + 17 * step)] * 200)
    assert ledger.room(policy, 0, NOW + 85_000) == 0
    assert len(msgspec.json.encode(ledger.windows)) < 2000
    assert len(msgspec.json.encode(ledger.history)) < 3000


@pytest.mark.parametrize("seed", range(5))
def test_a_compressed_timeline_never_undercounts(seed):
    dice, timeline, exact = random.Random(seed), Timeline(), []
    for step in range(1000):
        at = NOW + step + dice.uniform(0, 30)
        timeline.add(at, 1)
        exact.insert(bisect_left(exact, at), at)
        if dice.random() < 0.3:
            timeline.remove(exact.pop(dice.randrange(len(exact))), 1)
    assert len(timeline.times) <= MAX_ENTRIES
    assert timeline.since(0) == len(exact)
    assert all(timeline.since(at) >= len(exact) - 1 - i for i, at in enumerate(exact))
