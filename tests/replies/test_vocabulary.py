"""Vendors' words for a throttle, spent credit and a conflict that passes."""

import json

import pytest

from paceline.replies import read_reply

MODIFIED = "This product is currently being modified. Please try again later."
CAPPED = "You have reached your specified workspace API usage limits."
DEPLETED = "Your prepayment credits are depleted."
PARALLEL = {"userErrors": [{"code": "TOO_MANY_PARALLEL_REQUESTS_FOR_THIS_PRODUCT"}]}


@pytest.mark.parametrize(
    ("status", "body", "meaning"),
    [
        (403, {"error": {"errors": [{"reason": "quotaExceeded"}], "code": 403}}, "throttled"),
        (403, {"error": {"errors": [{"reason": "storageQuotaExceeded"}]}}, "fail"),
        (477, {}, "throttled"),
        (
            422,
            {"message": "Failed", "errors": [{"message": "was submitted too quickly"}]},
            "throttled",
        ),
        (400, {"error": {"type": "invalid_request_error", "message": CAPPED}}, "credit"),
        (402, {"error": {"code": 402, "status": "RESOURCE_EXHAUSTED"}}, "credit"),
        (429, {"error": {"status": "RESOURCE_EXHAUSTED", "message": DEPLETED}}, "credit"),
        (429, {"errors": [{"error": "PUBLIC_API_BILLING_LIMIT_EXCEEDED"}]}, "credit"),
        (400, [{"errorCode": "UNABLE_TO_LOCK_ROW"}], "retry"),
        (400, [{"errorCode": "DUPLICATE_VALUE"}], "fail"),
        (409, {"object": "error", "code": "conflict_error"}, "retry"),
        (409, {"code": "ConflictError", "message": "It exists"}, "fail"),
        (409, {"error": "DatabaseConflict"}, "retry"),
        (409, {"error": {"code": "Directory_ConcurrencyViolation"}}, "retry"),
        (412, {"error": {"code": "ErrorIrresolvableConflict"}}, "retry"),
        (422, {"errors": {"product": [MODIFIED]}}, "retry"),
        (422, {"errors": {"title": [f"cannot be '{MODIFIED}'"]}}, "fail"),
        (200, {"data": {"a": PARALLEL}}, "retry"),
        (200, {"data": {"a": PARALLEL, "b": {"userErrors": []}}}, "fail"),
        (405, {"message": "Base branch was modified. Review and try the merge again."}, "retry"),
        (409, {"errorMessages": ["Not saved, due to a conflicting update."]}, "retry"),
        (409, {"message": "The row is locked. Please try again."}, "retry"),
        (409, {"message": "That name is taken. Try again with another."}, "fail"),
    ],
    ids=str,
)
def test_meaning(status, body, meaning):
    reply = read_reply(status, {}, json.dumps(body).encode(), 0, method="POST")
    assert (reply.blocked or reply.outcome, reply.outcome_lost) == (meaning, False)


def test_hubspots_migration_says_how_long_to_wait():
    assert read_reply(477, {"Retry-After": "3600"}, b"", 0).retry_after_s == 3600
