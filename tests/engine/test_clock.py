import pytest

from paceline.engine.in_flight import ClockOffset


def test_a_wait_for_the_lock_does_not_blur_what_was_known():
    quick = ClockOffset().narrowed(1000.001, asked_at=0, now=0.002)
    low, high, _ = quick.narrowed(1008, asked_at=1, now=8.5)
    assert low <= 1000 <= high < low + 0.02


def test_a_stepped_clock_is_believed():
    quick = ClockOffset().narrowed(1000.001, asked_at=0, now=0.002)
    assert quick.narrowed(901, asked_at=1, now=1.002)[:2] == pytest.approx((899.998, 900))
