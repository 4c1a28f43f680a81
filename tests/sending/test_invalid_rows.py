import pytest
from sqlalchemy import update

from paceline.base.errors import InputError
from paceline.config.targets import read_target
from paceline.files.formula_errors import flag_errors
from paceline.files.options import Records
from paceline.store.schema.runs import runs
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


def test_an_id_a_key_and_an_order_key_may_be_converted(store):
    rows = [{"E-Mail": " Ann@x.com ", "shop": "A "}, {"E-Mail": "ann@x.com", "shop": "a"}]
    fields = {"id_field": "{email:trim|lower}", "key_field": "{shop:trim|lower}"}
    with pytest.raises(InputError, match=r"the id 'ann@x\.com' is also on line 1"):
        send(store, rows, ("E-Mail", "shop"), **fields)
    fields |= {"order_field": "{shop:trim}", "duplicates": "first"}
    with checked(store, rows, ("E-Mail", "shop"), **fields) as (spool, _):
        [job] = (row.job for row in spool.rows(0))
    assert (job.submission.id, job.key, job.order_key) == ("ann@x.com", "a", "A")
    with pytest.raises(InputError, match="--id: expected one required field"):
        send(store, rows, id_field="{shop}-{email}")


@pytest.mark.parametrize("key", ["shop", "{shop:trim}"])
def test_a_key_of_spaces_is_blank(store, key):
    store.configure('body = { n = "{n}" }')
    with pytest.raises(InputError, match="the field 'shop' is blank"):
        send(store, [{"n": "1", "shop": " "}], ("n", "shop"), key_field=key)


def test_a_column_of_decimal_commas_is_not_told_to_use_a_point(store):
    store.configure('body = { n = "{n:number}" }')
    with pytest.raises(InputError, match="-1234,5 in a column that has decimal commas"):
        send(store, [{"n": "12,5"}, {"n": "n/a"}], ("n",))


def table(*rows):
    return Records(flag_errors(enumerate(rows, 1)), columns=tuple(rows[0]))


def test_a_spreadsheet_error_matters_only_in_a_column_that_is_used(store):
    row = {"Full Name": "Ann", "lookup": "#N/A"}
    for settings, options in (
        ("", {}),
        ('body = { a = "{Lookup?}" }', {}),
        ('body = { a = "{full_name}" }', {"key_field": "lookup"}),
    ):
        store.configure(settings)
        with pytest.raises(InputError, match="spreadsheet error #N/A"):
            send(store, table(row), **options)
    assert deliver(store, send(store, table(row))) == [row | {"lookup": ""}]


def test_a_row_that_release_1_sent_with_an_error_as_text_is_not_sent_again(store):
    store.configure('body = { a = "{name}" }')
    row = {"name": "Ann", "lookup": "#N/A"}
    assert deliver(store, send(store, [row], tuple(row))) == [row]
    store.db.write(lambda tx: tx.execute(update(runs).values(rounded=True)))
    assert deliver(store, send(store, table(row))) == []
