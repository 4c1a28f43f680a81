"""Finds credentials written into a target in plain text, by names such as `api_key`."""

import re
from collections.abc import Iterator
from typing import Any, Final
from urllib.parse import unquote

from paceline.calls.secrets import KEYS_OF_DATA

# Replies are masked too, so `author`, `keyword` and `sort_key` must not match.
_SENSITIVE: Final = re.compile(
    r"(authorization|authentication|auth|key|token|secret|cookie|password|passwd|signature"
    r"|credentials?|\bsig|appid)$",
    re.IGNORECASE,
)
# These are exempt whatever their value, so `routing_key`, which is PagerDuty's secret, is not one.
_INNOCENT: Final = re.compile(
    rf"({KEYS_OF_DATA}|project|idempotency|page|next)[-_]?(key|token)$", re.I
)


def in_url(url: str) -> Iterator[str]:
    """Yields the credentials in a URL's query, both as written and decoded."""
    for name, value in re.findall(r"[?&]([^=&]+)=([^&]+)", url):
        for written in in_table({name: value}):
            yield from (written, unquote(written))


def in_table(value: Any, name: str = "") -> Iterator[str]:
    """Yields the credentials in a nested value, whose own key is `name`."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from in_table(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from in_table(item, name)
    elif isinstance(value, str) and _is_literal(value) and _is_sensitive(name):
        yield re.sub(r"^(Bearer|Basic|Token) +", "", value.strip(), flags=re.IGNORECASE)


def _is_literal(text: str) -> bool:
    return bool(text.strip()) and not re.search(r"\{[^{}\"]+\}", text)


def _is_sensitive(name: str) -> bool:
    return bool(_SENSITIVE.search(name)) and not _INNOCENT.search(name)


def hidden_in_url(url: str, mask: str) -> str:
    """Returns the URL with `mask` in place of each credential."""

    def hide(pair: re.Match[str]) -> str:
        return f"{pair[1]}{pair[2]}={hidden_in_table(pair[3], mask, pair[2])}"

    return re.sub(r"([?&])([^=&]+)=([^&]+)", hide, url)


def hidden_in_table(value: Any, mask: str, name: str = "") -> Any:
    """Returns a copy of a nested value with `mask` in place of each credential."""
    if isinstance(value, dict):
        return {inner: hidden_in_table(item, mask, inner) for inner, item in value.items()}
    if isinstance(value, list):
        return [hidden_in_table(item, mask, name) for item in value]
    for written in in_table(value, name):
        return value.rstrip().removesuffix(written) + mask
    return value
