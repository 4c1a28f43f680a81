"""Lists whose pages cannot show a change behind them: those with no total, and those by counter."""

from datetime import UTC, datetime, timedelta

import pytest

from paceline.replies.pages import marks
from paceline.replies.sources import Answer
from tests.fetch.conftest import query

SIZE = 3
WAYS = {
    "page": ('page = "page"', "/list?page=1"),
    "page, then 404": ('page = "page"', "/list?page=1"),
    "offset": ('offset = "offset"', "/list"),
    "link": ("", "/list"),
    "link to the last": ("", "/list"),
    "link, then 500": ("", "/list"),
    "link, then the last again": ("", "/list"),
    "link, then the first": ("", "/list"),
    "signed link": ("", "/list"),
}


def spaced(count, gap=7):
    return [{"id": gap * n, "seq": 2 * n} for n in range(1, count + 1)]


def serve(engine, rows, way, change=lambda call: None, size=SIZE):
    """Lists those `rows` that are above `from`, with no total. `change` runs before each call."""

    def respond(call):
        change(len(engine.paths))
        asked = query(call)
        listed = [row for row in rows if int(row.get("seq", 1)) > int(asked.get("from", 0))]
        page, last = int(asked.get("page", 1)), max(1, -(-len(listed) // size))
        if page > last and way.endswith(("404", "500")):
            return int(way[-3:]), {}
        if way == "signed link" and int(asked.get("sig", -1)) != -page:
            return 401, {}
        if page > last:
            page = last if way.endswith("again") else 1 if way.endswith("first") else page
        body = {"data": listed[int(asked.get("offset", (page - 1) * size)) :][:size]}
        kept = f"&from={asked['from']}" if "from" in asked else ""
        kept += f"&sig={-page - 1}" * (way == "signed link")
        if "link" in way and page < last:
            body["next"] = f"?page={page + 1}{kept}"
        if way == "link to the last" and page < last:
            return 200, body, {"Link": f'<{body["next"]}>; rel="next", <?page={last}>; rel="last"'}
        return 200, body

    engine.api.respond = respond


def lacks(records, rows):
    return [row for row in rows if row not in records]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("count", "when"), [(8, 4), (41, 16)])
def test_a_deletion_from_a_list_with_no_total_loses_no_other_record(engine, way, count, when):
    rows = spaced(count)
    serve(engine, rows, way, lambda call: call == when and rows.pop(1))
    found = engine.fetch(*WAYS[way])
    assert lacks(found, rows) == []
    assert len(found) == count


@pytest.mark.parametrize("way", ["page", "page, then 404", "offset", "link"])
def test_nor_does_one_that_leaves_the_last_page_empty(engine, way):
    rows = spaced(SIZE + 1)
    serve(engine, rows, way, lambda call: call == 2 and rows.pop(1))
    assert engine.fetch(*WAYS[way]) == spaced(SIZE + 1)


@pytest.mark.parametrize("gap", [1, 7])
def test_nor_do_deletions_that_never_stop_and_that_new_records_make_up_for(any_engine, gap):
    rows = spaced(60, gap)

    def change(call):
        if call % 3 == 0:
            del rows[call % 20]
            rows.append({"id": 1000 + call})

    serve(any_engine, rows, "link", change, size=6)
    found = any_engine.fetch("")
    assert lacks(found, [row for row in rows if row["id"] < 1000]) == []


def test_a_list_that_has_moved_by_pages_during_a_look_back_is_read_again(engine):
    rows = spaced(12)

    def change(call):
        del rows[: 4 * (call == 4)]

    serve(engine, rows, "link", change)
    assert lacks(engine.fetch(""), rows) == []


@pytest.mark.parametrize(
    ("way", "gap", "extra"),
    [
        ("link", 1, 0),
        ("link", -1, 0),
        ("offset", 1, 2),
        ("link to the last", 7, 2),
        ("signed link", 7, 29),
        *((way, 7, 13) for way in WAYS if way == "link" or way.startswith("link, ")),
        *((way, 7, 10) for way in ("page", "page, then 404")),
        ("offset", 7, 14),
    ],
)
def test_a_list_that_stays_as_it_is_is_read_once(engine, way, gap, extra):
    rows = [{"id": 1000 + gap * n} for n in range(30 * SIZE - 1)]
    serve(engine, rows, way)
    assert engine.fetch(*WAYS[way]) == rows
    assert len(engine.paths) == 30 + extra


@pytest.mark.parametrize(
    "answer", [(401, {}), (502, {}), (503, {}), (200, b"<html>")], ids=lambda answer: answer[0]
)
def test_any_error_may_answer_a_page_past_the_end(engine, answer):
    serve(engine, rows := spaced(7 * SIZE), "link")
    respond = engine.api.respond
    engine.api.respond = lambda call: (
        answer if int(query(call).get("page", 1)) > 7 else respond(call)
    )
    assert engine.fetch("") == rows
    assert engine.paths.count("/list?page=9") == 1


@pytest.mark.parametrize("status", [429, 503])
def test_a_search_waits_when_it_is_told_to(engine, status):
    serve(engine, rows := spaced(7 * SIZE), "link")
    respond, refusal = engine.api.respond, (status, {}, {"Retry-After": "1"})
    engine.api.respond = lambda call: refusal if len(engine.paths) in (6, 7) else respond(call)
    assert engine.fetch("") == rows
    assert engine.paths[5:8] == 3 * ["/list?page=9"]


def test_a_search_that_a_passing_fault_has_ended_is_made_again(engine):
    serve(engine, rows := spaced(60 * SIZE), "link")
    respond = engine.api.respond
    engine.api.respond = lambda call: (502, {}) if len(engine.paths) == 6 else respond(call)
    assert engine.fetch("") == rows
    assert len(engine.paths) < 90


@pytest.mark.parametrize("status", [403, 410])
@pytest.mark.parametrize(("voids", "extra"), [("its use", 2), ("a new first page", 4)])
def test_a_link_that_works_only_once_ends_the_looking_back(engine, status, voids, extra):
    rows, live = spaced(8 * SIZE), set()

    def respond(call):
        page, ticket = int(query(call).get("page", 1)), len(engine.paths)
        if page > 1 and call.path not in live:
            return status, {}
        live.discard(call.path)
        if page == 1 and voids == "a new first page":
            live.clear()
        live.add(link := f"/list?page={page + 1}&ticket={ticket}")
        return 200, {"data": rows[SIZE * (page - 1) :][:SIZE], "next": link if page < 8 else None}

    engine.api.respond = respond
    assert (engine.fetch(""), len(engine.paths)) == (rows, 8 + extra)
    assert "gives a page only once" in str(engine.state.inferred)


def test_a_page_number_beside_a_cursor_needs_no_check(engine):
    rows = spaced(30)

    def respond(call):
        page = int(query(call).get("PageToken", "P0")[1:])
        link = f"?Page={page + 1}&PageToken=P{page + 1}" if page < 9 else None
        return 200, {"data": rows[3 * page :][:3], "next": link}

    engine.api.respond = respond
    assert (engine.fetch(""), len(engine.paths)) == (rows, 10)


def test_ids_with_a_prefix_may_have_no_gaps_either(engine):
    serve(engine, rows := [{"id": f"c{n}"} for n in range(30)], "link")
    assert (engine.fetch(""), len(engine.paths)) == (rows, 10)


def test_a_stated_count_of_pages_saves_the_search(engine):
    serve(engine, rows := spaced(30), "page")
    respond = engine.api.respond
    engine.api.respond = lambda call: (200, respond(call)[1] | {"total_pages": 10})
    assert (engine.fetch(*WAYS["page"]), len(engine.paths)) == (rows, 12)


def test_a_single_page_by_offset_needs_no_look_back(engine):
    serve(engine, rows := spaced(2), "offset")
    assert (engine.fetch(*WAYS["offset"]), len(engine.paths)) == (rows, 2)


def test_nor_does_a_numbered_one_with_far_fewer_records_than_were_asked_for(engine):
    serve(engine, rows := spaced(2), "page")
    found = engine.fetch('page = "page"', "/list?page=1&per_page=100")
    assert (found, len(engine.paths)) == (rows, 2)


@pytest.mark.parametrize(("size", "asked"), [(3, 3), (10, 100)], ids=["as asked", "capped"])
def test_a_first_page_that_may_be_full_is_read_again(engine, size, asked):
    rows = spaced(size + 1)
    serve(engine, rows, "page", lambda call: call == 2 and rows.pop(1), size)
    assert engine.fetch('page = "page"', f"/list?page=1&per_page={asked}") == spaced(size + 1)


def test_total_false_turns_the_checks_off(engine):
    serve(engine, spaced(30), "link")
    assert (len(engine.fetch("total = false")), len(engine.paths)) == (30, 10)


def test_an_offset_that_is_an_id_is_not_searched(engine):
    rows = spaced(30)

    def respond(call):
        rest = [row for row in rows if row["id"] > int(query(call).get("offset", 0))]
        return 200, {"data": rest[:3], "next": f"?offset={rest[2]['id']}" if rest[3:] else None}

    engine.api.respond = respond
    assert (engine.fetch(""), len(engine.paths)) == (rows, 11)


def test_a_search_keeps_the_links_secret(engine, monkeypatch, tmp_path):
    monkeypatch.setenv("KEY", secret := "s3cret-value")
    rows = spaced(30)

    def respond(call):
        page = int(query(call).get("page", 1))
        link = f"?token={secret}&page={page + 1}" if page < 10 else None
        return 200, {"data": rows[3 * page - 3 :][:3], "next": link}

    engine.api.respond = respond
    assert engine.fetch("", "/list?token=${KEY}") == rows
    assert {query(call)["token"] for call in engine.api.calls} == {secret}
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.glob("store.db*"))


