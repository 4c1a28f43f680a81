"""Each way that APIs page, and each way that paging is known to go wrong."""

import pytest

from benchmarks.api import Api
from paceline.operations.fetches import read_records
from paceline.replies.pages import turning
from tests.fetch.conftest import in_turn, items, query

A, B = items(0, 2), items(2, 4)
CURSOR = 'next = "cursor", cursor = "after"'


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ((200, A, {"Link": '</list?a=0>; rel="first", </list?p=2>; rel="next"'}), B),
        ((200, {"data": A}, {"Next-Page": "/list?p=2"}), {"data": B}),
        ({"count": 4, "next": "?p=2", "results": A}, {"count": 4, "next": None, "results": B}),
        ({"value": A, "@odata.nextLink": "/list?p=2"}, {"value": B}),
        ({"data": A, "included": B, "links": {"next": "/list?p=2"}}, {"data": B, "links": {}}),
        ({"_embedded": {"x": A}, "_links": {"next": {"href": "?p=2"}}}, {"_embedded": {"x": B}}),
        ({"items": A, "links": [{"rel": "next", "href": "/list?p=2"}]}, {"items": B}),
        ({"records": A, "done": False, "nextRecordsUrl": "?p=2"}, {"records": B, "done": True}),
        ({"rows": A, "next": "2", "next_url": "/list?p=2"}, {"rows": B, "next_url": ""}),
        ({"users": A, "tags": ["x"], "next_page": "/list?p=2"}, {"users": B, "tags": []}),
    ],
)
def test_links_and_records_need_no_option(engine, first, last):
    engine.api.respond = in_turn(first, last)
    assert engine.fetch("") == A + B
    assert engine.paths == ["/list", "/list?p=2"]
    assert "the next page is at" in engine.state.inferred[0]


@pytest.mark.parametrize(
    ("pages", "first", "last", "asked"),
    [
        (CURSOR, {"data": A, "cursor": "a&b c"}, {"data": B, "cursor": ""}, "a%26b%20c"),
        (
            'cursor = "after"',
            {"results": A, "paging": {"next": {"after": "x"}}},
            {"results": B},
            "x",
        ),
        ('cursor = "after"', {"results": A, "next": "/list?after=x%3D"}, {"results": B}, "x%3D"),
        ('cursor = "after"', {"records": A, "offset": "itr/x"}, {"records": B}, "itr%2Fx"),
        ('next = "header:X-Go", cursor = "after"', (200, A, {"X-Go": "x"}), B, "x"),
        (
            'next = "data.-1.id", cursor = "after"',
            {"data": A, "has_more": True},
            {"data": B, "has_more": False},
            "1",
        ),
    ],
)
def test_a_cursor_goes_into_its_parameter(engine, pages, first, last, asked):
    engine.api.respond = in_turn(first, last)
    assert engine.fetch(pages, "/list?q=a%20b") == A + B
    assert engine.paths == ["/list?q=a%20b", f"/list?q=a%20b&after={asked}"]


def test_a_graphql_cursor_goes_into_the_variables(engine):
    def page(nodes, more):
        info = {"endCursor": f"c{nodes[-1]['id']}", "hasNextPage": more}
        return {"data": {"repo": {"id": 1, "issues": {"nodes": nodes, "pageInfo": info}}}}

    engine.api.respond = in_turn(page(A, True), page(B, False))
    body = 'body = { query = "query($after: String) {{ … }}", variables = { n = 2 } }'
    assert engine.fetch('cursor = "after"', more=body) == A + B
    assert [call.json["variables"] for call in engine.api.calls] == [
        {"n": 2},
        {"n": 2, "after": "c1"},
    ]
    assert len({call.key for call in engine.api.calls}) == 2


@pytest.mark.parametrize(
    ("request_settings", "parameter", "second"),
    [
        ("form = { q = 1 }", "at", ("/list", b"q=1&at=1")),
        ("body = { q = 1 }", "paging.at", ("/list", b'{"q":1,"paging":{"at":1}}')),
        ("body = { q = 1 }", "?at", ("/list?at=1", b'{"q":1}')),
    ],
)
def test_a_request_with_a_body_takes_the_parameter_there(
    engine, request_settings, parameter, second
):
    engine.api.respond = in_turn(A, A[1:])
    assert engine.fetch(f'offset = "{parameter}"', more=request_settings) == A
    assert (engine.api.calls[1].path, engine.api.calls[1].body) == second


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("past_the_end", [(200, []), (404, {"detail": "Invalid page."})])
def test_page_numbers_may_start_at_zero_or_one(engine, first, past_the_end):
    def respond(call):
        at = 2 * (int(query(call).get("page", first)) - first)
        return (200, items(at, at + 2)) if at < 6 else past_the_end

    engine.api.respond = respond
    assert engine.fetch('page = "page"') == items(0, 6)


