"""The adapters and `permit`, against a real store and API."""

import asyncio
import gc
import gzip
import io
import json
import threading

import anyio
import httpx
import httpx2
import pytest
import requests
from urllib3 import Retry

import paceline
from paceline.live import hub
from paceline.operations import lanes
from paceline.operations.permits import take_permits
from tests.support.waiting import wait_until

BRIEFLY = {"Retry-After": "0.05"}


def session(**options):
    made = requests.Session()
    made.mount("http://", paceline.RequestsAdapter("api", **options))
    return made


def post_with_requests(url, body, **options):
    return session(**options).post(url, data=body)


def posting_with(library):
    def post(url, body, **options):
        with library.Client(transport=paceline.HttpxTransport("api", **options)) as client:
            return client.post(url, content=body)

    return post


def posting_async_with(library):
    async def post(url, body, **options):
        async def chunks():
            for chunk in body:
                yield chunk

        transport = paceline.AsyncHttpxTransport("api", **options)
        async with library.AsyncClient(transport=transport) as client:
            return await client.post(url, content=body if isinstance(body, bytes) else chunks())

    return lambda *arguments, **options: asyncio.run(post(*arguments, **options))


CLIENTS = {
    "requests": post_with_requests,
    "httpx": posting_with(httpx),
    "httpx2": posting_with(httpx2),
    "async httpx": posting_async_with(httpx),
    "async httpx2": posting_async_with(httpx2),
}
each_client = pytest.mark.parametrize("post", CLIENTS.values(), ids=CLIENTS)


def answer_in_turn(api, *answers):
    left = list(answers)
    api.respond = lambda call: left.pop(0) if len(left) > 1 else left[0]


@each_client
def test_a_throttled_call_is_sent_again_and_nothing_of_it_is_stored(folder, api, post):
    answer_in_turn(api, (429, {"error": "slow-secret"}, BRIEFLY), (200, {"id": "reply-secret"}))
    reply = post(f"{api.url}/path-secret", b"body-secret")
    assert (reply.status_code, reply.json()) == (200, {"id": "reply-secret"})
    assert [call.body for call in api.calls] == [b"body-secret"] * 2
    assert api.calls[1].at - api.calls[0].at >= 0.05
    folder.lane(accepted=1, rejected=1, in_flight=0)
    assert not any(b"-secret" in file.read_bytes() for file in folder.path.glob(".paceline/*"))


@each_client
def test_past_max_wait_the_caller_gets_a_true_retry_after(folder, api, post):
    answer_in_turn(api, (429, {}, {"Retry-After": "3000"}))
    for words in ("request again after the API throttled it: ", "not send this request: "):
        reply = post(api.url, b"x", max_wait=100)
        assert words in reply.json()["message"]
        assert reply.status_code == 429
        assert 2900 < int(reply.headers["Retry-After"]) <= 3001
        assert "max_wait" in reply.json()["error"]["message"]
    assert len(api.calls) == 1


@each_client
def test_a_body_that_can_be_read_only_once_is_not_sent_twice(folder, api, post):
    def respond(call):
        while call.handler.rfile.readline() != b"0\r\n":
            pass
        call.handler.rfile.readline()
        return 429, {"said": "the API"}, BRIEFLY

    api.respond = respond
    assert post(api.url, iter([b"a", b"b"])).json() == {"said": "the API"}
    assert len(api.calls) == 1


@each_client
def test_other_failures_arrive_untouched_and_refusals_hold_nobody(folder, api, post):
    statuses = [500, 401, 401, 401, 403, 400, 404, 200]
    answer_in_turn(api, *((status, {"n": status}, {"X-Own": "1"}) for status in statuses))
    for status in statuses:
        reply = post(api.url, b"x")
        assert reply.status_code == reply.json()["n"] == status
        assert reply.headers["X-Own"] == "1"
    assert folder.lane(accepted=1, failed=7).hold is None


def test_a_file_is_rewound(folder, api):
    answer_in_turn(api, *[(429, {}, BRIEFLY), (200, {})] * 2)
    assert session().post(api.url, data=io.BytesIO(b"whole")).ok
    with httpx.Client(transport=paceline.HttpxTransport("api")) as client:
        assert client.post(api.url, files={"f": io.BytesIO(b"whole")}).is_success
    assert [b"whole" in call.body for call in api.calls] == [True] * 4


def throttle_once(api):
    """Returns the list of the bodies that arrive, whether chunked or not."""
    bodies = []

    def respond(call):
        body, file = call.body, call.handler.rfile
        if "chunked" in call.handler.headers.get("Transfer-Encoding", ""):
            while chunk := file.read(int(file.readline(), 16) + 2)[:-2]:
                body += chunk
        bodies.append(body)
        return (200, {}) if bodies[1:] else (429, {}, BRIEFLY)

    api.respond = respond
    return bodies


