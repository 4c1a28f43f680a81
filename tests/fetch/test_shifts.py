"""Lists that change while they are read by page number or offset."""

import tracemalloc
from array import array
from random import Random

import pytest

from paceline.replies.pages import names
from paceline.replies.pages.page import Page
from paceline.replies.pages.records import Misfit
from paceline.replies.pages.rounds import MAX_ROUNDS
from paceline.replies.pages.settings import PageSettings
from paceline.replies.pages.turning import turn
from paceline.replies.sources import Answer
from paceline.store.fetches import rounds
from tests.fetch.conftest import items, query

WAYS = {
    "offset": PageSettings(offset="offset"),
    "page": PageSettings(page="page"),
    "link": PageSettings(),
    "cursor": PageSettings(cursor="offset"),
}


def read(rows, way, size, change=lambda call: None, counts=True):
    """Returns the ids that a fetch gives, and how many calls it makes. `change` runs between."""
    page, found, calls = Page(), [], 0
    while page:
        if calls:
            change(calls)
        calls += 1
        at = int(page.link.partition("=")[2]) if page.link else page.token or 0
        at = max(0, at - 1) * size if way == "page" else at
        body = {"data": rows[at : at + size]} | ({"total_count": len(rows)} if counts else {})
        if at + size < len(rows):
            ways_on = {"link": {"next": f"?o={at + size}"}, "cursor": {"after": at + size}}
            body |= ways_on.get(way, {})
        turned = turn(WAYS[way], page, Answer("http://a/list", 200, {}, body), page.token)
        found += [record["id"] for record in turned.records]
        page = turned.next if turned.harmless is None else None
    return found, calls


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("when", [1, 2, 4])
@pytest.mark.parametrize("lost", [1, 2])
def test_a_record_that_slides_back_a_page_is_fetched_for_one_more_call(way, when, lost):
    rows = items(0, 24)

    def change(call):
        del rows[: lost * (call == when)]

    found, calls = read(rows, way, 5, change)
    assert sorted(found) == list(range(24))
    assert calls <= read(items(0, 24), way, 5)[1] + 1


@pytest.mark.parametrize("way", WAYS)
def test_a_record_that_is_pushed_on_a_page_is_not_written_twice(way):
    rows = items(0, 12)
    found, _ = read(rows, way, 5, lambda call: call == 1 and rows.insert(0, {"id": -1}))
    assert found == list(range(12))


@pytest.mark.parametrize("counts", [True, False])
def test_a_long_page_is_overlapped_so_that_a_reordering_shows(counts):
    rows = items(0, 170)
    found, _ = read(rows, "offset", 50, lambda call: call == 2 and rows.append(rows.pop(3)), counts)
    assert sorted(found) == sorted([3, *range(170)])


@pytest.mark.parametrize(
    ("way", "size", "calls"), [("offset", 100, 51), ("offset", 40, 125), ("link", 100, 50)]
)
def test_a_list_that_stays_as_it_is_costs_little_or_nothing(way, size, calls):
    assert read(items(0, 5000), way, size) == (list(range(5000)), calls)


@pytest.mark.parametrize("seed", range(10))
def test_no_lasting_record_is_missed_in_a_list_that_changes_before_every_call(seed):
    rows, rng, touched = items(0, 900), Random(seed), set()

    def change(call):
        for n in range(rng.randrange(4)):
            touched.add((gone := rows.pop(rng.randrange(len(rows))))["id"])
            if rng.random() < 0.6:
                rows.insert(rng.randrange(len(rows)), rng.choice([gone, {"id": f"{call}.{n}"}]))

    found, _ = read(rows, "offset", 60, change, counts=False)
    assert set(range(900)) - touched <= set(found)


@pytest.mark.parametrize("counts", [True, False])
def test_a_list_that_moves_by_more_than_a_page_fails(counts):
    rows = items(0, 1000)[::2]

    def change(call):
        del rows[: 120 * (call == 3)]

    with pytest.raises(Misfit, match="moved by more than a page"):
        read(rows, "offset", 50, change, counts)