@pytest.mark.parametrize(
    "says", [{"total_pages": 2}, {"total_count": 4}, {"meta": {"totalElements": 4}}]
)
def test_a_stated_start_and_end_save_their_calls(engine, says):
    engine.api.respond = in_turn({"data": A, **says}, {"data": B, **says})
    assert engine.fetch('page = "page"', "/list?page=1") == A + B
    assert engine.paths == ["/list?page=1", "/list?page=2"]


@pytest.mark.parametrize("says", [{"total_pages": 3}, {"has_more": True}])
def test_an_empty_numbered_page_is_not_the_end_if_the_api_says_so(engine, says):
    listed = [{"data": A, **says}, {"data": [], **says}, {"data": B}, {"data": []}]
    engine.api.respond = lambda call: (200, listed[int(query(call)["page"]) - 1])
    assert engine.fetch('page = "page"', "/list?page=1") == A + B


def test_a_count_that_may_mean_pages_ends_nothing(engine):
    engine.api.respond = in_turn(*({"data": some, "total": 2} for some in (A, A[1:] + B, [], B)))
    assert engine.fetch('offset = "at"') == A + B


def test_a_list_begun_midway_is_not_held_to_its_total(engine):
    engine.api.respond = in_turn(*({"data": some, "total_count": 4} for some in (B, [])))
    assert engine.fetch('offset = "at"', "/list?at=2") == B
    assert engine.paths[1] == "/list?at=4"


def test_records_keep_their_numbers_and_text(engine):
    record = '{"n":12345678901234567890123,"price":1.10,"text":"a,\\nb é"}'
    engine.api.respond = in_turn(f"[\n {record},\n {record}\n]".encode())
    engine.fetch("")
    assert read_records(engine.store.backend, engine.state.job.seq).lines == f"{record}\n" * 2


def test_a_page_may_come_by_way_of_a_202(engine):
    accepted = 202, {}, {"Location": "/made"}
    engine.api.respond = in_turn(accepted, {"data": A, "next": "/list?p=2"}, {"data": B})
    assert engine.fetch("") == A + B


# The known failures.


def test_the_last_page_still_carries_a_cursor(engine):
    engine.api.respond = in_turn(
        {"items": A, "cursor": "a", "has_more": True},
        {"items": B, "cursor": "b", "has_more": False},
    )
    assert engine.fetch(CURSOR) == A + B


def test_an_offset_stops_when_there_is_no_more(engine):
    engine.api.respond = lambda call: (
        200,
        {"items": (A + B)[1:] if query(call) else A, "hasMore": not query(call)},
    )
    assert engine.fetch('offset = "offset"') == A + B
    assert len(engine.paths) == 2


def test_has_more_does_not_override_the_maximum(engine):
    engine.api.respond = in_turn(*({"items": some, "has_more": True} for some in (A, B)))
    assert "goes on after 2 pages" in engine.failure('offset = "at", max_pages = 2')


def test_has_more_without_a_cursor_is_a_contradiction(engine):
    engine.api.respond = in_turn({"items": A, "has_more": True})
    assert "says that there is more, but the reply has nothing at cursor" in engine.failure(CURSOR)


@pytest.mark.parametrize("cycle", [1, 7])
def test_cursors_that_come_back_are_remembered(any_engine, cycle):
    calls = any_engine.api.calls
    any_engine.api.respond = lambda call: (
        200,
        {"items": [{"id": len(calls)}], "cursor": f"c{len(calls) % cycle}"},
    )
    assert f"page {cycle + 1} leads back to page 2" in any_engine.failure(CURSOR)
    assert len(calls) == cycle + 1


@pytest.mark.parametrize("name", ["id", "_id", "Id"])
def test_past_the_end_the_api_repeats_its_last_page(engine, name):
    def respond(call):
        some = B if query(call) else A
        return 200, [{name: record["id"], "read_at": call.at} for record in some]

    engine.api.respond = respond
    assert "page 6 has the same records as page 2" in engine.failure('offset = "at"')


def test_a_repeated_last_page_is_the_end_if_the_total_is_reached(engine):
    engine.api.respond = lambda call: (200, {"total": 4, "items": B if query(call) else A})
    assert engine.fetch('offset = "at"') == A + B


def test_an_api_that_ignores_the_parameter_fails_with_no_made_up_reply(engine):
    engine.api.respond = lambda call: (200, A)
    assert "may ignore the parameter" in engine.failure('page = "p"')
    assert bytes(engine.state.failed.response) == b"null"


