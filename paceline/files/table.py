"""From rows of cells to records: finds the header, and refuses rows that do not fit it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, pairwise, takewhile
from typing import Final

from paceline.base.errors import InputError
from paceline.files import header_detection
from paceline.files.options import BadRow, Reading, Records

Row = tuple[int, list[str]]
"""Its number in the file, and its cells."""

SAMPLE_ROWS: Final = 60
_FIELD_NAME: Final = re.compile(r"[a-z_][a-z0-9_]*")


def read_table(rows: Iterable[Row], reading: Reading, unit: str, notes: list[str]) -> Records:
    """Finds the header among the first rows, and returns the rest lazily as records.

    Where the layout is ambiguous it raises InputError, naming the option that settles it.
    """
    filled: Iterator[Row] = (row for row in rows if "".join(row[1]).strip())
    if last := reading.last_row:
        filled = takewhile(lambda row: row[0] <= last, filled)
    if first := reading.header_row:
        filled = dropwhile(lambda row: row[0] < first, filled)
    if not (top := list(islice(filled, SAMPLE_ROWS))):
        return Records(iter(()), unit, (), notes)
    if first and top[0][0] != first:
        raise InputError(f"{unit} {first}: it is blank, so it cannot be the --header-row")

    if reading.columns and not first:
        header: list[str] = []
    else:
        index = 0 if first else _find_header(top, unit)
        (number, header), top = top[index], top[index + 1 :]
        if index:
            notes.append(f"Took {unit} {number} as the header, and skipped the title above it.")
    given = reading.columns.split(",") if reading.columns else header
    names = [" ".join(name.split()) for name in given]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(
            f"several columns are named {repeated[0]!r}. Rename them, or pass --header-row N "
            "with --columns"
        )
    body: Iterator[Row] = chain(top, filled)
    if start := reading.first_row:
        body = dropwhile(lambda row: row[0] < start, body)
        top = [row for row in top if row[0] >= start]
    elif top and len(header) > 1:
        _refuse_units(top, unit)
    table = _Table(names, header, top, reading, unit, notes)
    return Records(table.records(body), unit, tuple(filter(None, names)), notes)


@dataclass
class _Table:
    """Makes records of the rows below the header. `top` is a sample of the first of them."""

    names: list[str]
    header: list[str]
    top: list[Row]
    reading: Reading
    unit: str
    notes: list[str]

    def __post_init__(self) -> None:
        unnamed = not (self.reading.columns or self.names[0])
        self._numbered = unnamed and header_detection.is_row_numbers(_cells(self.top))
        if self._numbered:
            self.notes.append(
                "Left out the first column, which has no name and only counts the rows."
            )

    def records(self, rows: Iterable[Row]) -> Iterator[tuple[int, dict[str, str] | BadRow]]:
        names, header = self.names, self.header
        all_named, repeats = all(names), 0
        for (number, cells), (following, _) in pairwise(chain(rows, [(0, header)])):
            if cells == header and len(header) > 1:
                repeats += 1
                continue
            if len(cells) != len(names) or not all_named:
                if problem := self._misfit(cells):
                    yield number, BadRow(problem)
                    continue
                cells = cells + [""] * (len(names) - len(cells))
            # Before the row is handed on, or "Total" would be reported as a bad value.
            if not (following or self.reading.last_row) and header_detection.total_label(cells):
                self._check_total(number, cells)
            record = dict(zip(names, cells, strict=False))
            if not all_named:
                del record[""]
            yield number, record
        if repeats:
            self.notes.append(f"Skipped {repeats:,} repeated header {self.unit}(s).")

    def _check_total(self, number: int, cells: list[str]) -> None:
        where, leave_out = f"{self.unit} {number}", f"--last-row {number - 1}"
        above = [row for row in self.top if row[0] < number]
        if header_detection.may_sum_up(cells, _cells(above), all_above=len(above) < len(self.top)):
            raise InputError(
                f"{where}: it looks like a total, not a record. Pass {leave_out} to leave it out, "
                f"or --last-row {number} to send it"
            )
        self.notes.append(f"Took {where}, named Total, as a record; {leave_out} leaves it out.")

    def _misfit(self, cells: list[str]) -> str | None:
        """Says why a row's cells do not fit the header, if they do not."""
        names = self.names
        if _extent(cells) > len(names):
            return (
                f"{_extent(cells)} cells, but the header has {len(names)}. Quote any cell "
                "that holds the separator, or check --delimiter and --header-row"
            )
        if len(cells) < _extent(names) and not self.reading.pad_rows:
            return (
                f"only {len(cells)} of {_extent(names)} cells, so the file may be cut "
                "off. Pass --pad-rows if the rest are blank, or --last-row N if it is a footer"
            )
        if not self.reading.columns:
            for column, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
                if not name and cell.strip() and not (self._numbered and column == 1):
                    return (
                        f"column {column} has a value but no name. Name it, or pass "
                        "--header-row N with --columns, where a blank name leaves a column out"
                    )
        return None


def _find_header(top: Sequence[Row], unit: str) -> int:
    """The first row as wide as the table, provided that those above it are plainly a title."""
    extents = [_extent(cells) for _, cells in top]
    several = [extent for extent in extents if extent > 1]
    # Rows of one cell may be titles, or records whose other cells are blank.
    width = Counter(several).most_common(1)[0][0] if several else 1
    index = next(i for i, extent in enumerate(extents) if extent >= width)
    number, header = top[index]
    below = _cells(top[index + 1 :])
    if width > 1 and _count(header) == 1 and below and not header_detection.is_row_numbers(below):
        index = next((i for i, (_, cells) in enumerate(top) if _count(cells) > 1), index)
        number, header = top[index]

    def unsure(other: int) -> InputError:
        return InputError(
            f"the header could be {unit} {min(number, other)} or {unit} {max(number, other)}, "
            "going by the number of cells in each. Say which with --header-row"
        )

    if index:
        above, cells = top[index - 1]
        mostly_one_column = 2 * len(several) < len(top) - index
        names_columns = _count(cells) > 1 or _FIELD_NAME.fullmatch(cells[0].strip())
        set_apart = above + 1 < number or cells[0].startswith("#")
        if mostly_one_column or (names_columns and not set_apart):
            raise unsure(top[0][0] if mostly_one_column else above)
    elif width == 1 and _stands_apart(top):
        raise unsure(top[1][0])
    if value := header_detection.value_in_header(header, _cells(top[index + 1 :])):
        raise InputError(
            f"{unit} {number}: {value[:40]!r} looks like a value, not a column's name. If there "
            "is no header, pass --columns a,b,c; otherwise pass --header-row N"
        )
    return index


def _stands_apart(top: Sequence[Row]) -> bool:
    """Whether a single column's first row may be a title, since a blank line follows it."""
    if len(top) < 3 or header_detection.kind(top[1][1][0]):
        return False
    return top[0][0] + 1 < top[1][0] == top[2][0] - 1


def _refuse_units(top: Sequence[Row], unit: str) -> None:
    (number, first), *rest = top
    if header_detection.is_units(first, _cells(rest)):
        raise InputError(
            f"{unit} {number}: it looks like units, not a record. Pass --first-row {number + 1} to "
            f"leave it out, or --first-row {number} to send it"
        )


def _cells(rows: Sequence[Row]) -> list[list[str]]:
    return [cells for _, cells in rows]


def _extent(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is not blank."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _count(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
