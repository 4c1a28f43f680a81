"""Detects a file's encoding, and reads it as lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, Final

import chardet

from paceline.base.errors import InputError
from paceline.jobs.payloads import MAX_PAYLOAD_BYTES

MAX_LINE: Final = MAX_PAYLOAD_BYTES
_SAMPLE_BYTES: Final = 1 << 17
_SAVED_AS: Final = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""The encodings to choose among. Given all code pages, chardet takes "£5" for Polish."""
_NOT_WESTERN: Final = re.compile(rb"[\xc0-\xff]{4}|[\x81-\x9f][\x80-\xff]{3}|[\xc2\xc3][\x80-\xbf]")
"""A word of another script, or an accent in UTF-8."""


def open_text(file: IO[bytes], encoding: str | None, notes: list[str]) -> io.TextIOWrapper:
    """Opens the file as text. Without an `encoding`, it is UTF-8, -16, -32 or Windows-1252."""
    if encoding is None:
        sample = _sample(file)
        encoding = chardet.detect(sample, include_encodings=_SAVED_AS)["encoding"] or "utf-8"
        if encoding == "Windows-1252":
            if _NOT_WESTERN.search(sample):
                raise InputError(
                    "not wholly UTF-8, UTF-16 or Western Windows text. It is damaged, mixes "
                    "encodings, or needs --encoding"
                )
            notes.append("Read as Windows-1252. If its accents are wrong, pass --encoding.")
    try:
        name = codecs.lookup(encoding).name
        file.seek(0)
        return io.TextIOWrapper(file, "utf-8-sig" if name == "utf-8" else name, newline="")
    except LookupError:
        raise InputError(f"--encoding needs a name such as cp1250; it is {encoding!r}") from None


def lines(text: IO[str]) -> Iterator[str]:
    """Yields each line. One over MAX_LINE characters is refused before it is read whole."""
    number = 1
    try:
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise InputError(f"line {number}: longer than {MAX_LINE:,} characters")
            if "\0" in line:
                raise InputError(f"line {number}: holds a NUL, so it is damaged or not text")
            # Files that were joined together keep their byte-order marks.
            yield line.removeprefix("\ufeff")
            number += 1
    except UnicodeDecodeError as error:
        raise undecodable(error, number) from None


def undecodable(error: UnicodeDecodeError, line: int) -> InputError:
    """The error for a bad byte in text that began at `line`."""
    line += error.object[: error.start].count(b"\n")
    return InputError(
        f"line {line}: not valid {error.encoding} ({error.reason}). The file is cut off or mixes "
        "encodings, or needs --encoding"
    )


def _sample(file: IO[bytes]) -> bytes:
    """The first stretch that is more than ASCII, which may come late in a long file."""
    file.seek(0)
    while chunk := file.read(_SAMPLE_BYTES):
        if not chunk.isascii() or b"\0" in chunk:
            return chunk
        if not (b"\n" in chunk or b"," in chunk) and file.tell() > MAX_LINE:
            break  # It will be refused, so there is no point in reading gigabytes first.
    return b""