@pytest.mark.parametrize("refuses", [True, False], ids=["refuses", "rounds"])
def test_an_api_may_take_only_offsets_of_whole_pages(engine, refuses):
    def respond(call):
        page, rest = divmod(int(query(call).get("at", 0)), 50)
        return (400, {}) if rest and refuses else (200, items(0, 150)[50 * page :][:50])

    engine.api.respond = respond
    assert engine.fetch('offset = "at"') == items(0, 150)
    asked = [query(call).get("at") for call in engine.api.calls]
    assert asked == [None, "49", "50", "100", "150", "100"]


@pytest.mark.parametrize("when", [2, 3])
def test_going_back_keeps_the_links_secret_and_the_mark(any_engine, monkeypatch, when):
    monkeypatch.setenv("KEY", secret := "s3cret-value")
    engine, rows = any_engine, items(0, 6)

    def respond(call):
        del rows[: len(engine.paths) == when]
        page = int(query(call).get("page", 1))
        link = f"?page={page + 1}&token={secret}" if 2 * page < len(rows) else None
        return 200, {"count": len(rows), "next": link, "results": rows[2 * page - 2 :][:2]}

    engine.api.respond = respond
    found = engine.fetch('since = "from=id"', "/list?token=${KEY}")
    assert (sorted(found, key=str), engine.state.mark) == (items(0, 6), 5)
    assert [query(call)["token"] for call in engine.api.calls] == [secret] * 4


def serve(engine, rows, size, change, counts):
    """Lists `rows` by page number or offset. `change` runs before each call, with its number."""

    def respond(call):
        change(len(engine.paths))
        asked = query(call)
        at = (int(asked["page"]) - 1) * size if "page" in asked else int(asked.get("at", 0))
        return 200, {"data": rows[at : at + size]} | ({"total_count": len(rows)} if counts else {})

    engine.api.respond = respond


def moving(rows, source, place, when=3):
    return lambda call: call == when and rows.insert(place, rows.pop(source))


BY_NUMBER, BY_OFFSET = ('page = "page"', "/list?page=1"), ('offset = "at"', "/list")
LISTS = pytest.mark.parametrize(("way", "size"), [(BY_NUMBER, 5), (BY_OFFSET, 5), (BY_OFFSET, 50)])


@LISTS
@pytest.mark.parametrize("counts", [True, False])
def test_a_record_that_moves_to_the_top_is_fetched_from_there(engine, way, size, counts):
    rows = items(0, 3 * size + 2)
    serve(engine, rows, size, moving(rows, -1, 0), counts)
    assert engine.fetch(*way) == items(0, 3 * size + 2)


@LISTS
def test_a_record_added_at_the_top_of_a_list_with_no_total_fails_nothing(engine, way, size):
    rows = items(0, 3 * size)
    serve(engine, rows, size, lambda call: call == 2 and rows.insert(0, {"id": -1}), counts=False)
    assert engine.fetch(*way) == [*items(0, 3 * size), {"id": -1}]


def ids(records):
    return sorted(record["id"] for record in records)


@LISTS
@pytest.mark.parametrize("counts", [True, False])
def test_a_record_that_moves_to_a_page_already_read_is_found_there(engine, way, size, counts):
    rows = items(0, 4 * size)
    serve(engine, rows, size, moving(rows, -1, size + 1), counts)
    assert engine.fetch(*way) == items(0, 4 * size)


@pytest.mark.parametrize("counts", [True, False])
def test_a_record_that_comes_again_pages_later_shows_that_one_was_skipped(any_engine, counts):
    rows = items(0, 15)
    serve(any_engine, rows, 5, moving(rows, 1, 15, when=2), counts)
    assert ids(any_engine.fetch(*BY_NUMBER)) == sorted([1, *range(15)])


def test_a_deletion_does_not_make_up_for_a_record_that_was_skipped(engine):
    rows = items(0, 20)
    move = moving(rows, 1, 20, when=2)
    serve(engine, rows, 5, lambda call: move(call) or (call == 3 and rows.pop(0)), counts=True)
    assert set(ids(engine.fetch(*BY_NUMBER))) == set(range(20))


