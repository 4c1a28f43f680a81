"""What a reply says about its list, beside the records: links, tokens, totals and flags."""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from paceline.replies.pages.records import MAX_DEPTH
from paceline.replies.sources import HEADER, Answer

_LINK_NAME: Final = re.compile(r"(odata)?next(page|records|results)?(url|uri|link|href)?")
_LAST_LINK_NAME: Final = re.compile(r"last(page)?(url|uri|link|href)?")
_TOKEN_NAME: Final = re.compile(
    r"next(page)?(cursor|token|key|marker|offset|start|id|number)?|(end|after)?cursor|after"
    r"|continuation(token)?|continue|marker|bookmark|scrollid|lastevaluatedkey|pagetoken"
)
_MORE: Final = frozenset({"hasmore", "hasnextpage", "hasnext", "more", "moreresults", "morepages"})
_LAST: Final = frozenset({"islast", "islastpage", "last", "lastpage", "endofstream", "done"})
_CUT: Final = frozenset({"truncated", "istruncated", "incompleteresults"})
_TOTAL: Final = re.compile(r"total(count|records|results|items|entries|elements|size)|wptotal")
_LOOSE_TOTAL: Final = frozenset({"total", "count", "odatacount"})
_PAGES: Final = frozenset({"totalpages", "wptotalpages", "pagecount", "numpages", "pages"})
_PAGE_NUMBER: Final = frozenset({"page", "currentpage", "pagenumber"})
_HOLDERS: Final = re.compile(
    r"meta(data)?|pag(e|es|ing|ination|einfo)|links|next|cursors?|info|responsemetadata"
)
_URL: Final = re.compile(r"https?://|/[^=]*(\?|$)|\?", re.IGNORECASE)


class Sign(NamedTuple):
    source: str
    value: Any


class Signs:
    """The headers of a reply, and the fields in and around the object that holds its records."""

    def __init__(self, answer: Answer, records_path: str | None) -> None:
        self._answer = answer
        headers = (
            (_word(name.removeprefix("x-").removeprefix("pagination-")), Sign(HEADER + name, value))
            for name, value in answer.headers.items()
        )
        self._named = [*_fields(answer.document, records_path or ""), *headers]

    def link(self) -> Sign | None:
        """The next page's URL."""
        if url := self._answer.link("next"):
            return Sign("header:Link", url)
        links = (sign for word, sign in self._named if _LINK_NAME.fullmatch(word))
        return next((s for s in links if isinstance(s.value, str) and _URL.match(s.value)), None)

    def last_link(self) -> str | None:
        """The last page's URL."""
        given = (sign.value for word, sign in self._named if _LAST_LINK_NAME.fullmatch(word))
        links = (value for value in given if isinstance(value, str) and _URL.match(value))
        return self._answer.link("last") or next(links, None)

    def token(self) -> Sign | None:
        """Something that looks like a way to the next page, and is no URL."""
        tokens = [
            (not word.startswith(("next", "end")), sign)
            for word, sign in self._named
            if _TOKEN_NAME.fullmatch(word) or (word == "offset" and _is_opaque(sign.value))
        ]
        # Beside an empty `next_cursor`, a `cursor` is this page's own.
        best = min((rank for rank, _ in tokens), default=None)
        return next(
            (s for rank, s in tokens if rank == best and s.value and s.value is not True), None
        )

    def says_no_link(self) -> bool:
        """Whether the reply has a place for the next page's URL, and leaves it empty."""
        if any(map(self._answer.link, ("first", "prev", "last"))):
            return not self._answer.link("next")
        values = [sign.value for word, sign in self._named if _LINK_NAME.fullmatch(word)]
        return bool(values) and not any(values)

    def more(self) -> Sign | None:
        """Whether pages follow."""
        for word, sign in self._named:
            if (word in _MORE or word in _LAST) and (said := as_flag(sign.value)) is not None:
                return Sign(sign.source, said == (word in _MORE))
        return None

    def cut(self) -> Sign | None:
        """A flag that says that the API has left records out."""
        return next((s for word, s in self._named if word in _CUT and s.value is True), None)

    def error(self) -> Sign | None:
        """An error that the reply reports beside its list."""
        found = (Sign(name, self._answer.read(name)) for name in ("error", "errors"))
        return next((s for s in found if s.value and as_flag(s.value) is not False), None)

    def total(self) -> Sign | None:
        return self._number(lambda word: bool(_TOTAL.fullmatch(word)))

    def loose_total(self) -> Sign | None:
        """A number that the list has at least, though it may count pages or this page's records."""
        return self._number(_LOOSE_TOTAL.__contains__)

    def page_count(self) -> Sign | None:
        return self._number(_PAGES.__contains__)

    def page_number(self) -> Sign | None:
        return self._number(_PAGE_NUMBER.__contains__)

    def _number(self, is_named: Any) -> Sign | None:
        found = ((s.source, as_count(s.value)) for word, s in self._named if is_named(word))
        return next((Sign(source, count) for source, count in found if count is not None), None)


def as_flag(value: Any) -> bool | None:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower())
    return value if isinstance(value, bool) else None


def as_count(value: Any) -> int | None:
    is_digits = isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 19
    if is_digits or (type(value) is int and 0 <= value < 10**18):
        return int(value)
    return None


def _fields(value: Any, records_path: str, prefix: str = "") -> Iterator[tuple[str, Sign]]:
    """Yields the plain values on the way to the records, and in holders such as `meta`."""
    if not isinstance(value, dict) or prefix.count(".") >= MAX_DEPTH:
        return
    for name, item in value.items():
        word, path = _word(name), prefix + name
        if isinstance(item, list) and word == "links":
            for index, link in enumerate(item):
                if isinstance(link, dict) and "next" in (link.get("rel"), link.get("relation")):
                    key = "href" if "href" in link else "url"
                    yield "next", Sign(f"{path}.{index}.{key}", link.get(key))
        elif not isinstance(item, dict | list) or (item and word == "lastevaluatedkey"):
            in_next = _word(prefix.removesuffix(".").rpartition(".")[2]) == "next"
            is_link = in_next and word in ("href", "url", "uri", "link")
            yield "next" if is_link else word, Sign(path, item)
        elif _HOLDERS.fullmatch(word) or records_path.startswith(f"{path}."):
            yield from _fields(item, records_path, f"{path}.")


def _is_opaque(value: Any) -> bool:
    return isinstance(value, str) and not value.isdigit()


def _word(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())
