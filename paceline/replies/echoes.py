"""Telling the API's own words from the job's, where a reply repeats fields of the request."""

from collections import defaultdict
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from paceline.base.caching import cached_property
from paceline.replies.body import has_id


class RequestBody:
    """The body of a request. It is decoded only when a reply looks like a failure."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    def without_echo(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Returns an object of the reply without the fields that only repeat what was sent.

        An equal value alone is no proof: a job may hold `"success": false` and be refused in the
        same words. So the object must also look like the stored record: it has an id, or every
        field that was sent.
        """
        is_record = has_id(fields)

        def is_echo(name: str, value: Any) -> bool:
            sent_with = self._neighbours.get((name, _as_text(value)), ())
            return any(
                is_record or (names <= fields.keys() and (len(names) > 1 or len(fields) == 1))
                for names in sent_with
            )

        return {name: value for name, value in fields.items() if not is_echo(name, value)}

    def holds(self, word: str) -> bool:
        """Whether `word` is the whole value of a field that was sent."""
        return word.lower() in self._values

    @cached_property
    def _values(self) -> set[str]:
        return {value for _, value in self._neighbours}

    @cached_property
    def _neighbours(self) -> dict[tuple[str, str], set[frozenset[str]]]:
        """For each field and value, at any depth, the names in the objects that hold it."""
        try:
            pending = [msgspec.json.decode(self._body)]
        except (msgspec.DecodeError, ValueError, RecursionError):
            pending = [dict(parse_qsl(self._body.decode(errors="replace")))]
        found = defaultdict(set)
        while pending:
            node = pending.pop()
            if isinstance(node, list):
                pending += node
            elif isinstance(node, dict):
                pending += node.values()
                names = frozenset(node)
                for name, value in node.items():
                    found[name, _as_text(value)].add(names)
        return found


def _as_text(value: Any) -> str:
    """A value as comparable text, so that a CSV's "false" equals the API's `false`."""
    if isinstance(value, dict):
        return f"{{{len(value)}}}"  # Its fields may come back reordered or converted.
    return f"[{len(value)}]" if isinstance(value, list) else str(value).lower()
