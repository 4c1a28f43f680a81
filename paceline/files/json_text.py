"""Reads JSON Lines, and JSON documents: an array of records, or objects one after another."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, Final

import msgspec

from paceline.base.errors import InputError
from paceline.files.options import BadRow, Records
from paceline.files.text import MAX_LINE, lines, undecodable
from paceline.jobs import payloads
from paceline.replies.documents import lone_surrogate

WHOLE: Final = "."
MAX_WRAPPED: Final = 200_000_000
"""The most characters for `--records`, which has to hold the file in memory."""
_CHUNK: Final = 1 << 18
_SPACE: Final = re.compile(r"[ \t\r\n\ufeff]*")
_find_end = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


def is_json_lines(head: str, named_json: bool) -> bool:
    """Judges by the file's first text, and only then by its name, since exports mix up the two."""
    first, *rest = re.split(r"[\r\n]+", head.strip(), maxsplit=1)
    if not rest:
        return not (named_json or first.startswith("["))
    try:
        return _find_end(first)[1] == len(first.rstrip())
    except (ValueError, RecursionError):
        return not (named_json or first.startswith("[") or first.strip() == "{")


def read_json_lines(text: IO[str], notes: list[str]) -> Records:
    filled = ((number, line) for number, line in enumerate(lines(text), 1) if not line.isspace())
    return Records(_decoded(filled, "line"), notes=notes)


def read_json(text: IO[str], path: str | None, notes: list[str]) -> Records:
    """Reads a document. `path` is `--records`: where its list of records is, or WHOLE."""
    if path and path != WHOLE:
        return Records(_decoded(enumerate(_unwrap(text, path), 1), "record"), "record", None, notes)
    scanner = _Scanner(text)
    if scanner.peek() == "[" and not path:
        return Records(_decoded(scanner.items(), "line"), notes=notes)
    return Records(_objects(scanner, sure=bool(path)), notes=notes)


def _decoded(texts: Iterable[tuple[int, str]], unit: str) -> Iterator[tuple[int, Any]]:
    for number, text in texts:
        try:
            yield number, payloads.decode_written(text.encode())
        except InputError as error:
            yield number, BadRow(_half_character(text) or _comment(text) or str(error))


def _half_character(text: str | msgspec.Raw) -> str | None:
    """The parser's own words for this mislead: near the end, it calls the text truncated."""
    escape = lone_surrogate(text.encode() if isinstance(text, str) else bytes(text))
    return escape and f"a text holds {escape}, which is half of a character. Remove it"


def _comment(text: str) -> str | None:
    is_comment = text.lstrip().startswith(("//", "/*", "#"))
    return "JSON cannot have comments. Remove this one" if is_comment else None


def _objects(scanner: "_Scanner", sure: bool) -> Iterator[tuple[int, Any]]:
    for number, value in _decoded(scanner.values(), "line"):
        if not sure and not scanner.peek() and (path := _path_to_records(value)):
            raise InputError(
                f"it is one object, with a list under {path!r}. Pass --records {path} to send "
                f"each item of that, or --records {WHOLE} to send the whole as one job"
            )
        sure = True
        yield number, value


def _path_to_records(value: Any) -> str | None:
    for name, item in value.items() if isinstance(value, dict) else ():
        if isinstance(item, list) and item and isinstance(item[0], dict):
            return str(name)
        if inner := _path_to_records(item):
            return f"{name}.{inner}"
    return None


def _unwrap(text: IO[str], path: str) -> Iterator[str]:
    try:
        if len(found := text.read(MAX_WRAPPED + 1)) > MAX_WRAPPED:
            raise InputError(f"--records reads at most {MAX_WRAPPED:,} characters; use JSON Lines")
        _refuse_repeated_steps(found, path.split("."))
        for step in path.split("."):
            found = msgspec.json.decode(found, type=dict[str, msgspec.Raw])[step]  # type: ignore[assignment]
        return (bytes(raw).decode() for raw in msgspec.json.decode(found, type=list[msgspec.Raw]))
    except UnicodeDecodeError as error:
        raise undecodable(error, 1) from None
    except (KeyError, msgspec.ValidationError):
        raise InputError(f"--records: there is no list under {path!r}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(_half_character(found) or f"not valid JSON ({error})") from None


def _refuse_repeated_steps(document: str, steps: list[str]) -> None:
    """Refuses a repeated key on the path to the records, since only the last would be read."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        payloads.refuse_repeated_keys([pair for pair in pairs if pair[0] in steps])

    with suppress(json.JSONDecodeError):  # The caller says what is wrong with it.
        json.loads(document, object_pairs_hook=check, parse_int=len, parse_float=len)


class _Scanner:
    """Cuts a document into the texts of its values, holding little more than one at a time."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self._line = 1

    def peek(self) -> str:
        """The next character that is not a space; nothing at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._take(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._refill():
                return self._buffer[self._at : self._at + 1]

    def values(self) -> Iterator[tuple[int, str]]:
        while self.peek():
            yield self._line, self._value()

    def items(self) -> Iterator[tuple[int, str]]:
        self._at += 1
        while (mark := self.peek()) not in ("]", ""):
            yield self._line, self._value()
            if (mark := self.peek()) == ",":
                self._at += 1
            elif mark not in ("]", ""):
                raise InputError(f"line {self._line}: expected a comma or ] after a record")
        if not mark:
            raise InputError(f"line {self._line}: the array is never closed; the file is cut off")
        self._at += 1
        if self.peek():
            raise InputError(f"line {self._line}: more follows the end of the array")

    def _value(self) -> str:
        while True:
            try:
                end = _find_end(self._buffer, self._at)[1]
            except RecursionError:
                raise InputError(f"line {self._line}: nested too deeply") from None
            except json.JSONDecodeError as error:
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                near_end = len(self._buffer) - error.pos < 10 or "Unterminated" in error.msg
                if near_end and len(self._buffer) - self._at > MAX_LINE:
                    raise InputError(
                        f"line {self._line}: a record is longer than {MAX_LINE:,} characters. "
                        "If it holds the list of records, name that with --records"
                    ) from None
                if not (near_end and self._refill()):
                    problem = _comment(self._buffer[error.pos :]) or f"not valid JSON ({error.msg})"
                    raise InputError(f"line {line}: {problem}") from None
            else:
                # A number may go on in the next chunk.
                if len(self._buffer) - end > 2 or not self._refill():
                    return self._take(end)

    def _take(self, end: int) -> str:
        taken, self._at = self._buffer[self._at : end], end
        self._line += taken.count("\n")
        return taken

    def _refill(self) -> bool:
        try:
            more = self._text.read(_CHUNK)
        except UnicodeDecodeError as error:
            raise undecodable(error, self._line) from None
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