@pytest.mark.parametrize("way", [BY_NUMBER, BY_OFFSET])
@pytest.mark.parametrize("place", [0, 7])
def test_a_list_with_no_total_may_gain_a_record_before_every_call(engine, way, place):
    rows = items(0, 32)
    serve(engine, rows, 10, lambda call: rows.insert(place, {"id": -call}), counts=False)
    found = ids(engine.fetch(*way))
    assert found == sorted(set(found))
    assert found[-32:] == list(range(32))


def test_only_as_much_of_the_top_is_read_again_as_is_new(engine):
    rows = items(0, 14)
    serve(engine, rows, 3, lambda call: 1 < call < 6 and rows.insert(0, {"id": -call}), False)
    assert ids(engine.fetch(*BY_NUMBER)) == [*range(-5, -1), *range(14)]
    assert [int(query(call)["page"]) for call in engine.api.calls] == [*range(1, 8), 6, 1, 2]


@pytest.mark.parametrize("counts", [True, False])
@pytest.mark.parametrize("added", [3, 6])
def test_new_records_may_push_whole_pages_on(engine, counts, added):
    rows = items(0, 9)

    def change(call):
        rows[:0] = items(-added, 0) * (call == 3)

    serve(engine, rows, 3, change, counts)
    assert set(ids(engine.fetch(*BY_NUMBER))) >= set(range(9))


def test_a_list_that_both_gains_and_loses_records_is_read_twice(engine):
    rows = items(0, 20)

    def change(call):
        if call in (2, 3):
            rows.pop(0)
        if call in (2, 5):  # The first of these hides the first deletion.
            rows.append({"id": 100 + call})

    serve(engine, rows, 5, change, counts=True)
    assert ids(engine.fetch(*BY_NUMBER)) == [*range(20), 102, 105]


@pytest.mark.parametrize("way", [BY_NUMBER, BY_OFFSET])
@pytest.mark.parametrize("how", ["added", "moved"])
def test_a_record_that_slides_back_and_is_pushed_on_again_is_still_found(engine, way, how):
    rows = items(0, 7 if how == "added" else 14)

    def change(call):
        if call == 3:
            del rows[4]
        elif call == 4:  # Just as the second page is read again.
            rows.insert(*((3, {"id": 100}) if how == "added" else (0, rows.pop(7))))

    serve(engine, rows, 3, change, counts=True)
    assert ids(engine.fetch(*way)) == sorted([4, *ids(rows)])


def test_a_deletion_after_the_last_record_was_read_fails_nothing(engine):
    rows = items(0, 11)

    def respond(call):
        del rows[: len(engine.paths) == 4]
        at = 5 * int(query(call)["page"]) - 5
        return 200, {"data": rows[at : at + 5], "total": len(rows)}

    engine.api.respond = respond
    assert engine.fetch(*BY_NUMBER) == items(0, 11)


def test_reading_again_keeps_the_first_mark_and_needs_no_memory_of_its_own(engine):
    rows = items(0, 9)

    def change(call):
        rounds._remembered.clear()  # As if each page were saved by another process.
        if call in (3, 6):
            rows.insert(4, {"id": 100 + call})

    serve(engine, rows, 3, change, counts=False)
    assert ids(engine.fetch('page = "page", since = "from=id"', "/list?page=1")) == ids(rows)
    assert engine.state.mark == 8


@pytest.mark.parametrize("listed", [[1, 2, 2, 4], [1, 2, 4, 1]], ids=["next", "later"])
def test_a_list_that_skips_a_record_each_time_fails(engine, listed):
    """As a database does that sorts by a field with ties."""
    serve(engine, [{"id": each} for each in listed], 2, lambda call: None, counts=True)
    assert "1 of its records may have been skipped" in engine.failure(*BY_NUMBER)
    assert len(engine.paths) == 2 * MAX_ROUNDS


def test_a_record_whose_content_differs_on_each_call_is_still_one_record(engine):
    def respond(call):
        listed = [1, 2, 4, 1][2 * int(query(call)["page"]) - 2 :][:2]
        return 200, [{"id": each, "signed": len(engine.paths)} for each in listed]

    engine.api.respond = respond
    assert "may have been skipped" in engine.failure(*BY_NUMBER)


