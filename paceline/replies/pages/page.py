"""A page that is yet to be asked for, with what it carries over from those before it."""

from typing import Any

from msgspec import Struct

from paceline.replies.pages.edges import Behind
from paceline.replies.pages.marks import Mark
from paceline.replies.pages.records import hash_of
from paceline.replies.pages.rounds import Round
from paceline.replies.pages.tally import Tally


class Page(Struct, frozen=True, omit_defaults=True):
    """Which page of its list a job asks for, and what the pages before it have shown."""

    number: int = 1
    link: str | None = None
    """A path on the target's origin."""
    token: Any = None
    """The cursor, page number or offset."""
    since: Mark | None = None
    """The mark that the fetch started from."""
    copied: dict[str, Any] | None = None
    """Fields of the parent, for each record. None in a list that is not a record's children."""
    records: str | None = None
    next: str | None = None
    """Where earlier pages had their records, and their way on."""
    seen: int = 0
    empty: int = 0
    longest: int = 0
    """The most records that a page has had."""
    total: int | None = None
    """The least total that any page has stated, since records may come and go meanwhile."""
    midway: bool = False
    """The list was begun after its start, so its total says nothing."""
    mark: Mark | None = None
    began_at: float | None = None
    """When the list's first page was read, if it leaves a mark."""
    previous: str | None = None
    """The fingerprint of the page before."""
    probing: bool = False
    """It asks for page 1, which is the first page over again unless the API counts from 0."""
    probes: int = 0
    """1 once that has brought the first page again."""
    behind: Behind | None = None
    """Set in a list that is read by position, where records may slide between pages."""
    overlaps: bool = True
    """False once the API has refused, or rounded down, an offset that was set one record back."""
    detour: "Detour | None" = None
    """Set if it asks for the page `behind` a second time."""
    tally: Tally | None = None
    round: Round = Round()

    @property
    def overlap(self) -> int:
        """How many records of the page before it asks for."""
        return int(self.behind is not None and self.behind.is_overlapped)

    @property
    def address(self) -> str:
        """Equal for two pages of one list that make the same request."""
        return hash_of(
            [self.link, self.token, self.number if self.detour else None, self.round.number]
        )


class Detour(Struct, frozen=True, omit_defaults=True):
    """Where a list stood, when it went back for records that had slid onto the page before."""

    head: list[str]
    """The names of the first records on the page that it had reached."""
    then: Page | None = None
    total: int | None = None
    """The total that the page it had reached stated."""
