"""How a job becomes a request."""

import json
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.base.errors import ConfigError, InputError
from paceline.calls.http.action import HttpAction
from paceline.config.targets import read_target


def request(payload, key="", **settings):
    action = HttpAction(**{"url": "https://example.com/", **settings})
    action.check(payload, key)
    return action.request(json.dumps(payload).encode(), key, lambda name: f"<{name}>")


@given(st.text(min_size=1).filter(lambda text: text not in (".", "..")))
def test_a_value_never_leaves_its_place_in_a_url(value):
    url = urlsplit(request({"v": value}, url="https://example.com/a/{v}/b?q={v}").url)
    _, a, filled, b = url.path.split("/")
    assert (url.netloc, a, unquote(filled), b) == ("example.com", "a", value, "b")
    assert url.query == f"q={filled}"


@pytest.mark.parametrize("value", ["", ".", "..", None, {"a": 1}])
def test_a_value_that_would_change_the_path_is_refused(value):
    with pytest.raises(InputError, match="'v' is part of the URL"):
        request({"v": value}, url="https://example.com/a/{v}")


@pytest.mark.parametrize("key", ["", "evil.org/", "a.b", "A", "a@b", "-a", "a\n"])
def test_a_key_selects_only_one_label_of_the_host(key):
    assert (
        request({}, "shop-1", url="https://{key}.example.com/").url == "https://shop-1.example.com/"
    )
    with pytest.raises(InputError):
        request({}, key, url="https://{key}.example.com/")


def test_a_payload_is_not_a_template():
    sent = request({"text": "${API_TOKEN} {other}"}, body={"say": "He wrote: {text}"})
    assert json.loads(sent.body) == {"say": "He wrote: ${API_TOKEN} {other}"}


def test_a_body_is_nested_and_typed():
    body = {"model": "m", "messages": [{"content": "{text}"}], "n": "{n:int}", "p": "{p:number}"}
    sent = request({"text": 'a "b"', "n": " 07", "p": "1.10"}, body=body)
    assert sent.body == b'{"model":"m","messages":[{"content":"a \\"b\\""}],"n":7,"p":1.10}'


def test_blanks_are_left_out_unless_asked_for():
    body = {"name": "{name}", "age": "{age:int}", "note": "{note?}"}
    assert request({"name": "", "age": ""}, body=body).body == b"{}"
    assert (
        request({"name": "", "age": ""}, body=body, blanks="send").body == b'{"name":"","age":null}'
    )


def test_a_missing_field_is_named():
    with pytest.raises(InputError, match="no field 'email'; it has: Mail"):
        request({"Mail": "a"}, body={"to": "{email}"})


def test_a_get_puts_the_payload_in_the_query():
    sent = request({"q": "a&b", "n": [1, 2]}, method="GET")
    assert (sent.url, sent.body) == ("https://example.com/?q=a%26b&n=1&n=2", None)


@pytest.mark.parametrize("blank", ["", " ", None, []])
@pytest.mark.parametrize(
    "settings",
    [
        {"query": {"email": "{email}"}},
        {"query": {"email": "{email}"}, "blanks": "send"},
        {"query": {"filter": {"q": "email:{email}"}}},
        {"url": "https://example.com/?email={email}"},
    ],
    ids=str,
)
def test_a_blank_filter_is_refused(settings, blank):
    with pytest.raises(InputError, match=r"'email' .* cannot be blank.*\{email\?\}"):
        request({"email": blank}, method="GET", **settings)


def test_an_optional_filter_may_be_blank_and_zero_is_no_blank():
    query = {"a": "{a?}", "n": "{n}", "on": "{on}"}
    sent = request({"a": "", "n": 0, "on": False}, method="GET", query=query)
    assert sent.url == "https://example.com/?n=0&on=false"


def test_json_in_a_header_is_no_field():
    value = '{"path": "/a", "mode": {".tag": "add"}}'
    assert request({}, headers={"X-Arg": value}).headers["X-Arg"] == value


def test_a_workers_reply_has_to_fit_its_report():
    settings = {"url": "https://example.com/", "group": "g"}
    assert read_target("api", settings).action.max_reply_mb == 20


def test_a_form():
    sent = request({"e": "a@b.c"}, form={"email": "{e}", "meta": {"by": "us"}})
    assert sent.body == b"email=a%40b.c&meta%5Bby%5D=us"


