"""Text with `{field}` and `${SECRET}` placeholders. What is filled in is never parsed again."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any, Final

from msgspec import Struct, to_builtins

from paceline.base.errors import ConfigError, InputError
from paceline.calls.credentials import names
from paceline.jobs import payloads

OMIT: Final = object()
_SECRET: Final = r"\$\{(?P<secret>(?:[^{}]|\{key\})+)\}"
_FIELD: Final = r"(?P<brace>\{\{|\}\})|\{(?P<field>[^{}\"\n]+)\}"
_NUMBER: Final = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_GROUPED: Final = re.compile(r"[+-]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})", re.ASCII)
"""Commas that can only group thousands. In 1,234 it may be a decimal comma."""
_SHORTENED: Final = re.compile(r"[+-]?\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")
"""How a spreadsheet writes a number of 12 digits or more to CSV, losing most of them."""
_AS_ASCII: Final = {ord("\N{MINUS SIGN}"): "-"} | {0xFEE0 + ord(c): c for c in "0123456789+-.,"}
"""The typographic minus, and the full-width forms that East Asian keyboards type."""
_MOST_DIGITS: Final = 100
_HINTS: Final = {
    "int": ". Write it in plain digits, such as -1234",
    "number": ". Write it with a decimal point and no unit or grouping, such as -1234.5",
    "bool": ". Write true, false, yes, no, 1 or 0",
}
_BOOLEANS: Final = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Secret(Struct, frozen=True):
    """A `${NAME}` placeholder."""

    name: str


class Field(Struct, frozen=True):
    """A `{name}` placeholder. `{age:int?}` has the kind "int", and is optional."""

    name: str
    kind: str = ""
    optional: bool = False

    def read(self, payload: Any, key: str) -> Any:
        """Returns its value, or OMIT if optional and absent. `{key}` is the job's key, if any."""
        if self.name == "key" and key:
            return key
        value = payloads.field(payload, self.name)
        if value is payloads.MISSING:
            if self.optional:
                return OMIT
            raise payloads.missing_field(payload, self.name)
        return value

    def text(self, payload: Any, key: str) -> str:
        """The converted value as text, which is empty for null or an absent optional field."""
        value = self.read(payload, key)
        return "" if value is OMIT or value is None else payloads.as_text(self.convert(value))

    def convert(self, value: Any) -> Any:
        """Converts a value to this field's kind, or raises InputError."""
        if not self.kind or value is None:
            return value
        text = payloads.as_text(value)
        if self.kind == "int":
            refuse_shortened(self.name, value)
        try:
            return _CONVERTERS[self.kind](text if self.kind == "text" else text.strip())
        except (ValueError, KeyError):
            raise InputError(
                f"the field {self.name!r} needs to be {self.kind}; it is {text[:40]!r}"
                + _HINTS.get(self.kind, "")
            ) from None


Part = str | Field | Secret


def refuse_shortened(name: str, value: Any) -> None:
    """For a field that identifies something, where the missing digits would name another."""
    if isinstance(value, str) and _SHORTENED.fullmatch(value.strip()):
        raise InputError(
            f"the field {name!r} is {value.strip()!r}, a long number that a spreadsheet has cut "
            "short. Save it again with all its digits"
        )


def parse(text: str, *, fields: bool = True) -> tuple[Part, ...]:
    """Splits text into literal text, secrets and fields. Without `fields`, braces are literal."""
    parts: list[Part] = []
    end = 0
    for match in re.finditer(f"{_SECRET}|{_FIELD}" if fields else _SECRET, text):
        parts.append(text[end : match.start()])
        end = match.end()
        if match["secret"]:
            names.check(match["secret"])
            parts.append(Secret(match["secret"]))
        else:
            parts.append(match["brace"][0] if match["brace"] else _field(match["field"]))
    parts.append(text[end:])
    return tuple(part for part in parts if part != "")


def fields_in(parts: Iterable[Part]) -> dict[str, bool]:
    """The names of the fields among `parts`, sorted, and whether each is required."""
    found = sorted((part.name, not part.optional) for part in parts if isinstance(part, Field))
    return dict(found)  # A name that is used both ways sorts with True last.


class Shape:
    """A nested value whose strings are templates, such as a target's `body`."""

    def __init__(self, template: Any) -> None:
        self._tree = _compile(template)

    def parts(self) -> Iterator[Part]:
        pending = [self._tree]
        while pending:
            node = pending.pop()
            if isinstance(node, tuple):
                yield from node
            elif isinstance(node, dict | list):
                pending.extend(node.values() if isinstance(node, dict) else node)

    def fill(self, payload: Any, key: str, secret: Callable[[str], str], send_blanks: bool) -> Any:
        """Fills in a job's values, and looks up each secret with `secret`.

        A string that is one field alone keeps that value's JSON type. If the value is blank, the
        entry is left out unless `send_blanks`.
        """

        def text(part: Part) -> str:
            if isinstance(part, Field):
                return part.text(payload, key)
            return secret(part.name) if isinstance(part, Secret) else part

        def lone(field: Field) -> Any:
            value = field.read(payload, key)
            is_text = field.kind in ("", "text")
            if value == "" or (not is_text and isinstance(value, str) and value.isspace()):
                return OMIT if not send_blanks else "" if is_text else None
            return value if value is OMIT else field.convert(value)

        def visit(node: Any) -> Any:
            if isinstance(node, dict):
                return {k: v for k, item in node.items() if (v := visit(item)) is not OMIT}
            if isinstance(node, list):
                return [value for item in node if (value := visit(item)) is not OMIT]
            if not isinstance(node, tuple):
                return node
            if len(node) == 1 and isinstance(node[0], Field):
                return lone(node[0])
            return "".join(map(text, node))

        filled = visit(self._tree)
        if filled is OMIT:
            raise InputError("the field that makes up the request is blank")
        return filled


def _compile(template: Any) -> Any:
    if isinstance(template, dict):
        return {name: _compile(value) for name, value in template.items()}
    if isinstance(template, list | tuple):
        return [_compile(value) for value in template]
    if isinstance(template, date | time):  # TOML's own dates, which are sent as ISO 8601 text.
        return (to_builtins(template),)
    return parse(template) if isinstance(template, str) else template


def _field(text: str) -> Field:
    name, colon, kind = text.removesuffix("?").rpartition(":")
    if not colon:
        name, kind = kind, ""
    elif kind not in _CONVERTERS:
        raise ConfigError(
            f"expected one of {', '.join(_CONVERTERS)} after the colon, found {{{text}}}; "
            "write {{ and }} for plain braces"
        )
    return Field(name, kind, text.endswith("?"))


def _number(text: str) -> Decimal:
    text = text.translate(_AS_ASCII)
    if _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    if not _NUMBER.fullmatch(text):
        raise ValueError
    return Decimal(text)


def _int(text: str) -> int:
    if (number := _number(text)).adjusted() > _MOST_DIGITS or number != int(number):
        raise ValueError
    return int(number)


_CONVERTERS: Final[dict[str, Callable[[str], Any]]] = {
    "text": str,
    "int": _int,
    "number": _number,
    "bool": lambda text: _BOOLEANS[text.lower()],
    "json": lambda text: payloads.decode(text.encode()),
}
