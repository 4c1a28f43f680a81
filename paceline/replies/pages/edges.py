"""Compares a page with the end of the one before it, to tell how far a list has moved."""

from itertools import pairwise
from typing import Any, Final

from msgspec import Struct

from paceline.base.caching import cached_property
from paceline.replies.pages.records import MOVED, Misfit, hash_of, id_of, name_of, serial_of

EDGE: Final = 50
"""How many records at a page's edge are remembered. In a list with a total, only a page with as
many is overlapped, so that this costs at most one call in fifty."""
_LEAST_OVERLAPPED: Final = 10
"""The same in a list with no total, where any other check would cost more."""
SLACK: Final = 5
"""An overlapped page is read again from this much further on, in case records have been added."""


class Listing:
    """A page's records, the total that it states, and whether it is known to have room left."""

    def __init__(self, records: list[Any], total: int | None, has_room: bool = False) -> None:
        self.records, self.total, self.has_room = records, total, has_room
        self.names = list(map(name_of, records))

    @property
    def fingerprint(self) -> str | None:
        """Goes by the records' ids where it can, since other fields may change between calls."""
        if not self.records:
            return None
        return hash_of(self.names if len(self.names) > 1 and self.has_own_ids else self.records)

    @cached_property
    def has_own_ids(self) -> bool:
        """Whether each record has an id that no other on the page has."""
        return self._are_identified(0)

    def is_worth_overlapping(self, is_first: bool) -> bool:
        """With no total, a first page always is: it may well be the only one, with room left."""
        if self.total is not None:
            is_long = len(self.records) >= EDGE
        elif is_first:
            is_long = len(self.records) > 1
        else:
            is_long = len(self.records) >= _LEAST_OVERLAPPED and self.gaps > 0
        return is_long and self._are_identified(-EDGE)

    @property
    def gaps(self) -> float:
        """The share of neighbouring records between whose ids another could fit."""
        steps = [abs(b - a) > 1 for (_, a), (_, b) in pairwise(self._serials)]
        return sum(steps) / len(steps) if steps else 1

    @property
    def follower(self) -> str | None:
        """If the page is sorted by serial ids, a hash of the very next one."""
        if not (serials := self._serials):
            return None
        prefix, number = serials[-1]
        return hash_of((prefix, number + (1 if serials[0] < serials[-1] else -1)))

    @cached_property
    def _serials(self) -> list[tuple[str, int]]:
        """Empty unless the page is sorted by several ids that differ only in a final number."""
        serials = [serial for each in self.records if (serial := serial_of(id_of(each)))]
        is_series = 1 < len(serials) == len(self.records) and len(dict(serials)) == 1
        return serials if is_series and sorted(serials) in (serials, serials[::-1]) else []

    def _are_identified(self, start: int) -> bool:
        records = self.records[start:]
        is_distinct = len(set(self.names[start:])) == len(records)
        return is_distinct and all(id_of(record) is not None for record in records)


class Behind(Struct, frozen=True, omit_defaults=True):
    """What a page has to know of the one before it."""

    tail: list[str]
    """The names of its last records."""
    link: str | None = None
    token: Any = None
    """With `link`, how to ask for it again."""
    total: int | None = None
    is_overlapped: bool = False
    """Its last record is asked for again, as the next page's first."""
    last: str | None = None
    """A hash of all of its last record, if that has an id."""
    parameter: str = ""
    stride: int = 0
    """How far `parameter` goes with each page. Set only if neither a total nor a landmark could
    show that a record has slid onto this one."""
    is_full: bool = False
    follower: str | None = None

    @classmethod
    def of(cls, listing: Listing, link: str | None, token: Any) -> "Behind":
        last = hash_of(listing.records[-1]) if listing.has_own_ids else None
        return cls(listing.names[-EDGE:], link, token, listing.total, last=last)

    @property
    def is_blind(self) -> bool:
        """Whether only a second reading can show that a record has slid onto it."""
        return self.stride > 0 and not self.is_overlapped

    def repeats(self, listing: Listing, is_tallied: bool) -> int:
        """How many of the next page's first records were on this one."""
        listed = listing.names
        if self.tail[-1] not in listed:
            return 0
        end = listed.index(self.tail[-1]) + 1
        # With no other sign of a shift, it could be another row that shares the id.
        is_same_row = is_tallied and hash_of(listing.records[end - 1]) == self.last
        if not (self.is_overlapped or self.lost(listing.total) or is_same_row):
            return 0
        length = min(end, len(self.tail))  # Without its neighbours, it may have moved by itself.
        return end if listed[end - length : end] == self.tail[-length:] else 0

    def shared_with(self, listing: Listing) -> int:
        return len({*self.tail}.intersection(listing.names))

    def is_much_like(self, listing: Listing) -> bool:
        """Whether a page is this one again, but for a few changes."""
        return 2 * self.shared_with(listing) > len(self.tail)

    def may_have_gained(self, repeats: int, listing: Listing) -> bool:
        """Whether records may have slid onto it from the next page, which has those `repeats`."""
        if not self.is_blind:
            return not repeats and (self.is_overlapped or self.lost(listing.total) > 0)
        # No record fits between consecutive ids, or after a page that had room left.
        if not listing.records:
            return self.is_full
        return not repeats and hash_of(serial_of(id_of(listing.records[0]))) != self.follower

    def gained(self, listing: Listing, head: list[str]) -> list[Any]:
        """Reads it a second time, for records that neither it nor the next page has given.

        `head` names the next page's first records. Raises Misfit if it cannot tell.
        """
        found, listed, lost = listing.records, listing.names, self.lost(listing.total)
        start = next((at for at, name in enumerate(listed) if name in self.tail), None)
        if start is None:
            if lost < 0 or (0 < lost <= len(found) and not self.is_overlapped):
                start = len(found) - lost
            elif self.link is None and self.token is None:  # Nothing slides off the first page.
                start = 0
            else:
                raise Misfit(
                    f"{MOVED} by more than a page while it was read, so records may have been "
                    "skipped. Page by a cursor or by id, if the API allows"
                )
        known = {*self.tail, *head}
        end = listed.index(head[-1]) if head and head[-1] in listed[start:] else len(found)
        return [found[at] for at in range(start, end) if listed[at] not in known]

    def was_pushed(self, listing: Listing) -> bool:
        """Whether any of its last records is further down, now that it is read a second time."""
        start = max(0, len(listing.names) - len(self.tail))
        places = {name: at for at, name in enumerate(self.tail, start)}
        return any(at > places.get(name, at) for at, name in enumerate(listing.names))

    def lost(self, total: int | None) -> int:
        """How far the total has fallen since."""
        return 0 if total is None or self.total is None else self.total - total
