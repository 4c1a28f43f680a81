"""Collecting the error codes, the message and the wait from a failed call's body."""

import re
from typing import Any

from msgspec import Struct

from paceline.replies.body import as_amount, dig, form_fields
from paceline.replies.times import read_duration
from paceline.replies.usage import read_shortfall_wait_s

_MAX_ITEMS = 10
_MAX_CHARS = 200
_MAX_TEXT_BYTES = 2048

# The more specific come first.
_CODE_KEYS = (
    "error_code",
    "errorCode",
    "errcode",
    "reason",
    "code",
    "Code",
    "error",
    "errorType",
    "__type",
    "type",
    "status",
    "statusCode",
)
_MESSAGE_KEYS = ("message", "Message", "detail", "description", "error")
# Words joined without spaces, or a short number. Addresses, ids and keys do not fit.
_CODE = re.compile(r"[A-Za-z][A-Za-z_-]{1,47}|-?\d{1,6}", re.ASCII)
_XML_CODE = re.compile(rb"<Code>(\w{1,48})</Code>")


class ErrorBody(Struct, frozen=True):
    codes: list[str]
    """Most specific first, and safe to show."""
    message: str
    """Free text, which may quote the job: to be matched, never shown."""
    wait_s: float | None


def read_error_body(document: Any, body: bytes) -> ErrorBody:
    if document is None and (document := form_fields(body[:_MAX_TEXT_BYTES])) is None:
        xml_code = _XML_CODE.search(body, 0, _MAX_TEXT_BYTES)
        codes = [as_code(xml_code[1].decode())] if xml_code else []
        return ErrorBody([c for c in codes if c], body[:_MAX_CHARS].decode("latin-1").strip(), None)

    errors = _error_objects(document)
    codes = [as_code(error.get(key)) for error in errors for key in _CODE_KEYS]
    texts = (error.get(key) for error in errors for key in _MESSAGE_KEYS)
    message = next((text for text in texts if isinstance(text, str)), None)
    if message is None:  # Jira's, and Shopify's and Rails's.
        message = _first_text(dig(document, "errorMessages") or dig(document, "errors"))
    waits = (wait_s for error in errors if (wait_s := _wait_s(error)) is not None)
    return ErrorBody(
        [code for code in codes if code and code.lower() not in ("error", "fail")],
        message[:_MAX_CHARS],
        next(waits, read_shortfall_wait_s(document)),
    )


def as_code(value: Any) -> str | None:
    """Returns the value as an error code, or None if it could be an id, address or secret."""
    if type(value) is int:
        return str(value) if 0 < abs(value) < 1_000_000 else None
    if not isinstance(value, str) or len(value) > _MAX_CHARS:
        return None
    code = value.rpartition("#")[2]  # AWS puts a namespace first.
    return code if _CODE.fullmatch(code) else None


def _error_objects(document: Any) -> list[dict[str, Any]]:
    """The objects in which APIs describe an error, innermost first."""
    error = dig(document, "error")
    listed = _objects(dig(document, "errors"))
    return [
        *_objects(dig(error, "details")),
        *_objects(dig(error, "errors")),
        *_objects(error),
        *_objects([item.get("extensions") for item in listed]),
        *listed,
        *_objects(dig(document, "parameters")),  # Telegram
        *_objects(document),
    ]


def _first_text(value: Any) -> str:
    """From a text, a list of texts, or a table of such lists by field."""
    if isinstance(value, dict):
        value = next(iter(value.values()), None)
    if isinstance(value, list):
        value = next(iter(value), None)
    return value if isinstance(value, str) else ""


def _objects(value: Any) -> list[dict[str, Any]]:
    items = value[:_MAX_ITEMS] if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _wait_s(error: dict[str, Any]) -> float | None:
    if (wait_ms := as_amount(error.get("retry_after_ms"))) is not None:
        return wait_ms / 1000
    for key in ("retry_after", "retryAfter", "retry_in_seconds", "retryDelay"):
        value = error.get(key)
        if isinstance(value, str) and (
            duration := read_duration(value) or read_duration(value + "s")
        ):
            return duration.seconds_away
        if (wait_s := as_amount(value)) is not None:
            return wait_s
    return None
