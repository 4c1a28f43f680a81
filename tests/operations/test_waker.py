import threading

from paceline.operations.waker import Waker
from tests.support.waiting import wait_until


def test_calls_during_one_wake_share_the_next():
    wakes, release = [], threading.Event()
    waker = Waker(lambda: (wakes.append(threading.current_thread()), release.wait(30)))
    waker()
    wait_until(lambda: wakes)
    for _ in range(100):
        waker()
    release.set()
    wakes[0].join(30)
    assert len(wakes) == 2
    waker()
    wait_until(lambda: len(wakes) == 3)
