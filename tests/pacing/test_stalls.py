"""A configured limit when a call leaves late, arrives late or is never heard of."""

import pytest

from paceline.pacing import Cost, Limit, Observation, Pace, Policy
from paceline.replies import Outcome, Reply

POLICY = Policy((Limit(10, 5),))
BURST = [Cost()] * 10
NOW = 10_000.0


def after(latencies):
    pace = Pace()
    for number, latency in enumerate(latencies):
        now = 100.0 * (number + 1)
        answer(pace, pace.spend(POLICY, BURST, 0, now), now, now + latency)
    return pace


def answer(pace, permits, sent_at, answered_at):
    for permit in permits:
        pace.observe(POLICY, Observation(permit, Reply(Outcome.SUCCESS), sent_at, answered_at))


def reopens_after(pace):
    """Asks whenever it is told to, as a runner does."""
    now = NOW
    while not (forecast := pace.ledger.forecast(POLICY, BURST, 0, now)).count:
        now = forecast.next_at
    return pytest.approx(now - NOW, abs=0.01)


@pytest.mark.parametrize("late_s", [1.5, 7])
def test_a_burst_that_a_quick_api_answers_late_counts_from_its_replies(late_s):
    pace = after([0.01] * 20)
    answer(pace, pace.spend(POLICY, BURST, 0, NOW), NOW, NOW + late_s)
    assert reopens_after(pace) == late_s + 5


def test_an_unanswered_burst_to_a_quick_api_may_leave_until_its_leases_end():
    pace = after([0.01])
    pace.spend(POLICY, BURST, 0, NOW)
    assert reopens_after(pace) == 10 + 5


def test_whoever_waits_for_it_looks_again_when_the_replies_would_have_made_room():
    pace = after([0.01])
    pace.spend(POLICY, BURST, 0, NOW)
    assert pace.ledger.forecast(POLICY, BURST, 0, NOW).next_at == NOW + 5.25


def test_the_calls_of_a_runner_known_to_be_dead_count_from_then():
    pace = after([0.01])
    for permit in pace.spend(POLICY, BURST, 0, NOW):
        pace.abandon(POLICY, permit, NOW + 1)
    assert reopens_after(pace) == 1.25 + 5


def test_an_api_that_is_often_slow_is_not_slowed_further():
    pace = after([0.01] + [1.5] * 20)
    answer(pace, pace.spend(POLICY, BURST, 0, NOW), NOW, NOW + 1.5)
    assert reopens_after(pace) == 5.25


def test_an_api_that_turns_slow_is_waited_for_only_twice():
    assert after([0.01] * 50 + [1.5]).ledger.wary
    assert not after([0.01] * 50 + [1.5] * 2).ledger.wary
    assert after([0.01] * 50 + [1.5] * 2 + [0.01]).ledger.wary


def test_before_any_reply_only_the_first_call_is_doubted():
    pace = Pace()
    assert [pace.spend(POLICY, [Cost()], n, NOW + 2 * n)[0].wary for n in range(2)] == [True, False]


def test_an_unusually_late_reply_of_a_slow_api_moves_its_call():
    pace = after([0.5] * 20)
    answer(pace, pace.spend(POLICY, BURST, 0, NOW), NOW, NOW + 0.8)
    assert reopens_after(pace) == 0.3 + 5.075


def test_a_slow_api_s_usual_spread_costs_nothing():
    pace = after([0.5, 0.9] * 20)
    answer(pace, pace.spend(POLICY, BURST, 0, NOW), NOW, NOW + 0.9)
    assert reopens_after(pace) == 5.075


def test_the_first_calls_to_a_slow_api_are_given_time_to_connect():
    pace = Pace()
    permits = pace.spend(POLICY, BURST[:1], 0, NOW) + pace.spend(POLICY, BURST[1:], 1, NOW)
    answer(pace, permits, NOW, NOW + 0.7)
    assert reopens_after(pace) == 5.25
