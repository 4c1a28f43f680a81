"""Accounts for the records that come twice in a list that is read by position.

A record that moves leaves the list as long as it was, so for each one that comes twice, another
never comes. A repeat is harmless only if the total grew by it, or the other was fetched after all.
"""

from array import array
from collections.abc import Iterable
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from paceline.replies.pages.records import name_of

_BUCKETS: Final = 256


class Tally(Struct, frozen=True, omit_defaults=True):
    """Kept while every page's records have ids, with no two alike on one page."""

    head: list[str]
    """The names of the first page's first records."""
    pushed: int = 0
    """How many records came again at the top of the next page, and were left out there."""
    added: int = 0
    """How many of those a rise in the total explains."""
    harmless: int = 0
    """How many of the records that were kept may be repeats, with none skipped."""

    @property
    def has_unexplained_pushes(self) -> bool:
        """Whether records have entered the pages that were read, and may not be new ones."""
        return self.pushed > self.added

    def with_push(self, pushed: int, growth: int) -> "Tally":
        return replace(self, pushed=self.pushed + pushed, added=self.added + min(pushed, growth))

    def with_harmless(self, repeats: int) -> "Tally":
        return replace(self, harmless=self.harmless + repeats)

    def newcomers(self, found: list[Any], listed: list[str]) -> list[Any]:
        """The records that have joined the top of the first page, whose names are now `listed`."""
        known = set(self.head)
        end = max((at for at, name in enumerate(listed) if name in known), default=len(listed))
        return [found[at] for at in range(end) if listed[at] not in known]


def pack(records: list[Any]) -> bytes:
    """The records' names, as they are stored with their page."""
    return bytes.fromhex("".join(map(name_of, records)))


def why_incomplete(pages: Iterable[bytes], harmless: int) -> str | None:
    """Says why a list is not whole, if so. `pages` has each page's names, as `pack` gives them."""
    skipped = _count_repeats(pages) - harmless
    if skipped <= 0:
        return None
    return (
        f"records came twice, so the list moved while it was read, and {skipped:,} of its records "
        "may have been skipped. Start over, with a cursor or sorted by id if the API allows. "
        "If different records share an id, set `total` to false"
    )


def _count_repeats(pages: Iterable[bytes]) -> int:
    """Counts in buckets, since one set of all the names would take ten times the memory."""
    buckets = [array("Q") for _ in range(_BUCKETS)]
    for packed in pages:
        for name in array("Q", packed):
            buckets[name % _BUCKETS].append(name)
    return sum(len(bucket) - len(set(bucket)) for bucket in buckets)
