"""A claim's size follows how long claims take."""

import pytest

from paceline.engine.claim_size import FEWEST_CALLS, FEWEST_LANES, ClaimSize
from paceline.jobs.claims import MAX_LANES


def settled(fixed_s, per_lane_s):
    size = ClaimSize()
    size.note_claim(fixed_s)
    for _ in range(20):
        size.note_claim(fixed_s + per_lane_s * size.lanes)
    return size


@pytest.mark.parametrize(
    ("fixed_s", "per_lane_s", "lanes"),
    [
        (0, 0, MAX_LANES),
        (0.005, 0.001, 50),
        (0.005, 0.01, FEWEST_LANES),
        (0.03, 0.001, 100),
        (0.1, 0.001, MAX_LANES),
    ],
)
def test_it_serves_the_lanes_that_fit_a_short_claim_and_more_at_a_distance(
    fixed_s, per_lane_s, lanes
):
    assert settled(fixed_s, per_lane_s).lanes == pytest.approx(lanes, abs=2)


def test_one_stall_halves_it_and_one_quick_claim_restores_it():
    size = settled(0.001, 0)
    size.note_claim(30)
    assert (size.lanes, size.calls) == (MAX_LANES // 2, 5 * FEWEST_CALLS)
    size.note_claim(0.001)
    assert size.lanes == MAX_LANES
