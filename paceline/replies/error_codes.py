"""The table of statuses, error codes and phrases that mean something particular.

Codes are compared in lower case and without punctuation, so `rate_limited` is also `RATELIMITED`.
"""

import re

from msgspec import Struct

from paceline.replies.reply import Blocked, Outcome


class Meaning(Struct, frozen=True):
    outcome: Outcome
    blocked: Blocked | None = None
    unsure: bool = False
    """The reply is no definite refusal, so the API may have done the work."""


SUCCESS = Meaning(Outcome.SUCCESS)
THROTTLED = Meaning(Outcome.THROTTLED)
RETRY = Meaning(Outcome.RETRY)
FAIL = Meaning(Outcome.FAIL)
UNSURE_RETRY = Meaning(Outcome.RETRY, unsure=True)
UNSURE_FAIL = Meaning(Outcome.FAIL, unsure=True)
BAD_CREDENTIALS = Meaning(Outcome.FAIL, "credentials")
NO_CREDIT = Meaning(Outcome.FAIL, "credit")

# Any other 5xx is a retry, and anything else a failure.
STATUSES = {
    401: BAD_CREDENTIALS,
    402: NO_CREDIT,
    407: BAD_CREDENTIALS,
    408: RETRY,
    420: THROTTLED,
    421: RETRY,
    423: RETRY,
    425: RETRY,
    429: THROTTLED,
    477: THROTTLED,  # HubSpot, while it moves an account between data centres
    501: FAIL,
    505: FAIL,
    511: BAD_CREDENTIALS,
}

# The 5xx that turn a call away before any work. After any other, the work may have been done.
# From 521 on they are Cloudflare's, for an origin that it could not reach, and 529 for overload.
REFUSING_5XX = frozenset({501, 503, 505, 511, 521, 523, 525, 526, 529, 530})

GRPC_STATUSES = {
    "4": "DEADLINE_EXCEEDED",
    "8": "RESOURCE_EXHAUSTED",
    "10": "ABORTED",
    "13": "INTERNAL",
    "14": "UNAVAILABLE",
    "16": "UNAUTHENTICATED",
}


def normalize(code: str) -> str:
    return re.sub(r"[^a-z0-9]", "", code.lower())


def _table(*rows: tuple[Meaning, str]) -> dict[str, Meaning]:
    return {normalize(code): meaning for meaning, codes in rows for code in codes.split()}


CODES = _table(
    (
        THROTTLED,
        """
        rate_limit rate_limited rate_limit_error rate_limit_exceeded rate_limit_reached
        userRateLimitExceeded dailyLimitExceeded RESOURCE_EXHAUSTED OVER_QUERY_LIMIT
        too_many_requests TooManyRequestsException REQUEST_LIMIT_EXCEEDED M_LIMIT_EXCEEDED
        throttled Throttling ThrottlingException ThrottledException RequestThrottled
        RequestThrottledException ProvisionedThroughputExceededException SlowDown
        quotaExceeded sharingRateLimitExceeded TooManyJobs activityLimitReached ApplicationThrottled
        """,
    ),
    (
        NO_CREDIT,
        """
        insufficient_quota insufficient_credits enforced_spend_limit_reached
        billing_hard_limit_reached billing_not_active BILLING_DISABLED
        PUBLIC_API_BILLING_LIMIT_EXCEEDED
        """,
    ),
    (
        BAD_CREDENTIALS,
        """
        invalid_auth not_authed invalid_api_key API_KEY_INVALID UNAUTHENTICATED
        authentication_error INVALID_SESSION_ID ExpiredTokenException InvalidAccessKeyId
        InvalidClientTokenId UnrecognizedClientException
        """,
    ),
    (RETRY, "RequestTimeout overloaded_error"),
    # Conflicts that pass, such as a record that another call has locked.
    (RETRY, "lock_timeout idempotency_key_in_use"),  # Stripe
    (RETRY, "UNABLE_TO_LOCK_ROW SERVER_UNAVAILABLE"),  # Salesforce
    (
        RETRY,
        "TOO_MANY_PARALLEL_REQUESTS_FOR_THIS_PRODUCT IDEMPOTENCY_CONCURRENT_REQUEST",
    ),  # Shopify
    (RETRY, "RETRIABLE_ERROR"),  # Airtable
    (RETRY, "team_added_to_org"),  # Slack
    (RETRY, "DatabaseConflict"),  # Zendesk
    (RETRY, "ABORTED CONCURRENT_MODIFICATION concurrentAccess resourceNotReady"),  # Google
    (
        RETRY,  # Microsoft Graph
        """
        Directory_ConcurrencyViolation ErrorIrresolvableConflict IrresolvableConflict
        ConcurrentItemSave ErrorTooManyObjectsOpened ErrorServerBusy
        """,
    ),
    # Stripe's 402 is about one customer's card or one request, not about our account.
    (FAIL, "card_error card_declined"),
)

# Notion's. Other spellings, such as `ConflictError`, usually mean that the record exists.
EXACT_CODES = {"conflict_error": RETRY}

# Under an error status these may be about the job, or add nothing. Under a 2xx they are all we get.
CODES_UNDER_2XX = CODES | _table(
    (THROTTLED, "429"),
    (BAD_CREDENTIALS, "401 token_expired token_revoked account_inactive"),
    (RETRY, "503 service_unavailable UNAVAILABLE"),
    (
        UNSURE_RETRY,
        "500 502 504 INTERNAL internal_error fatal_error INTERNAL_SERVER_ERROR DEADLINE_EXCEEDED",
    ),
)

# Meta answers 400 or 403 with the type OAuthException, and only the number tells why.
META_CODES = _table((THROTTLED, "4 17 32 613 80004 130429"), (BAD_CREDENTIALS, "190"))

# Beside a failed `Ack`, a number is the API's own and no HTTP status. This is eBay's call limit.
ACK_CODES = _table((THROTTLED, "518"))

# How a message begins where the codes mislead, and the code that it should have had.
OPENINGS = {
    "Your credit balance is too low": (NO_CREDIT, "credit_too_low"),  # Anthropic's 400
    "You have reached your specified .*usage limit": (NO_CREDIT, "usage_limit_reached"),  # The same
    "Your prepayment credits are depleted": (NO_CREDIT, "credit_too_low"),  # Gemini's 429
    "Request too large for": (FAIL, "request_too_large"),  # OpenAI's 429: it can never fit
    r"This \w+ is currently being modified": (RETRY, "being_modified"),  # Shopify's 409 and 422
    "Base branch was modified": (RETRY, "being_modified"),  # GitHub's 405
    "was submitted too quickly": (THROTTLED, "submitted_too_quickly"),  # GitHub's 422
}

# How a 409 with no known code, such as Jira's, says that it will pass.
PASSING_CONFLICT = re.compile(
    r"(try again|retry)( later| shortly| in |\W*$)|conflicting update|concurrent|simultaneous"
    r"|being (modified|updated|processed)",
    re.IGNORECASE,
)

# Anchored, because further on a message may be quoting the job.
THROTTLE_OPENING = re.compile(
    r"(\w+ )?rate[ -]?limit(ed| exceeded| reached)|too many requests|throttled", re.IGNORECASE
)

GITHUB_SECONDARY_LIMIT = "secondary rate limit"
GITHUB_SECONDARY_WAIT_S = 60.0
"""GitHub's documented least wait when it states none."""
