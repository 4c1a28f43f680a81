"""The parameter that gives a page's place in its list: a page number, an offset or a cursor."""

import re
from typing import Any, Final
from urllib.parse import parse_qsl, unquote_plus

from msgspec.structs import replace

from paceline.replies.pages.page import Page
from paceline.replies.pages.records import id_of
from paceline.replies.pages.settings import PageSettings
from paceline.replies.pages.signs import as_count

_POSITIONS: Final = ("page", "page[number", "offset", "skip", "start")
_MIDWAY: Final = (*_POSITIONS, "cursor", "after", "token", "next")
_CURSORS: Final = ("cursor", "pagetoken", "page_token")
_SIZES: Final = ("per_page", "perpage", "size", "limit")
_LEAST_CAP: Final = 10
"""An API may cap a page below the size that was asked for, but none caps it below this."""
_PAIR: Final = re.compile(r"(?<=[?&])([^=&]*)=[^&]*")


def parameter_of(settings: PageSettings, page: Page, record_before: Any) -> str | None:
    """None if the page is not asked for by its place.

    A link or a cursor may be a page number or an offset too, as its name or value shows.
    """
    if parameter := settings.page or settings.offset:
        return parameter
    given = [(settings.cursor, page.token)] if settings.cursor else _query(page.link or "")
    numbers = {name: n for name, value in given if (n := as_count(value)) is not None}
    if any(selects_a_page(name, _CURSORS) and name not in numbers for name, _ in given):
        return None  # A number beside a cursor only labels the page.
    places = {page.seen, page.number} - {as_count(id_of(record_before))}
    named = [name for name in numbers if selects_a_page(name, _POSITIONS)]
    return next(iter(named or [name for name in numbers if numbers[name] in places]), None)


def place_of(page: Page, parameter: str) -> int | None:
    """None for a list's first page, which is the target's own request."""
    return place_in(page.link, parameter) if page.link else as_count(page.token)


def place_in(link: str, parameter: str) -> int | None:
    return as_count(dict(_query(link)).get(parameter))


def has_room(url: str, count: int) -> bool:
    """Whether a page of so many records is short of the size that its URL asks for."""
    sizes = (value for name, value in _query(url) if name.lower().strip("]").endswith(_SIZES))
    return count < min(_LEAST_CAP, as_count(next(sizes, None)) or 0)


def cursor_in(way: Any, parameter: str) -> Any:
    """An API may give a whole link where a cursor is expected. The cursor is then in its query."""
    is_link = isinstance(way, str) and way.startswith(("http://", "https://", "/", "?"))
    return dict(_query(way)).get(parameter.removeprefix("?"), way) if is_link else way


def at_place(page: Page, parameter: str, place: int) -> Page:
    """The same request for another place. The rest of a link stays exactly as it was written."""
    if page.link is None:
        return replace(page, token=str(place) if isinstance(page.token, str) else place)

    def rewritten(pair: re.Match[str]) -> str:
        return f"{pair[1]}={place}" if unquote_plus(pair[1]) == parameter else pair[0]

    return replace(page, link=_PAIR.sub(rewritten, page.link))


def are_alike(link: str, other: str, parameter: str) -> bool:
    """Whether two links differ in nothing but their place."""
    return at_place(Page(link=link), parameter, 0) == at_place(Page(link=other), parameter, 0)


def selects_a_page(parameter: str, endings: tuple[str, ...] = _MIDWAY) -> bool:
    name = parameter.lower().strip("_$]")
    return name.endswith(endings) and not name.startswith(("per", "access", "api"))


def _query(link: str) -> list[tuple[str, str]]:
    return parse_qsl(link.partition("?")[2].partition("#")[0])
