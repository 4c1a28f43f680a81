"""Keeps a process whose threads share one interpreter lock on one core."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Final

_CORE_FIELD: Final = 36


def stay_on_this_core() -> None:
    """For this thread and those that it starts.

    Across cores, each system call hands the lock to a thread with cold caches, which makes an HTTP
    call cost half as much again. The scheduler has by now found the process a core of its own.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            after_name = Path("/proc/self/stat").read_text().rpartition(")")[2]
            os.sched_setaffinity(0, {int(after_name.split()[_CORE_FIELD])})
