"""Decoding a body of unknown size and shape at a bounded cost."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import msgspec
from msgspec import Raw, Struct

MAX_SEARCHED_BYTES = 4 * 1024 * 1024
"""How much is looked at of a body that is not valid JSON."""
_DECODE_WHOLE_BYTES = 64 * 1024
_OUTLINE_DEPTH = 4
_OUTLINE_KEYS = 100
_BOM = b"\xef\xbb\xbf"
_PREAMBLE = re.compile(
    rb"(\s*(<br />\s*<b>)?(Warning|Notice|Deprecated)(</b>)?: [^\n]* on line [^\n]*\n)+"
    rb"|\)\]\}',?|(while ?\(1\)|for ?\(;;\));"
)
"""What may come before the JSON: PHP's notices, or a guard against its being run as a script."""
_OPENING = re.compile(rb"\s*[\[{]")
_NOT_QUOTE_OR_BRACKET = bytes(set(range(256)) - set(b'"[]{}'))
_STRING = re.compile(rb'"[^"]*"?')
_USUAL_DEPTH = 8
_FORM = re.compile(rb"(?:[\w.%()\[\]-]++=[^&\n]*+(?:&|\Z))++")
_LINES = re.compile(rb"(?:[\w.-]++=[^\n]*+(?:\n|\Z))++")
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)


class _FirstItem(Struct, array_like=True):
    """Decodes an array, skipping all but its first item."""

    item: Raw


_decode = msgspec.json.Decoder().decode
_skip_value = msgspec.json.Decoder(Raw).decode
_skip_values = msgspec.json.Decoder(Raw).decode_lines
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode
_decode_first_item = msgspec.json.Decoder(_FirstItem).decode
_decode_leniently = json.JSONDecoder(
    strict=False, parse_int=lambda digits: int(digits) if len(digits) < 100 else float(digits)
).decode


def decode_json(body: bytes) -> Any:
    """The body as JSON, or None. Of a large body, only an outline is built.

    JSON that is cut short, or has a flaw such as a NaN or a byte of Latin-1, is read as far as it
    goes, since what did arrive may report a failure.
    """
    if not body:
        return None
    body = body.removeprefix(_BOM)
    with suppress(*_UNREADABLE):
        if len(body) <= _DECODE_WHOLE_BYTES:
            return _decode(body)
        return _outline(memoryview(body.lstrip()), _OUTLINE_DEPTH)
    body = _without_preamble(body)
    if _OPENING.match(body):
        for text in _completions(body[:MAX_SEARCHED_BYTES]):
            with suppress(*_UNREADABLE):
                return _decode_leniently(text.decode(errors="replace"))
    return None


def is_whole_json(body: bytes) -> bool:
    """Whether a body is JSON or JSON Lines to its end. A flaw such as a NaN is let pass."""
    with suppress(*_UNREADABLE):
        _skip_value(body)
        return True
    text = _without_preamble(body.removeprefix(_BOM))
    with suppress(*_UNREADABLE):
        return len(_skip_values(text)) <= text.count(b"\n") + 1
    with suppress(*_UNREADABLE):
        _decode_leniently(text.decode(json.detect_encoding(text), errors="replace"))
        return True
    return False


def is_broken_json(body: bytes) -> bool:
    """Whether a body begins as a JSON object or list, and does not go on as one."""
    return _OPENING.match(body.removeprefix(_BOM)) is not None and not is_whole_json(body)


def form_fields(body: bytes) -> dict[str, Any] | None:
    """The fields of a body that is written as a form, such as `status=error&code=7`.

    They may have a line each instead, and are then not percent-encoded.
    """
    body = body.strip()
    if b"\n" in body and _LINES.fullmatch(body):
        pairs = (line.partition("=") for line in body.decode(errors="replace").split("\n"))
        return {name: value.strip() for name, _, value in pairs}
    return dict(parse_qsl(body.decode(errors="replace"))) if _FORM.fullmatch(body) else None


def xml_fields(body: bytes, *, inside_soap: bool = False) -> dict[str, Any] | None:
    """The attributes and children of an XML document's root, and theirs, by name.

    With `inside_soap`, the root of a SOAP message is the element in its `Body`.
    """
    # Entities can make a small document huge, and only a DOCTYPE can declare them.
    if not body.lstrip().startswith(b"<") or b"<!DOCTYPE" in body or b"\0" in body:
        return None
    try:
        root = ElementTree.fromstring(body)
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    message = root.find("{*}Body/*") if inside_soap and root.tag.endswith("Envelope") else None
    return _fields_of(root if message is None else message, depth=2)


