"""Classifies a reply by the built-in rules: its error codes first, and then its status."""

import re
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from paceline.replies import acks, error_codes, sign_in
from paceline.replies.body import decode_json, dig, is_whole_json
from paceline.replies.echoes import RequestBody
from paceline.replies.error_body import ErrorBody, as_code, read_error_body
from paceline.replies.error_codes import FAIL, RETRY, SUCCESS, THROTTLED, Meaning, normalize
from paceline.replies.hidden_failures import (
    FAILED_ACK,
    error_status,
    find_failure,
    has_failed_part,
    parts_of,
    states_error,
    user_errors,
)


class Classification(Struct, frozen=True):
    meaning: Meaning
    detail: str | None = None
    """An error code, or a few words of ours."""
    wait_s: float | None = None
    """A wait given by something other than a header."""
    then: str | None = None


LOOKUPS = ("GET", "HEAD")
_WRITES = ("POST", "PUT", "PATCH", "DELETE")
_PHP_CRASH = re.compile(rb"^(<b>)?(PHP )?(Fatal|Parse) error(</b>)?: ", re.MULTILINE)
_JSON_TYPE = re.compile(r"[\w.-]+/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE)
_FEW_WORDS = re.compile(rb'[^\[\]{}<>"\x00]{0,200}')
_TROUBLE = re.compile(rb"error|fail|exception|invalid|denied|expired|unable|not\b", re.IGNORECASE)
_SUCCEEDED = Classification(SUCCESS)
SENT_TO_SIGN_IN = Classification(error_codes.BAD_CREDENTIALS, "redirected to a sign-in page")


def classify_page(
    status: int, body: bytes, method: str, expects_json: bool
) -> Classification | None:
    """Classifies a 2xx that is a web page, such as a sign-in form. None if nothing is amiss."""
    # Azure DevOps sends its sign-in page as a 203, and firewalls theirs as a 202.
    if status not in (200, 202, 203) or not sign_in.is_html(body):
        return None
    writes, is_page = method in _WRITES, sign_in.is_page(body)
    if not (writes or expects_json):
        return None
    signs = sign_in.signs_of_sign_in(body)
    # Where a page is a likely answer, it may have a sign-in box beside its real content.
    # A fragment may be the job's own text, rendered.
    if signs >= (1 if writes and expects_json and is_page else 2):
        return Classification(error_codes.BAD_CREDENTIALS, "a sign-in page")
    if writes and expects_json and (is_page or signs > 0):
        advice = "a web page; if it means success, add the header 'Accept: text/html'"
        return Classification(error_codes.UNSURE_FAIL, advice)
    return None


def classify_2xx(
    status: int, headers: dict[str, str], document: Any, body: bytes, method: str, sent: RequestBody
) -> Classification:
    """Classifies a 2xx. It is a success unless its body or a gRPC header reports a failure."""
    if (grpc_status := headers.get("grpc-status", "0")) != "0":
        code = error_codes.GRPC_STATUSES.get(grpc_status, "gRPC error")
        return Classification(error_codes.CODES_UNDER_2XX.get(normalize(code), FAIL), code)
    if headers.get("x-amzn-waf-action") == "challenge":  # A 202 from a firewall, not the API.
        return Classification(error_codes.BAD_CREDENTIALS, "a firewall's challenge")
    looks_up = method in LOOKUPS
    if document is None and method in _WRITES and _PHP_CRASH.search(body, 0, 8192):
        return Classification(error_codes.UNSURE_RETRY, "PHP fatal error")  # Sent as a 200.
    failure = find_failure(document, body, sent, shows_record=looks_up or status == 201)
    if status == 207 or not (failure or looks_up):
        if has_failed_part(status, document, body, sent):
            return _classify_parts(status, document, body)
        if failure:
            return Classification(
                FAIL, failure
            )  # Sending a 207 again would repeat the parts that worked.
    if failure is None:
        return _SUCCEEDED

    if failure == FAILED_ACK:
        number = acks.error_number(body)
        shown = number if number and not sent.holds(number) else failure
        return Classification(error_codes.ACK_CODES.get(number or "", FAIL), shown)
    if failure == "userErrors":
        error = read_error_body(user_errors(document), body)
        # Beside other mutations, a repeat would run those again.
        known = _look_up(error, error_codes.CODES) if len(document["data"]) == 1 else None
        return known or Classification(FAIL, _code_to_show(error, status, sent) or failure)
    error = read_error_body(document, body)
    if known := _look_up(error, error_codes.CODES_UNDER_2XX):
        return known
    meaning = THROTTLED if error_codes.THROTTLE_OPENING.match(error.message) else FAIL
    return Classification(meaning, _code_to_show(error, status, sent) or failure, error.wait_s)


def _ends_in_error(stream: bytes) -> bool:
    """A model's stream has sent its 200 before it fails, so its last event is the verdict."""
    last = stream.rstrip().removesuffix(b"data: [DONE]").rstrip().rpartition(b"\n")[2]
    event = decode_json(last.removeprefix(b"data:"))
    return states_error(dig(event, "error")) or dig(event, "type") == "error"


def classify_broken(
    status: int, headers: dict[str, str], body: bytes, method: str
) -> Classification | None:
    """Classifies a whole 2xx that is a failed stream, or says it is JSON and is not.

    Returns None if nothing is amiss. A bare `OK` is a success, however it is typed.
    """
    if headers.get("content-type", "").startswith("text/event-stream") and _ends_in_error(body):
        return Classification(error_codes.UNSURE_RETRY, "the stream ended in an error")
    if not _JSON_TYPE.match(headers.get("content-type", "")):
        return None
    if is_whole_json(body) or (_FEW_WORDS.fullmatch(body) and not _TROUBLE.search(body)):
        return None
    return classify_unreadable(status, method, "broken JSON")


def classify_unreadable(status: int, method: str, flaw: str) -> Classification | None:
    """Classifies a 2xx whose body cannot be read. None for a 201 or 202, which says enough."""
    if status in (201, 202):
        return None
    if method in ("POST", "PATCH"):
        # An API that always answers so would get every write again at each attempt.
        advice = f"{flaw}; if it means success, give the target a rule that says so"
        return Classification(error_codes.UNSURE_FAIL, advice)
    return Classification(RETRY, flaw)


def _classify_parts(status: int, document: Any, body: bytes) -> Classification:
    """Fails a batch, since a retry would repeat the parts that worked. One part may be retried."""
    parts = [part for _, part in islice(parts_of(status, document, body), 2)]
    if len(parts) == 1 and status != 207:
        error = read_error_body(parts[0].get("body") or parts[0], b"")
        if known := _look_up(error, error_codes.CODES):
            return known
        if error_status(parts[0]) == 429:
            return Classification(THROTTLED, "429", error.wait_s)
    return Classification(FAIL, "partial failure")


def classify_redirect(status: int, headers: dict[str, str], method: str) -> Classification:
    """Classifies a 3xx. Redirects are never followed, so none is a success."""
    if sign_in.is_sign_in_url(headers.get("location", "")):
        return SENT_TO_SIGN_IN
    if status in (302, 303) and method in _WRITES:
        # Forms and Apps Script answer so after doing the work, and other servers instead of it.
        advice = (
            f"if it means success, use --success-status {status} or success_statuses = [{status}]"
        )
        return Classification(error_codes.UNSURE_FAIL, advice)
    return Classification(FAIL, "redirects are not followed")


def classify_error(
    status: int,
    headers: dict[str, str],
    document: Any,
    body: bytes,
    sent: RequestBody,
    *,
    spent: bool,
    waits: bool,
) -> Classification:
    """Classifies a 4xx or 5xx. `spent`: a quota is used up. `waits`: there is a Retry-After."""
    error = read_error_body(document, body)
    if aws_code := as_code(headers.get("x-amzn-errortype", "").partition(":")[0]):
        error.codes.insert(0, aws_code)
    code = _code_to_show(error, status, sent)

    if status == 401:
        return Classification(error_codes.BAD_CREDENTIALS, code)
    if status in (403, 429) and error_codes.GITHUB_SECONDARY_LIMIT in error.message:
        wait_s = None if spent else error_codes.GITHUB_SECONDARY_WAIT_S
        return Classification(THROTTLED, error_codes.GITHUB_SECONDARY_LIMIT, wait_s)
    result = _look_up(error, error_codes.CODES) or Classification(
        _meaning_of_status(status, error, spent=spent, waits=waits), code, error.wait_s
    )
    if status == 402 and result.meaning == THROTTLED:  # Gemini's has RESOURCE_EXHAUSTED.
        result = Classification(error_codes.NO_CREDIT, result.detail)

    # The API's advice chooses between fail and retry. It does not override a throttle or a hold.
    advice = headers.get("stripe-should-retry") or headers.get("x-should-retry")
    if advice in ("true", "false") and result.meaning in (FAIL, RETRY):
        result = replace(result, meaning=RETRY if advice == "true" else FAIL)
    if status >= 500 and status not in error_codes.REFUSING_5XX:  # Whatever its words say.
        result = replace(result, meaning=replace(result.meaning, unsure=True))
    return result


def _look_up(error: ErrorBody, table: dict[str, Meaning]) -> Classification | None:
    for opening, (meaning, code) in error_codes.OPENINGS.items():
        if re.match(opening, error.message):
            return Classification(meaning, code)
    if "OAuthException" in error.codes:
        table = table | error_codes.META_CODES
    for code in error.codes:
        if known := table.get(normalize(code)) or error_codes.EXACT_CODES.get(code):
            return Classification(known, code, error.wait_s)
    return None


def _meaning_of_status(status: int, error: ErrorBody, *, spent: bool, waits: bool) -> Meaning:
    if status in (403, 503) and (spent or error_codes.THROTTLE_OPENING.match(error.message)):
        return THROTTLED
    if status == 402 and "invalid_request_error" in error.codes:
        return FAIL  # Stripe: this one payment did not go through.
    if status in error_codes.STATUSES:
        return error_codes.STATUSES[status]
    if status >= 500:
        return RETRY
    if waits and status in (403, 418):
        return THROTTLED
    if waits and status in (409, 413):
        return RETRY
    if status == 409 and error_codes.PASSING_CONFLICT.search(error.message):
        return RETRY
    # A 400 often quotes the job, so its message counts only if it says this and nothing else.
    says_only_that = error_codes.THROTTLE_OPENING.fullmatch(error.message.rstrip(".!"))
    return THROTTLED if says_only_that and set(error.codes) <= {str(status)} else FAIL


def _code_to_show(error: ErrorBody, status: int, sent: RequestBody) -> str | None:
    """The first code that is not the job's own data, which would make like failures differ."""
    return next((c for c in error.codes if c != str(status) and not sent.holds(c)), None)
