import json
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest

from paceline.base.errors import InputError
from paceline.files import json_text
from paceline.files.cells import cell_text
from paceline.files.options import Reading
from paceline.files.read import open_records

CLEAN = "name,zip,price\nJosé Müller,01234,1.10\nZoë,,3\n"
ROWS = [
    {"name": "José Müller", "zip": "01234", "price": "1.10"},
    {"name": "Zoë", "zip": "", "price": "3"},
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_records(path, Reading(**options)) as records:
            return [record for _, record in records.rows]

    return read


@pytest.mark.parametrize("name", ["in.csv", "IN.TSV", "export"])
@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,,\n")),
        *(above + CLEAN for above in ("Customers\n", "Customers,,\n", "Saved,today\n\n")),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales, May\n\n" + CLEAN.replace(",", ";"),
        CLEAN + "name,zip,price\n",
        CLEAN.rstrip(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content, name):
    assert read(content, name) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["é", "Peña", "£5", "“Søren” – 5 €", "João São", "Müller"])  # noqa: RUF001
def test_short_western_text_is_decoded(read, text, encoding):
    assert read(f"name\n{text}\n".encode(encoding)) == [{"name": text}]


def test_the_first_accent_may_come_late(read):
    assert read(("name\n" + "x" * 99 + "\n") * 3000 + "é\n")[-1] == {"name": "é"}
    assert read((("name\n" + "x" * 99 + "\n") * 3000 + "é\n").encode("cp1252"))[-1] == {"name": "é"}


@pytest.mark.parametrize(
    ("content", "said", "options", "last"),
    [
        ("a,b\nx,y\nz\n", "line 3.*--pad-rows", {"pad_rows": True}, {"a": "z", "b": ""}),
        ("a,b\nx,1\nTotal,1\n", "--last-row 2", {"last_row": 2}, {"a": "x", "b": "1"}),
        ("a,b\n,kg\nx,1\n", "--first-row 3", {"first_row": 3}, {"a": "x", "b": "1"}),
        ("a,a\nx,y\n", "--columns", {"columns": "a,b", "header_row": 1}, {"a": "x", "b": "y"}),
        (",a,b\nq,x,y\n", "no name", {"columns": ",a,c", "header_row": 1}, {"a": "x", "c": "y"}),
        ("x@y.org,1\nz@y.org,2\n", "--columns", {"columns": "a,b"}, {"a": "z@y.org", "b": "2"}),
        ('a,b\n"x,y\nz,w\n', "line 2.*--no-quotes", {"no_quotes": True}, {"a": "z", "b": "w"}),
        ("a;b,c\nx;1,5\n", "--delimiter", {"delimiter": ";"}, {"a": "x", "b,c": "1,5"}),
        ("tags\nx;y\nz;w\n", "--header-row", {"delimiter": ","}, {"tags": "z;w"}),
        ("text\nHi, you\nBye, now\n", "--header-row", {"header_row": 1}, {"text": "Bye, now"}),
        ("a,b,c\nx,y,1\nTotal,,7\n", "total", {"last_row": 2}, {"a": "x", "b": "y", "c": "1"}),
        ("a,b\nx,y\nTotal,1\n", "total", {"last_row": 2}, {"a": "x", "b": "y"}),
        ("a,b\n" + "x,1\n" * 99 + "Total,99", "total", {"last_row": 100}, {"a": "x", "b": "1"}),
        ("Leads\n\nname\nAnn\n", "--header-row", {"header_row": 3}, {"name": "Ann"}),
        ("имя\nИлья\n".encode("cp1251"), "--encoding", {"encoding": "cp1251"}, None),
        (
            '{\n"data": {"all": [{"a": 1}]}}',
            "--records data.all",
            {"records": "data.all"},
            {"a": 1},
        ),
        ('{\n"all": [{"a": 1}]}', r"--records \.", {"records": "."}, {"all": [{"a": 1}]}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, said, options, last):
    with pytest.raises(InputError, match=said):
        read(content)
    assert read(content, **options)[-1] == (last or {"имя": "Илья"})


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("firm,city\nShell,London\nTotal,Paris\n", {"firm": "Total", "city": "Paris"}),
        ("firm,staff\nShell,10\nBP,20\nTotal,17\n", {"firm": "Total", "staff": "17"}),
        ("sku,2024-01-01\nA,1\n", {"sku": "A", "2024-01-01": "1"}),
        ("land,2023\nFR,1\n", {"land": "FR", "2023": "1"}),
        ("name,ops@example.com\nAnn,yes\n", {"name": "Ann", "ops@example.com": "yes"}),
        ("tags\na;b\nc\nd;e;f\n", {"tags": "d;e;f"}),
        ("Link\nhttp://a.example/\nhttp://a.example/b;c\n", {"Link": "http://a.example/b;c"}),
        (",name\n0,Ann\n1,Bob\n", {"name": "Bob"}),
    ],
)
def test_odd_data_in_a_clean_file_is_not_refused(read, content, last):
    rows = read(content)
    assert (len(rows), rows[-1]) == (content.count("\n") - 1, last)


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        ("a,b\nx,y\nz,w\nu,v,w\n", "in.csv", "in.csv, line 4: 3 cells"),
        ("a\né\nü\n".encode() + b"\xff\n", "in.csv", "damaged, mixes encodings"),
        ("a,b\nx\0,y\n", "in.csv", "line 2: holds a NUL"),
        pytest.param("x" * 6_000_000, "in.csv", "line 1: longer than", id="long line"),
        pytest.param('["' + "x" * 6_000_000, "in.json", "longer than", id="long record"),
        pytest.param("[" * 100_000, "in.json", "nested", id="deep"),
        ('[{"a": 1},\n{"a": 2}', "in.json", "line 2: the array is never closed"),
        ('[{"a": 1},\n{"a": ', "in.json", "line 2: not valid JSON"),
        ('[{"a": 1} {"a": 2}]', "in.json", "expected a comma"),
        ('{"a": \n{"a": 2}\n', "in.jsonl", "line 1"),
        (b"\x1f\x8b\x08", "in.csv.gz", "compressed"),
        (b"PK\x03\x04 cut off", "in.xlsx", "damaged"),
        ("<html><body><table>", "in.xls", "a web page"),
        ("```csv\na,b\nx,y\n```\n", "in.csv", "Markdown fence"),
        ('```json\n[{"a": 1}]\n```\n', "in.json", "Markdown fence"),
        ('[{"a": 1},\n// old\n{"a": 2}]', "in.json", "line 2: JSON cannot have comments"),
        ('# old\n{"a": 1}\n', "in.jsonl", "line 1: JSON cannot have comments"),
        (None, "absent.csv", "cannot read"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, name, said):
    with pytest.raises(InputError, match=said):
        read(content, name)


