"""Tells records from what people put around them: a header, a row of units, a total."""

import math
import re
from collections.abc import Sequence
from typing import Final

Cells = Sequence[str]

_VALUE: Final = re.compile(
    r"(?P<address>\S+@\S+\.\w+)|(?P<link>https?://\S+)"
    r"|(?P<date>\d{4}[-/]\d\d?([-/]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{2,4})"
    r"|(?P<number>[-+]?\d[\d.,:/ -]*)"
)
_YEAR: Final = re.compile(r"(19|20)\d\d")
_UNIT: Final = re.compile(r"[^\d@]{1,12}")
_TOTAL: Final = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_AMOUNT: Final = re.compile(r"\W{0,2}\d[\d.,]*\W{0,2}")
_PLAIN_NUMBER: Final = re.compile(r"-?\d+(\.\d+)?")


def kind(cell: str) -> str | None:
    """ "address", "link", "date" or "number", or None for ordinary text."""
    match = _VALUE.fullmatch(cell.strip())
    return match.lastgroup if match else None


def value_in_header(header: Cells, below: Sequence[Cells]) -> str | None:
    """Returns a cell that looks like the data below it, which suggests that there is no header.

    Years, and dates above amounts, are taken as columns' names.
    """
    for index, cell in enumerate(header):
        if kind(cell) and not _YEAR.fullmatch(cell.strip()):
            kinds = set(map(kind, _column(below, index)))
            if not kinds or kind(cell) in kinds:
                return cell
    return None


def is_units(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether the row holds only units, such as "kg" or "(USD)", above columns of numbers."""
    return all(
        _UNIT.fullmatch(cell.strip()) and set(map(kind, _column(below, index))) == {"number"}
        for index, cell in enumerate(row)
        if cell.strip()
    )


def is_row_numbers(rows: Sequence[Cells]) -> bool:
    """Whether the first column counts the rows, as pandas and R write it."""
    counted = [row[0] for row in rows]
    return any(counted == [str(start + n) for n in range(len(rows))] for start in (0, 1))


def total_label(row: Cells) -> str | None:
    """Returns the row's first text if that is "Total", "Subtotal" or the like."""
    label = next(filter(None, map(str.strip, row)), "")
    return label if len(row) > 1 and _TOTAL.fullmatch(label) else None


def may_sum_up(row: Cells, above: Sequence[Cells], all_above: bool) -> bool:
    """Whether a row with a `total_label` may be a total, and not a record that is named Total.

    It may be if it leaves a full column blank, or has an amount that could be its column's sum.
    `all_above` says that `above` holds every earlier row, and not just a sample.
    """
    if (total_label(row) or "").lower() != "total":
        return True
    for index, cell in enumerate(map(str.strip, row)):
        column = _column(above, index)
        if not cell and column and len(column) == len(above):
            return True
        if _AMOUNT.fullmatch(cell):
            if not all(map(_PLAIN_NUMBER.fullmatch, (cell, *column))):
                return True
            amount, added = float(cell), sum(map(float, column))
            if math.isclose(amount, added, rel_tol=0.01) or (not all_above and amount > added):
                return True
    return False


def _column(rows: Sequence[Cells], index: int) -> list[str]:
    """The cells of one column that are not blank."""
    return [cell for row in rows if index < len(row) and (cell := row[index].strip())]