def test_a_guess_is_shown_and_checked_on_page_two(engine):
    engine.api.respond = lambda call: (200, {"items": A, "next": "/list?ignored=1"})
    assert "page 2 has the same records as page 1" in engine.failure()
    assert engine.state.inferred == ["the records are at items; the next page is at next"]


@pytest.mark.parametrize("pages", ['page = "page"', 'offset = "at"'])
def test_a_short_page_is_not_the_end(engine, pages):
    by_page = {1: items(0, 3), 2: items(3, 4), 3: items(4, 7)}
    by_offset = {some[0]["id"]: some for some in by_page.values()}

    def respond(call):
        asked = {name: int(value) for name, value in query(call).items()}
        found = by_offset.get(asked["at"]) if "at" in asked else by_page.get(asked["page"])
        return 200, found or []

    engine.api.respond = respond
    assert engine.fetch(pages, "/list?page=1&limit=3") == items(0, 7)


def test_filtered_records_make_a_page_look_short(engine):
    engine.api.respond = in_turn(
        {"Items": A[:1], "ScannedCount": 50, "Count": 1, "cursor": "a"},
        {"Items": B, "ScannedCount": 50, "Count": 2},
    )
    assert engine.fetch(CURSOR) == A[:1] + B


def test_the_server_caps_the_page_below_the_size_asked_for(engine):
    engine.api.respond = lambda call: (200, items(0, 7)[int(query(call).get("at", 0)) :][:3])
    assert engine.fetch('offset = "at"', "/list?limit=100") == items(0, 7)


def capped_search(call):
    """Ten records with one timestamp, of which one search shows at most four."""
    asked = query(call)
    if (at := int(asked.get("after", 0))) >= 4:
        return 400, {"message": "too deep"}
    found = [r | {"at": 5} for r in items(0, 10) if r["id"] > int(asked.get("id_gt", -1))]
    return 200, {"results": found[at : at + 2], "cursor": at + 2}


def test_a_search_that_is_refused_at_its_cap_fails(engine):
    engine.api.respond = capped_search
    assert "HTTP 400" in engine.failure(CURSOR)
    assert engine.state.failed.status == 400


@pytest.mark.parametrize("says", [{"total_count": 9}, {"total": 9}, {"incomplete_results": True}])
def test_a_search_that_ends_at_its_cap_fails(engine, says):
    engine.api.respond = in_turn({"items": A, "next": "?p=2", **says}, {"items": B, **says})
    assert ("may cap" if "total" in str(says) else "left records out") in engine.failure()


def test_records_that_share_a_timestamp_need_their_ids_to_get_past_a_cap(engine):
    engine.api.respond = capped_search
    assert "repeated" in engine.failure('next = "results.-1.at", cursor = "at_gte"')
    records = engine.fetch('next = "results.-1.id", cursor = "id_gt"')
    assert [record["id"] for record in records] == list(range(10))


def test_a_crash_repeats_only_the_page_in_flight(any_engine):
    engine, store = any_engine, any_engine.store
    engine.api.respond = lambda call: (200, items(0, 6)[int(query(call).get("at", 0)) :][:2])
    engine.target('offset = "at"')
    engine.submit()
    while len(engine.paths) < 2:
        engine.turn("list")
    engine.call(*store.claim("list"))
    store.now += 60
    store.lapse()
    assert engine.finish().is_complete
    assert engine.records == items(0, 6)
    assert engine.paths == ["/list", *(f"/list?at={at}" for at in (1, 3, 3, 5, 6))]


def test_an_empty_page_with_a_live_token_is_not_the_end(engine):
    engine.api.respond = in_turn({"cursor": "a"}, {"items": [], "cursor": "b"}, {"items": A})
    assert engine.fetch(CURSOR) == A


def test_empty_pages_do_not_go_on_for_ever(engine, monkeypatch):
    monkeypatch.setattr(turning, "MAX_EMPTY_PAGES", 5)
    engine.api.respond = lambda call: (200, {"items": [], "cursor": len(engine.paths)})
    assert "5 pages in a row had no records" in engine.failure(CURSOR)


def test_a_link_to_another_origin_is_never_called(engine):
    with Api() as other:
        engine.api.respond = in_turn({"items": A, "next": f"{other.url}/list?p=2"})
        assert "another origin" in engine.failure()
    assert other.calls == []


