"""Splitting a sequence into parts that fit a statement, a request or a message."""

from collections.abc import Iterator, Sequence
from typing import Final, TypeVar

T = TypeVar("T")

BATCH: Final = 1000
"""Jobs per transaction: enough to be fast, few enough to keep other writers' waits short."""


def chunks(items: Sequence[T], most: int) -> Iterator[list[T]]:
    """The items in order, `most` at a time."""
    return (list(items[start : start + most]) for start in range(0, len(items), most))


def spans(sizes: Sequence[int], most: int, most_bytes: int) -> Iterator[range]:
    """The indexes of each part that fits both limits. An item that is too large goes alone."""
    start = total = 0
    for index, size in enumerate(sizes):
        if index > start and (index - start == most or total + size > most_bytes):
            yield range(start, index)
            start, total = index, 0
        total += size
    if sizes:
        yield range(start, len(sizes))
