"""Judging a call by the built-in rules: its error codes first, and then its status."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from paceline.replies import vocabulary
from paceline.replies.body import dig
from paceline.replies.complaint import Complaint, as_code, read_complaint
from paceline.replies.hidden_failures import find_failure, user_errors
from paceline.replies.sign_in import is_sign_in_url
from paceline.replies.vocabulary import FAIL, RETRY, SUCCESS, THROTTLED, Meaning, normalize


class Verdict(Struct, frozen=True):
    meaning: Meaning
    detail: str | None = None
    """An error code, or a few words of ours."""
    wait_s: float | None = None
    """A wait given by something other than a header."""


_SUCCEEDED = Verdict(SUCCESS)
SENT_TO_SIGN_IN = Verdict(vocabulary.BAD_CREDENTIALS, "redirected to a sign-in page")


def judge_2xx(status: int, headers: dict[str, str], document: Any, body: bytes) -> Verdict:
    if (grpc_status := headers.get("grpc-status", "0")) != "0":
        code = vocabulary.GRPC_STATUSES.get(grpc_status, "gRPC error")
        return Verdict(vocabulary.CODES_UNDER_2XX.get(normalize(code), FAIL), code)
    failure = find_failure(status, document, body)
    if failure is None:
        return _SUCCEEDED
    if status == 207:
        return Verdict(FAIL, failure)  # Sending it again would repeat the parts that worked.

    complaint = read_complaint(document, body)
    if known := _look_up(complaint, vocabulary.CODES_UNDER_2XX):
        return known
    if failure == "userErrors":
        return Verdict(FAIL, as_code(dig(user_errors(document), "0", "code")) or failure)
    meaning = THROTTLED if vocabulary.THROTTLE_OPENING.match(complaint.message) else FAIL
    return Verdict(meaning, _code_to_show(complaint, status) or failure, complaint.wait_s)


def judge_redirect(status: int, headers: dict[str, str], method: str) -> Verdict:
    if is_sign_in_url(headers.get("location", "")):
        return SENT_TO_SIGN_IN
    if status in (302, 303) and method in ("POST", "PUT", "PATCH", "DELETE"):
        # Forms and Apps Script answer so after doing the work, and other servers instead of it.
        advice = (
            f"if it means success, use --success-status {status} or success_statuses = [{status}]"
        )
        return Verdict(vocabulary.UNSURE_FAIL, advice)
    return Verdict(FAIL, "redirects are not followed")


def judge_error(
    status: int, headers: dict[str, str], document: Any, body: bytes, *, spent: bool, waits: bool
) -> Verdict:
    """`spent` says that a reported quota is used up, and `waits` that there is a Retry-After."""
    complaint = read_complaint(document, body)
    if aws_code := as_code(headers.get("x-amzn-errortype", "").partition(":")[0]):
        complaint.codes.insert(0, aws_code)
    code = _code_to_show(complaint, status)

    if status == 401:
        return Verdict(vocabulary.BAD_CREDENTIALS, code)
    if status in (403, 429) and vocabulary.GITHUB_SECONDARY_LIMIT in complaint.message:
        wait_s = None if spent else vocabulary.GITHUB_SECONDARY_WAIT_S
        return Verdict(THROTTLED, vocabulary.GITHUB_SECONDARY_LIMIT, wait_s)
    verdict = _look_up(complaint, vocabulary.CODES) or Verdict(
        _meaning_of_status(status, complaint, spent=spent, waits=waits), code, complaint.wait_s
    )

    # The API's own advice settles fail or retry, but makes a throttle or a hold no less of one.
    advice = headers.get("stripe-should-retry") or headers.get("x-should-retry")
    if advice in ("true", "false") and verdict.meaning in (FAIL, RETRY):
        verdict = replace(verdict, meaning=RETRY if advice == "true" else FAIL)
    if status >= 500 and status not in vocabulary.REFUSING_5XX and verdict.meaning in (FAIL, RETRY):
        verdict = replace(verdict, meaning=replace(verdict.meaning, unsure=True))
    return verdict


def _look_up(complaint: Complaint, table: dict[str, Meaning]) -> Verdict | None:
    for opening, (meaning, code) in vocabulary.OPENINGS.items():
        if complaint.message.startswith(opening):
            return Verdict(meaning, code)
    if "OAuthException" in complaint.codes:
        table = table | vocabulary.META_CODES
    for code in complaint.codes:
        if known := table.get(normalize(code)):
            return Verdict(known, code, complaint.wait_s)
    return None


def _meaning_of_status(status: int, complaint: Complaint, *, spent: bool, waits: bool) -> Meaning:
    if status in (403, 503) and (spent or vocabulary.THROTTLE_OPENING.match(complaint.message)):
        return THROTTLED
    if status == 402 and "invalid_request_error" in complaint.codes:
        return FAIL  # Stripe: this one payment did not go through.
    if status in vocabulary.STATUSES:
        return vocabulary.STATUSES[status]
    if status >= 500:
        return RETRY
    if waits and status in (403, 418):
        return THROTTLED
    if waits and status in (409, 413):
        return RETRY
    # A 400 often quotes the job, so its message counts only if it says this and nothing else.
    says_only_that = vocabulary.THROTTLE_OPENING.fullmatch(complaint.message.rstrip(".!"))
    return THROTTLED if says_only_that and not _code_to_show(complaint, status) else FAIL


def _code_to_show(complaint: Complaint, status: int) -> str | None:
    return next((code for code in complaint.codes if code != str(status)), None)
