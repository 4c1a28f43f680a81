"""Payloads as JSON text, with numbers kept exactly as they were written."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, Final

import msgspec

from paceline.base.errors import InputError

MAX_PAYLOAD_BYTES: Final = 5_000_000
MAX_NESTING: Final = 100
MISSING: Final = object()
_MAX_INTEGER_LENGTH: Final = 4300  # msgspec's.
_MAX_LOOSE_NAME: Final = 200
_BETWEEN_WORDS: Final = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W\d_])|(?<=[^\W\d_])[\s_-]+(?=\d)")

_decoder = msgspec.json.Decoder(float_hook=Decimal)
encode = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def decode(text: bytes | msgspec.Raw) -> Any:
    if len(text) > MAX_PAYLOAD_BYTES:
        raise InputError(f"the payload has {len(text):,} bytes; the most is {MAX_PAYLOAD_BYTES:,}")
    return decode_stored(text)


def decode_stored(text: bytes | msgspec.Raw) -> Any:
    """As `decode`, with no limit on size: a callback's payload holds another and its reply."""
    text = bytes(text)
    too_deep = f"the payload is nested more than {MAX_NESTING} levels deep"
    try:
        value = _decoder.decode(text)
    except RecursionError:
        raise InputError(too_deep) from None
    except msgspec.ValidationError:
        raise InputError(
            f"the payload has a whole number of over {_MAX_INTEGER_LENGTH:,} characters; quote it"
        ) from None
    except ArithmeticError:
        raise InputError("the payload has a number whose exponent is too large; quote it") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"the payload is not valid JSON ({error})") from None
    if text.count(b"{") + text.count(b"[") > MAX_NESTING and _depth(value) > MAX_NESTING:
        raise InputError(too_deep)
    return value


def decode_written(text: bytes) -> Any:
    """As `decode`, for JSON that a person supplies, and refuses an object that repeats a key.

    `decode` lets the last value win, since a payload that is already stored has to stay readable.
    """
    if len(text) <= MAX_PAYLOAD_BYTES:
        with suppress(json.JSONDecodeError, UnicodeDecodeError, RecursionError):  # Told below.
            _check_written(text.decode())
    return decode(text)


def refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"an object has the key {name[:100]!r} more than once. Keep one of them")


def _refuse_constant(word: str) -> None:
    raise InputError(
        f"the payload is not valid JSON ({word} is no number; write null, or quote it)"
    )


_check_written = json.JSONDecoder(
    object_pairs_hook=refuse_repeated_keys,
    parse_constant=_refuse_constant,
    parse_int=str,
    parse_float=str,
).decode


def from_python(value: object) -> bytes:
    # Not `encode`, which would turn NaN into null without a word.
    try:
        return json.dumps(
            value, allow_nan=False, ensure_ascii=False, default=msgspec.to_builtins
        ).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the payload cannot be written as JSON ({error})") from None


def digest(value: Any) -> str:
    """The same for equal payloads, whatever their spacing and key order."""
    return short_hash(_encode_sorted(value))


def short_hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def field(payload: Any, name: str) -> Any:
    """A top-level field, else one reached by a dotted path, else MISSING.

    Each name matches as `matching_name` says.
    """
    if isinstance(payload, dict) and name in payload:
        return payload[name]
    found = _locate(payload, name)
    return found[1] if found else MISSING


def matching_name(names: Collection[str], wanted: str) -> str | None:
    """`wanted` itself, else the one name that differs from it only in case and spacing.

    So `first_name` finds "First Name" and "firstName". Raises InputError if it would find both.
    """
    if wanted in names:
        return wanted
    loose = loose_name(wanted)
    alike = [name for name in names if len(name) <= _MAX_LOOSE_NAME and loose_name(name) == loose]
    if len(alike) > 1:
        raise InputError(
            f"the field {wanted!r} could be {alike[0]!r} or {alike[1]!r}. Rename one of them, or "
            "spell the field exactly as the one that is meant"
        )
    return alike[0] if alike else None


@lru_cache(4096)
def loose_name(name: str) -> str:
    """The name without case, and without the spaces, `_` and `-` between its words.

    `_id` stays apart from `id`, and `q1_2` from `q12`.
    """
    return _BETWEEN_WORDS.sub("", unicodedata.normalize("NFKC", name).casefold().strip())


def only_fields(payload: Any, names: Iterable[str]) -> Any:
    """The least of a payload in which `field` finds the same value for each name."""
    found = (_locate(payload, name) for name in names)
    return _pruned(payload, [path for path, _ in filter(None, found)])


def _locate(payload: Any, name: str) -> tuple[list[str | int], Any] | None:
    """A field's path, as the payload spells it, and its value. Exact spellings win."""
    ways = [[name], name.split(".")] if "." in name else [[name]]
    for loosely in (False, True):
        for steps in ways:
            if found := _follow(payload, steps, loosely):
                return found
    return None


def _follow(value: Any, steps: list[str], loosely: bool) -> tuple[list[str | int], Any] | None:
    path: list[str | int] = []
    for step in steps:
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            path.append(int(step))
        elif isinstance(value, dict) and step in value:
            path.append(step)
        elif loosely and isinstance(value, dict) and (name := matching_name(value, step)):
            path.append(name)
        else:
            return None
        value = value[path[-1]]
    return path, value


def _pruned(value: Any, paths: list[list[str | int]]) -> Any:
    if [] in paths:
        return value
    kept: dict[Any, Any] = {
        step: _pruned(value[step], [path[1:] for path in paths if path[0] == step])
        for step in dict.fromkeys(path[0] for path in paths)
    }
    if isinstance(value, list) and kept:  # Nulls keep the wanted items in their positions.
        return [kept.get(index) for index in range(max(kept) + 1)]
    return kept


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def text_field(payload: Any, name: str) -> str:
    """A field that has to hold some text or a number."""
    value = field(payload, name)
    if value is MISSING:
        raise missing_field(payload, name)
    if value is None or value == "":
        raise InputError(f"the field {name!r} is blank")
    if isinstance(value, dict | list):
        raise InputError(f"the field {name!r} needs text or a number; it holds a list or object")
    return as_text(value)


def missing_field(payload: Any, name: str) -> InputError:
    """Lists the fields that stand where this one was looked for."""
    parent = name.rpartition(".")[0]
    inner = field(payload, parent) if parent else None
    who, beside = (parent, inner) if isinstance(inner, dict) else ("it", payload)
    present = ", ".join(list(beside)[:20]) if isinstance(beside, dict) else ""
    return InputError(f"the payload has no field {name!r}; {who} has: {present[:300] or 'none'}")


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            child for item in level for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth
