"""Reads the values and links in a reply that say what to call next."""

import re
from collections.abc import Mapping
from typing import Any, Final
from urllib.parse import quote, urljoin, urlsplit

from msgspec import Struct

from paceline.replies.paths import follow, is_path

HEADER: Final = "header:"
_LINK: Final = re.compile(r'<([^>]*)>((?:"[^"]*"|[^<"])*)')
_RELATION: Final = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]+))', re.IGNORECASE)
_DEFAULT_PORTS: Final = {"http": 80, "https": 443}


class Answer(Struct, frozen=True):
    """A reply, with the URL that it came from."""

    url: str
    status: int
    headers: Mapping[str, str]
    """By lower-case name."""
    document: Any
    """The body as JSON, or None."""
    at: float = 0.0
    """When it was given, by the API's clock. Set only for a page."""

    def read(self, source: str) -> Any:
        """The value of a source: a path in the body, or `header:NAME`. None if it is absent."""
        if (name := header_in(source)) is None:
            return follow(self.document, source)
        return self.link("next") if name == "link" else self.headers.get(name)

    def link(self, relation: str) -> str | None:
        """The URL with this relation in the `Link` header."""
        for url, parameters in _LINK.findall(self.headers.get("link", "")):
            if (rel := _RELATION.search(parameters)) and relation in (
                (rel[1] or rel[2] or "").lower().split()
            ):
                return str(url)
        return None

    def on_origin(self, link: str) -> str | None:
        """The path and query that a link leads to, or None if it leads to another origin."""
        try:
            whole = urljoin(self.url, link.strip())
            if _origin(whole) != _origin(self.url):
                return None
        except ValueError:
            return None
        parts = urlsplit(whole)
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return quote(path, safe="%/?:@!$&'()*+,;=[]")


def header_in(source: str) -> str | None:
    """The lower-case name of the header that a source names, or None if it is a path."""
    return source.removeprefix(HEADER).strip().lower() if source.startswith(HEADER) else None


def is_source(text: str) -> bool:
    return is_path(text) if (name := header_in(text)) is None else bool(name)


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)
