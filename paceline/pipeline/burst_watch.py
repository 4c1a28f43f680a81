"""Serves due lanes during and after a burst, when their wake-ups cannot reach the function.

Cloud Run has one queue for all requests. A wake-up waits there behind a burst of jobs, and once a
few have been refused, Pub/Sub pushes none for a minute. So one request stays open, which keeps the
instance's CPU on, and asks the store what is due.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Final

from paceline.broker.messages import Message

LATE_S: Final = 0.5
LATE_IN_A_ROW: Final = 20
"""So many late messages are a burst. Fewer may be retries, or have waited for a cold start."""
WATCH_S: Final = 100.0
"""Covers a relief, 10 s in Cloud Run's queue, Pub/Sub's longest pause and a wake-up's retry."""
RELIEF_AFTER_S: Final = 10.0
LOOK_EVERY_S: Final = 0.3


class BurstWatch:
    """While a burst goes on, a newer request relieves the one on watch every few seconds."""

    def __init__(
        self,
        due_lanes: Callable[[], list[str]],
        run_lanes: Callable[[list[str], float], None],
        is_stopping: Callable[[], bool],
        longest_s: float,
    ) -> None:
        """`run_lanes` is also told how many seconds the request has already used."""
        self._due_lanes, self._run_lanes, self._is_stopping = due_lanes, run_lanes, is_stopping
        self._watch_s = min(WATCH_S, longest_s)
        self._lock = threading.Lock()
        self._late = 0
        self._since = -math.inf

    def keep_if_needed(self, message: Message, lanes: list[str]) -> bool:
        """Whether this request kept the watch. If so, it has also run `lanes`."""
        since = time.monotonic()
        with self._lock:
            self._late = self._late + 1 if _age_s(message) > LATE_S else 0
            if self._late < LATE_IN_A_ROW or since < self._since + RELIEF_AFTER_S:
                return False
            self._since = since
        # Running lanes can take minutes, so it is left to other threads. The request outlasts them.
        with ThreadPoolExecutor(thread_name_prefix="burst-watch") as threads:
            runs = [threads.submit(self._run, lanes, since)]
            while self._since == since and time.monotonic() < since + self._watch_s:
                if self._is_stopping():
                    break
                runs.append(threads.submit(self._run, self._due_lanes(), since))
                time.sleep(LOOK_EVERY_S)
        for run in runs:
            run.result()
        return True

    def _run(self, lanes: list[str], since: float) -> None:
        if lanes:
            self._run_lanes(lanes, time.monotonic() - since)


def _age_s(message: Message) -> float:
    try:
        return time.time() - datetime.fromisoformat(message.publish_time).timestamp()
    except ValueError:
        return 0.0
