"""Text with `{field}` and `${SECRET}` placeholders. What is filled in is never parsed again."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date, time
from typing import Any, Final

from msgspec import Struct, to_builtins

from paceline.base.errors import InputError
from paceline.calls import conversions
from paceline.calls.credentials import names
from paceline.jobs import payloads

OMIT: Final = object()
_SECRET: Final = r"\$\{(?P<secret>(?:[^{}]|\{key\})+)\}"
_FIELD: Final = r"(?P<brace>\{\{|\}\})|\{(?P<field>[^{}\"\n]+)\}"
_CONVERTED: Final = re.compile(rf"(?P<name>.*?):(?P<kind>{conversions.STEPS})")


class Secret(Struct, frozen=True):
    """A `${NAME}` placeholder."""

    name: str


class Field(Struct, frozen=True):
    """A `{name}` placeholder. `{age:int?}` has the kind "int", and is optional.

    A kind may be several conversions, such as "trim|lower".
    """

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

    def name_in(self, payload: Any) -> str:
        """The converted value as an id, a key or an order key. It cannot be absent or blank."""
        text = payloads.text_field(payload, self.name)
        if self.kind and not (text := payloads.as_text(self.convert(text))):
            raise InputError(f"the field {self.name!r} is blank")
        return text

    def convert(self, value: Any) -> Any:
        """Converts a value to this field's kind, or raises InputError."""
        return conversions.convert(self.name, value, self.steps) if self.kind else value

    @property
    def steps(self) -> tuple[conversions.Step, ...]:
        return conversions.steps_of(self.kind)


Part = str | Field | Secret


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
            keeps_spaces = field.kind in ("", "text", "lower", "upper")
            if value == "" or (not keeps_spaces and isinstance(value, str) and value.isspace()):
                return _blank(field) if send_blanks else OMIT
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


def _blank(field: Field) -> Any:
    kinds = {step.kind for step in field.steps}
    return [] if "list" in kinds else "" if kinds <= set(conversions.TEXT_KINDS) else None


def _field(text: str) -> Field:
    name, optional = text.removesuffix("?"), text.endswith("?")
    if ":" not in name:
        return Field(name, "", optional)
    if not (found := _CONVERTED.fullmatch(name)):
        raise conversions.unknown(f"{{{text}}}")
    conversions.steps_of(found["kind"], f"{{{text}}}")
    return Field(found["name"], found["kind"], optional)