@pytest.mark.parametrize("counts", [True, False])
def test_a_record_may_come_again_if_the_one_that_slid_was_fetched(engine, counts):
    rows = items(0, 170)
    serve(engine, rows, 50, moving(rows, 3, 170), counts)
    assert sorted(record["id"] for record in engine.fetch(*BY_OFFSET)) == sorted([3, *range(170)])


@pytest.mark.parametrize("added", [1, 7])
def test_records_may_come_again_if_the_total_has_grown_by_as_many(engine, added):
    rows = items(0, 20)

    def change(call):
        rows[:0] = items(-added, 0) * (call == 3)

    serve(engine, rows, 5, change, counts=True)
    assert {record["id"] for record in engine.fetch(*BY_NUMBER)} == set(range(20))


@pytest.mark.parametrize(
    ("ids", "more"),
    [
        *(
            (ids, "")
            for ids in ([1, 1, 2, 2, 3, 4], [1, 2, 2, 3, 4, 4], [1, 2, 2, 3], [1, 2, 3, 1])
        ),
        ([1, 2, 2, 3], ", total = false"),
    ],
)
def test_rows_that_share_an_id_are_all_kept(engine, ids, more):
    rows = [{"id": each, "line": line} for line, each in enumerate(ids)]
    serve(engine, rows, 2, lambda call: None, counts=True)
    assert engine.fetch('offset = "at"' + more) == rows


def test_a_long_list_is_searched_for_repeats_without_holding_its_names(monkeypatch):
    monkeypatch.setattr(names, "_BATCH", 8192)
    pages = [Random(page).randbytes(16_000) for page in range(100)]
    twice = pages[0][:16] + pages[50][-16:]
    tracemalloc.start()
    try:
        found = names.repeated([*pages, twice])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == set(array("Q", twice)[::2])
    assert peak < 8 * 100_000 / 2
    known = names.Known(pages)
    assert (len(known), all(name in known for name in found)) == (100_000, True)


def test_names_that_are_read_a_few_pages_at_a_time_are_all_compared(engine, monkeypatch):
    monkeypatch.setattr(rounds, "_PAGES_AT_ONCE", 2)
    rows = items(0, 12)
    serve(engine, rows, 2, moving(rows, 7, 12, when=5), counts=True)
    assert ids(engine.fetch(*BY_NUMBER)) == sorted([7, *range(12)])


def test_equal_rows_without_ids_are_all_kept(engine):
    rows = [{"n": n} for n in (1, 2, 2, 3)]
    serve(engine, rows, 2, lambda call: None, counts=True)
    assert engine.fetch(*BY_OFFSET) == rows


def test_each_list_of_children_is_counted_by_itself(engine):
    def respond(call):
        rows = items(0, 2) if call.path.startswith("/list") else items(0, 4)
        return 200, rows[int(query(call).get("at", 0)) :][:2]

    engine.api.respond = respond
    child = '[targets.child]\nurl = "URL/of/{id}"\nmethod = "GET"\npages = { offset = "at" }'
    more = f'method = "GET"\n{child}'
    found = engine.fetch('offset = "at", each = "child"', more=more, lanes=["child"])
    assert found == 2 * items(0, 4)


def test_a_list_of_children_is_read_again_by_itself(engine):
    lists = {"/of/0": items(0, 4), "/of/1": items(0, 4)}

    def respond(call):
        path, at = call.path.partition("?")[0], int(query(call).get("at", 0))
        rows = lists.get(path, items(0, 2))
        if at == 2 and path in lists and rows[0]["id"] == 0:
            rows.insert(0, rows.pop())
        return 200, rows[at:][:2]

    engine.api.respond = respond
    child = 'url = "URL/of/{id}"\nmethod = "GET"\npages = { offset = "at" }'
    more = f'method = "GET"\n[targets.child]\n{child}'
    pages = 'offset = "at", each = "child", copy = { of = "id" }'
    found = engine.fetch(pages, more=more, lanes=["child"])
    assert found == [{"id": n, "of": parent} for parent in (0, 1) for n in range(4)]
