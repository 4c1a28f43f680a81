"""Reads the acknowledgement of an API that answers 200 to everything, as PayPal's and eBay's do.

Unlike `status`, an `Ack` field is about the call, so it counts whatever other fields are beside it.
"""

import re
from typing import Any, Final, NamedTuple

from paceline.replies.body import MAX_SEARCHED_BYTES, dig, form_fields, has_id, xml_fields
from paceline.replies.echoes import RequestBody
from paceline.replies.error_body import as_code

_PLACES: Final = (
    *(("ACK",), ("Ack",), ("ack",)),
    *(("responseEnvelope", "ack"), ("responseEnvelope.ack",)),  # PayPal's Adaptive APIs
    ("messages", "resultCode"),  # Authorize.Net
)
_TOP_NAMES: Final = frozenset(place[0] for place in _PLACES)
_FAILED: Final = ("failure", "failurewithwarning", "error")
_PARTLY_FAILED: Final = ("partialfailure", "partialsuccess")
_DECLINED: Final = ("2", "3")
"""Authorize.Net's codes for a payment that failed, although its `resultCode` may be "Ok"."""
_MENTION: Final = re.compile(
    rb"\b(?:ACK|[Aa]ck|resultCode)(?:=|[^<>]{0,200}>\s*)[FPEfpe]|<responseCode>[23]<"
)
"""Spares most replies that are not JSON from being parsed."""
_MENTIONED_WITHIN_BYTES: Final = 16_384
_ERROR_NUMBER: Final = re.compile(rb'(?:ERRORCODE0|ErrorCode|errorId)[>=":\s]{1,9}(\d{1,6})\b')


class FailedAck(NamedTuple):
    is_partial: bool
    """Some of the work was done."""
    names_errors: bool
    """The reply has a field for errors too."""


def failed_ack(document: Any, body: bytes, sent: RequestBody) -> FailedAck | None:
    """The reply's acknowledgement, if it has one that reports a failure."""
    if document is None and _MENTION.search(body, 0, _MENTIONED_WITHIN_BYTES):
        text = body[:MAX_SEARCHED_BYTES]
        document = xml_fields(text, inside_soap=True) or form_fields(text)
    if not isinstance(document, dict) or _TOP_NAMES.isdisjoint(document):
        return None
    for place in _PLACES:
        word = value.lower() if isinstance(value := dig(document, *place), str) else None
        payment = dig(document, "transactionResponse", "responseCode")
        if word in (*_FAILED, *_PARTLY_FAILED) or (word == "ok" and payment in _DECLINED):
            if has_id(document) or place[0] not in sent.without_echo(document):
                return None
            names_errors = any("error" in name.lower() and document[name] for name in document)
            return FailedAck(word in _PARTLY_FAILED, names_errors)
    return None


def error_number(body: bytes) -> str | None:
    """The first error's number in a reply that has a failed acknowledgement."""
    found = _ERROR_NUMBER.search(body, 0, MAX_SEARCHED_BYTES)
    return as_code(int(found[1])) if found else None