@pytest.mark.parametrize("client", ["requests", "httpx", "httpx2"])
def test_a_file_that_is_the_whole_body_is_rewound(folder, api, client):
    bodies = throttle_once(api)
    assert CLIENTS[client](api.url, io.BytesIO(b"whole")).status_code == 200
    assert bodies == [b"whole"] * 2


@pytest.mark.parametrize(
    ("client", "body"), [("httpx2", [b"a", b"b"]), ("requests", memoryview(b"ab"))]
)
def test_any_body_in_memory_is_sent_again(folder, api, client, body):
    bodies = throttle_once(api)
    assert CLIENTS[client](api.url, body).status_code == 200
    assert bodies == [b"ab"] * 2


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_an_async_file_is_rewound_to_where_it_began(folder, api, library):
    async def post():
        file = anyio.wrap_file(io.BytesIO(b"head\nrest"))
        await file.readline()
        async with library.AsyncClient(transport=paceline.AsyncHttpxTransport("api")) as client:
            return await client.post(api.url, content=file)

    bodies = throttle_once(api)
    assert asyncio.run(post()).status_code == 200
    assert bodies == [b"rest"] * 2


def test_a_running_process_follows_edits_of_its_limits(folder, api):
    def status_under(settings):
        folder.configure(settings)
        return session(max_wait=60).get(api.url).status_code

    assert status_under('limits = ["100/hour"]') == 200
    assert status_under('limits = ["1/hour"]') == status_under("[half written") == 429
    assert status_under('limits = ["20/hour"]') == 200
    assert len(api.calls) == 2


def test_a_report_takes_pairs_of_headers_and_names_what_it_cannot_take(folder):
    with paceline.permit("api") as permit:
        for report, words in [
            (("200",), "status"),
            ((200, "a"), "headers"),
            ((200, {}, {1: 2}), "body"),
        ]:
            with pytest.raises(paceline.InputError, match=words):
                permit.report(*report)
        assert permit.report(429, [("Retry-After", "7")]).retry_after_s == 7


def test_urllib3_does_not_repeat_a_throttle_behind_the_lane(folder, api):
    answer_in_turn(api, (429, {}, {"Retry-After": "0"}), (200, {}))
    assert session(max_retries=Retry(5, status_forcelist=[429])).get(api.url).ok
    folder.lane(accepted=1, rejected=1)


def test_a_small_reply_that_was_read_first_can_still_be_streamed_raw(folder, api):
    packed = gzip.compress(b'{"a": 1}')
    headers = {"Content-Encoding": "gzip", "Content-Type": "application/json", "Set-Cookie": "a=b"}
    answer_in_turn(api, (200, packed, headers))
    paced = session()
    assert paced.get(api.url, stream=True).raw.read() == packed
    assert paced.get(api.url, stream=True).json() == {"a": 1}
    assert paced.cookies["a"] == "b"


def test_a_paused_lane_fails_fast(folder, api):
    folder.configure("")
    folder.perform(lanes.pause, "api")
    reply = session().get(api.url)
    assert (reply.status_code, api.calls) == (503, [])
    assert "paused" in reply.text
    with pytest.raises(paceline.NoPermit, match="paused"), paceline.permit("api"):
        pass


@pytest.mark.parametrize("post", CLIENTS.values(), ids=CLIENTS)
def test_a_refusal_gives_its_cause_when_it_is_raised(folder, api, post):
    folder.configure("")
    folder.perform(lanes.pause, "api/zoë")
    reason = r"503 .*Service Unavailable \(Paceline: the lane api/zo\? is stopped: it is paused\)"
    with pytest.raises(Exception, match=reason):
        post(api.url, b"", key="zoë").raise_for_status()


def stream_events(api, go_on):
    """The first event comes at once, and the one with the usage only after `go_on`."""

    def respond(call):
        out = call.handler.wfile
        out.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
        out.write(b"Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n")
        for event in ({"usage": None}, {"usage": {"total_tokens": 900}}):
            line = f"data: {json.dumps(event)}\n\n".encode()
            out.write(b"%x\r\n%s\r\n" % (len(line), line))
            go_on.wait(60)
        out.write(b"0\r\n\r\n")

    api.respond = respond


def open_with_requests(url):
    reply = session().get(url, stream=True)
    return reply, reply.iter_content(None)


def open_with_httpx(url):
    client = httpx2.Client(transport=paceline.HttpxTransport("api"), timeout=60)
    reply = client.send(client.build_request("GET", url), stream=True)
    return reply, reply.iter_bytes()


def has_permit(cost=1, max_wait=0):
    try:
        with paceline.permit("api", cost=cost, max_wait=max_wait):
            return True
    except paceline.NoPermit:
        return False


@pytest.mark.parametrize("open_stream", [open_with_requests, open_with_httpx])
@pytest.mark.parametrize("ending", ["read", "closed", "dropped"])
def test_a_stream_passes_unbuffered_and_keeps_its_slot(folder, api, open_stream, ending):
    folder.configure('concurrency = 1\nlimits = ["1000 tokens/hour"]')
    stream_events(api, go_on := threading.Event())
    reply, chunks = open_stream(api.url)
    assert b"null" in next(chunks)
    assert not has_permit()
    if ending == "read":
        go_on.set()
        assert b"900" in b"".join(chunks)
    elif ending == "closed":
        reply.close()
    else:
        del reply, chunks
        gc.collect()
    folder.lane(accepted=1, in_flight=0)
    go_on.set()
    assert has_permit(cost=200, max_wait=60) == (ending != "read")


