"""Reads one TOML table into a Struct. An error names the key, the expectation and the value."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from paceline.base.durations import parse_duration
from paceline.base.errors import ConfigError

T = TypeVar("T", bound=Struct)
_fields_of = cache(msgspec.structs.fields)


class Seconds(float):
    """A length of time, written as a number of seconds or like "10m"."""


Duration = Annotated[Seconds, Meta(description='a length of time such as "90s" or "10m"')]
Text = Annotated[str, Meta(min_length=1, description="text")]
Texts = Annotated[tuple[str, ...], Meta(description="a list of texts")]
Flag = Annotated[bool, Meta(description="true or false")]
Count = Annotated[int, Meta(ge=1, description="a whole number from 1")]
Table = Annotated[dict[str, Any], Meta(description="a table")]
Tables = Annotated[dict[str, dict[str, Any]], Meta(description="a table of tables")]
TextTable = Annotated[dict[str, str], Meta(description="a table of texts")]


class Invalid(ConfigError):
    """Raised by a Struct's `__post_init__`, which knows the key but not the table."""

    def __init__(self, key: str, problem: object) -> None:
        super().__init__(f"{key}: {problem}")


def keys_of(cls: type[Struct]) -> set[str]:
    return set(cls.__struct_encode_fields__)


def refuse_unknown(keys: Iterable[str], known: set[str], where: str) -> None:
    for key in keys:
        if key not in known:
            near = _meant(key, known)
            hint = f"did you mean {near[0]}?" if near else f"expected {', '.join(sorted(known))}"
            raise ConfigError(f"{_join(where, key)}: unknown key; {hint}")


def _meant(key: str, known: set[str]) -> list[str]:
    """A slip of the finger comes first, and then a word in common, as in `rate_limit`."""
    words = [name for name in sorted(known) if name.removesuffix("s") in key.split("_")]
    return get_close_matches(key, known, 1, 0.8) or words or get_close_matches(key, known, 1)


def read_table(cls: type[T], table: Mapping[str, Any], where: str, **given: Any) -> T:
    """Checks a table and builds `cls`. `where` prefixes errors; `given` supplies other fields."""
    refuse_unknown(table, keys_of(cls) - given.keys(), where)
    values = dict(given)
    for field in _fields_of(cls):
        key = _join(where, field.encode_name)
        if field.encode_name in table:
            values[field.name] = _convert(table[field.encode_name], field.type, key)
        elif field.required and field.name not in given:
            raise ConfigError(f"{key}: expected {_expectation(field.type)}, found nothing")
    try:
        return cls(**values)
    except Invalid as error:
        raise ConfigError(_join(where, str(error))) from None


def _convert(value: Any, kind: Any, key: str) -> Any:
    try:
        return msgspec.convert(value, kind, dec_hook=_read_seconds)
    except msgspec.ValidationError as error:
        if expected := _expectation(kind):
            raise ConfigError(f"{key}: expected {expected}, found {_show(value, key)}") from None
        raise ConfigError(f"{key}: {error}") from None


def _read_seconds(kind: type, value: Any) -> Seconds:
    if kind is not Seconds or isinstance(value, bool):
        raise TypeError
    if isinstance(value, timedelta):
        value = value.total_seconds()
    seconds = parse_duration(value) if isinstance(value, str) else float(value)
    if not 0 < seconds < 1e10:
        raise ValueError
    return Seconds(seconds)


def _expectation(kind: Any) -> str:
    if get_origin(kind) is Annotated:
        return next((note.description or "" for note in get_args(kind)[1:]), "")
    return next(filter(None, map(_expectation, get_args(kind))), "")


def _show(value: Any, key: str) -> str:
    if isinstance(value, dict):
        # Tables of headers may hold secrets, so only their shape is shown.
        kinds = ", ".join(f"{name} = {type(item).__name__}" for name, item in value.items())
        return f"{{ {kinds} }}"
    if key.endswith(("headers", ".env")):
        return f"a {type(value).__name__}"
    return msgspec.json.encode(value, enc_hook=repr).decode()[:100]


def _join(where: str, key: str) -> str:
    return f"{where}.{key}" if where else key
