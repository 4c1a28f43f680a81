import json

import pytest
from requests.structures import CaseInsensitiveDict
from urllib3 import HTTPHeaderDict
from werkzeug.datastructures import Headers

from paceline.replies import Quota, read_reply

NOW = 1_800_000_000
DATE = "Fri, 15 Jan 2027 08:00:00 GMT"


def quota(name="default", limit=None, remaining=None, reset_s=None, rounding_s=0, **rest):
    return Quota(
        name, limit=limit, remaining=remaining, reset_s=reset_s, rounding_s=rounding_s, **rest
    )


def triple(prefix, limit, remaining, reset, suffix=""):
    values = {"limit": limit, "remaining": remaining, "reset": reset}
    return {f"{prefix}-{role}{suffix}": str(value) for role, value in values.items()}


DIALECTS = {
    "x": (
        triple("x-rate-limit", 9, 4, NOW + 7),
        [quota("default", 9, 4, 7, 1, reset_stamp=NOW + 7)],
    ),
    "gitlab": (
        triple("RateLimit", 9, 4, NOW + 7) | {"RateLimit-Observed": "5", "Date": DATE},
        [quota("default", 9, 4, 7, 2, reset_stamp=NOW + 7)],
    ),
    "github": (
        triple("x-ratelimit", 9, 4, 7) | {"x-ratelimit-resource": "search"},
        [quota("search", 9, 4, 7, 1)],
    ),
    "discord": (
        triple("x-ratelimit", 5, 4, NOW + 9.5) | {"x-ratelimit-reset-after": "1.750"},
        [quota("default", 5, 4, 1.75, 0.001, reset_stamp=NOW + 9.5)],
    ),
    "groq": (
        triple("x-ratelimit", 900, 40, "2m59.5s", "-tokens"),
        [quota("tokens", 900, 40, 179.5, 0.1, unit="tokens", refills=True)],
    ),
    "anthropic": (
        triple("anthropic-ratelimit-requests", 9, 4, "2027-01-15T08:00:07Z"),
        [quota("requests", 9, 4, 7, 1, reset_stamp=NOW + 7, refills=True)],
    ),
    "azure openai": (
        triple("x-ratelimit", 9, 4, 7, "-requests") | {"x-ratelimit-renewalperiod-requests": "60"},
        [quota("requests", 9, 4, 7, 1, window_s=60)],
    ),
    "azure openai, limit unknown": (triple("x-ratelimit", -1, -1, 0, "-tokens"), []),
    "overdrawn": (triple("x-ratelimit", 9, -2, 7), [quota("default", 9, 0, 7, 1)]),
    "kong": (
        {"X-RateLimit-Limit-Minute": "9", "X-RateLimit-Remaining-Minute": "4"},
        [quota("minute", 9, 4, window_s=60)],
    ),
    "hubspot": (
        {"X-HubSpot-RateLimit-Max": "9", "X-HubSpot-RateLimit-Interval-Milliseconds": "10000"},
        [quota("default", 9, window_s=10)],
    ),
    "whoop": (
        triple("X-RateLimit", "100, 100;window=60, 900;window=86400", 98, 3),
        [quota("60s", 100, 98, 3, 1, window_s=60), quota("86400s", 900, window_s=86400)],
    ),
    "draft 7": (
        {"RateLimit": "limit=9, remaining=4, reset=7", "RateLimit-Policy": "9;w=60"},
        [quota("default", 9, 4, 7, 1, window_s=60)],
    ),
    "draft 8 units": (
        {
            "RateLimit": '"size";r=0;t=9, "slots";r=2',
            "RateLimit-Policy": '"size";q=99;qu="content-bytes", '
            '"slots";q=3;qu="concurrent-requests"',
        },
        [quota("slots", 3, 2, unit="concurrency")],
    ),
    "one quota in two dialects": (
        triple("X-RateLimit", 9, 4, NOW + 8) | triple("RateLimit", 9, 4, 7) | {"Date": DATE},
        [quota("default", 9, 4, 7, 1, reset_stamp=NOW + 8)],
    ),
    "a gateway's and an API's": (
        triple("X-RateLimit", 900, 800, 50) | triple("RateLimit", 9, 4, 7),
        [quota("default", 9, 4, 7, 1)],
    ),
    "not quotas": ({"X-RateLimit-Cost": "1", "X-RateLimit-Scope": "user", "X-Limit": "5"}, []),
}


@pytest.mark.parametrize(("headers", "quotas"), DIALECTS.values(), ids=DIALECTS)
def test_quotas_in_headers(headers, quotas):
    assert list(read_reply(200, headers, b"", NOW).quotas) == quotas


def test_shopify_cost_is_a_bucket_of_tokens():
    bucket = {"maximumAvailable": 1000, "currentlyAvailable": 900, "restoreRate": 50}
    body = json.dumps({"data": {}, "extensions": {"cost": {"throttleStatus": bucket}}}).encode()
    assert read_reply(200, {}, body, NOW).quotas == (
        quota("cost", 1000, 900, 2, unit="tokens", window_s=20, refills=True),
    )


@pytest.mark.parametrize("round_reset", [int, lambda reset: int(reset) + 1], ids=["down", "up"])
@pytest.mark.parametrize("into_second", [0, 0.5, 0.999])
@pytest.mark.parametrize("true_wait_s", [3, 3.001, 3.999])
def test_true_reset_lies_within_the_rounding(round_reset, into_second, true_wait_s):
    reset = round_reset(NOW + into_second + true_wait_s)
    headers = triple("X-RateLimit", 9, 0, reset) | {"Date": DATE}
    (reported,) = read_reply(200, headers, b"", NOW + 1234).quotas
    assert abs(reported.reset_s - true_wait_s) <= reported.rounding_s


@pytest.mark.parametrize("kind", [CaseInsensitiveDict, HTTPHeaderDict, Headers])
def test_any_mapping_of_headers(kind):
    assert read_reply(200, kind(triple("X-RateLimit", 9, 0, 7)), b"", NOW).wait_s == 7
