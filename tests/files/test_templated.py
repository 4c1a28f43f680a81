"""Files as people save them, judged by the body that a template makes of each record."""

import json
import tomllib
from urllib.parse import urlencode

import pytest

from paceline.base.errors import InputError
from paceline.config.targets import read_target
from paceline.files.options import Reading
from paceline.files.read import open_records
from paceline.jobs import payloads


@pytest.fixture
def sent(tmp_path):
    def sent(content, body, name="in.csv", **options):
        action = read_target("api", {"url": "http://127.0.0.1/", "body": body}).action
        (tmp_path / name).write_text(content, encoding="utf-8")
        with open_records(tmp_path / name, Reading(**options), action.fields) as records:
            bodies = [json.loads(action.check(record, "")) for _, record in records.rows]
        sent.notes = records.notes
        return bodies

    return sent


@pytest.mark.parametrize("field", ["{first_name}", "{first_name?}", "{First Name?}", "{firstName}"])
@pytest.mark.parametrize(
    "column", ["First Name", "FIRST_NAME", "firstName", " first-name ", "First\xa0name"]
)
def test_a_column_matches_in_any_case_and_spacing(sent, field, column):
    assert sent(f"{column},n\nAnn,1\n", {"name": field}) == [{"name": "Ann"}]
    assert sent.notes == []


def test_the_exact_spelling_wins_and_two_others_are_refused(sent):
    assert sent("City,city\nOslo,Rome\n", {"at": "{city?}"}) == [{"at": "Rome"}]
    with pytest.raises(InputError, match="'city' could be 'City' or 'CITY'"):
        sent("City,CITY\nOslo,Rome\n", {"at": "{city?}"})


@pytest.mark.parametrize(("column", "field"), [("_id", "id"), ("q1_2", "q12"), ("c++", "c")])
def test_names_that_differ_in_more_stay_apart(column, field):
    assert payloads.field({column: 1}, field) is payloads.MISSING


def test_each_step_of_a_path_matches_loosely():
    payload = {"Line Items": [{"SKU": "a"}], "A.B": 1, "a": {"b": 2}}
    assert payloads.field(payload, "line_items.0.sku") == "a"
    assert payloads.field(payload, "a.b") == 2


def test_an_optional_field_that_no_record_has_is_reported(sent):
    body = {"a": "{name}", "b": "{city?}", "c": "{zip?}"}
    sent("Name,Town,Zip\nAnn,Oslo,\n", body)
    assert sent.notes == [
        "No record has the optional field 'city'. The columns are: Name, Town, Zip."
    ]
    sent('{"name": "Ann"}\n{"name": "Bob", "zip": 1}\n', body, "in.jsonl")
    assert sent.notes == ["No record has the optional field 'city'."]


@pytest.mark.parametrize(
    ("content", "name", "options", "said"),
    [
        ('{"n":1}\n{"n":10,"n":99}\n', "in.jsonl", {}, "line 2: .* key 'n' more than once"),
        ('[{"n":1},\n{"n":[{"a":1,"\\u0061":1}]}]', "in.json", {}, "line 2: .* key 'a' more"),
        ('{"all":[{"n":1},{"n":1,"n":2}]}', "in.json", {"records": "all"}, "record 2: .* 'n'"),
        ('{"all":[{"n":1}],"all":[{"n":2}]}', "in.json", {"records": "all"}, "key 'all' more"),
        ('{"n":1}\n{"n":NaN}\n', "in.jsonl", {}, "line 2: .*NaN is no number"),
    ],
)
def test_json_that_could_mean_two_things_is_refused(sent, content, name, options, said):
    with pytest.raises(InputError, match=said):
        sent(content, {"n": "{n}"}, name, **options)


def test_a_stored_payload_with_a_repeated_key_stays_readable():
    assert payloads.decode(b'{"n":10,"n":99}') == {"n": 99}


@pytest.mark.parametrize(
    ("cell", "body"),
    [
        ("1,234.50", {"n": 1234.5}),
        ("-1,234,567", {"n": -1234567}),
        ("\N{MINUS SIGN}7.25", {"n": -7.25}),
        ("\N{FULLWIDTH DIGIT ONE}\N{FULLWIDTH DIGIT TWO}", {"n": 12}),
        (" ", {}),
    ],
)
def test_a_number_that_has_one_meaning_is_converted(sent, cell, body):
    assert sent(f"a\tn\nx\t{cell}\n", {"n": "{n:number}"}, "in.tsv") == [body]


@pytest.mark.parametrize("cell", ["1,234", "1234,50", "1.234,50", "12,34.5", "$5", "5%", "2²"])
def test_any_other_number_is_refused_with_the_form_to_use(sent, cell):
    with pytest.raises(InputError, match=r"needs to be number; .* such as -1234\.5"):
        sent(f"a\tn\nx\t{cell}\n", {"n": "{n:number}"}, "in.tsv", first_row=2)


def test_an_id_that_a_spreadsheet_cut_short_is_refused(sent):
    with pytest.raises(InputError, match="cut short"):
        sent("a,n\nx,1.23457E+15\n", {"n": "{n:int}"})
    assert sent('{"n": 1.5e15}', {"n": "{n:int}"}, "in.json") == [{"n": 15 * 10**14}]


def test_a_total_is_named_as_one_before_its_cells_are_converted(sent):
    with pytest.raises(InputError, match=r"looks like a total.*--last-row 3"):
        sent("id,n\n1,5\n2,5\nTotal,10\n", {"id": "{id:int}"})


@pytest.mark.parametrize("written", ["2024-03-01", "2024-03-01T09:05:00Z", "09:05:00"])
def test_a_toml_date_is_sent_as_it_was_written(written):
    table = tomllib.loads(f"since = {written}")

    def request(**settings):
        action = read_target("api", {"url": "http://127.0.0.1/", **settings}).action
        return action.request(b"{}", "", str)

    encoded = urlencode({"since": written})
    assert request(query=table).url == f"http://127.0.0.1/?{encoded}"
    assert request(form=table).body == encoded.encode()
    assert json.loads(request(body=table).body) == {"since": written}
