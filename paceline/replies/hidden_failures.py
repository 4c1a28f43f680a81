"""Telling when a 2xx reports a failure, of the whole call or of one part of a batch.

Only the places where protocols put errors are examined, since the rest may be the user's own data.
"""

import re
from collections.abc import Iterator
from typing import Any

from paceline.replies.acks import failed_ack
from paceline.replies.body import (
    MAX_SEARCHED_BYTES,
    all_items,
    decode_json,
    dig,
    form_fields,
    has_id,
    xml_fields,
)
from paceline.replies.echoes import RequestBody

FAILED_ACK = "acknowledged as a failure"

_TELLING_KEYS = frozenset({"ok", "success", "errors", "error", "status", "data"})
# Some APIs always send an error or its code, with one of these for "no error".
_NO_ERROR = re.compile(r"0+(\.0)?|200|ok|none|null|false|no?|no[ _]error|success", re.IGNORECASE)
_WEBDAV_FAILURE = re.compile(rb"status>\s*HTTP/[\d.]{1,3} [45]\d\d")
_ERROR_TEXT = re.compile(
    rb"\s*(err|error|fail|failed|failure|unauthori[sz]ed|forbidden|access denied)\s*(:|[.!]?\s*$)"
    rb"|\s*(<\?xml[^>]*>\s*)?(<(\w+:)?Envelope\b.*<(\w+:)?Body\b[^<>]*>\s*)?"
    rb"<(\w+:)?(error|errorresponse|fault)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_MOST_TEXT_BYTES = 4096

# The names of lists that hold one result for each part of a batch, and of those that may.
_RESULTS = re.compile(r".*(responses?|results?)|operations", re.IGNORECASE)
_PERHAPS_RESULTS = frozenset({"data", "items", "records", "entries", "messages", "rows"})
# Fields that are set only if a part failed: AWS's, BigQuery's, Salesforce's and HubSpot's.
_FAILURE_SUMMARIES = (
    *("Failed", "FailedRecordCount", "FailedEntryCount", "FailedPutCount", "UnprocessedItems"),
    *("insertErrors", "hasErrors", "numErrors"),
)
_FAILURE_TALLY = re.compile(
    r"(n|num|total)?(failed|failures|errors|rejected|invalid|unprocessed)"
    r"(count|items|rows|records|events)?|(error|failure)count"
)
_STATUS_KEYS = ("status", "statusCode", "status_code", "httpStatusCode", "code")
_ERROR_CODE_KEYS = ("errorCode", "ErrorCode", "error_code")
_TELLING_PART_KEYS = _TELLING_KEYS.union(_STATUS_KEYS, _ERROR_CODE_KEYS)
_FAILED_STATES = ("error", "ERROR", "fail", "failed", "FAILED", "failure", "rejected")
_GOOD_STATES = ("ok", "success", "true", "200")
_OWN_CODE = re.compile(r"(?!2\d\d$)-?\d+")
_ERROR_STATUS = re.compile(r"[45]\d\d")
_REPLY_KEYS = frozenset({"body", "headers", "httpHeaders", "response", "result"})
# An object with any other field may be a record, whose status or error describes itself.
_RESULT_KEYS = _REPLY_KEYS | {
    *_STATUS_KEYS,
    *("id", "index", "path", "method", "rev", "ok", "success", "error", "errors"),
    *("message", "reason", "details"),
}
_ERROR_KEYS = ("errcode", "errorcode", "errortype", "fault")
_ENVELOPE_KEYS = {
    *_ERROR_KEYS,
    *("ok", "success", "issuccess", "status", "statuscode", "result", "code", "error", "errors"),
    *("message", "msg", "errmsg", "errormessage", "reason", "details", "stacktrace"),
    *("data", "body", "requestid", "time", "timestamp", "stat", "description", "errordescription"),
    *("detail", "errordetail", "errordetails", "errormsg", "errormessages", "hint", "erroruri"),
}
# All that an error has in a bare list of them, as Salesforce and Postmark send.
_LISTED_ERROR_KEYS = frozenset({"errorcode", "message", "errormessage", "fields"})
_EXPLANATIONS = ("message", "msg", "code", "detail")
# Fields in which some APIs wrap the envelope. `data` is not one, since it usually holds a record.
_WRAPPER_KEYS = ("response", "result", "meta", "d")
# A code such as 0 or 1 means success to some APIs and failure to others, so the message decides.
_TROUBLE = re.compile(
    r"(invalid|incorrect|missing|unable to|cannot|could not|failed to|error:)\s.*"
    r"|((?!(no|none|nothing|without|zero)\b)[a-z]+ ){0,6}"
    r"(error|failed|failure|invalid|not found|is required|denied|unauthori[sz]ed)[.!]?",
    re.IGNORECASE | re.DOTALL,
)


def find_failure(
    document: Any, body: bytes, sent: RequestBody, *, shows_record: bool
) -> str | None:
    """Name the field of a 2xx body that says that the call failed, if any does.

    `shows_record` is for a 201 or a lookup, whose body is expected to be a record.
    """
    ack = failed_ack(document, body, sent)
    if ack and not ack.is_partial and (ack.names_errors or not shows_record):
        return FAILED_ACK
    if not isinstance(document, dict):
        return None if shows_record else _failed_text(document, body, sent)
    if _TELLING_KEYS.isdisjoint(document):
        return None if shows_record else _failed_envelope(document, sent)
    if "data" in document and b"serErrors" in body and user_errors(document):
        return "userErrors"
    if shows_record and has_id(document) and not _gives_error(document):
        return None
    found = _failure_in(document) and _failure_in(document, _own_words(document, sent))
    return found or (None if shows_record else _failed_envelope(document, sent))


def has_failed_part(status: int, document: Any, body: bytes, sent: RequestBody) -> bool:
    """Whether a write's reply is a batch's, and says that some of it failed."""
    if (ack := failed_ack(document, body, sent)) and ack.is_partial:
        return True
    if status == 207:
        if document is None:
            return _WEBDAV_FAILURE.search(body, 0, MAX_SEARCHED_BYTES) is not None
        if dig(document, "errors"):
            return True
    elif isinstance(document, dict) and has_id(document):
        return False
    if isinstance(document, dict):
        summaries = [name for name in _FAILURE_SUMMARIES if document.get(name)]
        if summaries and not sent.without_echo(document).keys().isdisjoint(summaries):
            return True
    for name, part in parts_of(status, document, body):
        if _TELLING_PART_KEYS.isdisjoint(part):
            continue
        if not name and status != 201 and _is_listed_error(part, sent):
            return True
        if status == 207 and (_gives_error(part) or _is_flagged(part) or error_status(part)):
            return True
        if _part_failed(name, part, sent):
            return True
    return False


def tallies_failures(document: Any) -> bool:
    """Whether a batch's reply lists or counts failed items, at its top or one level down."""
    if not isinstance(document, dict):
        return False
    return any(
        value and isinstance(value, list | dict | int) and _FAILURE_TALLY.fullmatch(_plain(name))
        for fields in (document, *document.values())
        if isinstance(fields, dict)
        for name, value in fields.items()
    )


def parts_of(status: int, document: Any, body: bytes) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects that may be results of a batch's parts, each with the name of its list."""
    names: list[str | None] = [None] if isinstance(document, list) else []
    for name, value in document.items() if isinstance(document, dict) else ():
        if isinstance(value, list) and (
            status == 207 or name.lower() in _PERHAPS_RESULTS or _RESULTS.fullmatch(name)
        ):
            names.append(name)
    for name in names:
        for part in all_items(document, body, name):
            if isinstance(part, dict):
                yield name or "", part


def error_status(part: dict[str, Any]) -> int | None:
    stated = (str(part[key]) for key in _STATUS_KEYS if isinstance(part.get(key), int | str))
    return next((int(text) for text in stated if _ERROR_STATUS.fullmatch(text)), None)


def states_error(error: Any) -> bool:
    """Whether an `error` field tells of one. Some APIs always send it, to say there is none."""
    if isinstance(error, str):
        return bool(error) and not _means_no_error(error)
    return error is True or _is_error_object(error)


def user_errors(document: Any) -> list[Any]:
    """The errors of GraphQL mutations: `data.<mutation>.userErrors`, or `customerUserErrors`."""
    data = dig(document, "data")
    for result in data.values() if isinstance(data, dict) else ():
        for key, errors in result.items() if isinstance(result, dict) else ():
            if key.endswith(("userErrors", "UserErrors")) and isinstance(errors, list) and errors:
                return errors
    return []


def _failure_in(fields: dict[str, Any], own: dict[str, Any] | None = None) -> str | None:
    """`own` holds those of the fields that are no echo of the request. By default, all are."""
    own = fields if own is None else own
    for flag in ("ok", "success"):
        if own.get(flag) is False:
            return f"{flag} is false"
    if own.get("ok") is True or own.get("success") is True:
        return None
    if has_id(fields):
        return None  # A record, whose `errors` or `status` describe it and not the call.

    errors, error, alone = own.get("errors"), own.get("error"), len(fields) == 1
    if errors is True or (errors and _lists_errors(errors, alone=alone)):
        return "errors"
    if error is True or _is_error_object(error) or (alone and error and _gives_error(own)):
        return "error"
    state = own.get("status")
    if state in ("error", "ERROR", "fail") and not own.keys().isdisjoint(_EXPLANATIONS):
        return "error status"
    if state in ("OVER_QUERY_LIMIT", "OVER_DAILY_LIMIT", "REQUEST_DENIED"):  # Google Maps
        return "error status"
    return None


def _failed_text(document: Any, body: bytes, sent: RequestBody) -> str | None:
    """Judges a reply that is no object: a list, text, XML, a form, or JSON encoded twice."""
    if isinstance(document, list) and document and _is_listed_error(document[0], sent):
        listed = all_items(document, body, None)
        return "error" if all(_is_listed_error(item, sent) for item in listed) else None
    if isinstance(document, str):
        body = document.encode(errors="replace")
        if isinstance(inner := decode_json(body), dict):
            return _failed_envelope(inner, sent)
    elif document is not None:  # A bare `false` may be the answer to a question.
        return None
    if not _ERROR_TEXT.match(body, 0, _MOST_TEXT_BYTES):
        fields = (xml_fields(body) or form_fields(body)) if len(body) <= _MOST_TEXT_BYTES else None
        return _failed_envelope(fields, sent) if fields else None
    return None if sent.holds(body[:_MOST_TEXT_BYTES].decode(errors="replace")) else "error"


def _failed_envelope(
    document: dict[str, Any], sent: RequestBody, nested: bool = False
) -> str | None:
    """Judges an object that has only the fields of an envelope, in any spelling.

    No record looks like that, so weaker signs count here, such as `{"Success": "false"}`.
    """
    names = {_plain(name) for name in document}
    if not names <= {*_ENVELOPE_KEYS, *_WRAPPER_KEYS, "id"}:
        return None
    own = {_plain(name): value for name, value in sent.without_echo(document).items()}
    if has_id(document):  # In JSON-RPC 1.0, nothing but these three fields marks the protocol.
        is_rpc = names <= {"id", "result", "error"} and not own.get("result")
        return "error" if is_rpc and _is_error_object(own.get("error")) else None
    flags = [str(own[name]).lower() for name in ("ok", "success", "issuccess") if name in own]
    if flags:
        return "success is false" if flags[0] in ("false", "0") else None
    states = {str(own.get(name)).lower() for name in ("status", "stat", "statuscode", "result")}
    if len(own) > 1 and any(s in _FAILED_STATES or _ERROR_STATUS.fullmatch(s) for s in states):
        return "error status"
    if str(own.get("status")).lower() in _FAILED_STATES:
        return "error status"
    explained = any(map(own.get, ("message", "msg", "detail", "error")))
    if explained and (own.get("status") is False or _ERROR_STATUS.fullmatch(str(own.get("code")))):
        return "error status"
    if isinstance(error := own.get("error"), str) and states_error(error):
        reports_success = not states.isdisjoint(_GOOD_STATES)
        if not (reports_success or own.get("data") or own.get("result")):
            return "error"
    if any(own.get(name) and not _means_no_error(own[name]) for name in _ERROR_KEYS):
        return "error"
    errors = own.get("errors")
    if errors and _lists_errors(errors, alone=len(own) == 1):
        return "errors"
    if own.get("data") or not states.isdisjoint(_GOOD_STATES):
        return None
    if isinstance(error, dict) and _is_error_object({_plain(k): v for k, v in error.items()}):
        return None if own.get("result") else "error"
    if not own.get("result") and _explains_number(own):
        return "error status"
    if nested or not own.keys().isdisjoint(("status", "code")):  # The outer verdict stands.
        return None
    wrapped = (own.get(name) for name in _WRAPPER_KEYS)
    found = (_failed_envelope(e, sent, nested=True) for e in wrapped if e and isinstance(e, dict))
    return next(filter(None, found), None)


def _is_listed_error(item: Any, sent: RequestBody) -> bool:
    """Whether an item has an error code and nothing but its explanation, unlike a log's record."""
    if not isinstance(item, dict) or not _LISTED_ERROR_KEYS.issuperset(map(_plain, item)):
        return False
    code = next(filter(None, map(sent.without_echo(item).get, _ERROR_CODE_KEYS)), 0)
    return states_error(str(code))


def _explains_number(fields: dict[str, Any]) -> bool:
    """Whether an envelope has a numeric code of the API's own, and words that show its meaning."""
    codes = [str(fields.get(name)) for name in ("status", "code")]
    if not any(_OWN_CODE.fullmatch(code) for code in codes):
        return False
    message, errors = fields.get("message") or fields.get("msg"), fields.get("errors")
    if "0" in codes and errors and isinstance(errors, list | dict):
        return True
    return isinstance(message, str) and _TROUBLE.fullmatch(message[:200].strip()) is not None


def _plain(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()


def _part_failed(list_name: str, part: dict[str, Any], sent: RequestBody) -> bool:
    """A bare `"success": false` or `"status": 404` is not enough, since records have those too."""
    is_reply = not _REPLY_KEYS.isdisjoint(part) and list_name.lower() not in _PERHAPS_RESULTS
    lists_results = bool(_RESULTS.fullmatch(list_name))
    is_result = part.keys() <= _RESULT_KEYS

    def failed(own: dict[str, Any]) -> bool:
        if _is_flagged(own):
            explained = _gives_error(own) or (is_result and bool(own.get("message")))
            return explained or (is_result and lists_results)
        if error_status(own) and (is_reply or (is_result and lists_results)):
            return True
        if _gives_error(own) and own.get("ok") is not True and own.get("success") is not True:
            if is_result and (lists_results or "reason" in own):  # CouchDB gives a reason.
                return True
            if not has_id(part) and (error_status(own) or own.get("status") in _FAILED_STATES):
                return True
        return _failure_in(part, own) is not None

    # Where each part is a reply of its own, its id is the request's and marks no record.
    if is_reply and list_name.lower().endswith(("response", "responses")):
        return failed(part)
    return failed(part) and failed(_own_words(part, sent))


def _own_words(fields: dict[str, Any], sent: RequestBody) -> dict[str, Any]:
    """Beside an error of the API's own, a flag is meant, even if the job happens to have it too."""
    own = sent.without_echo(fields)
    return fields if _gives_error(own) else own


def _is_flagged(fields: dict[str, Any]) -> bool:
    return fields.get("ok") is False or fields.get("success") is False


def _gives_error(fields: dict[str, Any]) -> bool:
    error = fields.get("error")
    return bool(fields.get("errors") or (error and not _means_no_error(dig(error, "code"))))


def _lists_errors(errors: Any, *, alone: bool) -> bool:
    if isinstance(errors, list):
        return alone or isinstance(errors[0], dict)
    if isinstance(errors, dict):  # A count of 0 lists none.
        return alone and any(each and each != "0" for each in errors.values())
    return alone and isinstance(errors, str) and states_error(errors)


def _means_no_error(code: Any) -> bool:
    return isinstance(code, str | int | float) and _NO_ERROR.fullmatch(str(code)) is not None


def _is_error_object(error: Any) -> bool:
    return (
        isinstance(error, dict)
        and not _means_no_error(error.get("code"))
        and bool(error.get("code") or error.get("message") or error.get("type"))
    )
