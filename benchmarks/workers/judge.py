"""Judges by the log that the tasks themselves write, and not by Paceline's own records."""

from collections import Counter, defaultdict
from typing import NamedTuple


class Line(NamedTuple):
    event: str
    target: str
    id: str
    due: float | None
    pid: int
    at: float


def _starts(log: list[Line]) -> dict[str, list[Line]]:
    by_job = defaultdict(list)
    for line in log:
        if line.event == "start":
            by_job[line.id].append(line)
    return by_job


def repeats(log: list[Line], victims: set[int], slots: int) -> tuple[int, int]:
    allowance = dict.fromkeys(victims, slots)
    repeated = accounted_for = 0
    for runs in _starts(log).values():
        repeated += len(runs) - 1
        for pid in [run.pid for run in runs if allowance.get(run.pid)][: len(runs) - 1]:
            allowance[pid] -= 1
            accounted_for += 1
    return repeated, repeated - accounted_for


def missed(log: list[Line], restarted_at: float) -> int:
    """Of the seconds from the first firing until some way past the service's restart."""
    fired = {int(line.due) for line in log if line.due and line.event == "end"}
    return len(set(range(min(fired), int(restarted_at) + 5)) - fired)


def firings(log: list[Line], restarted_at: float) -> tuple[int, int, int]:
    jobs_by_instant = Counter(runs[0].due for runs in _starts(log).values() if runs[0].due)
    doubled = sum(count > 1 for count in jobs_by_instant.values())
    return len(jobs_by_instant), doubled, missed(log, restarted_at)


def failover_s(log: list[Line], pid: int, killed_at: float) -> float:
    moved = [runs[1] for runs in _starts(log).values() if len(runs) > 1 and runs[0].pid == pid]
    return max(run.at for run in moved) - killed_at
