"""Reads the result of one item of a batch as the reply that a call of its own would have got."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

from msgspec import DecodeError, Raw, json
from msgspec.structs import replace

from paceline.replies.body import decode_json
from paceline.replies.echoes import RequestBody
from paceline.replies.hidden_failures import error_status
from paceline.replies.read import read_reply
from paceline.replies.reply import Outcome, Reply
from paceline.replies.rules import Rule

_STATUS_KEYS: Final = ("status", "statusCode", "status_code", "httpStatusCode")
_HEADER_KEYS: Final = ("headers", "httpHeaders")
_FLAGS: Final = ("ok", "success", "succeeded")
_ERROR_KEYS: Final = ("error", "errors", "errorCode", "ErrorCode", "error_code", "errorMessage")
_TELLING_KEYS: Final = frozenset((*_STATUS_KEYS, *_FLAGS, *_ERROR_KEYS, "code"))
_FAILED_STATES: Final = ("error", "fail", "failed", "failure", "rejected", "invalid")
_NO_ERROR: Final = (0, "0", "ok", "OK", 200)
_members = json.Decoder(dict[str, Raw]).decode


class Entry(NamedTuple):
    """One element of a reply's list of results or of failures."""

    text: bytes
    document: Any
    failed: bool = False
    """It is in the list of failures."""

    @classmethod
    def read(cls, text: bytes, *, failed: bool) -> "Entry":
        """Unwraps a result that stands under its action's name, as Elasticsearch's do."""
        document = decode_json(text)
        if isinstance(document, dict) and len(document) == 1:
            [(name, inner)] = document.items()
            if name not in _ERROR_KEYS and isinstance(inner, dict) and _stated_status(inner):
                return cls(_member(text, name), inner, failed)
        return cls(text, document, failed)


class ItemReply(NamedTuple):
    reply: Reply
    status: int
    body: bytes
    headers: dict[str, str] = {}  # noqa: RUF012


def read_item(
    entry: Entry, sent: bytes, status: int, method: str, rules: Sequence[Rule], now: float
) -> ItemReply:
    """`sent` is the item in the request. An entry with no status of its own has the call's."""
    document, body = entry.document, entry.text
    failed = entry.failed or document is False
    failed |= isinstance(document, str) and document.lower() in _FAILED_STATES and body != sent
    headers: dict[str, str] = {}
    if isinstance(document, dict) and not _TELLING_KEYS.isdisjoint(document):
        own_status, is_reply = _stated_status(document), "body" in document
        if (own_status or 200) >= 300 or _says_it_failed(document):
            # A record that comes back may have a `status` or an `error` among the user's fields.
            own = document if is_reply and own_status else RequestBody(sent).without_echo(document)
            own_status, failed = _stated_status(own), failed or _says_it_failed(own)
        if own_status:
            status, headers = own_status, _headers(document)
            body = _member(body, "body") if is_reply else body

    def read(status: int, rules: Sequence[Rule]) -> Reply:
        return read_reply(status, headers, body, now, rules=rules, method=method, request_body=sent)

    reply = read(status, rules)
    if failed and status < 300 and not is_ruled(rules, status, headers, body):
        # Its error codes mean what they would under an error status.
        reply = read(400, ())
        reply = replace(reply, cause=reply.cause.replace("HTTP 400", "its item was refused", 1))
    return ItemReply(reply, status, body, headers)


def omitted(status: int, method: str) -> ItemReply:
    """The reply for an item that has no result. Nothing says whether it took effect."""
    cause, lost = "the reply has no result for its item", method in ("POST", "PATCH")
    return ItemReply(
        Reply(Outcome.RETRY, crashed=True, outcome_lost=lost, cause=cause), status, b""
    )


def is_ruled(rules: Sequence[Rule], status: int, headers: dict[str, str], body: bytes) -> bool:
    """Whether one of the target's rules gives a reply's outcome."""
    deciding = [rule for rule in rules if rule.outcome or rule.hold or rule.text or rule.equals]
    document = decode_json(body) if deciding else None
    return any(rule.matches(status, headers, document, body) for rule in deciding)


def _stated_status(fields: dict[str, Any]) -> int | None:
    for key in _STATUS_KEYS:
        if type(value := fields.get(key)) is int and 200 <= value <= 599:
            return value
    return error_status(fields)


def _says_it_failed(fields: dict[str, Any]) -> bool:
    for flag in _FLAGS:
        if isinstance(value := fields.get(flag), bool):
            return not value
    for error in filter(None, map(fields.get, _ERROR_KEYS)):
        if (error.get("code") if isinstance(error, dict) else error) not in _NO_ERROR:
            return True
    return str(fields.get("status")).lower() in _FAILED_STATES


def _headers(fields: dict[str, Any]) -> dict[str, str]:
    given = next(filter(None, map(fields.get, _HEADER_KEYS)), None)
    return {name: str(value) for name, value in given.items()} if isinstance(given, dict) else {}


def _member(text: bytes, name: str) -> bytes:
    """One field of an object, exactly as it was written."""
    try:
        return bytes(_members(text)[name])
    except (DecodeError, KeyError, RecursionError, UnicodeDecodeError):
        return text
