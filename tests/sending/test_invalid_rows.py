import pytest

from paceline.base.errors import InputError
from paceline.config.targets import read_target
from tests.support.runs import checked, deliver, send


def test_every_bad_cell_is_listed_by_cause(store):
    store.configure('body = { n = "{n:int}", ok = "{ok:bool}" }')
    cells = [("1", "yes"), ("x", "eh"), ("y", "no"), ("it's", "no"), ("5", "no"), ("z", "so")]
    with pytest.raises(InputError) as refusal:
        send(store, [{"n": n, "ok": ok} for n, ok in cells], ("n", "ok"))
    assert [line.split(". ")[0] for line in str(refusal.value).split("\n")[:-1]] == [
        "4 records are invalid:",
        "  line 2: the field 'n' needs to be int; it is 'x'",
        "    and 3 more like it: lines 3-4, 6",
        "  line 2: the field 'ok' needs to be bool; it is 'eh'",
        "    and 1 more like it: line 6",
    ]


@pytest.mark.parametrize(("keep", "sent"), [("first", ["1", "2"]), ("last", ["3"])])
def test_duplicates_are_settled_by_position_even_if_that_row_is_invalid(store, keep, sent):
    store.configure('body = { n = "{n:int}" }')
    rows = [{"id": id, "n": n} for id, n in zip("abab", "123x", strict=True)]
    run = send(store, rows, ("id", "n"), id_field="id", duplicates=keep, skip_invalid=True)
    assert [row["n"] for row in deliver(store, run)] == sent


def test_skipping_does_not_choose_between_duplicates(store):
    with pytest.raises(InputError, match=r"also on line 1\. Pass --duplicates"):
        send(store, [{"id": 1}, {"id": 1}], id_field="id", skip_invalid=True)


@pytest.mark.parametrize("cell", ["1.23457E+15", "1,23457E+15"])
def test_a_number_cut_short_names_no_record(store, cell):
    for settings in ({"url": "http://h/{n}"}, {"url": "http://h/?n={n}"}, {"query": {"a": "{n}"}}):
        with pytest.raises(InputError, match="cut short"):
            read_target("api", {"url": "http://h/"} | settings).action.check({"n": cell}, "")
    with checked(store, [{"n": cell}] * 2, id_field="n", skip_invalid=True) as (spool, _):
        assert (spool.total, spool.unsent.invalid) == (0, 2)


@pytest.mark.parametrize(("keep", "sent"), [("first", 1), ("last", 2)])
def test_duplicates_are_found_among_records_that_share_a_line(project, api, keep, sent):
    file = project.write("in.json", '[{"id": "a", "n": 1}, {"id": "a", "n": 2}]')
    project.run("send", file, "--to", api.url, "--id", "id", "--duplicates", keep)
    assert [call.json["n"] for call in api.calls] == [sent]
