"""Judging a call by the built-in rules: its error codes first, and then its status."""

import re
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from paceline.replies import error_codes, sign_in
from paceline.replies.echoes import Sent
from paceline.replies.error_body import Complaint, as_code, read_complaint
from paceline.replies.error_codes import FAIL, RETRY, SUCCESS, THROTTLED, Meaning, normalize
from paceline.replies.hidden_failures import (
    error_status,
    find_failure,
    has_failed_part,
    parts_of,
    user_errors,
)


class Verdict(Struct, frozen=True):
    meaning: Meaning
    detail: str | None = None
    """An error code, or a few words of ours."""
    wait_s: float | None = None
    """A wait given by something other than a header."""


LOOKUPS = ("GET", "HEAD")
_WRITES = ("POST", "PUT", "PATCH", "DELETE")
_SUCCEEDED = Verdict(SUCCESS)
SENT_TO_SIGN_IN = Verdict(error_codes.BAD_CREDENTIALS, "redirected to a sign-in page")


def judge_page(status: int, body: bytes, method: str, expects_json: bool) -> Verdict | None:
    """For a 2xx that is a whole web page. None if that is no sign of trouble."""
    # Azure DevOps sends its sign-in page as a 203. A 201 or 202 is deliberate.
    if status not in (200, 203) or not sign_in.is_page(body):
        return None
    writes = method in _WRITES
    # Where a page is a likely answer, it may have a sign-in box beside its real content.
    signs_needed = 1 if writes and expects_json else 2
    if (writes or expects_json) and sign_in.signs_of_sign_in(body) >= signs_needed:
        return Verdict(error_codes.BAD_CREDENTIALS, "a sign-in page")
    if writes and expects_json:
        advice = "a web page; if it means success, add the header 'Accept: text/html'"
        return Verdict(error_codes.UNSURE_FAIL, advice)
    return None


def judge_2xx(
    status: int, headers: dict[str, str], document: Any, body: bytes, method: str, sent: Sent
) -> Verdict:
    if (grpc_status := headers.get("grpc-status", "0")) != "0":
        code = error_codes.GRPC_STATUSES.get(grpc_status, "gRPC error")
        return Verdict(error_codes.CODES_UNDER_2XX.get(normalize(code), FAIL), code)
    looks_up = method in LOOKUPS
    failure = find_failure(document, body, sent, shows_record=looks_up or status == 201)
    if status == 207 or not (failure or looks_up):
        if has_failed_part(status, document, body, sent):
            return _judge_parts(status, document, body)
        if failure:
            return Verdict(FAIL, failure)  # Sending a 207 again would repeat the parts that worked.
    if failure is None:
        return _SUCCEEDED

    if failure == "userErrors":
        complaint = read_complaint(user_errors(document), body)
        # Beside other mutations, a repeat would run those again.
        known = _look_up(complaint, error_codes.CODES) if len(document["data"]) == 1 else None
        return known or Verdict(FAIL, _code_to_show(complaint, status, sent) or failure)
    complaint = read_complaint(document, body)
    if known := _look_up(complaint, error_codes.CODES_UNDER_2XX):
        return known
    meaning = THROTTLED if error_codes.THROTTLE_OPENING.match(complaint.message) else FAIL
    return Verdict(meaning, _code_to_show(complaint, status, sent) or failure, complaint.wait_s)


def _judge_parts(status: int, document: Any, body: bytes) -> Verdict:
    """A batch is not sent again, which would repeat the parts that worked, unless it has one."""
    parts = [part for _, part in islice(parts_of(status, document, body), 2)]
    if len(parts) == 1 and status != 207:
        complaint = read_complaint(parts[0].get("body") or parts[0], b"")
        if known := _look_up(complaint, error_codes.CODES):
            return known
        if error_status(parts[0]) == 429:
            return Verdict(THROTTLED, "429", complaint.wait_s)
    return Verdict(FAIL, "partial failure")


