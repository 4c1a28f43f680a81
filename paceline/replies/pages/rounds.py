"""Decides whether a list that changed while it was read has to be read again.

A *round* is one reading of a list, from its first page. Records that come twice in a round show
how many others it may have missed. The next round keeps only records that no earlier one had, and
the list is whole once a round misses none, or finds as many as were missing.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from paceline.replies.pages.names import Known, contents_in, names_in, repeated
from paceline.replies.pages.records import MOVED, Misfit, hash_of

MAX_ROUNDS: Final = 4


class Round(Struct, frozen=True, omit_defaults=True):
    number: int = 1
    id: str = ""
    """Unique to a round after the first."""
    first: int = 1
    """The place of its first page among all the pages of the list's rounds."""
    missing: int = 0
    """How many records the rounds before it may have missed."""
    found: int = 0
    """How many it has had so far that they did not."""
    at_top: bool = False
    """The missing records may all have joined the top of the list, and it has not passed that."""
    is_check: bool = False
    """The round before may have skipped a record, with no repeat to show it. Its landmark had
    moved, it lost track, or an addition may have hidden a deletion from the total."""
    shared: str | None = None
    """A hash of the records that shared an id in the round before, if no two were equal."""

    def sift(self, packed: bytes, known: Known) -> tuple[Sequence[bool], "Round | None"]:
        """Says which of a page's records are new. The round is None if it need not go on."""
        are_new = [name not in known for name in names_in(packed)]
        found = self.found + sum(are_new)
        leaves_top = bool(are_new) and not are_new[-1]
        if self.at_top and leaves_top and found >= self.missing:
            return are_new, None
        return are_new, replace(self, found=found, at_top=self.at_top and not leaves_top)

    def followed_by(
        self, offered: "Round", harmless: int, pages: Callable[[], Iterable[bytes]]
    ) -> "Round | None":
        """The next round, or None if the list is whole. Raises Misfit if too many were not enough.

        `offered` counts as missing only the records that pushed others on to the next page.
        `pages` gives the names of this round's pages, and `harmless` of them may be repeats.
        """
        repeats, shared = _repeats(pages)
        # A record that had moved would not have its old content again, so these are several.
        skipped = 0 if shared and shared == self.shared else max(0, repeats - harmless)
        missing = offered.missing + skipped if skipped or offered.at_top else 0
        if self.number > 1:
            missing = min(missing, self.missing - self.found)
        if missing <= 0 and not (offered.is_check and self.number == 1):
            return None
        if self.number == MAX_ROUNDS:
            raise Misfit(
                f"{MOVED} each of the {MAX_ROUNDS} times that it was read: records came twice, and "
                f"{missing:,} of its records may have been skipped. Page by a cursor, or sort by "
                "id, if the API allows. If the list does hold a record twice, set `total` to false"
            )
        at_top = not (skipped or offered.is_check)
        return replace(offered, missing=missing, at_top=at_top, shared=shared)


def _repeats(pages: Callable[[], Iterable[bytes]]) -> tuple[int, str | None]:
    """Counts the records whose id had come before, and gives the `shared` of the next round."""
    if not (twice := repeated(pages())):
        return 0, None
    contents = [
        content
        for packed in pages()
        for name, content in zip(names_in(packed), contents_in(packed), strict=True)
        if name in twice
    ]
    all_differ = len(set(contents)) == len(contents)
    return len(contents) - len(twice), hash_of(sorted(contents)) if all_differ else None
