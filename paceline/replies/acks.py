"""Reads the acknowledgement of an API that answers 200 to everything, as PayPal's and eBay's do.

Unlike `status`, an `Ack` field is about the call, so it counts whatever other fields are beside it.
So does a payment gateway's verdict, which is known by the field that explains it.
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
_VERDICTS: Final = {
    # Payflow's 126 and 127 are notes from its fraud filters, on a payment that was authorised.
    "RESPMSG": ("RESULT", re.compile(r"(?!12[67]$)-?[1-9]\d*")),
    "responsetext": ("response", re.compile("[23]")),  # NMI
    "StatusDetail": ("Status", re.compile("INVALID|MALFORMED|NOTAUTHED|REJECTED|ERROR")),  # Opayo
}
"""For each field that explains a verdict: the verdict's own field, and its values for a failure."""
_TOP_NAMES: Final = frozenset(place[0] for place in _PLACES).union(_VERDICTS)
_FAILED: Final = ("failure", "failurewithwarning", "error")
_PARTLY_FAILED: Final = ("partialfailure", "partialsuccess")
_DECLINED: Final = ("2", "3")
"""Authorize.Net's codes for a payment that failed, although its `resultCode` may be "Ok"."""
_MENTION: Final = re.compile(
    rb"\b(?:ACK|[Aa]ck|resultCode)(?:=|[^<>]{0,200}>\s*)[FPEfpe]|<responseCode>[23]<"
    rb"|\b(?:%b)=" % "|".join(_VERDICTS).encode()
)
"""Spares most replies that are not JSON from being parsed."""
_MENTIONED_WITHIN_BYTES: Final = 16_384
_ERROR_NUMBER: Final = re.compile(rb'(?:ERRORCODE0|ErrorCode|errorId)[>=":\[\s]{1,9}(\d{1,6})\b')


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
    if not isinstance(document, dict) or _TOP_NAMES.isdisjoint(fields := _unwrapped(document)):
        return None
    if (failure := _failure_in(fields)) is None:
        return None
    field, is_partial = failure
    if has_id(fields) or field not in sent.without_echo(fields):
        return None
    return FailedAck(is_partial, any("error" in name.lower() and fields[name] for name in fields))


def _unwrapped(document: dict[str, Any]) -> dict[str, Any]:
    """JSON that mirrors XML keeps the root element, such as `findItemsResponse`, around it all."""
    if len(document) != 1 or not (name := next(iter(document))).endswith("Response"):
        return document
    return inner if isinstance(inner := _only(document[name]), dict) else document


def _only(value: Any) -> Any:
    """Such JSON may also put every value in a list of one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _failure_in(fields: dict[str, Any]) -> tuple[str, bool] | None:
    """The top-level field that reports a failure, and whether some of the work was done."""
    payment = dig(fields, "transactionResponse", "responseCode")
    for place in _PLACES:
        word = value.lower() if isinstance(value := _only(dig(fields, *place)), str) else None
        if word in (*_FAILED, *_PARTLY_FAILED) or (word == "ok" and payment in _DECLINED):
            return place[0], word in _PARTLY_FAILED
    for explanation, (name, failed) in _VERDICTS.items():
        verdict = fields.get(name)
        if explanation in fields and isinstance(verdict, str) and failed.fullmatch(verdict):
            return name, False
    return None


def error_number(body: bytes) -> str | None:
    """The first error's number in a reply that has a failed acknowledgement."""
    found = _ERROR_NUMBER.search(body, 0, MAX_SEARCHED_BYTES)
    return as_code(int(found[1])) if found else None