@pytest.mark.parametrize("way", ["link", "page"])
@pytest.mark.parametrize("when", [2, 14])
def test_an_edit_during_a_fetch_by_counter_is_in_that_fetch_or_the_next(engine, way, when):
    rows = spaced(30, gap=1)

    def change(call):
        if call == when:
            rows[0], rows[-1] = rows[0] | {"seq": 101}, rows[-1] | {"seq": 102}

    serve(engine, rows, way, change)
    pages, url = WAYS[way]
    found = engine.fetch(", ".join(filter(None, (pages, 'since = "from=seq"'))), url)
    assert len(found) == 30
    assert lacks(found + engine.fetch(), rows) == []
    assert engine.fetch() == []


@pytest.mark.parametrize(
    ("seq", "extra"),
    [
        (lambda n: 2 * n, 11),
        (lambda n: str(2 * n), 11),
        (lambda n: 1000 - n, 2),
        (lambda n: n * 37 % 101, 4),
    ],
    ids=["rising", "as text", "falling", "mixed"],
)
def test_the_mark_of_a_list_that_stays_as_it_is_is_its_greatest(engine, seq, extra):
    rows = [{"id": n, "seq": seq(n)} for n in range(1, 30 * SIZE)]
    serve(engine, rows, "link")
    assert engine.fetch('since = "from=seq"') == rows
    assert engine.state.mark == max((row["seq"] for row in rows), key=int)
    assert len(engine.paths) == 30 + extra


