"""What a header is for, judged by its name.

Quota headers share a grammar: a vendor's prefix, `ratelimit`, then a role and the quota's name in
either order, as in `x-ratelimit-remaining-tokens` and `anthropic-ratelimit-tokens-remaining`.
"""

import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from paceline.replies.times import TimeFormat

DEFAULT_QUOTA = "default"

PERIOD_S = {
    **dict.fromkeys(("second", "secondly"), 1.0),
    **dict.fromkeys(("minute", "minutely"), 60.0),
    **dict.fromkeys(("hour", "hourly"), 3600.0),
    **dict.fromkeys(("day", "daily", "24hour"), 86400.0),
}

Role = Literal[
    "limit", "remaining", "used", "reset", "reset-after", "window", "label", "usage", "fields"
]
"""`label` names the quota, `usage` is `used/limit`, and `fields` holds a whole quota."""


class QuotaHeader(Struct, frozen=True):
    role: Role
    quota: str = DEFAULT_QUOTA
    prefix: str = ""
    format: TimeFormat | None = None


_ROLES: dict[str, Role] = {
    "remaining": "remaining",
    "used": "used",
    "reset": "reset",
    "resets": "reset",
    "window": "window",
    "interval": "window",
    "period": "window",
    "renewalperiod": "window",
    "limit": "limit",
    "max": "limit",
}
_MILLISECONDS = {"ms", "milliseconds"}
_GRAMMAR = re.compile(r"(?:(.*)-)?rate-?limit(?:-(.+))?")

_IRREGULAR = {
    "x-ratelimit-resource": QuotaHeader("label", prefix="x"),  # GitHub
    "x-ratelimit-bucket": QuotaHeader("label", prefix="x"),  # Discord
    "x-shopify-shop-api-call-limit": QuotaHeader("usage", "calls", "shopify"),
    "sforce-limit-info": QuotaHeader("usage", "daily", "sforce"),
}

# The more precise come first.
RETRY_AFTER_FORMATS: dict[str, TimeFormat | None] = {
    "retry-after-ms": "milliseconds",
    "x-ms-retry-after-ms": "milliseconds",
    "retry-after": None,
    "x-retry-after": None,
    "x-ratelimit-retry-after": None,
}
_READ_BY_NAME = {
    *RETRY_AFTER_FORMATS,
    "age",
    "content-type",
    "date",
    "grpc-status",
    "x-amzn-waf-action",
    "location",
    "ratelimit",
    "ratelimit-policy",
    "stripe-should-retry",
    "x-amzn-errortype",
    "x-should-retry",
}


@lru_cache(maxsize=1024)
def purpose_of(name: str | bytes) -> QuotaHeader | str | None:
    """A quota header's meaning, another useful header's lower-case name, or None."""
    name = (name.decode("latin-1") if isinstance(name, bytes) else name).lower()
    if name in _READ_BY_NAME:
        return name
    if name in _IRREGULAR:
        return _IRREGULAR[name]
    match = _GRAMMAR.fullmatch(name.replace("_", "-")) if len(name) <= 100 else None
    return _parse(match[1] or "", match[2] or "") if match else None


def _parse(prefix: str, suffix: str) -> QuotaHeader:
    words = suffix.split("-")
    role: Role = next((role for word, role in _ROLES.items() if word in words), "fields")
    if role == "reset" and "after" in words:
        role = "reset-after"
    in_ms = not _MILLISECONDS.isdisjoint(words)
    name = "-".join(
        word
        for word in words
        if word not in _ROLES and word not in _MILLISECONDS and word not in ("after", "seconds")
    )
    return QuotaHeader(role, name or DEFAULT_QUOTA, prefix, "milliseconds" if in_ms else None)
