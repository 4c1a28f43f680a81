"""Compares a page with the rest of its list, by the names that are stored with each page."""

from collections.abc import Iterator
from itertools import chain, compress
from threading import Lock
from typing import Final
from uuid import uuid4

from msgspec.structs import replace
from sqlalchemy import bindparam, func, select

from paceline.jobs.fetches import Position
from paceline.jobs.steps import PageRead
from paceline.replies.pages.names import Known
from paceline.replies.pages.page import Page
from paceline.replies.pages.rounds import Round
from paceline.store.schema.fetches import pages
from paceline.store.transaction import Transaction

_NAMES: Final = select(pages.c.names).where(
    pages.c.root == bindparam("root"),
    pages.c.position >= bindparam("first"),
    pages.c.position < bindparam("last"),
    func.length(pages.c.position) == bindparam("length"),
)
_PAGES_AT_ONCE: Final = 20
_MOST_NAMES: Final = 4_000_000
_MOST_LISTS: Final = 1000
"""What this process remembers of the lists that are being read again, beside the latest one."""
_remembered: Final[dict[str, Known]] = {}
_remembering: Final = Lock()


def sift(
    tx: Transaction, root: int, position: Position, current: Round, read: PageRead, lines: bytes
) -> tuple[bytes, Page | None]:
    """Returns the records that no earlier round had, and the page that follows. Raises Misfit."""
    following = read.next
    if current.number > 1:
        are_new, going_on = current.sift(read.names, _known(tx, root, position, current))
        lines = b"".join(compress(lines.splitlines(keepends=True), are_new))
        if going_on is None or following is None or read.harmless is not None:
            with _remembering:  # The round ends with this page.
                _remembered.pop(current.id, None)
        if going_on is None:
            return lines, None
        current = going_on
    if following is None or read.harmless is None:
        return lines, following and replace(following, round=current)
    place = position.numbers[-1]

    def names() -> Iterator[bytes]:
        return chain(_names(tx, root, position, current.first, place), [read.names])

    if (again := current.followed_by(following.round, read.harmless, names)) is None:
        return lines, None
    return lines, replace(following, round=replace(again, first=place + 1, id=uuid4().hex))


def _known(tx: Transaction, root: int, position: Position, current: Round) -> Known:
    """The names of the earlier rounds. Reading them for each page would take ever longer."""
    with _remembering:
        known = _remembered.pop(current.id, None)
    if known is None:
        known = Known(_names(tx, root, position, 1, current.first))
    with _remembering:
        while len(_remembered) > _MOST_LISTS or sum(map(len, _remembered.values())) > _MOST_NAMES:
            del _remembered[next(iter(_remembered))]
        _remembered[current.id] = known
    return known


def _names(tx: Transaction, root: int, position: Position, first: int, end: int) -> Iterator[bytes]:
    """Those of the pages in the same list as `position`, from place `first` to before `end`."""
    for at in range(first, end, _PAGES_AT_ONCE):
        places = at, min(at + _PAGES_AT_ONCE, end)
        start, stop = (str(Position.of(*position.numbers[:-1], place)) for place in places)
        bounds = {"root": root, "first": start, "last": stop, "length": len(position)}
        yield from filter(None, tx.execute(_NAMES, bounds).scalars().all())
        if end - first > _PAGES_AT_ONCE:
            tx.release_cache()  # SQLite reads through each page's records to reach its names.
