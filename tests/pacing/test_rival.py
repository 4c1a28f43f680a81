"""Another client takes the API's whole limit for a while, and then leaves."""

from statistics import mean

import pytest

from benchmarks.simulator.api import SimulatedApi
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from benchmarks.simulator.limiters import FixedWindow, SlidingWindow, TokenBucket
from benchmarks.simulator.unfriendly import passing_rival


@pytest.mark.parametrize("limiter", [FixedWindow, SlidingWindow, TokenBucket])
@pytest.mark.parametrize("dialect", ["silent", "retry-after"])
@pytest.mark.parametrize("rival_rate", [20, 50, 200, 1000])
def test_the_lane_recovers_within_seconds(limiter, dialect, rival_rate):
    api = SimulatedApi([limiter(20, 1)], dialect, rival_gap_s=1 / rival_rate, rival_until=START + 4)
    api.catch_up(START - 0.9)
    trace = Simulation(api, plain_jobs(300)).run()
    assert len(trace.accepted) == 300
    assert trace.ended_at - START < 35


def test_so_it_does_under_limits_drawn_at_random():
    times = [passing_rival(seed).time for seed in range(20)]
    assert mean(times) < 1.3
    assert max(times) < 2


@pytest.mark.parametrize("seed", [22, 1019, 1026, 1033])
def test_what_a_rival_left_is_not_believed_for_long(seed):
    assert passing_rival(seed).time < 1.5


@pytest.mark.parametrize("seed", [48, 103])
def test_a_rivals_stops_leave_no_lasting_match_or_second_limit(seed):
    assert passing_rival(seed).time < 1.5


def test_a_sliding_window_is_not_run_into_over_and_over_once_the_rival_has_gone():
    assert passing_rival(1003).harm < 250


def test_a_counter_of_one_call_that_matched_by_chance_does_not_hold_back_its_own_test():
    assert passing_rival(5003).time < 2


@pytest.mark.parametrize("seed", [6025, 6030])
def test_refusals_that_outlast_the_stated_wait_show_a_rival(seed):
    assert passing_rival(seed).time < 1.3


@pytest.mark.parametrize("seed", [68, 104, 128, 5009])
def test_a_slow_rate_is_spot_checked_and_not_crept_up_from(seed):
    assert passing_rival(seed).time < 1.45


def test_a_rivals_stop_that_passed_for_a_lockout_is_left_in_growing_steps():
    assert passing_rival(30).time < 1.5


@pytest.mark.parametrize("seed", [1020, 5025])
def test_a_burst_that_took_two_periods_does_not_fix_the_period_at_two(seed):
    assert passing_rival(seed).time < 1.4


@pytest.mark.parametrize("seed", [413, 448])
def test_the_pause_before_a_spot_check_is_not_counted_into_a_window(seed):
    assert passing_rival(seed).time < 1.5


def test_a_second_limit_does_not_put_off_the_tests_of_a_window_that_is_slower():
    assert passing_rival(190).time < 2


def test_a_match_that_is_refused_at_its_own_pace_is_soon_tested():
    assert passing_rival(234).time < 1.5
