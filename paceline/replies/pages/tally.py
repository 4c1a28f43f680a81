"""Accounts for the records that come twice in a list that is read by position.

A record that moves leaves the list as long as it was, so for each one that comes twice, another
never comes. A repeat is harmless only if the total grew by it, or the other was fetched after all.
"""

from msgspec import Struct
from msgspec.structs import replace


class Tally(Struct, frozen=True, omit_defaults=True):
    """Kept while every page's records have ids, with no two alike on one page."""

    pushed: int = 0
    """How many records came again at the top of the next page, and were left out there."""
    added: int = 0
    """How many of those a rise in the total explains."""
    harmless: int = 0
    """How many of the records that were kept may be repeats, with none skipped."""
    has_grown: bool = False
    has_shrunk: bool = False
    """Whether the total has risen, and fallen, between pages that did not overlap."""
    has_lost_track: bool = False
    """A page that was read again had none of the records that it had ended with."""

    @property
    def has_unexplained_pushes(self) -> bool:
        """Whether records have entered the pages that were read, and may not be new ones."""
        return self.pushed > self.added

    def with_change(self, growth: int) -> "Tally":
        grown, shrunk = self.has_grown or growth > 0, self.has_shrunk or growth < 0
        return replace(self, has_grown=grown, has_shrunk=shrunk)

    def with_push(self, pushed: int, growth: int) -> "Tally":
        return replace(self, pushed=self.pushed + pushed, added=self.added + min(pushed, growth))

    def with_harmless(self, repeats: int) -> "Tally":
        return replace(self, harmless=self.harmless + repeats)
