import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from paceline.base.errors import Unavailable
from paceline.base.group_commit import GroupCommit
from tests.support.waiting import wait_until


def test_each_caller_gets_the_outcome_of_its_own_item():
    done, sizes = set(), []

    def step(numbers):
        time.sleep(0.02)
        sizes.append(len(numbers))
        if len(sizes) % 3 == 0:
            raise Unavailable("down")
        done.update(numbers)
        return [-number for number in numbers]

    combined = GroupCommit(step, most=50)

    def is_told_the_truth(number):
        try:
            return combined(number) == -number and number in done
        except Unavailable:
            return number not in done

    with ThreadPoolExecutor(80) as threads:
        assert all(threads.map(is_told_the_truth, range(400)))
    assert sum(sizes) == 400
    assert 1 < max(sizes) <= 50


def test_ctrl_c_in_a_caller_that_waits_for_a_step_holds_up_no_later_caller():
    stepping, release, steps = threading.Event(), threading.Event(), []

    def step(items):
        steps.append(items)
        stepping.set()
        assert release.wait(30)
        return items

    def interrupt_once_waiting():
        wait_until(lambda: len(combined._waiters.get().waiting) == 2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    combined = GroupCommit(step, most=50)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(combined, "first")
        assert stepping.wait(30)
        with pytest.raises(KeyboardInterrupt):
            threads.submit(interrupt_once_waiting), combined("interrupted")
        signal.signal(signal.SIGINT, handler)
        release.set()
        assert (first.result(30), combined("later")) == ("first", "later")
    assert steps == [["first"], ["later"]]


def test_when_a_step_is_interrupted_another_caller_runs_it_for_the_rest():
    steps = []

    def step(items):
        steps.append(items)
        if len(steps) == 1:
            wait_until(lambda: len(combined._waiters.get().waiting) == 4)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return items

    combined = GroupCommit(step, most=50)
    with ThreadPoolExecutor(4) as threads:
        threads.submit(combined, "first")
        wait_until(lambda: steps)
        calls = {item: threads.submit(combined, item) for item in "abc"}
    spared = [item for item, call in calls.items() if not call.exception()]
    assert (len(steps[1]), len(spared)) == (3, 2)
    assert [calls[item].result() for item in spared] == sorted(steps[2]) == spared
