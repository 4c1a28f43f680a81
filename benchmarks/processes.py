"""What a process and those below it use, as Linux counts it."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    cpu_s: float
    peak_mb: float
    """Of the largest process."""


def run_measured(command: Sequence[str], folder: Path) -> Usage:
    started, peak_mb, quiet = time.monotonic(), 0.0, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_mb = max(peak_mb, largest_peak_mb(process.pid))
            time.sleep(0.05)
    _, status, used = ended
    if status:
        raise RuntimeError(f"{' '.join(command)} ended with status {status}")
    return Usage(time.monotonic() - started, used.ru_utime + used.ru_stime, peak_mb)


def largest_peak_mb(pid: int) -> float:
    """`ru_maxrss` would count in the peak of whoever started the process."""
    return max(_peaks_mb(pid), default=0.0)


def total_peak_mb(pid: int) -> float:
    """At least what they all ever took at once, which is what an instance's limit counts."""
    return sum(_peaks_mb(pid))


def _peaks_mb(pid: int) -> Iterator[float]:
    lines = (line for status in _read(pid, "status") for line in status.splitlines())
    return (int(line.split()[1]) / 1024 for line in lines if "VmHWM" in line)


def cpu_s(pid: int) -> float:
    stats = (stat.rpartition(")")[2].split() for stat in _read(pid, "stat"))
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def _read(pid: int, name: str) -> Iterator[str]:
    with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
        yield Path(f"/proc/{pid}/{name}").read_text()
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from _read(int(child), name)
