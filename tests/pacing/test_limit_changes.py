"""What was spent counts against any limit, whenever and by whom it is set."""

import random

import msgspec
import pytest

from paceline.pacing import Cost, Ledger, Limit, Observation, Permit, Policy, parse_limits
from paceline.pacing.history import MAX_ROWS
from paceline.pacing.ledger import MAX_IDLE_WINDOWS
from paceline.pacing.policy import merge_limits
from paceline.replies import Outcome, Reply

NOW = 1_800_000_000.0
OK = Reply(Outcome.SUCCESS)


def policy(*texts):
    return Policy(parse_limits(texts))


def call(ledger, under, at, calls=1):
    permits = [Permit(at, wary=ledger.wary)] * calls
    ledger.book(under, permits)
    for permit in permits:
        ledger.observe(under, Observation(permit, OK, at, at + 0.01))


def random_policy(dice):
    def limit():
        counts = dice.choice(["units", "requests", "tokens"])
        period_s = dice.choice([1, 2, 10, 60, 120, 3600, 86400, dice.uniform(1, 500)])
        most = 20 + 30 * period_s**0.4
        return Limit(dice.uniform(3, most) * (20 if counts == "tokens" else 1), period_s, counts)

    return Policy(tuple(limit() for _ in range(dice.randrange(4))))


@pytest.mark.parametrize("seed", range(25))
def test_no_grant_passes_a_limit_in_force_under_any_history_of_calls_and_changes(seed):
    """Two processes share a ledger, and each changes its limits at random.

    `made` is the API's own account: when each call arrived, and what it really took.
    """
    dice, ledger, now = random.Random(seed), Ledger(), NOW
    policies = [random_policy(dice), random_policy(dice)]
    made, in_flight, granted, refused = {}, [], 0, 0
    for serial in range(700):
        now += dice.choice([0.01, 0.1, 0.3, 1, 5, 40]) * dice.random() ** 2
        now += 9000 * (dice.random() < 0.01)
        if dice.random() < 0.06:
            policies[dice.randrange(2)] = random_policy(dice)
        if dice.random() < 0.1:
            ledger = msgspec.json.decode(msgspec.json.encode(ledger), type=Ledger)
        for ends_at, permit in [flight for flight in in_flight if flight[0] <= now]:
            in_flight.remove((ends_at, permit))
            fate, under = dice.random(), dice.choice(policies)
            if fate < 0.1:
                ledger.refund(under, permit)
                del made[permit.serial]
            elif fate < 0.2:
                ledger.abandon(under, permit, now)
            else:
                tokens = dice.randint(1, 60)
                reply = Reply(Outcome.SUCCESS, tokens_used=tokens)
                ledger.observe(under, Observation(permit, reply, permit.at, ends_at))
                made[permit.serial] = made[permit.serial][0], Cost(permit.cost.units, tokens)

        under = dice.choice(policies)
        costs = [Cost(dice.choice([0.5, 1, 3]), dice.randint(1, 50)) for _ in range(6)]
        count = ledger.forecast(under, costs, 0, now).count
        granted, refused = granted + count, refused + len(costs) - count
        if not count:
            continue
        permits = [Permit(now, costs[n], serial * 6 + n, wary=ledger.wary) for n in range(count)]
        ledger.book(under, permits)
        for permit in permits:
            made[permit.serial] = now + 0.005, permit.cost
            in_flight.append((now + dice.choice([0.01, 0.01, 0.1, 3, 30]), permit))
        for limit in under.limits:
            recent = (cost for at, cost in made.values() if at > now - limit.period_s + 0.005)
            assert sum(map(limit.charge, recent)) <= limit.amount + 1e-6, limit
        assert len(ledger.windows) <= len(under.limits) + MAX_IDLE_WINDOWS
        assert len(ledger.history.rows) <= MAX_ROWS
    assert granted > 100
    assert refused > 100


@pytest.mark.parametrize("period_s", [600, 3600, 86400, 7 * 86400])
def test_a_new_limit_overcounts_a_month_of_steady_calls_by_less_than_a_quarter(period_s):
    ledger, ages = Ledger(), range(30 * 86400, 0, -300)
    for age in ages:
        ledger.book(Policy(), [Permit(NOW - age)])
    counted = 10**6 - ledger.room(Policy((Limit(10**6, period_s),)), 0, NOW)
    assert period_s / 300 <= counted <= 1.25 * period_s / 300


def test_a_new_short_limit_waits_only_for_its_own_period():
    ledger = Ledger()
    for step in range(3000):
        call(ledger, Policy(), NOW - 300 + step / 10, calls=3)
    assert NOW + 0.8 < ledger.forecast(policy("5/second"), [Cost()], 0, NOW).next_at < NOW + 2


def test_a_limit_that_returns_is_as_exact_as_if_it_had_stayed():
    stayed, returned, hourly = Ledger(), Ledger(), policy("5000/hour")
    for step in range(2000):
        call(stayed, hourly, NOW + 3 * step)
        call(returned, hourly if step < 1500 else policy("1/second"), NOW + 3 * step)
    assert returned.room(hourly, 0, NOW + 6000) == stayed.room(hourly, 0, NOW + 6000)


def test_a_window_that_no_limit_uses_is_dropped_in_time():
    ledger = Ledger()
    call(ledger, policy("5/hour"), NOW)
    for at in (NOW + 1, NOW + 3602):
        assert ledger.windows
        call(ledger, Policy(), at)
    assert not ledger.windows


def test_a_ledger_stored_without_a_history_counts_against_limits_of_other_periods():
    day = {"period_s": 86400, "spent": {"times": [NOW - 5000, NOW - 30], "amounts": [12, 3]}}
    minute = {"period_s": 60, "spent": {"times": [NOW - 30, NOW - 20], "amounts": [3, 2]}}
    stored = msgspec.json.encode({"windows": {"units/86400": day, "units/60": minute}})
    ledger = msgspec.json.decode(stored, type=Ledger)
    texts = ["20/day", "20/minute", "20/hour", "20 requests/week"]
    assert [ledger.room(policy(text), 0, NOW) for text in texts] == [5, 15, 15, 5]


@pytest.mark.parametrize(
    ("current", "new", "merged"),
    [
        ("10/s, 30/day", "5/second", "5/s, 30/day"),
        ("60/minute", "30/2min", "60/minute, 30/2min"),
        ("60/minute, 9/day", "90/60s, 7/24h", "90/minute, 7/day"),
        ("50/min, 900 tokens/min", "70/min", "900 tokens/min, 70 requests/min"),
        ("50/min, 900 tokens/min", "80 tokens/min", "50 requests/min, 80 tokens/min"),
        ("50/min", "80 tokens/min", "50 requests/min, 80 tokens/min"),
        ("50 requests/min", "70/min", "70/min"),
        ("50 requests/min, 900/min", "70/min", "50 requests/min, 70/min"),
        ("0.5/second", "2/second", "2/second"),
        ("2/second", "0.5/second", "0.5/second"),
    ],
)
def test_a_new_limit_replaces_only_the_one_of_its_period(current, new, merged):
    current, new, merged = (parse_limits(texts.split(", ")) for texts in (current, new, merged))
    assert merge_limits(current, new) == merged
