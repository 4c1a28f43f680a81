"""A program that adds many schedules to a Scheduler, and sees each run once.

It prints when they were all stored and how long the runs took, and stays until its input closes.
"""

import math
import sys
import threading
import time
from datetime import UTC, datetime

import paceline

runs = threading.Semaphore(0)


@paceline.task
def note(payload: object) -> None:
    runs.release()


def main(count: int) -> None:
    scheduler = paceline.Scheduler()
    # If that leaves too little time to add them in, they are due a minute later.
    second = datetime.fromtimestamp(time.time() + 2 + count / 2500, UTC).second
    for number in range(count):
        scheduler.add(note, f"{second} * * * * *", name=f"s{number}", payload=number)
    with scheduler:
        loaded_at = time.time()
        for _ in range(count):
            runs.acquire()
        due = second + 60 * math.floor((time.time() - second) / 60)
    print(loaded_at, time.time() - due, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(int(sys.argv[1]))