@pytest.mark.parametrize(
    ("pages", "reply", "words"),
    [
        ('records = "dat"', {"data": A}, "no list of records at dat; it has one at data"),
        ('records = "data"', {"data": {"users": A}}, "may be at data.users"),
        ('next = "nxt"', {"data": A, "next": "/list?p=2"}, "nothing at nxt"),
        ('next = "nxt", cursor = "c"', {"data": A, "meta": {"after": "x"}}, "meta.after seems"),
        ('next = "cursor"', {"data": A, "cursor": "abc"}, "cursor is no URL"),
        ('has_more = "more"', {"data": A}, "no true or false at more"),
        ('total = "n"', {"data": A}, "no whole number at n"),
        ('since = "s=changed"', {"data": A}, "a mark at changed"),
        ("", {"data": A, "nextPageToken": "abc"}, "Set `cursor`"),
        ("", {"data": A, "has_more": True}, "says that there is more"),
        ("", (200, A, {"X-Total-Count": 9}), "set `page`, `offset` or `cursor`"),
        ("", {"data": A, "page": 1, "total_pages": 3}, "counts more pages: set `page`"),
        ("", {"users": A, "groups": B}, "several lists (users, groups)"),
        ("", {"message": "Hello"}, "no list of records"),
        ("", b"id,name", "not JSON"),
        ("", b"[" * 5000 + b"]" * 5000, "reply is n"),
    ],
)
def test_a_reply_that_does_not_fit_fails_with_the_reply_kept(engine, pages, reply, words):
    engine.api.respond = in_turn(reply)
    assert words in engine.failure(pages)
    assert engine.state.failed.response


def test_a_later_page_that_lacks_its_records_is_not_the_end(engine):
    engine.api.respond = in_turn({"data": A, "next": "?p=2"}, {"message": "Back soon"})
    assert "no list of records at data" in engine.failure()


def test_an_empty_page_with_an_error_is_not_the_end(engine):
    failed = {"items": [], "error": "backend timed out"}
    engine.api.respond = lambda call: (200, failed if query(call) else {"items": A, "error": None})
    assert "an empty page has error" in engine.failure('offset = "at"')
    assert engine.fetch('offset = "at", has_more = false') == A


@pytest.mark.parametrize(
    ("reply", "doubted"),
    [(A, True), ({"data": A, "next": None}, False), ({"data": A, "total_count": 2}, False)],
)
def test_it_says_when_nothing_shows_that_one_page_is_all(engine, reply, doubted):
    engine.api.respond = in_turn(reply)
    assert engine.fetch("") == A
    assert ("there is one page" in engine.state.inferred[0]) == doubted


def test_a_page_over_the_size_limit_fails(engine):
    engine.api.respond = in_turn(["x" * 1_100_000])
    assert "max_reply_mb" in engine.failure(more="max_reply_mb = 1")


def test_secrets_reach_every_page_and_are_not_stored(engine, monkeypatch, tmp_path):
    monkeypatch.setenv("KEY", secret := "s3cret-value")
    first = {"data": [{"echo": secret}], "next": f"/list?p=2&token={secret}"}
    engine.api.respond = in_turn(first, {"data": B, "next": "/list?p=3"}, {"data": []})
    assert secret not in str(engine.fetch("", "/list?token=${KEY}"))
    assert [query(call)["token"] for call in engine.api.calls] == [secret] * 3
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.glob("store.db*"))


@pytest.mark.parametrize(
    ("body", "charset", "value"),
    [
        (b"[NaN, -Infinity, 1.5]", "utf-8", [None, None, 1.5]),
        (rb'"a\ud83d \ud83d\ude00 \\ud800 \uDC00"', "utf-8", "a\ufffd \U0001f600 \\ud800 \ufffd"),
        ('"Zoë"'.encode("latin-1"), "ISO-8859-1", "Zoë"),
        ('"Zoë"'.encode(), "ISO-8859-1", "Zoë"),
        ('"Иван"'.encode("cp1251"), '"windows-1251"', "Иван"),
    ],
)
def test_a_page_with_flawed_json_or_a_declared_charset_is_read(engine, body, charset, value):
    headers = {"Content-Type": f"application/json; charset={charset}"}
    engine.api.respond = in_turn((200, b'{"data": [{"v": %b}]}' % body, headers))
    engine.target()
    assert engine.fetch() == [{"v": value}]


@pytest.mark.parametrize("declared", ["", "; charset=nonsense", "; charset=hex"])
def test_a_charset_is_never_guessed(engine, declared):
    headers = {"Content-Type": f"application/json{declared}"}
    engine.api.respond = in_turn((200, '[{"v": "Zoë"}]'.encode("latin-1"), headers))
    assert "charset" in engine.failure()


def test_a_redirect_says_where_it_leads_without_its_secrets(engine):
    engine.api.respond = in_turn((301, b"", {"Location": "/v2/list/?token=s3cret-value"}))
    why = engine.failure()
    assert "it leads to /v2/list/?token=" in why
    assert "s3cret" not in why