def test_an_async_stream_keeps_its_slot_and_settles_its_tokens(folder, api):
    folder.configure('concurrency = 1\nlimits = ["1000 tokens/hour"]')
    stream_events(api, go_on := threading.Event())

    async def read():
        client = httpx.AsyncClient(transport=paceline.AsyncHttpxTransport("api"), timeout=60)
        async with client, client.stream("GET", api.url) as reply:
            chunks = reply.aiter_bytes()
            assert b"null" in await anext(chunks)
            assert not has_permit()
            go_on.set()
            assert b"900" in b"".join([chunk async for chunk in chunks])

    asyncio.run(read())
    folder.lane(accepted=1, in_flight=0)
    assert not has_permit(cost=200)
    assert has_permit(cost=50, max_wait=60)


@pytest.mark.parametrize(
    ("post", "fault"),
    [(post_with_requests, requests.ConnectionError), (CLIENTS["httpx"], httpx.RemoteProtocolError)],
)
def test_a_network_fault_is_raised_as_it_is_and_not_sent_again(folder, api, post, fault):
    api.respond = lambda call: None
    with pytest.raises(fault):
        post(api.url, b"x")
    folder.lane(failed=1, in_flight=0)
    assert len(api.calls) == 1


def test_nothing_of_a_call_but_its_figures_goes_to_the_store(folder, api, monkeypatch):
    sent = []

    def watched(backend, request):
        sent.append(repr(request))
        return take_permits(backend, request)

    monkeypatch.setattr(hub, "take_permits", watched)
    said = {"error": {"message": "reply-secret", "code": "code-secret"}}
    headers = BRIEFLY | {"Set-Cookie": "a=cookie-secret", "Location": "/next-secret"}
    answer_in_turn(api, *((status, said, headers) for status in (429, 401, 500, 202)))
    for _ in range(3):
        session().post(f"{api.url}/path-secret", json="body-secret", auth=("a", "key-secret"))
    wait_until(lambda: "status=202" in "".join(sent))
    assert "secret" not in "".join(sent)


def test_cancelling_leaks_no_permit(folder, api):
    folder.configure("concurrency = 1")
    go_on = threading.Event()
    api.respond = lambda call: go_on.wait(60) and (200, {})

    async def cancel_two():
        transport = paceline.AsyncHttpxTransport("api")
        async with httpx.AsyncClient(transport=transport, timeout=60) as client:
            calls = [asyncio.create_task(client.get(api.url)) for _ in range(2)]
            await asyncio.to_thread(folder.lane, in_flight=1, waiting=1)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)
        async with paceline.permit("api") as permit:
            permit.report(200, {}, b"")

    asyncio.run(cancel_two())
    go_on.set()
    folder.lane(accepted=1, in_flight=0, waiting=0)


def test_a_permit_is_entered_again_after_a_throttle(folder):
    replies, permit = [(429, BRIEFLY, b""), (200, {}, b"")], paceline.permit("crm", key="acme")
    while replies:
        with permit:
            permit.report(*replies.pop(0))
        assert permit.throttled == bool(replies)
    assert folder.lane(accepted=1, rejected=1).name == "crm/acme"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"quota": "a/b"}, "quota"),
        ({"key": "a\nb"}, "key"),
        ({"cost": float("nan")}, "cost"),
        ({"cost": "3"}, "cost"),
        ({"max_wait": -1}, "max_wait"),
        ({"cost": 11}, "can never fit"),
    ],
)
def test_bad_arguments_are_named(folder, options, words):
    folder.configure('limits = ["10/minute"]')
    with pytest.raises(paceline.InputError, match=words):
        paceline.permit(**{"quota": "api", **options}).__enter__()


def test_a_service_shares_its_lanes_within_a_tokens_scope(folder, any_service, api, monkeypatch):
    answer_in_turn(api, (429, {}, BRIEFLY), (200, {}))
    with any_service.listening() as url:
        monkeypatch.setenv("PACELINE_URL", url)
        monkeypatch.setenv("PACELINE_TOKEN", any_service.token("submitter", ("mine",)))
        with httpx.Client(transport=paceline.HttpxTransport("mine")) as client:
            assert client.get(api.url).is_success
        for quota in ("theirs", "unknown"):
            with pytest.raises(paceline.Forbidden), paceline.permit(quota):
                pass
        assert folder.lane(accepted=1, rejected=1).name == "mine"
    assert "Live calls: 1 accepted, 1 throttled" in any_service.browser().get("/").text
    outsider = any_service.token("viewer", ("theirs",))
    assert any_service.get("/api/status", outsider).json["lanes"] == []
