"""Finds a page's records."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from paceline.replies.paths import WHOLE, encode, follow

MAX_DEPTH: Final = 6
"""How deep in a reply anything is inferred."""
MOVED: Final = "the list moved"
"""Begins the reason for a failure that going on from the same page could never mend."""
_SERIAL: Final = re.compile(r"(.*[^0-9])?([0-9]{1,40})")
_NAME_LENGTH: Final = 16
"""64 bits, so that no two of millions of records share a name by chance."""
_USUAL: Final = (
    *("data", "items", "results", "records", "rows", "entries", "nodes", "edges", "value"),
    *("values", "hits", "objects", "content", "entities", "elements", "payload"),
)
_IDS: Final = ("id", "_id", "uuid")
_BESIDE_RECORDS: Final = frozenset(
    {"links", "_links", "errors", "warnings", "included", "includes", "meta", "facets", "columns"}
)
_ABOUT_A_LIST: Final = re.compile(
    r"count|total|next|prev|pag(e|ing|ination)|cursor|more|meta|links|limit|offset|size|token"
    r"|^(kind|etag|ok|success|object|@odata\..*)$",
    re.IGNORECASE,
)


class Misfit(Exception):
    """A reply that does not fit the settings, or that leads nowhere safe. The text says why."""


class Found(NamedTuple):
    records: list[Any]
    path: str | None
    """None if the reply has no list to point at."""
    is_single: bool = False
    """The reply is one record, and no page of a list."""


def at_path(document: Any, path: str) -> Found:
    """The records at a path that was given, or that an earlier page had. Raises Misfit."""
    value = follow(document, path)
    if isinstance(value, list):
        return Found(value, path)
    if isinstance(value, dict):
        if path != WHOLE and not _has_identity(value) and (inner := next(_lists(value), None)):
            raise Misfit(f"{path} is an object; its records may be at {path}.{inner[0]}")
        return Found([value], path, is_single=True)
    if value is None and _is_empty_page(document, path):
        return Found([], path)
    others = [name for name, _ in _lists(document)]
    hint = f"; it has one at {others[0]}" if others else ""
    raise Misfit(f"the reply has no list of records at {path}{hint}")


def infer(document: Any, is_child: bool) -> Found:
    """The records of a list's first page. A child's reply may be one record. Raises Misfit."""
    if isinstance(document, list):
        return Found(document, WHOLE)
    if not isinstance(document, dict):
        raise Misfit("the reply is neither a list nor an object")
    if is_child and _has_identity(document):
        return Found([document], WHOLE, is_single=True)
    lists = dict(_lists(document))
    for name in _USUAL:
        usual = [path for path in lists if path.rpartition(".")[2] == name]
        if len(usual) == 1 or name in usual:
            return Found(lists[usual[0]], usual[0])
    of_objects = [path for path, items in lists.items() if items and isinstance(items[0], dict)]
    if len(candidates := of_objects or list(lists)) > 1:
        raise Misfit(f"the reply has several lists ({', '.join(candidates[:5])}); set `records`")
    if candidates and (of_objects or not is_child or _is_empty_page(document, candidates[0])):
        path = candidates[0]  # An empty list may be another than the next page's records.
        return Found(lists[path], path if lists[path] else None)
    if _is_empty_page(document, None):
        return Found([], None)
    if is_child:
        return Found([document], WHOLE, is_single=True)
    raise Misfit("the reply has no list of records; if it is one record, set `records` to .")


def _lists(value: Any, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yields each list with its path, and an object's own before those further in."""
    if not isinstance(value, dict) or prefix.count(".") >= MAX_DEPTH:
        return
    members = [(name, item) for name, item in value.items() if name not in _BESIDE_RECORDS]
    yield from ((prefix + name, item) for name, item in members if isinstance(item, list))
    for name, item in members:
        if not _has_identity(item) or "data" in (name, prefix.partition(".")[0]):
            yield from _lists(item, f"{prefix}{name}.")


def id_of(record: Any) -> Any:
    """The value of a record's field with a usual name for an id, or None."""
    fields = {name.lower(): record[name] for name in record} if isinstance(record, dict) else {}
    return next((fields[name] for name in _IDS if fields.get(name) not in (None, "")), None)


def is_id(field: str) -> bool:
    return field.lower() in _IDS


def serial_of(value: Any) -> tuple[str, int] | None:
    """Splits a value such as 17, "c17" or "rec-0042" into its prefix and its number."""
    found = _SERIAL.fullmatch(str(value)) if type(value) in (int, str) else None
    return (found[1] or "", int(found[2])) if found else None


def name_of(record: Any) -> str:
    """A short hash of a record's id, or of all of a record that has none."""
    its_id = id_of(record)
    return hash_of(record if its_id is None else its_id)[:_NAME_LENGTH]


def hash_of(value: Any) -> str:
    return hashlib.blake2b(encode(value), digest_size=12).hexdigest()


def _has_identity(value: Any) -> bool:
    return isinstance(value, dict) and any(map(is_id, value))


def _is_empty_page(document: Any, path: str | None) -> bool:
    """Some APIs leave an empty list out, or write null. All else must then be about the list."""
    if not isinstance(document, dict):
        return False
    head, _, rest = (path or "").partition(".")
    if rest and isinstance(document.get(head), dict):
        return _is_empty_page(document[head], rest)
    if head in document and not rest:
        return not document[head] and not any(items for _, items in _lists(document))
    return not any(_lists(document)) and all(
        _ABOUT_A_LIST.search(name) or (name in _USUAL and item is None)
        for name, item in document.items()
    )
