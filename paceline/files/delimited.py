"""Reads CSV, TSV and other delimited text, detecting the delimiter."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice
from typing import IO, Final

from paceline.base.errors import InputError
from paceline.files.options import Reading, Records
from paceline.files.table import SAMPLE_ROWS, Row, read_table
from paceline.files.text import MAX_LINE, lines

_DELIMITERS: Final = ",;\t|"
_UNDIVIDED: Final = "\x1f"
"""The delimiter for a single column. No text has it, so each row is one cell."""
_EXCEL_HINT: Final = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def read_delimited(text: IO[str], reading: Reading, usual: str, notes: list[str]) -> Records:
    """Reads the text as a table. `usual` is the delimiter that the file's name suggests."""
    csv.field_size_limit(MAX_LINE)
    rest = lines(text)
    top = list(islice(rest, (reading.header_row or 0) + SAMPLE_ROWS))
    delimiter = {"tab": "\t", "\\t": "\t"}.get(reading.delimiter or "", reading.delimiter)
    if delimiter and (len(delimiter) > 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter needs one character, or 'tab'; it is {delimiter!r}")
    if top and (hint := _EXCEL_HINT.fullmatch(top[0])):
        delimiter, top[0] = delimiter or hint[1], "\n"
    sample = top[(reading.header_row or 1) - 1 :]
    delimiter = delimiter or _sniff(sample, usual, reading)
    split = [line for line in sample if delimiter in line]
    spaced = bool(split) and split[0].count(delimiter) == split[0].count(f"{delimiter} ")
    spaced = spaced and all(f"{delimiter} " in line for line in split)
    rows = _rows(chain(top, rest), delimiter, reading, spaced)
    return read_table(rows, reading, "line", notes)


def _rows(source: Iterable[str], delimiter: str, reading: Reading, spaced: bool) -> Iterator[Row]:
    quoting: Final = csv.QUOTE_NONE if reading.no_quotes else csv.QUOTE_MINIMAL
    reader = csv.reader(
        source, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced, strict=True
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        closed = "expected after" in str(error)
        problem = "text follows a closing quote" if closed else "a quote is never closed"
        raise InputError(
            f"line {number}: {problem}. If quotes are ordinary text here, pass --no-quotes"
        ) from None


def _sniff(sample: list[str], usual: str, reading: Reading) -> str:
    """The delimiter that splits the most rows alike. `csv.Sniffer` is misled by titles."""
    if reading.header_row and sample and not set(sample[0]) & set(_DELIMITERS):
        return _UNDIVIDED
    scores = {}
    for delimiter in _DELIMITERS:
        widths: Counter[int] = Counter()
        with suppress(InputError):  # The sample may end within quotes.
            for _, cells in _rows(sample, delimiter, reading, spaced=True):
                widths[len(cells)] += len(cells) > 1
        scores[delimiter] = max(widths.values(), default=0), widths.total()
    best = max(scores.values())
    tied = [delimiter for delimiter, score in scores.items() if score == best]
    if not best[0] or (usual == "\t" and scores[usual][0]):
        return usual
    if len(tied) > 1:
        raise InputError(
            f"its cells could be separated by {' or '.join(map(repr, tied))}. "
            "Say which with --delimiter"
        )
    return _UNDIVIDED if tied[0] != usual and _is_ragged(sample, tied[0], best[0]) else tied[0]


def _is_ragged(sample: list[str], delimiter: str, alike: int) -> bool:
    """Whether the delimiter splits lines unevenly, as it would a single column of lists."""
    filled = [line for line in sample if line.strip()]
    split = list(dropwhile(lambda line: delimiter not in line, filled))
    spans_lines = any(line.count('"') % 2 for line in split)
    return len(split) < len(filled) and not spans_lines and (alike < 2 or 2 * alike <= len(split))
