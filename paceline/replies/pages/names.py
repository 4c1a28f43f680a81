"""The hashes that are stored with a page, by which a record is known when it comes again.

Each record has two of 8 bytes: its name, which goes by its id, and a hash of all of it.
"""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Final

from paceline.replies.pages.records import hash_of, name_of

_BUCKET_BITS: Final = 8
_NAME_BYTES: Final = 8
_BATCH: Final = 65_536
"""How many names are held in memory before they go to a file."""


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
    """Splits names by their first bits, so that only one part is in memory at a time.

    The names of a long list wait in a temporary file, which is written a batch at a time.
    """
    with SpooledTemporaryFile(_BATCH * _NAME_BYTES) as file:
        batches = [_write_batch(file, batch) for batch in _batches(pages)]
        for bucket in range(1 << _BUCKET_BITS):
            names = array("Q")
            for starts in batches:
                file.seek(starts[bucket])
                names.frombytes(file.read(starts[bucket + 1] - starts[bucket]))
            yield names


def _batches(pages: Iterable[bytes]) -> Iterator[Sequence[int]]:
    names = chain.from_iterable(map(names_in, pages))
    while batch := array("Q", islice(names, _BATCH)):
        yield batch


def _write_batch(file: IO[bytes], names: Sequence[int]) -> Sequence[int]:
    """Writes names bucket by bucket. Returns where each bucket starts, and where the last ends."""
    buckets = [array("Q") for _ in range(1 << _BUCKET_BITS)]
    for name in names:
        buckets[name >> (64 - _BUCKET_BITS)].append(name)
    sizes = (len(bucket) * _NAME_BYTES for bucket in buckets)
    starts = array("Q", accumulate(sizes, initial=file.tell()))
    file.writelines(buckets)
    return starts
