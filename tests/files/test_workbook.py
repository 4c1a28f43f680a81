import re
import zipfile
from datetime import date, datetime, time, timedelta
from io import BytesIO

import openpyxl
import pytest

from paceline.base.errors import InputError
from paceline.files.cells import cell_text, rounded_text
from paceline.files.options import Reading
from paceline.files.read import open_records

PEOPLE = [["E-mail", "City"], ["ann@example.com", "Oslo"], ["bob@example.com", "Rome"]]
READ_ME = [["Column", "Meaning"], ["email", "Where to write"], ["city", "Where they live"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, fields=None, **options):
        book.save(tmp_path / "in.xlsx")
        with open_records(tmp_path / "in.xlsx", Reading(**options), fields) as records:
            found = [(record, records.rounded.get(place)) for place, record in records.rows]
        read.notes, read.rounded = records.notes, [rounded for _, rounded in found]
        return [record for record, _ in found]

    return read


def at(*clock):
    return datetime.combine(date(2024, 3, 1), time(*clock))


@pytest.mark.parametrize(
    ("value", "number_format", "whole", "rounded"),
    [
        (0.004, "0.00", "0.004", "0.00"),
        (-0.004, "0.00", "-0.004", "-0.00"),
        (2.5, "0", "2.5", "3"),
        (1234.567, '"$"#,##0.00', "1234.567", "1234.57"),
        (1234.5, "#,##0", "1234.5", "1235"),
        (12.5, "00000", "00012.5", "00013"),
        (0.12345, "0%", "12.345%", "12%"),
        (0.5, "0.0%", "50.0%", "50.0%"),
        (1e-7, "0.00", "0.0000001", "0.00"),
        (0.1 + 0.2, "0.00", "0.30", "0.30"),
        (at(9, 5), "mm-dd-yy", "2024-03-01 09:05:00", "2024-03-01"),
        (at(0, 0, 0, 4000), "mm-dd-yy", "2024-03-01", "2024-03-01"),
        (at(9, 5, 1, 250000), "d/m/yy h:mm:ss.000", "2024-03-01 09:05:01.250", str(at(9, 5, 1))),
        (time(9, 5, 30), "h:mm", "09:05:30", "09:05"),
        (time(8, 59, 59, 995000), "h:mm:ss", "09:00:00", "08:59:59"),
        (time(0, 1, 2, 300000), "mm:ss.0", "00:01:02.300", "00:01:02"),
        (timedelta(seconds=62.3), "[h]:mm:ss.00", "0:01:02.300", "0:01:02"),
    ],
)
def test_a_format_pads_and_never_rounds(value, number_format, whole, rounded):
    assert cell_text(value, number_format) == whole
    assert rounded_text(value, number_format) == rounded


def test_a_row_comes_with_its_rounded_reading_where_that_differs(read):
    book = workbook(Prices=[["sku", "price"], ["a", 0.004], ["b", 1.5]])
    book.active["B2"].number_format = book.active["B3"].number_format = "0.00"
    rows = read(book)
    assert rows == [{"sku": "a", "price": "0.004"}, {"sku": "b", "price": "1.50"}]
    assert read.rounded == [{"sku": "a", "price": "0.00"}, None]
    assert {type(cell) for row in (*rows, read.rounded[0]) for cell in row.values()} == {str}


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?"])
def test_an_error_in_a_record_is_refused_by_its_cell(read, error):
    book = workbook(People=[*PEOPLE, ["cy@example.com", error]])
    with pytest.raises(InputError) as refusal:
        read(book)
    assert f"row 4: the cell B4 holds the error {error}" in str(refusal.value)
    assert len(read(book, last_row=3)) == 2
    assert read(book, header_row=1, columns="email,")[-1] == {"email": "cy@example.com"}

    book.active["B4"].data_type = "s"
    assert read(book)[-1]["City"] == error


def test_hidden_rows_need_a_choice(read):
    book = workbook(People=PEOPLE)
    book.active.row_dimensions[9].hidden = True
    assert len(read(book)) == 2

    book.active.row_dimensions[2].hidden = True
    with pytest.raises(InputError, match=r"row 2: it is hidden.*--hidden-rows skip"):
        read(book)
    assert [row["City"] for row in read(book, hidden_rows="send")] == ["Oslo", "Rome"]
    book.active["B2"] = "#N/A"
    assert [row["City"] for row in read(book, hidden_rows="skip")] == ["Rome"]
    assert read.notes == ["Skipped 1 hidden row(s)."]


@pytest.mark.parametrize(
    "fields", [{"email": True}, {"email": True, "city": False}, {"city": False}]
)
@pytest.mark.parametrize("notes", [READ_ME, [["Fill in the next sheet."]]])
def test_the_one_sheet_with_the_fields_is_taken_and_named(read, fields, notes):
    assert len(read(workbook(Help=notes, People=[["Leads"], [], *PEOPLE]), fields)) == 2
    assert read.notes[0] == "Took the sheet 'People', the only one that has the target's fields."


@pytest.mark.parametrize(
    ("other", "fields"),
    [
        (PEOPLE, {"email": True}),
        ([["email", "email"], ["a", "b"]], {"email": True}),
        (READ_ME, {"email": True, "phone": True}),
        (READ_ME, {}),
    ],
)
def test_no_sheet_is_guessed(read, other, fields):
    with pytest.raises(InputError, match=r"'Other', 'People'.*--sheet"):
        read(workbook(Other=other, People=PEOPLE), fields)


def test_a_cell_that_is_merged_down_belongs_to_each_of_its_rows(read):
    book = workbook(Orders=[["order", "sku", "rate"], ["A", "x", 0.125], [None, "y"], [None, "z"]])
    book.active["C2"].number_format = "0.00"
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("C2:C5")
    rows = [list(row.values()) for row in read(book)]
    assert rows == [["A", "x", "0.125"], ["A", "y", "0.125"], ["", "z", "0.125"]]
    assert read.rounded[1] == {"order": "", "sku": "y", "rate": ""}


class Rewritten:
    """A workbook as another program saves it: with each pattern in its XML or names replaced."""

    def __init__(self, book, *changes):
        self._book, self._changes = book, changes

    def save(self, path):
        self._book.save(plain := BytesIO())
        with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as archive:
            for name in source.namelist():
                archive.writestr(self._changed(name), self._changed(source.read(name).decode()))

    def _changed(self, text):
        for pattern, replacement in self._changes:
            text = re.sub(pattern, replacement, text)
        return text


def cached(formula, value):
    return rf"(<f>{re.escape(formula)}</f>)(<v ?/>|<v></v>)", rf"\1<v>{value}</v>"


STRICT = r"schemas.\w+.org/(spreadsheetml|officeDocument)/2006", r"purl.oclc.org/ooxml/\1"
SUMS = [["name", "due"], ["Ann", 0], ["Bob", "=2-2"], ["Cy", "=2+3"]]


def test_a_zero_that_a_library_wrote_for_each_formula_is_not_sent(read):
    book = Rewritten(workbook(a=SUMS), cached("2-2", 0), cached("2+3", 0))
    with pytest.raises(InputError, match="row 3: the formula in B3 has no value yet"):
        read(book)
    assert read(book, last_row=2) == [{"name": "Ann", "due": "0"}]


@pytest.mark.parametrize("number_format", ["yyyy-mm-dd", "[h]:mm"])
def test_such_a_zero_is_not_sent_as_midnight(read, number_format):
    book = workbook(a=[["name", "due"], ["Ann", "=TODAY()"]])
    book["a"]["B2"].number_format = number_format
    with pytest.raises(InputError, match="row 2: the formula in B2 has no value yet"):
        read(Rewritten(book, cached("TODAY()", 0)))


@pytest.mark.parametrize(("last", "on_load"), [(5, 'fullCalcOnLoad="1"'), (0, "")])
def test_a_formula_that_was_calculated_may_be_zero(read, last, on_load):
    changes = cached("2-2", 0), cached("2+3", last), ('fullCalcOnLoad="1"', on_load)
    found = read(Rewritten(workbook(a=SUMS), *changes))
    assert [record["due"] for record in found] == ["0", "0", str(last)]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (STRICT, "Strict Open XML"),
        ((r"\[Content_Types\].xml", "mimetype"), "such as ods"),
    ],
)
def test_a_spreadsheet_in_another_format_is_named(read, change, said):
    with pytest.raises(InputError, match=said):
        read(Rewritten(workbook(a=PEOPLE), change))
