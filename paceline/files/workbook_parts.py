"""Reads from a workbook's archive and XML what openpyxl does not check or give."""

import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from typing import IO, Any, Final
from xml.parsers import expat

from openpyxl.worksheet.cell_range import CellRange

from paceline.base.errors import InputError

MAX_UNPACKED_BYTES: Final = 2_000_000_000
MAX_HELD_BYTES: Final = 250_000_000
"""For a part other than a sheet, since those are read whole."""
_MAX_RATIO: Final = 100
MAX_ROWS: Final = 1_048_576
_CALCULATE_ON_LOAD: Final = re.compile(rb'fullCalcOnLoad="(1|true)"')


@dataclass
class Layout:
    hidden_rows: set[int] = field(default_factory=set)
    merged_down: defaultdict[int, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    """For each row where merged cells begin: their columns' indexes, each with its last row."""
    has_formula: bool = False
    has_calculated_formula: bool = False
    """Some formula has a value other than 0."""


def refuse_bomb(file: IO[bytes]) -> None:
    """Refuses a zip bomb: a small file that unpacks to more than memory or time allows."""
    parts = zipfile.ZipFile(file).infolist()
    size = sum(part.file_size for part in parts)
    held = sum(part.file_size for part in parts if "worksheets/" not in part.filename)
    packed = sum(part.compress_size for part in parts)
    if size > min(MAX_UNPACKED_BYTES, 10_000_000 + _MAX_RATIO * packed) or held > MAX_HELD_BYTES:
        raise InputError(f"it unpacks to {size:,} bytes, which is too much; save it as CSV")


def refuse_other_archive(file: IO[bytes]) -> None:
    if "[Content_Types].xml" not in zipfile.ZipFile(file).namelist():
        raise InputError(
            "it is a zip archive, or a spreadsheet such as ods, and not xlsx; unpack it, or save "
            "it as xlsx or CSV"
        )


def awaits_calculation(file: IO[bytes]) -> bool:
    """Read from the workbook's XML, since openpyxl gives True where it says nothing."""
    archive = zipfile.ZipFile(file)
    books = (name for name in archive.namelist() if name.endswith("workbook.xml"))
    return any(_CALCULATE_ON_LOAD.search(archive.read(name)) for name in books)


def read_layout(sheet: Any) -> Layout:
    """Read from the sheet's XML, since openpyxl gives it only when it holds a whole workbook."""
    layout, number, last_tag = Layout(), 0, ""

    def formula_value(text: str) -> None:
        layout.has_calculated_formula |= text.strip() not in ("", "0")
        parser.CharacterDataHandler = None

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal number, last_tag
        if last_tag.endswith("main f"):
            layout.has_formula = True
            parser.CharacterDataHandler = formula_value if tag.endswith("main v") else None
        elif layout.has_formula:
            parser.CharacterDataHandler = None
        last_tag = tag
        if tag.endswith("main row"):
            number = int(float(attributes.get("r", number + 1)))
            if attributes.get("hidden") in ("1", "true") and number <= MAX_ROWS:
                layout.hidden_rows.add(number)
        elif tag.endswith("main mergeCell"):
            cells = CellRange(attributes["ref"])
            if cells.max_row > cells.min_row:
                layout.merged_down[cells.min_row][cells.min_col - 1] = cells.max_row

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = start
    with sheet._get_source() as xml:
        parser.ParseFile(xml)
    return layout
