"""`read_reply`: from status, headers and body to a `Reply`."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from msgspec import structs

from paceline.replies.body import decode_json
from paceline.replies.classify import (
    LOOKUPS,
    SENT_TO_SIGN_IN,
    Classification,
    classify_2xx,
    classify_broken,
    classify_error,
    classify_page,
    classify_redirect,
    classify_unreadable,
)
from paceline.replies.documents import standard_body
from paceline.replies.echoes import RequestBody
from paceline.replies.error_codes import FAIL, Meaning
from paceline.replies.headers import pick_headers
from paceline.replies.quotas import read_quotas
from paceline.replies.reply import Blocked, Outcome, Quota, Reply, Usage
from paceline.replies.rules import Rule
from paceline.replies.times import ApiClock
from paceline.replies.usage import read_cost_bucket, read_tokens_used, read_usage

MAX_WAIT_S = 25 * 3600.0
"""Long enough for a daily quota, even on the day the clocks go back."""

_CAPPED = f"wait capped at {MAX_WAIT_S / 3600:.0f} h"
_PLAIN_SUCCESS = Reply(Outcome.SUCCESS)


def read_reply(
    status: int,
    headers: Mapping[str, str],
    body_bytes: bytes,
    now: float,
    *,
    rules: Sequence[Rule] = (),
    method: str = "",
    request_body: bytes = b"",
    expects_json: bool = False,
    truncated: bool = False,
    garbled: bool = False,
    is_standard: bool = False,
) -> Reply:
    """Say what an HTTP reply means. Never raises, whatever the API sent.

    `now` is when the reply arrived, in epoch seconds. The first of `rules` that matches
    overrides the built-in judgement. `truncated` says that `body_bytes` may be only the start,
    and `garbled` that the rest could not be decompressed. `is_standard` says that the body has
    been through `standard_body` already.

    The rest describes the request. Without `method`, `outcome_lost` and `not_found` are never set.
    `request_body` tells an echo of the job from an error, and `expects_json` says that a web page
    is not the answer that was asked for.
    """
    method, sent = method.upper(), RequestBody(request_body)
    picked = pick_headers(headers, rules)
    clock = ApiClock(now, picked.named.get("date"))
    quotas = read_quotas(picked, clock)
    retry_after_s = picked.retry_after_s(clock)

    if not is_standard:
        body_bytes = standard_body(body_bytes, picked.named.get("content-type", ""))
    document = decode_json(body_bytes)
    tokens_used = usage = None
    if isinstance(document, dict):
        tokens_used, usage = read_tokens_used(document), read_usage(document)
        if bucket := read_cost_bucket(document):
            quotas.append(bucket)

    # Flask-Limiter adds Retry-After to every reply, where it only repeats the reset.
    asks_to_wait = retry_after_s is not None and (
        status in (429, 503) or not _repeats_a_reset(retry_after_s, quotas)
    )
    if 200 <= status < 300:
        result = classify_page(status, body_bytes, method, expects_json) or classify_2xx(
            status, picked.named, document, body_bytes, method, sent
        )
        if result.meaning.outcome is Outcome.SUCCESS and garbled:
            result = classify_unreadable(status, method, "broken compression") or result
        elif result.meaning.outcome is Outcome.SUCCESS and not truncated:
            result = classify_broken(status, picked.named, body_bytes, method) or result
    elif 300 <= status < 400:
        result = classify_redirect(status, picked.named, method)
    else:
        spent = any(map(_is_spent, quotas))
        result = classify_error(
            status, picked.named, document, body_bytes, sent, spent=spent, waits=asks_to_wait
        )
    if rules:
        result = _apply_rules(rules, result, status, headers, document, body_bytes)

    outcome = result.meaning.outcome
    if outcome is Outcome.SUCCESS:
        if (
            not quotas
            and retry_after_s is None
            and tokens_used is None
            and not usage
            and result.then is None
        ):
            return _PLAIN_SUCCESS
        if status == 202:
            retry_after_s = None  # It says when to poll for the result.
    elif outcome is not Outcome.THROTTLED and not asks_to_wait:
        retry_after_s = None
    return _build_reply(method, status, result, quotas, retry_after_s, tokens_used, usage)


def read_retry_after(headers: Mapping[str, str], now: float, rules: Sequence[Rule]) -> float | None:
    """The wait that a reply's headers ask for, whatever its status."""
    picked = pick_headers(headers, rules)
    clock = ApiClock(now, picked.named.get("date"))
    wait_s = picked.retry_after_s(clock)
    return (
        None if wait_s is None or _repeats_a_reset(wait_s, read_quotas(picked, clock)) else wait_s
    )


