"""Makes the request for a link that a reply gave. Links are stored, so they hold no secret."""

import re
from collections.abc import Sequence
from typing import Final
from urllib.parse import quote, quote_plus, unquote_plus

from paceline.calls.http.action import Request
from paceline.calls.secrets import PATH_SAFE, mask

_ORIGIN: Final = re.compile(r"https?://[^/?#]+", re.IGNORECASE)
_MARKER: Final = re.compile(r"\{(\d+)\}")
"""Stands for a secret of the target's own request. A link's own braces are percent-encoded."""
_SHORTEST_SECRET: Final = 6


def without_secrets(path: str, own: Sequence[str], used: Sequence[str]) -> str:
    """`own` are the secrets in the target's own request, and `used` all those of the call."""
    markers = {
        spelling: f"{{{index}}}"
        for index, secret in enumerate(own)
        if len(secret) >= _SHORTEST_SECRET
        for spelling in (secret, quote(secret, ""), quote(secret, PATH_SAFE), quote_plus(secret))
    }
    if markers:
        longest_first = "|".join(map(re.escape, sorted(markers, key=len, reverse=True)))
        path = re.sub(longest_first, lambda found: markers[found[0]], path)
    return mask(path.encode(), used).decode()


def to_link(request: Request, path: str, own: Sequence[str]) -> Request:
    """Points the target's own request at a path on its origin, with its credentials."""

    def restored(text: str, safe: str) -> str:
        return _MARKER.sub(lambda m: "".join(quote(s, safe) for s in own[int(m[1]) :][:1]), text)

    path, _, query = path.partition("?")
    pairs = list(filter(None, restored(query, "").split("&")))
    names = {pair.partition("=")[0] for pair in pairs}
    for pair in request.url.partition("?")[2].split("&"):
        name, _, value = pair.partition("=")
        if name not in names and unquote_plus(value) in own:
            pairs.append(pair)
    origin = "".join(_ORIGIN.findall(request.url)[:1])
    url = origin + restored(path, PATH_SAFE) + ("?" + "&".join(pairs) if pairs else "")
    return request._replace(url=url)


def as_get(request: Request) -> Request:
    headers = {name: value for name, value in request.headers.items() if name != "Content-Type"}
    return Request("GET", request.url, headers, None)
