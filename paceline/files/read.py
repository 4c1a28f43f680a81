"""Detects a file's format, and hands it to that format's reader."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any, Final

from paceline.base.errors import InputError
from paceline.files.delimited import read_delimited
from paceline.files.formula_errors import flag_errors
from paceline.files.json_text import is_json_lines, read_json, read_json_lines
from paceline.files.marked import noting_guards, restore
from paceline.files.options import STANDARD_STREAM, BadRow, Fields, Reading, Records
from paceline.files.text import MAX_LINE, open_text
from paceline.jobs import payloads

_JSON_NAMES: Final = (".json", ".jsonl", ".ndjson")
_TABLE_NAMES: Final = (".csv", ".tsv", ".tab")
_LIKE_JSON: Final = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{"\d])')
_HEAD: Final = 4096
_ZIP: Final = b"PK\x03\x04"
_FOREIGN: Final = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file; save it as plain xlsx or CSV",
    b"\x1f\x8b": "compressed; unpack it, or pipe it in: zcat FILE | paceline send -",
    b"%PDF-": "a PDF; export the data as CSV",
    b"PAR1": "Parquet; export it as CSV or JSON Lines",
    b"<?xml": "XML; export it as CSV or JSON",
    **dict.fromkeys(
        (b"<html", b"<HTML", b"<!DOCTYP", b"<!doctyp", b"<table"),
        "a web page; if it holds the data, open it in a spreadsheet and save it as xlsx or CSV",
    ),
    b"```": "wrapped in a Markdown fence; remove the ``` lines",
}


@contextmanager
def open_records(
    path: Path, reading: Reading, fields: Fields | None = None, bad_rows: bool = False
) -> Iterator[Records]:
    """Yields the file's records, and adds its name to any InputError raised within the block.

    `fields` choose among a workbook's sheets, and the notes name the optional ones that no record
    has. The notes are complete once every row has been read. With `bad_rows`, a record that cannot
    be sent comes as a BadRow, and otherwise it raises InputError.
    """
    name = "standard input" if path == STANDARD_STREAM else path
    with ExitStack() as cleanup:
        try:
            file = sys.stdin.buffer if path == STANDARD_STREAM else path.open("rb")
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        cleanup.enter_context(file)
        try:
            records = _read(_rewindable(file, cleanup), path.suffix.lower(), reading, fields or {})
            is_table = records.columns is not None
            # A workbook's errors have a type. In text, those that have a guard are not errors.
            if is_table and records.unit != "row":
                records.rows = flag_errors(records.rows)
            restored = restore(records, fields or {})
            if not restored and "error" in (records.columns or ()):
                records.rows = noting_guards(records.rows, records)
            records = restored or records
            if records.columns and not is_table:  # A table that was written as JSON.
                records.rows = flag_errors(records.rows)
            if not bad_rows:
                records.rows = _raising(records.rows, records.unit)
            if optional := [field for field, required in (fields or {}).items() if not required]:
                records.rows = _noting_absent(records.rows, optional, records)
            yield records
        except InputError as error:
            placed = re.match(r"(line|row|record) \d", str(error))
            raise InputError(f"{name}{',' if placed else ':'} {error}") from None
        except OSError as error:
            raise InputError(f"cannot get through {name}: {error.strerror}") from None


def _raising(rows: Iterator[tuple[int, Any]], unit: str) -> Iterator[tuple[int, Any]]:
    for place, record in rows:
        if isinstance(record, BadRow):
            raise InputError(f"{unit} {place}: {record.problem}")
        yield place, record


def _noting_absent(
    rows: Iterator[tuple[int, Any]], absent: list[str], records: Records
) -> Iterator[tuple[int, Any]]:
    """Passes the rows on, then notes the fields that none had, which may be misspelt."""
    place = 0
    for place, record in rows:
        yield place, record
        absent = [name for name in absent if payloads.field(record, name) is payloads.MISSING]
    if place and absent:
        has = f" The columns are: {', '.join(records.columns)[:300]}." if records.columns else ""
        names = " or ".join(map(repr, absent))
        records.notes.append(f"No record has the optional field {names}.{has}")


def _rewindable(file: IO[bytes], cleanup: ExitStack) -> IO[bytes]:
    if file.seekable() and not file.tell():
        return file
    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _read(file: IO[bytes], suffix: str, reading: Reading, fields: Fields) -> Records:
    notes: list[str] = []
    magic = file.read(8)
    if reading.format == "xlsx" or magic.startswith(_ZIP):
        from paceline.files.workbook import read_workbook  # Slow to import.

        return read_workbook(file, reading, fields, notes)
    for start, what in _FOREIGN.items():
        if magic.startswith(start):
            raise InputError(f"it is {what}")
    text = open_text(file, reading.encoding, notes)
    match reading.format or _text_format(text, suffix, reading):
        case "jsonl":
            return read_json_lines(text, notes)
        case "json":
            return read_json(text, reading.records, notes)
        case table:
            return read_delimited(text, reading, "\t" if table == "tsv" else ",", notes)


def _text_format(text: TextIOWrapper, suffix: str, reading: Reading) -> str:
    text.reconfigure(errors="replace")  # The reader will say on which line a bad byte is.
    head = text.read(_HEAD) + text.readline(MAX_LINE) + text.read(_HEAD)
    text.seek(0)
    text.reconfigure(errors="strict")
    if reading.records:
        return "json"
    if suffix in _JSON_NAMES or _LIKE_JSON.match(head):
        return "jsonl" if is_json_lines(head, suffix == ".json") else "json"
    if suffix not in _TABLE_NAMES and head.lstrip().startswith(("{", "<")):
        raise InputError("it is neither JSON nor a table. Say what it is with --format")
    return "tsv" if suffix in (".tsv", ".tab") else "csv"
