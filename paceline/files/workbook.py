"""Reads one sheet of an xlsx workbook as a table."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import time, timedelta
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from paceline.base.errors import InputError
from paceline.files.cells import cell_text, rounded_text
from paceline.files.options import BadRow, Fields, Reading, Records
from paceline.files.table import SAMPLE_ROWS, Row, read_table
from paceline.files.workbook_parts import (
    MAX_ROWS,
    Layout,
    awaits_calculation,
    read_layout,
    refuse_bomb,
    refuse_other_archive,
)
from paceline.jobs.payloads import loose_name


class _Shown(str):
    """What a cell shows, where that is not its value: a rounded number or time, or an error.

    A cell that is merged with the one above it shows nothing, and has that one's value.

    The table is found from what a person sees. Only the cells that end up in a record are then
    given their value, or refused, so an error in a title or a footer does no harm.
    """

    value: str = ""
    error: str = ""
    is_fraction: bool = False
    """It is a number with a fraction. This is marked even if it shows its whole value."""
    uncalculated: str = ""
    """Its address, if it is a formula whose 0 only stands in for a value."""


def read_workbook(file: IO[bytes], reading: Reading, fields: Fields, notes: list[str]) -> Records:
    warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it does not keep.
    reading = replace(reading, pad_rows=True)
    with _reporting_damage():
        refuse_bomb(file)
        refuse_other_archive(file)
        sheet = _choose(_sheets(file, values=True), reading, fields, notes)
        layout = read_layout(sheet) if sheet else Layout()
        # Libraries such as XlsxWriter write 0 for each formula, and leave it to be calculated.
        doubts_zeros = (
            layout.has_formula and not layout.has_calculated_formula and awaits_calculation(file)
        )
    rows = _filled_down(_rows(file, sheet, doubts_zeros), layout) if sheet else ()
    records = read_table(rows, reading, "row", notes)
    hidden = set() if reading.hidden_rows == "send" else layout.hidden_rows
    records.rows = _with_values(_visible(records.rows, hidden, reading, notes), records)
    return records


def _visible(
    rows: Iterator[tuple[int, Any]], hidden: set[int], reading: Reading, notes: list[str]
) -> Iterator[tuple[int, Any]]:
    skipped = 0
    for number, record in rows:
        if number not in hidden:
            yield number, record
        elif reading.hidden_rows == "skip":
            skipped += 1
        else:
            raise InputError(
                f"row {number}: it is hidden, by a filter or by hand. Pass --hidden-rows skip to "
                "send only the rows that the sheet shows, or --hidden-rows send to send them all"
            )
    if skipped:
        notes.append(f"Skipped {skipped:,} hidden row(s).")


def _with_values(rows: Iterator[tuple[int, Any]], records: Records) -> Iterator[tuple[int, Any]]:
    rounded = records.rounded
    for number, record in rows:
        rounded.clear()
        records.numeric.clear()
        problems, errors = [], []
        for name, cell in () if isinstance(record, BadRow) else record.items():
            if isinstance(cell, _Shown):
                if cell.uncalculated:
                    raise _no_value_yet(number, cell.uncalculated)
                if cell.error:
                    problems.append(f"{cell.error}. Correct it or clear it")
                    errors.append(cell.value)
                if cell.is_fraction:
                    records.numeric.add(cell.value)
                if not rounded and cell != cell.value:
                    rounded[number] = {column: str(text) for column, text in record.items()}
                record[name] = cell.value
        yield number, BadRow("\n".join(problems), record, tuple(errors)) if errors else record


def _sheets(file: IO[bytes], values: bool) -> dict[str, Any]:
    sheets: list[Any] = openpyxl.load_workbook(file, True, data_only=values).worksheets
    if not sheets:  # openpyxl finds none in the strict format, and raises nothing.
        raise InputError(
            "no sheet can be read, as in the format Strict Open XML; save it as plain xlsx or CSV"
        )
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs declare too few rows.
    return {sheet.title: sheet for sheet in sheets}


def _choose(sheets: dict[str, Any], reading: Reading, fields: Fields, notes: list[str]) -> Any:
    if wanted := reading.sheet:
        if wanted not in sheets:
            raise InputError(f"there is no sheet {wanted!r}; it has {_listed(list(sheets))}")
        return sheets[wanted]
    with_data = [
        name
        for name, sheet in sheets.items()
        if sheet.sheet_state == "visible"
        and any(cell is not None for row in _bounded(sheet.values) for cell in row[1])
    ]
    if len(with_data) < 2:
        return sheets[with_data[0]] if with_data else None
    fitting = [name for name in with_data if _has_fields(sheets[name], reading, fields)]
    if len(fitting) != 1:
        raise InputError(f"several sheets hold data: {_listed(with_data)}. Choose one with --sheet")
    notes.append(f"Took the sheet {fitting[0]!r}, the only one that has the target's fields.")
    return sheets[fitting[0]]


def _has_fields(sheet: Any, reading: Reading, fields: Fields) -> bool:
    """Whether its header has every required field or, if none is required, any optional one."""
    rows = ((number, list(map(_text, cells))) for number, cells in _bounded(sheet.rows))
    filled = (row for row in rows if "".join(row[1]).strip())
    top = list(islice(filled, (reading.header_row or 0) + SAMPLE_ROWS))
    try:
        headers = [list(read_table(top, reading, "row", []).columns or ())]
    except InputError:  # Its header is in doubt, so it could be any of these rows.
        headers = [cells for _, cells in top]
    required = {loose_name(name) for name, needed in fields.items() if needed}
    wanted = set(map(loose_name, fields))
    return any(
        required <= names and names & wanted
        for names in (set(map(loose_name, header)) for header in headers)
    )


def _filled_down(rows: Iterator[Row], layout: Layout) -> Iterator[Row]:
    """Gives a cell that is merged over several rows to each of them."""
    above: dict[int, tuple[int, _Shown]] = {}
    for number, cells in rows:
        above = {index: merged for index, merged in above.items() if number <= merged[0]}
        for index, (_, cell) in above.items():
            cells += [""] * (index + 1 - len(cells))
            cells[index] = cells[index] or cell
        for index, last in layout.merged_down.get(number, {}).items():
            if index < len(cells) and (top := cells[index]):
                below = _Shown()
                below.__dict__.update(vars(top) if isinstance(top, _Shown) else {"value": top})
                above[index] = last, below
        yield number, cells


def _rows(file: IO[bytes], sheet: Any, doubts_zeros: bool) -> Iterator[Row]:
    formulas = _formulas(file, sheet.title)
    # openpyxl gives a 0 as a time where the cell has a date's or a duration's format.
    stand_ins = (None, 0, time(), timedelta()) if doubts_zeros else (None,)
    with _reporting_damage():
        for number, cells in _bounded(sheet.rows):
            # A formula that no spreadsheet has worked out would otherwise pass for a blank.
            texts = list(map(_text, cells))
            doubted = [
                index
                for index, cell in enumerate(cells)
                if cell.value in stand_ins and cell is not EMPTY_CELL and cell.data_type in "nd"
            ]
            written = next(row for at, row in formulas if at == number) if doubted else ()
            for index in (index for index in doubted if written[index] not in stand_ins):
                if cells[index].value is None:
                    raise _no_value_yet(number, cells[index].coordinate)
                texts[index] = zero = _Shown(texts[index])
                zero.uncalculated = cells[index].coordinate
            yield number, texts


def _no_value_yet(number: int, address: str) -> InputError:
    return InputError(
        f"row {number}: the formula in {address} has no value yet. Open the file in a "
        "spreadsheet, recalculate it (in LibreOffice, with Ctrl+Shift+F9) and save it"
    )


def _text(cell: Any) -> str:
    value, number_format = cell.value, cell.number_format or ""
    text = rounded_text(value, number_format)
    whole = cell_text(value, number_format)
    is_error = value and cell.data_type == "e"
    is_fraction = cell.data_type == "n" and "." in whole
    if whole == text and not (is_error or is_fraction):
        return text
    shown = _Shown(text)
    shown.value, shown.is_fraction = whole, is_fraction
    shown.error = f"the cell {cell.coordinate} holds the error {text}" if is_error else ""
    return shown


def _formulas(file: IO[bytes], title: str) -> Iterator[tuple[int, Any]]:
    yield from _bounded(_sheets(file, values=False)[title].values)


def _bounded(rows: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    for number, row in enumerate(rows, 1):
        if number > MAX_ROWS:
            raise InputError(f"it has more than the {MAX_ROWS:,} rows that a sheet can hold")
        yield number, row


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged file causes.
        kind = type(error).__name__
        raise InputError(
            f"not an xlsx workbook, or a damaged one ({kind}). If a spreadsheet opens it, save it "
            "again as xlsx or CSV"
        ) from None


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
