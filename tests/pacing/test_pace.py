"""The ramp, and what must hold whatever the parts are told."""

import math
import random

import msgspec
import pytest

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from paceline.pacing import Cost, Observation, Pace, Policy, parse_limits
from paceline.replies.reply import Outcome, Quota, Reply


def test_a_new_lane_starts_with_one_call(lane):
    assert len(lane("100/second").start(*[Cost()] * 50)) == 1


def test_one_call_that_hangs_does_not_stop_a_new_lane(lane):
    api = lane()
    api.start()
    assert api.wait_s() is None  # A reply is far likelier to come first, so no time is named.
    api.now += 2
    assert len(api.start(Cost(), Cost())) == 1


@pytest.mark.parametrize(
    ("latency_s", "concurrency", "ceiling", "within_s"),
    [
        (1, None, 256, 10),
        (1, 500, 500, 6),
        (0.05, 500, 500, 2),
        (0.05, 4, 4, 0.3),
    ],
)
def test_an_api_with_no_limit_soon_gets_full_speed(latency_s, concurrency, ceiling, within_s):
    policy = Policy(concurrency=concurrency)
    trace = Simulation(
        SimulatedApi(), plain_jobs(9000), policy, latency_s, give_up_s=within_s
    ).run()
    assert trace.most_in_flight == ceiling


def test_a_quick_api_soon_gets_48_calls_at_once_and_then_one_for_every_50():
    trace = Simulation(SimulatedApi(), plain_jobs(9000), latency_s=0.005, give_up_s=0.2).run()
    assert 48 <= trace.most_in_flight <= 48 + len(trace.accepted) // 50


@pytest.mark.parametrize(
    ("jobs", "concurrency", "least", "most"),
    [(1000, None, 60, 48 + 1000 // 50), (9000, None, 128, 128), (9000, 20, 20, 20)],
)
def test_a_quick_api_slowly_gets_more_calls_at_once(jobs, concurrency, least, most):
    policy = Policy(concurrency=concurrency)
    trace = Simulation(SimulatedApi(), plain_jobs(jobs), policy, latency_s=0.005).run()
    assert least <= trace.most_in_flight <= most


def test_noisy_latency_does_not_slow_the_ramp():
    trace = Simulation(
        SimulatedApi(), plain_jobs(9000), latency_s=0.03, jitter=0.95, give_up_s=1
    ).run()
    assert trace.most_in_flight >= 48


def random_reply(dice):
    def maybe(*values):
        return dice.choice([None, *values])

    quotas = tuple(
        Quota(
            dice.choice("ab"),
            dice.choice(["requests", "tokens", "concurrency"]),
            maybe(1, 5, 1000),
            maybe(0, 0.5, 4, 999, 2000),
            maybe(0, 0.001, 3, 3600),
            dice.choice([0, 1, 2]),
            maybe(START),
            maybe(1, 60),
            dice.random() < 0.3,
        )
        for _ in range(dice.choice([0, 0, 0, 1, 2]))
    )
    outcome = dice.choices(list(Outcome), [12, 3, 2, 1])[0]
    if outcome is Outcome.SUCCESS:
        return Reply(outcome, quotas=quotas, tokens_used=maybe(0, 50))
    return Reply(
        outcome,
        maybe(0, 2),
        quotas=quotas,
        retry_after_s=maybe(None, None, 0, 1, 5),
        blocked="credentials" if dice.random() < 0.03 else None,
        overloaded=outcome is Outcome.RETRY and dice.random() < 0.5,
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_replies_in_any_order_leave_a_sound_state(seed):
    dice, pace, now, flying, paused_until = random.Random(seed), Pace(), START, [], 0
    policies = [Policy(), Policy(parse_limits(["20/s", "9000 tokens/min"]), 8, reserve=0.2)]
    policy, bare = dice.choice(policies), seed % 2
    for _ in range(300):
        stored = msgspec.json.encode(pace)
        assert len(stored) < 12_000
        assert msgspec.json.decode(stored, type=Pace) == pace
        assert pace.describe(policy, now)
        assert math.isfinite(pace.seconds_for(policy, 100, now) or 0)
        assert 0 < (pace.rate(policy) or 1) < math.inf

        costs = [Cost(1, dice.choice([0, 1, 1])) for _ in range(dice.randint(1, 9))]
        forecast = pace.forecast(policy, costs, len(flying), now)
        assert msgspec.json.encode(pace) == stored
        assert forecast.count <= pace.room(policy, len(flying), now)
        assert not forecast.count or now >= paused_until
        assert forecast.next_at is None or now < forecast.next_at < now + 1e7
        assert forecast.count or forecast.next_at or forecast.impossible or flying
        flying += pace.spend(policy, costs[: forecast.count], len(flying), now)

        now += dice.choice([0, 0.001, 0.05, 1])
        if not flying:
            now = max(now, forecast.next_at or 0)
        if dice.random() < 0.01:
            policy = dice.choice(policies)
        for _ in range(dice.randint(0, len(flying))):
            permit, fate = flying.pop(dice.randrange(len(flying))), dice.random()
            if fate < 0.03:
                pace.refund(policy, permit)
            elif fate < 0.06:
                pace.abandon(policy, permit, now)
            elif fate > 0.09:
                reply = random_reply(dice)
                reply = msgspec.structs.replace(reply, quotas=()) if bare else reply
                seen = Observation(permit, reply, permit.at, now, job=dice.randrange(99))
                assert pace.observe(policy, seen) or not reply.blocked
                paused_until = max(paused_until, now + (reply.retry_after_s or 0))