def _fields_of(element: ElementTree.Element, depth: int) -> dict[str, Any]:
    fields: dict[str, Any] = {name: text for name, text in element.items() if "}" not in name}
    for child in element if depth else ():
        value = _fields_of(child, depth - 1) if len(child) else (child.text or "").strip()
        fields[child.tag.rpartition("}")[2]] = value
    return fields


def _without_preamble(body: bytes) -> bytes:
    preamble = _PREAMBLE.match(body, 0, _DECODE_WHOLE_BYTES)
    return body[preamble.end() :] if preamble else body


def all_items(document: Any, body: bytes, key: str | None) -> Iterator[Any]:
    """Every item of a top-level list, of which a large body's outline has only the first.

    `key` is None where the body itself is the list.
    """
    if len(body) > _DECODE_WHOLE_BYTES:
        with suppress(*_UNREADABLE):
            body = body.removeprefix(_BOM)
            items = _decode_items(body if key is None else _decode_members(body)[key])
            return (decode_json(bytes(item)) for item in items)
    listed: list[Any] = document if key is None else document[key]
    return iter(listed)


def _outline(text: memoryview, depth: int) -> Any:
    """Keep small values, where errors and usage are, and cut large arrays to their first item."""
    if len(text) <= _DECODE_WHOLE_BYTES // 8:
        return _decode(text)
    if text[0] == ord("["):
        return [_outline(memoryview(_decode_first_item(text).item), depth - 1) if depth else None]
    if text[0] == ord("{") and depth:
        members = list(_decode_members(text).items())
        del members[_OUTLINE_KEYS // 2 : -_OUTLINE_KEYS // 2]
        return {key: _outline(memoryview(value), depth - 1) for key, value in members}
    if text[0] == ord('"'):  # A long error, such as a stack trace, is still an error.
        return bytes(text[1:200]).decode(errors="replace")
    return None


def _completions(text: bytes) -> list[bytes]:
    """Ways to close JSON that may be cut short, starting with those that keep most of it."""
    plain = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")  # No quote is escaped in this.
    if not (ending := _closers(plain)):
        return [text]
    is_in_string = plain.count(b'"') % 2 == 1
    end = _end_of_whole_items(plain, is_in_string)
    if text[end:].strip() in (b"", b","):
        return [text[:end] + ending]
    return [text + b'"' * is_in_string + ending, text[:end] + ending]


def _closers(plain: bytes) -> bytes:
    """The brackets that would close it. There may be millions, so most are paired in bulk."""
    marks = plain.translate(None, _NOT_QUOTE_OR_BRACKET).replace(b'""', b"")
    brackets = _STRING.sub(b"", marks)
    for _ in range(_USUAL_DEPTH):
        brackets = brackets.replace(b"[]", b"").replace(b"{}", b"")
    closers = bytearray()
    for bracket in brackets:
        if bracket in b"[{":
            closers += b"]" if bracket == ord("[") else b"}"
        else:
            del closers[-1:]
    return bytes(closers[::-1])


def _end_of_whole_items(plain: bytes, is_in_string: bool) -> int:
    """The place before its last comma or after its last bracket, outside strings."""
    end = len(plain)
    while end > 0:
        start = plain.rfind(b'"', 0, end) + 1
        if not is_in_string and (at := max(plain.rfind(m, start, end) for m in b"[]{},")) >= 0:
            return at if plain[at] == ord(",") else at + 1
        end, is_in_string = start - 1, not is_in_string
    return 0


def dig(value: Any, *path: str) -> Any:
    """Follow keys, and indexes written as digits. None if the path leads nowhere."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def has_id(fields: dict[str, Any]) -> bool:
    """An id marks an object as a record. JSON-RPC's only pairs a reply with its request."""
    return "jsonrpc" not in fields and any(
        fields.get(name) not in (None, "") for name in ("id", "_id", "Id", "ID", "uuid", "pk")
    )


def as_amount(value: Any) -> float | None:
    """A JSON number that could be a count or a wait, or None."""
    return float(value) if type(value) in (int, float) and 0 <= value < 1e18 else None