def test_a_list_that_is_sorted_by_its_counter_is_not_searched(engine):
    serve(engine, rows := spaced(30, gap=1), "link")
    assert engine.fetch('since = "from=seq"', "/list?ordering=seq") == rows
    assert (len(engine.paths), engine.state.mark) == (10, 60)


def test_a_counter_that_begins_equal_to_the_ids_is_still_searched(engine):
    rows = [{"id": n, "seq": n} for n in range(1, 31)]

    def change(call):
        if call == 12:
            rows[0], rows[-1] = rows[0] | {"seq": 31}, rows[-1] | {"seq": 32}

    serve(engine, rows, "link", change)
    found = engine.fetch('since = "from=seq"')
    assert lacks(found + engine.fetch(), rows) == []
    assert engine.state.mark == 32


@pytest.mark.parametrize("form", ["{}", "v{:03}"])
def test_an_api_may_include_a_mark_that_fills_a_page(engine, form):
    rows = [{"id": n, "seq": form.format(1 + n // 4)} for n in range(24)]

    def respond(call):
        since, page = query(call).get("from", ""), int(query(call).get("page", 1))
        listed = [row for row in rows if row["seq"] >= since][3 * page - 3 :]
        return 200, {"data": listed[:3], "next": f"?page={page + 1}" if listed[3:] else None}

    engine.api.respond = respond
    assert (engine.fetch('since = "from=seq"'), engine.state.mark) == (rows, form.format(6))


def test_an_api_may_refuse_a_mark_that_it_never_gave(engine):
    rows = spaced(30, gap=1)
    serve(engine, rows, "link")
    respond, given = engine.api.respond, {str(row["seq"]) for row in rows}
    engine.api.respond = lambda call: (
        respond(call) if query(call).get("from", "2") in given else (400, {})
    )
    assert (engine.fetch('since = "from=seq"'), engine.state.mark) == (rows, 60)


def test_the_search_for_a_mark_ends_though_the_counter_never_rests(engine):
    rows = spaced(8, gap=1)
    serve(engine, rows, "page", lambda call: rows[0].update(seq=100 + call))
    assert len(engine.fetch('page = "page", since = "from=seq"', "/list?page=1")) == 8


@pytest.mark.parametrize("hours", [0, 5.75, -8])
def test_a_time_with_no_offset_may_be_in_any_zone(hours):
    began = datetime(2027, 1, 15, 8, tzinfo=UTC)

    def local(seconds):
        return (began + timedelta(hours=hours, seconds=seconds)).replace(tzinfo=None).isoformat()

    answer = Answer("", 200, {}, {}, at=began.timestamp() + 60)
    records = [{"at": local(-20)}, {"at": local(30)}]
    assert marks.carry("at", local(-90), answer, records, began.timestamp()) == local(-20)
