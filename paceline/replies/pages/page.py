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
    is_mark_final: bool = False
    """The mark is a counter's value from before the list was read, and no page may raise it."""
    is_scouted: bool = False
    """The search for that value has been made."""
    previous: str | None = None
    """The fingerprint of the page before."""
    probing: bool = False
    """It asks for page 1, which is the first page over again unless the API counts from 0."""
    probes: int = 0
    """1 once that has brought the first page again."""
    behind: Behind | None = None
    """Set in a list that is read by position, where records may slide between pages."""
    overlaps: bool = True
    """False once the API has refused, or misread, an offset that was set one record back."""
    detour: "Detour | None" = None
    """Set if it asks for the page `behind` a second time."""
    looks_back: int = 0
    """How many detours have been made only because nothing else could show a shift."""
    searches: int = 0
    """How often a landmark has been searched for."""
    landmark: "Landmark | None" = None
    """Set until the reading has met that record where it was."""
    top: str | None = None
    """The name of the list's first record."""
    is_signed: bool = False
    """Its links differ in more than their place, so none can be made up."""
    is_one_way: bool = False
    """Looking back has proved impossible."""
    scout: "Scout | None" = None
    """Set if it is a step in the search for the list's far end."""
    tally: Tally | None = None
    round: Round = Round()

    @property
    def overlap(self) -> int:
        """How many records of the page before it asks for."""
        return int(self.behind is not None and self.behind.is_overlapped)

    @property
    def address(self) -> str:
        """Equal for two pages of one list that make the same request."""
        errand = self.number if self.detour else self.scout and hash_of(self.scout)
        return hash_of([self.link, self.token, errand, self.is_scouted, self.round.number])


class Detour(Struct, frozen=True, omit_defaults=True):
    """Where a list stood, when it went back for records that had slid onto the page before."""

    head: list[str]
    """The names of the first records on the page that it had reached."""
    then: Page | None = None
    total: int | None = None
    """The total that the page it had reached stated."""


class Landmark(Struct, frozen=True):
    """A record far down a list, and how many came before it when it was found."""

    name: str
    rank: int
    parameter: str
    scale: int
    """How many records one step of `parameter` stands for."""


class Scout(Struct, frozen=True, omit_defaults=True):
    """A search for a list's last page or its greatest mark, as scouting.py describes."""

    then: Page
    """The page that waits for the result."""
    start: int
    low: Mark
    """The furthest place or mark that has been found."""
    asked: Mark
    span: int
    """How far the search has to get to save one call."""
    high: int | None = None
    """The nearest that was too far."""

    @property
    def is_guess(self) -> bool:
        """Whether it asks for a value that the API never gave, and may well refuse."""
        return self.asked != self.low
