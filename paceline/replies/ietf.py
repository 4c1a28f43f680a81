"""The IETF's RateLimit and RateLimit-Policy headers, which are structured fields (RFC 9651)."""

from functools import lru_cache
from typing import Any, Literal

from paceline.replies.header_names import DEFAULT_QUOTA
from paceline.replies.reply import Quota, Unit

# A quota in another unit, such as bytes, cannot pace calls.
_UNITS: dict[str, Unit] = {
    "request": "requests",
    "requests": "requests",
    "tokens": "tokens",
    "concurrent-requests": "concurrency",
}


def read_named_quotas(state: str | None, policy: str | None) -> list[Quota]:
    """Draft 8 and later: `"day";r=0;t=5400`, matched by name with `"day";q=8000;w=86400`."""
    policies = _named_items(policy, required="q")
    states = _named_items(state, required="r")
    if state and not states:
        return []
    quotas = []
    for name in states | policies:
        fields = policies.get(name, {}) | states.get(name, {})
        if unit := _UNITS.get(str(fields.get("qu", "requests"))):
            reset_s = _count(fields.get("t"))
            quotas.append(
                Quota(
                    name,
                    unit,
                    limit=_count(fields.get("q")) or None,
                    remaining=_count(fields.get("r")),
                    reset_s=reset_s,
                    rounding_s=0.0 if reset_s is None else 1.0,
                    window_s=_count(fields.get("w")) or None,
                )
            )
    return quotas


def read_unnamed_quota(state: str) -> Quota | None:
    """Draft 7: `limit=20, remaining=6, reset=4`."""
    fields = {key: _count(value) for key, (value, _) in _parse(state, "dictionary").items()}
    if fields.get("remaining") is None:
        return None
    return Quota(
        DEFAULT_QUOTA,
        limit=fields.get("limit") or None,
        remaining=fields["remaining"],
        reset_s=fields.get("reset"),
        rounding_s=0.0 if fields.get("reset") is None else 1.0,
    )


@lru_cache(maxsize=64)
def read_unnamed_policies(policy: str) -> tuple[Quota, ...]:
    """Drafts up to 7: `20;w=10, 900;w=3600`. Each is named for its window."""
    policies = []
    for value, parameters in _parse(policy, "list"):
        limit = _count(value)
        window_s = _count(parameters.get("w", parameters.get("window")))
        if limit and window_s:
            policies.append(Quota(f"{window_s:.0f}s", limit=limit, window_s=window_s))
    return tuple(policies)


def _named_items(text: str | None, *, required: str) -> dict[str, dict[str, Any]]:
    return {
        str(name)[:64]: parameters
        for name, parameters in (_parse(text, "list") if text else ())
        if _count(parameters.get(required)) is not None
    }


@lru_cache(maxsize=64)  # A policy is the same in every reply. Callers must not change the result.
def _parse(text: str, kind: Literal["list", "dictionary"]) -> Any:
    """Parse a field. A malformed one is ignored whole, as the RFC requires."""
    import http_sf  # Slow to import, and most APIs never need it.

    try:
        return http_sf.parse(text.encode("ascii"), tltype=kind)
    except (ValueError, IndexError, OverflowError, OSError):
        return [] if kind == "list" else {}


def _count(value: object) -> float | None:
    return float(value) if type(value) is int and value >= 0 else None
