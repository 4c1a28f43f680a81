"""What is stored of a reply's headers."""

import pytest
from urllib3 import HTTPHeaderDict

from paceline.replies.kept_headers import kept_headers

SESSION = "k3Jd93hfPq0zLm28xw"


def kept(*headers):
    return kept_headers(HTTPHeaderDict(headers), "*")


@pytest.mark.parametrize(
    "name",
    [
        *("Set-Cookie", "Authorization", "WWW-Authenticate", "X-Auth", "X-Subject-Token"),
        *("X-API-Key", "apikey", "X-CSRF", "Mcp-Session-Id", "X-Hub-Signature", "Replay-Nonce"),
    ],
)
def test_a_header_named_like_a_secret_is_left_out(name):
    assert kept((name, "value")) == {}


@pytest.mark.parametrize(
    "name", ["Location", "ETag", "X-Author", "Idempotency-Key", "X-RateLimit-Remaining-Tokens"]
)
def test_any_other_is_kept(name):
    assert kept((name, "/a/7?page=2"), (name, "b")) == {name.lower(): "/a/7?page=2, b"}


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("https://a.test/f?X-Amz-Signature=ab12&id=7", "https://a.test/f?X-Amz-Signature=*&id=7"),
        ("</p?access_token=ab12>; rel=next", "</p?access_token=*>; rel=next"),
        ("/cb?next=/home#id_token=ab12", "/cb?next=/home#id_token=*"),
        ("/p;jsessionid=ab12?n=1", "/p;jsessionid=*?n=1"),
        ("https://ann:ab12@a.test/", "https://*@a.test/"),
        ("eyJhbGc.eyJzdWI.c2ln", "*"),
        ("Bearer ab12", "Bearer *"),
        (f"/s/{SESSION}/en", "/s/*/en"),
    ],
)
def test_a_secret_within_a_value_is_hidden(value, stored):
    cookies = [("Set-Cookie", "l=en; Path=/"), ("Set-Cookie", f"s={SESSION}; HttpOnly")]
    assert kept(*cookies, ("X-Next", value)) == {"x-next": stored}


def test_the_longest_headers_give_way():
    assert list(kept(("A", "a" * 3000), ("B", "b" * 2000), ("ETag", "7"))) == ["etag", "b"]
