"""Reads an operation's result from JSON. It holds replies, which may contain any number."""

import json
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from typing import Any

import msgspec

ReadFloat = Callable[[str], object]


def decode(data: bytes, kind: Any, read_float: ReadFloat) -> Any:
    """`read_float` reads the fractions in payloads and replies: `float`, or `Decimal` to be exact.

    An integer too long for Python's `int` to parse becomes a Decimal.
    """
    try:
        return _decoder(kind, read_float).decode(data)
    except (msgspec.ValidationError, ArithmeticError):
        # msgspec has no hook for integers, and one odd reply must not hide a page of jobs.
        loose = json.loads(
            data, parse_int=partial(_number, int), parse_float=partial(_number, read_float)
        )
        return msgspec.convert(loose, kind)


@cache
def _decoder(kind: Any, read_float: ReadFloat) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, float_hook=read_float)


def _number(read: Callable[[str], object], text: str) -> object:
    try:
        return read(text)
    except ValueError:  # Over 4,300 digits.
        return Decimal(text)
    except ArithmeticError:  # An exponent that even a Decimal cannot hold.
        return text
