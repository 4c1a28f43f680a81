"""The hashes that are stored with a page, by which a record is known when it comes again.

Each record has two of 8 bytes: its name, which goes by its id, and a hash of all of it.
"""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final

from paceline.replies.pages.records import hash_of, name_of

_BUCKET_BITS: Final = 8


def pack(records: list[Any]) -> bytes:
    return bytes.fromhex("".join(name_of(record) + hash_of(record)[:16] for record in records))


def names_in(packed: bytes) -> Sequence[int]:
    return array("Q", packed)[::2]


def contents_in(packed: bytes) -> Sequence[int]:
    return array("Q", packed)[1::2]


class Known:
    """A set of the names on some pages, at 8 bytes for each."""

    def __init__(self, pages: Iterable[bytes]) -> None:
        self._names = array("Q")
        for bucket in _buckets(pages):
            self._names.extend(sorted(set(bucket)))

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: int) -> bool:
        at = bisect_left(self._names, name)
        return at < len(self._names) and self._names[at] == name


def repeated(pages: Iterable[bytes]) -> set[int]:
    """The names that these pages have more than once."""
    with_repeats = (bucket for bucket in _buckets(pages) if len(set(bucket)) < len(bucket))
    return {name for each in with_repeats for name, count in Counter(each).items() if count > 1}


def _buckets(pages: Iterable[bytes]) -> Iterator[Sequence[int]]:
    """Splits names by their first bits, since one set of all would take ten times the memory."""
    buckets = [array("Q") for _ in range(1 << _BUCKET_BITS)]
    for packed in pages:
        for name in names_in(packed):
            buckets[name >> (64 - _BUCKET_BITS)].append(name)
    buckets.reverse()
    while buckets:
        yield buckets.pop()
