"""Settles whether `1,200` is over a thousand or under two, by the other cells of its column.

A template converts one job's value at a time, so such cells are rewritten before they become jobs,
in a form that has only one reading.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any, Final

from paceline.calls.conversions import Step, how_to_set_mark, read_number
from paceline.jobs import payloads

_LIKE_A_GROUP: Final = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")


class DecimalMarks:
    """Call `observe` for every record, and then `settle` for each.

    `numeric` holds the texts of a record's cells that a workbook stores as numbers. Those have a
    decimal point, whatever the text cells around them have.
    """

    def __init__(self, fields: Mapping[str, Step], columns: Collection[str]) -> None:
        named = ((payloads.matching_name(columns, name), step) for name, step in fields.items())
        self.columns = {column: step for column, step in named if column}
        self._marks: defaultdict[str, set[str]] = defaultdict(set)

    def observe(self, record: Any, numeric: Collection[str]) -> None:
        for column, cell, step in self._cells(record):
            if cell in numeric or step.setting or not ("," in cell or "." in cell):
                continue
            point, comma = read_number(cell, "."), read_number(cell, ",")
            # In a column of whole numbers, 1,200 cannot be 1.2, and 1,5 is simply wrong.
            if step.kind == "int" and comma is not None and comma != comma.to_integral_value():
                comma = None
            if (point is None) != (comma is None):
                self._marks[column].add("." if comma is None else ",")

    def settle(self, record: Any, numeric: Collection[str]) -> Iterator[str]:
        """Rewrites the record's cells, and yields what is wrong with those that stay in doubt."""
        for column, cell, step in self._cells(record):
            marks = {step.setting} if step.setting else self._marks[column]
            if cell in numeric:
                record[column] = _unmistakable(cell) if "," in marks else cell
            elif step.setting:
                continue
            elif len(marks) > 1:
                if _LIKE_A_GROUP.fullmatch(cell.strip()):  # The template would take it as it is.
                    yield (
                        f"the field {column!r} is {cell!r}, and its column has both decimal points "
                        f"and decimal commas. Correct those. {how_to_set_mark(column, step.kind)}"
                    )
            elif (number := _rewritten(cell, marks)) is not None:
                record[column] = _unmistakable(f"{number:f}")

    def _cells(self, record: Any) -> Iterator[tuple[str, str, Step]]:
        for column, step in self.columns.items() if isinstance(record, dict) else ():
            if isinstance(cell := record.get(column), str) and not cell.isdecimal():
                yield column, cell, step


def _rewritten(cell: str, marks: Collection[str]) -> Decimal | None:
    """The cell's number, if a template would refuse or misread it, and `marks` settle it.

    Other cells stay as they are, so that their rows are still the ones that earlier runs sent.
    """
    if "e" in cell.lower():  # It may be an id that was cut short, which the template checks.
        return None
    if "," in marks:
        return read_number(cell, ",")
    grouped_by_space = len(cell.split()) > 1 or "'" in cell or "\u2019" in cell
    in_doubt = read_number(cell, ",") is not None and "," in cell
    return read_number(cell, ".") if grouped_by_space or (marks and in_doubt) else None


def _unmistakable(number: str) -> str:
    """1.234 becomes 1.2340, which cannot be taken for a grouped number."""
    return f"{number}0" if _LIKE_A_GROUP.fullmatch(number) else number
