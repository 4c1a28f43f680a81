"""Fills in a command's arguments, so that a job's values never become code or options."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any, Final

from paceline.base.errors import ConfigError, InputError
from paceline.calls.templates import OMIT, Field, Part, Secret, parse

MAX_ARGUMENT_BYTES: Final = 100_000
_INTERPRETER: Final = re.compile(
    r"(ba|da|z|k|a|c|tc|fi|pw)?sh|(python|pypy|perl|ruby|node|php|lua)[\d.]*|[gm]?awk|sed"
)
_TAKES_A_VALUE: Final = re.compile(r"[-+][a-z]*o|-[OWXI]")
_JOINS_ITS_ARGUMENTS: Final = ("ssh", "su", "watch")
"""These hand what follows them to a shell."""


class Arguments:
    """A parsed `command`. Raises ConfigError for a field in the program's name or in its code."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = [parse(word) for word in words]
        self._options_end = words.index("--") if "--" in words else len(words)
        if any(isinstance(part, Field) for part in self._words[0]):
            raise ConfigError(f"a job cannot choose the program; found {words[0]!r}")
        for position in _code_positions(words):
            self._words[position] = tuple(map(_as_code, self._words[position]))

    def parts(self) -> list[Part]:
        return [part for word in self._words for part in word]

    def fill(self, payload: Any, key: str, secret: Callable[[str], str]) -> list[str]:
        filled = []
        for position, word in enumerate(self._words):
            first = word[0] if word else ""
            if isinstance(first, Field) and len(word) == 1 and first.read(payload, key) is OMIT:
                continue
            filled.append(fill_text(word, payload, key, secret))
            if isinstance(first, Field) and filled[-1][:1] == "-" and position < self._options_end:
                raise InputError(
                    f"the field {first.name!r} starts with '-', so it would be read as an option; "
                    'to allow that, put "--" before it in the command'
                )
        return filled


def fill_text(parts: Sequence[Part], payload: Any, key: str, secret: Callable[[str], str]) -> str:
    """Fills in one argument or variable. Refuses a value that the system could not pass on."""

    def text(part: Part) -> str:
        if not isinstance(part, Field):
            return secret(part.name) if isinstance(part, Secret) else part
        written = part.text(payload, key)
        if "\0" in written or len(written.encode()) > MAX_ARGUMENT_BYTES:
            raise InputError(
                f"the field {part.name!r} holds a NUL or over {MAX_ARGUMENT_BYTES:,} bytes, "
                "so it cannot be given to a program"
            )
        return written

    return "".join(map(text, parts))


def _code_positions(words: Sequence[str]) -> range:
    """The arguments that an interpreter reads as its own options, its script or its code."""
    for position, word in enumerate(words):
        program = PurePath(word).name
        if program in _JOINS_ITS_ARGUMENTS:
            return range(position + 1, len(words))
        if _INTERPRETER.fullmatch(program):
            return range(position + 1, _end_of_code(words, position + 1))
    return range(0)


def _end_of_code(words: Sequence[str], start: int) -> int:
    for position in range(start, len(words) - 1):
        before, word, after = words[position - 1 : position + 2]
        more_code = before == after == "-e"
        if not (word.startswith(("-", "+")) or _TAKES_A_VALUE.fullmatch(before) or more_code):
            return position + 1
    return len(words)


def _as_code(part: Part) -> str:
    if isinstance(part, Field):
        raise ConfigError(
            f"{{{part.name}}} would let a job write the code that runs; pass it as a later "
            "argument or through `env`, or write {{ and }} for plain braces"
        )
    # The interpreter expands its own variables.
    return f"${{{part.name}}}" if isinstance(part, Secret) else part