def test_a_payload_cannot_replace_a_parameter_of_the_url():
    with pytest.raises(InputError, match="'account' would replace"):
        request({"account": 2}, method="GET", url="https://example.com/?account=1")


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://bücher.example/ä b", "https://xn--bcher-kva.example/%C3%A4%20b"),
        ("https://{key}.bücher.example/", "https://k.xn--bcher-kva.example/"),
        ("https://example.com/100%/%41?f[a]={v}", "https://example.com/100%25/%41?f%5Ba%5D=07"),
        ("https://example.com/%2{v:int}", "https://example.com/%2527"),
        ("http://[::1]:80/{v}", "http://[::1]:80/07"),
    ],
)
def test_a_literal_url_is_encoded_once(url, sent):
    assert request({"v": "07"}, "k", url=url).url == sent


def test_an_absurd_number_is_refused():
    with pytest.raises(InputError, match="'n' needs to be int"):
        request({"n": "1e9999"}, body={"n": "{n:int}"})


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"url": "https://example.com/a#{b}"}, "url: a fragment"),
        ({"url": "https://example.com:99999/"}, "url: expected an address"),
        ({"url": "https://exa mple.com/"}, "url: expected an address"),
        ({"url": "https://example.com{path}"}, "cannot choose the host"),
        ({"url": "https://{key}.com/"}, "cannot choose the host"),
        ({"headers": {"Content-Length": "1"}}, "set from the body"),
        ({"headers": {"X": "${{key}}"}}, "headers: expected a prefix"),
        ({"headers": {"X": "${P{key}}"}}, "expected a prefix"),
        ({"headers": {"X": "${PACELINE_{key}}"}}, "expected a prefix"),
        ({"query": {"x": "${secret:paceline-{key}}"}}, "query: expected a prefix"),
        ({"body": "${secret:../other}"}, "after `secret:`"),
        ({"auth": {"user": "u", "password": "${{key}_PASSWORD}"}}, "auth: expected a prefix"),
        ({"headers": {"traceparent": "{tp}"}}, "headers.traceparent: .* not filled in"),
        ({"headers": {"X": "${A} shop={key}"}}, "not filled in"),
        ({"headers": {"X": '{"path": "{file.name?}"}'}}, "not filled in"),
        ({"auth": {"user": "{email}"}}, "auth: .* not filled in"),
        ({"max_reply_mb": 0}, "max_reply_mb: expected a whole number"),
        ({"max_reply_mb": 21, "group": "g"}, "max_reply_mb: expected at most 20 with a group"),
        ({"success_statuses": [200]}, "success_statuses: expected a list of statuses"),
        ({"auth": {}}, "auth: expected one of token_url, hook, user"),
        ({"auth": {"hook": "auth.py"}}, "expected a hook such as"),
        ({"auth": {"hook": "a:b", "scope": "x"}}, "scope does not go with hook"),
        ({"auth": {"token_url": "https://example.com/"}}, "needs client_id"),
        ({"auth": {"usr": "u"}}, "unknown field `usr`"),
        ({"auth": {"user": "u"}, "headers": {"authorization": "x"}}, "found both"),
    ],
)
def test_unsafe_or_unclear_settings_are_refused(settings, problem):
    with pytest.raises(ConfigError, match=problem):
        read_target("api", {"url": "https://example.com/", **settings})


def test_a_preview_shows_no_secret():
    settings = {
        "url": "https://example.com/${PATH_SECRET}?api_key=abc&keyword=python",
        "headers": {"X-Api-Key": "abc", "X-Other": "${secret:other}"},
        "query": {"sig": "abc", "q": "{q}"},
        "form": {"client_secret": "abc", "q": "{q}"},
        "auth": {"user": "me", "password": "abc"},
    }
    shown = read_target("api", settings).action.preview(b'{"q": "abc"}', "")
    assert shown.url == (
        "https://example.com/[secret]?api_key=[secret]&keyword=python&sig=[secret]&q=abc"
    )
    assert shown.headers["X-Api-Key"] == shown.headers["X-Other"] == "[secret]"
    assert shown.headers["Authorization"] == "Basic [secret]"
    assert shown.body == b"client_secret=[secret]&q=abc"


def test_missing_secrets_are_those_that_every_job_needs(monkeypatch):
    monkeypatch.setenv("IS_SET", "x")
    settings = {
        "url": "https://example.com/${IS_SET}/${UNSET_A}/${T_{key}}/${secret:s}",
        "auth": {"user": "me", "password": "${UNSET_B}"},
    }
    assert read_target("api", settings).action.missing_secrets() == ["UNSET_A", "UNSET_B"]
