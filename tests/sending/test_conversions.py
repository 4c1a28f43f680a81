"""Cells as people type them, judged by the body that is sent."""

import json

import openpyxl
import pytest

from paceline.base.errors import ConfigError, InputError
from paceline.config.targets import read_target
from paceline.files.options import Reading
from paceline.files.read import open_records
from paceline.jobs import payloads
from tests.support.runs import checked


def converted(kind, value, **settings):
    table = {"url": "http://127.0.0.1/", "body": {"v": f"{{v:{kind}}}"}, **settings}
    return json.loads(read_target("api", table).action.check({"v": value}, "")).get("v", "omitted")


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("date(%d/%m/%Y)", " 1/2/2024", "2024-02-01"),
        ("date(%d/%m/%Y)?", "2024-03-01 00:00:00", "2024-03-01"),
        ("datetime(%d.%m.%Y %H:%M)", "31.03.2024 09:05", "2024-03-31T09:05:00"),
        ("list(;)", "a; b;;c ", ["a", "b", "c"]),
        ("list(|)|int", "1|2", [1, 2]),
        ("list|upper", ["a,b"], ["A,B"]),
        ("trim|lower", " Ann@X.org\xa0", "ann@x.org"),
        ("trim", " ", "omitted"),
        ("int(.)", "1,200", 1200),
        ("number(,)", "1.234", 1234),
        ("number(,)", "-1\u202f234,5", -1234.5),
        ("number(,)", 1.234, 1.234),
    ],
)
def test_a_cell_is_converted(kind, cell, value):
    assert converted(kind, cell) == value


def test_a_blank_that_is_sent_has_the_conversions_type():
    kinds = ("trim|lower", "list", "date")
    assert [converted(kind, "", blanks="send") for kind in kinds] == ["", [], None]


@pytest.mark.parametrize(
    ("kind", "cell", "said"),
    [
        ("date", "01/02/2024", r"\{v:date\(%d/%m/%Y\)\}"),
        ("date", "20240102", "needs to be date"),
        ("date(%d/%m/%Y)", "31/02/2024", "needs to be date"),
        ("date(%d/%m/%Y)", "1/2/24", "needs to be date"),
        ("number", "1,200", r"\{v:number\(\.\)\} or \{v:number\(,\)\}"),
        ("number(.)", "1,20", "needs to be number"),
        ("list|int", "1,x", "it is 'x'"),
    ],
)
def test_a_cell_in_doubt_is_refused(kind, cell, said):
    with pytest.raises(InputError, match=said):
        converted(kind, cell)


@pytest.mark.parametrize("kind", ["date(DD/MM/YYYY)", "date(%d/%m)", "int(x)", "trim(x)", "trim|"])
def test_a_wrong_conversion_is_refused_at_load(kind):
    with pytest.raises(ConfigError, match="expected"):
        converted(kind, "")


@pytest.mark.parametrize(
    ("kind", "cells", "numbers"),
    [
        ("number", ["1,200", "3.5", "1.234"], [1200, 3.5, 1.234]),
        ("number", ["1,200", "1.200", "3,5", "1.234,56"], [1.2, 1200, 3.5, 1234.56]),
        ("number", ["1,200", "7", "1.234", "1 200"], [None, 7, 1.234, 1200]),
        ("number", ["1,200", "1.200", "3,5", "3.5"], [None, None, None, 3.5]),
        ("int", ["1,200", "2,000", "35", "1,5"], [1200, 2000, 35, None]),
        ("int", ["2,000", "35"], [None, 35]),
        ("number", [1.234, 2.5, "1.234", "3,5"], [1.234, 2.5, 1234, 3.5]),
        ("number(,)", [1.234, 2.5, "1.234"], [1.234, 2.5, 1234]),
    ],
)
def test_a_column_shows_its_decimal_mark(store, tmp_path, kind, cells, numbers):
    store.configure(f'body = {{ v = "{{v:{kind}}}" }}')
    book = openpyxl.Workbook()
    for row in [("n", "V"), *enumerate(cells)]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    found = [None] * len(cells)
    with (
        open_records(tmp_path / "in.xlsx", Reading()) as records,
        checked(store, records, skip_invalid=True) as (spool, _),
    ):
        for row in spool.rows(0):
            payload = payloads.decode(row.job.submission.payload)
            found[int(payload["n"])] = converted(kind, payload["V"])
    assert found == numbers