@pytest.mark.parametrize("name", ["in.json", "in.jsonl", "piped"])
def test_json_reads_the_same_in_any_layout(read, name, monkeypatch):
    monkeypatch.setattr(json_text, "_CHUNK", 7)
    records = [{"text": 'a"],\n', "blank": "", "n": 10**30, "on": False}, {"text": "é"}]
    for indent in (None, 2):
        assert read(json.dumps(records, indent=indent), name) == records
        assert read("\n".join(json.dumps(r, indent=indent) for r in records), name) == records
        assert read(json.dumps(records[0], indent=indent), name) == records[:1]
    assert list(map(str, read("[123456789.10, 1e400]", name))) == ["123456789.10", "1E+400"]
    assert read('{"a": 1.10}\n{"a": 2}'.encode("utf-16"), name)[0] == {"a": Decimal("1.10")}


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (12.0, "General", "12"),
        (0.1 + 0.2, "General", "0.3"),
        (4e15, "General", "4000000000000000"),
        (1234, "00000", "01234"),
        (12345678, r"000\-00\-0000", "012-34-5678"),
        (5551234567, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(555) 123-4567"),
        (1.1, "0.00", "1.10"),
        (-1234.5, '"$"#,##0.00;[Red]("$"#,##0.00)', "-1234.50"),
        (0.125, "0.0%", "12.5%"),
        (True, "General", "TRUE"),
        (datetime.combine(date(2024, 3, 1), time()), "mm-dd-yy", "2024-03-01"),
        (datetime.combine(date(2024, 3, 1), time(9, 5)), "m/d/yy h:mm", "2024-03-01 09:05:00"),
        (timedelta(hours=26), "[h]:mm:ss", "26:00:00"),
    ],
)
def test_a_cell_reads_as_it_is_shown(value, number_format, text):
    assert cell_text(value, number_format) == text


def test_workbooks(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Customers"], [], [None, *ROWS[0]], [None, "José Müller", 1234, 1.1]):
        book.active.append(row)
    book.active.append([None, "Zoë", None, 3])
    book.active["C4"].number_format, book.active["D4"].number_format = "00000", "0.00"
    other = book.create_sheet("Sums")
    book.save(tmp_path / "in.XLSX")
    assert read(None, "in.XLSX") == ROWS

    other.append(["a", "b"])
    other.append([1, "=A2*2"])
    book.save(tmp_path / "in.XLSX")
    with pytest.raises(InputError, match=r"'Sheet', 'Sums'.*--sheet"):
        read(None, "in.XLSX")
    with pytest.raises(InputError, match="formula in B2 has no value"):
        read(None, "in.XLSX", sheet="Sums")
    assert read(None, "in.XLSX", sheet="Sheet") == ROWS


def test_a_zip_bomb_is_not_unpacked(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.xlsx", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("xl/worksheets/sheet1.xml", b" " * 20_000_000)
    with pytest.raises(InputError, match="unpacks to 20,000,000 bytes"):
        read(None, "in.xlsx")


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?"])
def test_a_failed_formula_in_a_csv_is_refused_only_in_a_record(read, error):
    content = f"name,city\nAnn,#1 {error}\nBob,{error}\n"
    with pytest.raises(InputError, match="line 3: the column 'city' holds the spreadsheet error"):
        read(content)
    assert read(content, last_row=2) == [{"name": "Ann", "city": f"#1 {error}"}]
    assert read(content, columns="name,", header_row=1) == [{"name": "Ann"}, {"name": "Bob"}]
    assert read(json.dumps({"city": error}), "in.jsonl") == [{"city": error}]


@pytest.mark.parametrize(
    ("text", "records"), [(r'{"a":"\ud83d"}', None), (r'{"l":[{"a":"\ud83d"}]}', "l")]
)
def test_half_a_character_in_json_is_named(tmp_path, text, records):
    (path := tmp_path / "in.jsonl").write_text(text)
    with (
        pytest.raises(InputError, match="ud83d, which is half of a character"),
        open_records(path, Reading(records=records)) as found,
    ):
        list(found.rows)
