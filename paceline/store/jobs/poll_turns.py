"""Shares a lane between polls and first calls, so that neither starves the other.

A polled job keeps its place at the front of the line, so polls alone could use every permit.
While both kinds wait at one priority, each gets half.
"""

from collections.abc import Mapping
from typing import Final

from paceline.jobs.steps import read_step
from paceline.store.jobs import line
from paceline.store.jobs.line import ReadyJob
from paceline.store.jobs.packing import MOST_JOBS
from paceline.store.jobs.unit_of_work import Queue
from paceline.store.transaction import Transaction

MOST_OVERDUE: Final = 250
"""With this many polls waiting for a permit, a queue opens no more work until it has caught up."""


def past_polls(
    tx: Transaction, queue: Queue, front: list[ReadyJob], depth: int, batch_size: int
) -> list[ReadyJob]:
    """Reads further into a queue whose front is mostly polls."""
    if len(front) < depth or 2 * sum(each.job.progress.polling for each in front) <= len(front):
        return front
    further = min(MOST_OVERDUE * max(1, batch_size), MOST_JOBS)
    return line.fronts(tx, [(queue, depth + further)])[queue.id]


def take_turns(front: list[ReadyJob], serial: int, sizes: Mapping[str, int]) -> list[ReadyJob]:
    """Alternates polls, the longest overdue first, with the calls of other jobs.

    `front` is in the order of the line, `serial` counts the lane's permits, and `sizes` are the
    targets' batch sizes.
    """
    polls = [
        (poll.due_at, each)
        for each in front
        if (step := each.job.progress.step) and (poll := read_step(step).poll)
    ]
    if not polls:
        return front
    # Plain parity would favour one side where live calls take every other permit.
    polls_first = serial.bit_count() % 2
    turns: dict[int, tuple[int, int]] = {}
    calls: dict[str | int, int] = {}
    for _, each in sorted(polls, key=lambda pair: pair[0]):
        call = calls.setdefault(each.job.progress.batch or each.job.seq, len(calls))
        turns[each.job.seq] = call, not polls_first
    calls_ahead = 0.0
    for each in front:
        if each.job.seq not in turns:
            turns[each.job.seq] = int(calls_ahead), polls_first
            calls_ahead = round(calls_ahead + 1 / (sizes.get(each.target) or 1), 9)
    return sorted(front, key=lambda each: (-each.priority, turns[each.job.seq]))
