"""A replica dies behind a proxy, with a client's request in hand."""

import pytest

import paceline
from tests.support.project import TOKEN

BAD_GATEWAY = 502, b"<html>Bad Gateway</html>"


@pytest.mark.parametrize("failure", [BAD_GATEWAY, None], ids=["502", "cut"])
def test_a_submit_is_sent_again_as_the_same_job(api, failure):
    api.respond = lambda call: failure if len(api.calls) == 1 else (200, ["id"])
    with paceline.Client(api.url, TOKEN) as client:
        job = client.submit("crm", {"n": 1})
    first, second = api.calls
    assert first.body == second.body and first.json["jobs"][0]["id"] == job.id


def test_repeats_are_few_and_only_where_they_are_safe(api):
    api.respond = lambda call: BAD_GATEWAY
    with paceline.Client(api.url, TOKEN) as client:
        with pytest.raises(paceline.Unavailable, match="HTTP 502"):
            client.status()
        with pytest.raises(paceline.Unavailable, match="HTTP 502"):
            client.replay("a")
    assert [call.method for call in api.calls] == ["GET", "GET", "GET", "POST"]
