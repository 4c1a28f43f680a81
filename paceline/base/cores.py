"""The cores that a process may run on. Only Linux lets a program choose them."""

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


def usable() -> list[int]:
    """This process's cores, which a container or `taskset` may make fewer than the machine's."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def confine(pid: int, cores: Collection[int]) -> None:
    """Keeps a process's threads, and any that they start, to these cores, where it is allowed."""
    if sys.platform == "linux":
        with suppress(OSError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with suppress(ProcessLookupError):  # It has just ended.
                    os.sched_setaffinity(int(thread.name), cores)