def _apply_rules(
    rules: Sequence[Rule],
    built_in: Classification,
    status: int,
    headers: Mapping[str, str],
    document: Any,
    body: bytes,
) -> Classification:
    for number, rule in enumerate(rules, start=1):
        if rule.matches(status, headers, document, body) and rule.overrules(
            status, built_in.meaning
        ):
            outcome = Outcome(rule.outcome or (Outcome.FAIL if rule.hold else Outcome.SUCCESS))
            # "A 302 means success" is not meant for the 302 of an expired session.
            if built_in is SENT_TO_SIGN_IN and outcome is Outcome.SUCCESS and not rule.header:
                continue
            # Asking for another try does not say that this one did nothing.
            unsure = built_in.meaning.unsure and outcome is Outcome.RETRY
            meaning = Meaning(outcome, cast(Blocked | None, rule.hold), unsure)
            wait_s = rule.wait_s if built_in.wait_s is None else built_in.wait_s
            then = None if rule.then is None else str(rule.then or "")
            return Classification(meaning, f"rule {number}", wait_s, then)
    return built_in


def _build_reply(
    method: str,
    status: int,
    result: Classification,
    quotas: list[Quota],
    retry_after_s: float | None,
    tokens_used: float | None,
    usage: Usage | None,
) -> Reply:
    outcome = result.meaning.outcome
    tightest = _tightest(quotas)
    binding_s = None
    if outcome in (Outcome.THROTTLED, Outcome.RETRY):
        binding_s = result.wait_s if retry_after_s is None else retry_after_s
    wait_s = binding_s
    if wait_s is None:
        wait_s = _wait_for_quota(outcome, tightest, quotas)
    if wait_s is None and outcome is Outcome.SUCCESS:
        wait_s = retry_after_s

    cause = ""
    if outcome is not Outcome.SUCCESS:
        cause = f"HTTP {status}: {result.detail}" if result.detail else f"HTTP {status}"
    if wait_s is not None and wait_s > MAX_WAIT_S:
        wait_s = MAX_WAIT_S
        cause = f"{cause} ({_CAPPED})" if cause else _CAPPED
    return Reply(
        outcome,
        wait_s=wait_s,
        limit=tightest.limit if tightest else None,
        remaining=tightest.remaining if tightest else None,
        quotas=tuple(map(_cap_reset, quotas)),
        retry_after_s=None if binding_s is None else wait_s,
        blocked=result.meaning.blocked,
        overloaded=status in (503, 529) and outcome is Outcome.RETRY,
        crashed=status == 500 and outcome is Outcome.RETRY,
        not_found=status in (404, 410) and method in LOOKUPS and result.meaning == FAIL,
        # The other methods are idempotent, so a repeat does no harm.
        outcome_lost=result.meaning.unsure and method in ("POST", "PATCH"),
        tokens_used=tokens_used,
        usage=usage,
        cause=cause,
        then=result.then,
    )


def _wait_for_quota(outcome: Outcome, tightest: Quota | None, quotas: list[Quota]) -> float | None:
    if tightest is None:
        return None
    if _is_spent(tightest):
        return tightest.reset_s
    if outcome is not Outcome.THROTTLED:
        return None if tightest.remaining is None else 0.0
    # A quota with some left did not cause the refusal, but one that gives no count may have.
    uncounted = [q.reset_s for q in quotas if q.remaining is None and q.reset_s is not None]
    return max(uncounted, default=None)


def _tightest(quotas: list[Quota]) -> Quota | None:
    """The spent quota that resets last, or else the one with the least left."""
    if len(quotas) < 2:
        return quotas[0] if quotas else None
    if spent := list(filter(_is_spent, quotas)):
        return max(spent, key=lambda q: (q.window_s or 0) if q.reset_s is None else q.reset_s)
    counted = [quota for quota in quotas if quota.remaining is not None]
    if counted and all(quota.limit for quota in counted):
        return min(counted, key=lambda quota: (quota.remaining or 0) / (quota.limit or 1))
    return min(counted, key=lambda quota: quota.remaining or 0, default=quotas[0])


def _is_spent(quota: Quota) -> bool:
    return quota.remaining is not None and quota.remaining < 1


def _repeats_a_reset(retry_after_s: float, quotas: list[Quota]) -> bool:
    return any(
        quota.reset_s is not None and abs(quota.reset_s - retry_after_s) <= quota.rounding_s
        for quota in quotas
    )


def _cap_reset(quota: Quota) -> Quota:
    if quota.reset_s is None or quota.reset_s <= MAX_WAIT_S:
        return quota
    return structs.replace(quota, reset_s=MAX_WAIT_S, reset_stamp=None)