def judge_redirect(status: int, headers: dict[str, str], method: str) -> Verdict:
    if sign_in.is_sign_in_url(headers.get("location", "")):
        return SENT_TO_SIGN_IN
    if status in (302, 303) and method in _WRITES:
        # Forms and Apps Script answer so after doing the work, and other servers instead of it.
        advice = (
            f"if it means success, use --success-status {status} or success_statuses = [{status}]"
        )
        return Verdict(error_codes.UNSURE_FAIL, advice)
    return Verdict(FAIL, "redirects are not followed")


def judge_error(
    status: int,
    headers: dict[str, str],
    document: Any,
    body: bytes,
    sent: Sent,
    *,
    spent: bool,
    waits: bool,
) -> Verdict:
    """`spent` says that a reported quota is used up, and `waits` that there is a Retry-After."""
    complaint = read_complaint(document, body)
    if aws_code := as_code(headers.get("x-amzn-errortype", "").partition(":")[0]):
        complaint.codes.insert(0, aws_code)
    code = _code_to_show(complaint, status, sent)

    if status == 401:
        return Verdict(error_codes.BAD_CREDENTIALS, code)
    if status in (403, 429) and error_codes.GITHUB_SECONDARY_LIMIT in complaint.message:
        wait_s = None if spent else error_codes.GITHUB_SECONDARY_WAIT_S
        return Verdict(THROTTLED, error_codes.GITHUB_SECONDARY_LIMIT, wait_s)
    verdict = _look_up(complaint, error_codes.CODES) or Verdict(
        _meaning_of_status(status, complaint, spent=spent, waits=waits), code, complaint.wait_s
    )
    if status == 402 and verdict.meaning == THROTTLED:  # Gemini's has RESOURCE_EXHAUSTED.
        verdict = Verdict(error_codes.NO_CREDIT, verdict.detail)

    # The API's own advice settles fail or retry, but makes a throttle or a hold no less of one.
    advice = headers.get("stripe-should-retry") or headers.get("x-should-retry")
    if advice in ("true", "false") and verdict.meaning in (FAIL, RETRY):
        verdict = replace(verdict, meaning=RETRY if advice == "true" else FAIL)
    if (
        status >= 500
        and status not in error_codes.REFUSING_5XX
        and verdict.meaning in (FAIL, RETRY)
    ):
        verdict = replace(verdict, meaning=replace(verdict.meaning, unsure=True))
    return verdict


def _look_up(complaint: Complaint, table: dict[str, Meaning]) -> Verdict | None:
    for opening, (meaning, code) in error_codes.OPENINGS.items():
        if re.match(opening, complaint.message):
            return Verdict(meaning, code)
    if "OAuthException" in complaint.codes:
        table = table | error_codes.META_CODES
    for code in complaint.codes:
        if known := table.get(normalize(code)) or error_codes.EXACT_CODES.get(code):
            return Verdict(known, code, complaint.wait_s)
    return None


def _meaning_of_status(status: int, complaint: Complaint, *, spent: bool, waits: bool) -> Meaning:
    if status in (403, 503) and (spent or error_codes.THROTTLE_OPENING.match(complaint.message)):
        return THROTTLED
    if status == 402 and "invalid_request_error" in complaint.codes:
        return FAIL  # Stripe: this one payment did not go through.
    if status in error_codes.STATUSES:
        return error_codes.STATUSES[status]
    if status >= 500:
        return RETRY
    if waits and status in (403, 418):
        return THROTTLED
    if waits and status in (409, 413):
        return RETRY
    if status == 409 and error_codes.PASSING_CONFLICT.search(complaint.message):
        return RETRY
    # A 400 often quotes the job, so its message counts only if it says this and nothing else.
    says_only_that = error_codes.THROTTLE_OPENING.fullmatch(complaint.message.rstrip(".!"))
    return THROTTLED if says_only_that and set(complaint.codes) <= {str(status)} else FAIL


def _code_to_show(complaint: Complaint, status: int, sent: Sent) -> str | None:
    """Not a value of the job's, which would make alike refusals look different."""
    return next((c for c in complaint.codes if c != str(status) and not sent.holds(c)), None)
