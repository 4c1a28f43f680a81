"""Settles whether `1,200` is over a thousand or under two, by the other cells of its column.

A template converts one job's value at a time, so such cells are rewritten before they become jobs,
in a form that has only one reading. A table that Paceline writes has them as they were typed.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any, Final, NamedTuple

from paceline.calls.conversions import Step, how_to_set_mark, read_number
from paceline.jobs import payloads

_LIKE_A_GROUP: Final = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")

TYPED: Final = ""
"""The key, which no column has, under which a record that is to be written holds its `Typed`."""


class Typed(NamedTuple):
    """What a record's plain numbers stand for."""

    cells: dict[str, str]
    """Those that were rewritten, as they were before."""
    marks: dict[str, str]
    """By column, the decimal marks that it takes to read them, and any corrections."""


class DecimalMarks:
    """Call `observe` for every record, and then `settle` for each.

    `numeric` holds the texts of a record's cells that a workbook stores as numbers. Those have a
    decimal point, whatever the text cells around them have.
    """

    def __init__(self, fields: Mapping[str, Step], columns: Collection[str]) -> None:
        named = ((payloads.matching_name(columns, name), step) for name, step in fields.items())
        self.columns = {column: step for column, step in named if column}
        self._marks: defaultdict[str, set[str]] = defaultdict(set)
        self._with_commas: set[str] = set()

    def observe(self, record: Any, numeric: Collection[str]) -> None:
        for column, cell, step in self._cells(record):
            if cell in numeric or step.setting or not ("," in cell or "." in cell):
                continue
            if "," in cell and step.kind != "int":
                self._with_commas.add(column)
            point, comma = read_number(cell, "."), read_number(cell, ",")
            # In a column of whole numbers, 1,200 cannot be 1.2, and 1,5 is simply wrong.
            if step.kind == "int" and comma is not None and comma != comma.to_integral_value():
                comma = None
            if (point is None) != (comma is None):
                self._marks[column].add("." if comma is None else ",")

    def inherit(self, marks: Mapping[str, str]) -> None:
        """Adds the marks that the input of a file to fix showed, in rows that this file lacks."""
        for name, mark in marks.items():
            if (column := payloads.matching_name(self.columns, name)) is not None:
                self._marks[column].add(mark)
                self._with_commas.add(column)

    def shown(self) -> dict[str, str]:
        """The marks that make a difference, once all the records have been observed."""
        known = ((column, marks) for column, marks in self._marks.items() if len(marks) == 1)
        return {c: min(marks) for c, marks in known if "," in marks or c in self._with_commas}

    def as_typed(self, record: Any, numeric: Collection[str]) -> dict[str, str]:
        """The cells that `settle` may rewrite, as text that reads the same in their column."""
        return {
            column: cell.replace(".", ",")
            if cell in numeric and self._marks[column] == {","}
            else cell
            for column, cell, _ in self._cells(record)
            if cell not in numeric or self._marks[column] == {","}
        }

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
