"""Makes what a worker reports fit to store and to pace by. It is input like any other."""

import math
from typing import Final

from msgspec.structs import astuple, replace

from paceline.base.errors import InputError
from paceline.calls.action import MAX_REPLY_BYTES
from paceline.calls.secrets import MASK
from paceline.jobs.claims import Report, Result
from paceline.jobs.steps import Sequel
from paceline.jobs.submission import printable, split_lane
from paceline.replies import MAX_WAIT_S, Quota, Reply
from paceline.replies.kept_headers import kept_headers
from paceline.replies.reply import Usage

_OLDEST_CALL_S: Final = 31 * 86400.0
_LARGEST_AMOUNT: Final = 1e15
_MOST_QUOTAS: Final = 16
_LONGEST_TEXT: Final = 200


def vetted(report: Report, now: float) -> Report:
    """Drops a report's invalid details. Refusing it would lose the call's outcome."""
    if not (math.isfinite(report.sent_at) and math.isfinite(report.answered_at)):
        raise InputError("a report's times need to be finite")
    sent_at = min(max(report.sent_at, now - _OLDEST_CALL_S), now)
    items = len(report.result.items)
    if len(set(report.jobs)) < len(report.jobs) or items not in (0, len(report.jobs)):
        raise InputError("a batch's report needs one result for each of its jobs")
    answered_at = min(max(report.answered_at, sent_at), now)
    result = _vetted_result(report.result)
    return replace(report, result=result, sent_at=sent_at, answered_at=answered_at)


def _vetted_result(result: Result) -> Result:
    return replace(
        result,
        reply=_vetted_reply(result.reply),
        sequel=result.sequel and _vetted_sequel(result.sequel),
        status=result.status if 100 <= (result.status or 0) <= 999 else None,
        body=result.body[:MAX_REPLY_BYTES],
        truncated=result.truncated or len(result.body) > MAX_REPLY_BYTES,
        headers=kept_headers(result.headers, MASK),
        items=tuple(_vetted_result(replace(each, items=())) for each in result.items),
    )


def _vetted_sequel(sequel: Sequel) -> Sequel:
    if to := sequel.handover:
        key = split_lane(to.lane)[1]
        amounts = to.cost.units, to.cost.tokens
        if key != printable(key) or any(_within(n, _LARGEST_AMOUNT) != n for n in amounts):
            return Sequel(failure="its next step has a key or a cost that cannot be stored")
    return replace(sequel, wait_s=_within(sequel.wait_s, _OLDEST_CALL_S) or 0.0)


def _vetted_reply(reply: Reply) -> Reply:
    return replace(
        reply,
        wait_s=_within(reply.wait_s, MAX_WAIT_S),
        retry_after_s=_within(reply.retry_after_s, MAX_WAIT_S),
        limit=_within(reply.limit, _LARGEST_AMOUNT),
        remaining=_within(reply.remaining, _LARGEST_AMOUNT),
        tokens_used=_within(reply.tokens_used, _LARGEST_AMOUNT),
        usage=reply.usage and _vetted_usage(reply.usage),
        quotas=tuple(map(_vetted_quota, reply.quotas[:_MOST_QUOTAS])),
        cause=_text(reply.cause),
    )


def _vetted_usage(usage: Usage) -> Usage:
    return Usage(*(_within(count, _LARGEST_AMOUNT) or 0.0 for count in astuple(usage)))


def _vetted_quota(quota: Quota) -> Quota:
    return replace(
        quota,
        name=_text(quota.name),
        limit=_positive(quota.limit, _LARGEST_AMOUNT),
        remaining=_within(quota.remaining, _LARGEST_AMOUNT),
        reset_s=_within(quota.reset_s, _OLDEST_CALL_S),
        rounding_s=_within(quota.rounding_s, MAX_WAIT_S) or 0.0,
        reset_stamp=_within(quota.reset_stamp, _LARGEST_AMOUNT),
        window_s=_positive(quota.window_s, _OLDEST_CALL_S),
    )


def _within(number: float | None, most: float) -> float | None:
    return min(number, most) if number is not None and 0 <= number < math.inf else None


def _positive(number: float | None, most: float) -> float | None:
    """Checks a number that pacing divides by, and so must be above zero."""
    return _within(number, most) if (number or 0) >= 1e-3 else None


def _text(text: str) -> str:
    return printable(text)[:_LONGEST_TEXT]
