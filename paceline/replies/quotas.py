"""Assembling quotas from headers."""

import re
from functools import lru_cache

from msgspec import structs

from paceline.replies import ietf
from paceline.replies.header_names import DEFAULT_QUOTA, PERIOD_S, QuotaHeader, Role
from paceline.replies.headers import Headers
from paceline.replies.reply import Quota, Unit
from paceline.replies.times import ApiClock, Time, TimeFormat, read_duration, read_time

# The values of one quota's headers.
_Family = dict[Role, tuple[str, TimeFormat | None]]

# Whatever follows a comma or a semicolon is a policy, or the same header sent twice.
_COUNT = re.compile(r"(-?\d{1,18}(?:\.\d{1,18})?)\s*(?:$|[,;])", re.ASCII)
_LABEL = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_USAGE = re.compile(r"(?:api-usage=)?(\d+)\s*/\s*(\d+)", re.ASCII)
_FIELD = re.compile(r'\b(\w+)"?\s*[=:]\s*"?([\w.:+-]+)', re.ASCII)
_FIELD_ROLES: dict[str, Role] = {
    "limit": "limit",
    "total": "limit",
    "remaining": "remaining",
    "reset": "reset",
    "resets": "reset",
    "until": "reset",
    "period": "window",
}


def read_quotas(headers: Headers, clock: ApiClock) -> list[Quota]:
    """Returns each quota that the headers report, in any vendor's style or the IETF's."""
    state, policy = headers.named.get("ratelimit"), headers.named.get("ratelimit-policy")
    if not (headers.of_quotas or state or policy):
        return []
    if _count(headers.named.get("age", "")):
        return []  # A cached reply tells of a quota as it once was.

    found: list[Quota] = []
    policies = ietf.read_unnamed_policies(policy) if policy else ()
    for (prefix, name), family in _group(headers.of_quotas).items():
        if quota := _assemble(prefix, name, family, clock):
            limit_text = family["limit"][0] if "limit" in family else ""
            inline = ietf.read_unnamed_policies(limit_text) if ";" in limit_text else ()
            found += _with_policies(quota, inline or (policies if name == DEFAULT_QUOTA else ()))
    if state and (quota := ietf.read_unnamed_quota(state)):
        found += _with_policies(quota, policies)
    elif state or policy:
        found += ietf.read_named_quotas(state, policy)

    by_name: dict[str, Quota] = {}
    for quota in found or policies:
        by_name[quota.name] = _merge(by_name[quota.name], quota) if quota.name in by_name else quota
    return list(by_name.values())


def _group(headers: list[tuple[QuotaHeader, str]]) -> dict[tuple[str, str], _Family]:
    families: dict[tuple[str, str], _Family] = {}
    for header, value in headers:
        family = families.setdefault((header.prefix, header.quota), {})
        if header.role == "usage":
            if match := _USAGE.match(value):
                family["used"], family["limit"] = (match[1], None), (match[2], None)
        elif header.role != "fields":
            family[header.role] = (value, header.format)
        elif _count(value) is None:
            for key, text in _FIELD.findall(value):
                if key in _FIELD_ROLES:
                    family[_FIELD_ROLES[key]] = (text, None)
        elif header.quota == DEFAULT_QUOTA or header.quota in PERIOD_S:
            # `X-Rate-Limit: 400` is a limit, but `X-RateLimit-Cost: 1` is not.
            family.setdefault("limit", (value, None))
    return families


def _assemble(prefix: str, name: str, family: _Family, clock: ApiClock) -> Quota | None:
    limit, remaining = _count_of(family, "limit"), _count_of(family, "remaining")
    if limit is not None and limit <= 0:
        return None  # Azure's -1, and others' 0, mean that no limit is known.
    if remaining is None:
        used = _count_of(family, "used")
        remaining = None if limit is None or used is None else max(0.0, limit - used)
    elif remaining < 0:
        if limit is None:
            return None
        remaining = 0.0

    reset = _time_of(family, "reset", clock)
    if countdown := _time_of(family, "reset-after", clock):
        # A countdown needs no clock, so it is the better measure.
        reset = Time(countdown.seconds_away, countdown.rounding_s, reset.stamp if reset else None)
    if limit is None and remaining is None and reset is None:
        return None

    unit, named_window_s = _implied_by_name(name)
    window = _time_of(family, "window", clock)
    label, _ = family.get("label", ("", None))
    return Quota(
        label if _LABEL.fullmatch(label) else name,
        unit,
        limit,
        remaining,
        reset_s=reset.seconds_away if reset else None,
        rounding_s=reset.rounding_s if reset else 0.0,
        reset_stamp=reset.stamp if reset else None,
        window_s=(window and window.seconds_away) or named_window_s,
        refills=_refills(prefix, name, family),
    )


@lru_cache(maxsize=256)
def _implied_by_name(name: str) -> tuple[Unit, float | None]:
    words = name.split("-")
    window_s = next((PERIOD_S[word] for word in words if word in PERIOD_S), None)
    if {"token", "tokens", "complexity", "points"}.intersection(words):
        return "tokens", window_s
    if {"concurrent", "concurrency"}.intersection(words):
        return "concurrency", window_s
    return "requests", window_s


def _refills(prefix: str, name: str, family: _Family) -> bool:
    if prefix in ("anthropic", "shopify"):
        return True
    # OpenAI and those who copy it. Azure borrows the names, but counts in windows and bare seconds.
    return (
        name in ("requests", "tokens")
        and "reset" in family
        and read_duration(family["reset"][0]) is not None
    )


def _with_policies(quota: Quota, policies: tuple[Quota, ...]) -> list[Quota]:
    """Give a quota the window of the policy with its limit, and add the other policies."""
    fitting = [policy for policy in policies if policy.limit == quota.limit]
    if len(fitting) != 1:
        return [quota]
    own = fitting[0]
    # The API reports whichever policy is closest to spent, so one name cannot serve for them all.
    name = quota.name if len(policies) == 1 else own.name
    others = [policy for policy in policies if policy is not own]
    return [structs.replace(quota, name=name, window_s=own.window_s), *others]


def _merge(first: Quota, second: Quota) -> Quota:
    """Join two reports under one name: one quota in two dialects, or a gateway's and an API's."""
    counts = ((first.limit, second.limit), (first.remaining, second.remaining))
    if any(a is not None and b is not None and a != b for a, b in counts):
        return min(first, second, key=lambda quota: (quota.remaining is None, quota.remaining))
    timed = min(first, second, key=lambda quota: (quota.reset_s is None, quota.rounding_s))
    return structs.replace(
        timed,
        limit=first.limit or second.limit,
        remaining=second.remaining if first.remaining is None else first.remaining,
        reset_stamp=first.reset_stamp or second.reset_stamp,
        window_s=first.window_s or second.window_s,
    )


def _count(text: str) -> float | None:
    match = _COUNT.match(text)
    return float(match[1]) if match else None


def _count_of(family: _Family, role: Role) -> float | None:
    return _count(family[role][0]) if role in family else None


def _time_of(family: _Family, role: Role, clock: ApiClock) -> Time | None:
    if role not in family:
        return None
    text, format = family[role]
    return read_time(text, clock, format)
