"""What a body says about cost: the tokens a call used, and Shopify's bucket of query points."""

from typing import Any

from paceline.replies.body import as_amount, dig
from paceline.replies.reply import Quota, Usage

_TOTALS = ("total_tokens", "totalTokens", "totalTokenCount")
# Anthropic gives no total. Tokens read from its cache do not count against its limits.
_PARTS = (
    "input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
    "prompt_tokens",
    "completion_tokens",
)
_INPUTS = ("prompt_tokens", "input_tokens", "inputTokens", "promptTokenCount", "prompt_eval_count")
_OUTPUTS = (
    *("completion_tokens", "output_tokens", "outputTokens", "candidatesTokenCount"),
    "eval_count",
)


def read_usage(document: dict[str, Any]) -> Usage | None:
    """The tokens that a language model's reply says it is billed for."""
    usage = document.get("usage") or document.get("usageMetadata")
    if not isinstance(usage, dict):
        if "eval_count" not in document:  # Ollama has its counts at the top.
            return None
        usage = document
    if isinstance(billed := usage.get("billed_units"), dict):
        usage = billed
    read, written, total = (_first(usage, names) for names in (_INPUTS, _OUTPUTS, _TOTALS))
    if read is None and written is None and total is None:
        return None
    read = read or 0.0
    # Anthropic and Bedrock count cached tokens beside the input, and the others within it.
    cached = _first(usage, ("cache_read_input_tokens", "cacheReadInputTokens")) or 0.0
    stored = _first(usage, ("cache_creation_input_tokens", "cacheWriteInputTokens")) or 0.0
    if not cached:
        details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
        within = dig(details, "cached_tokens") or usage.get("cachedContentTokenCount")
        cached = min(as_amount(within) or 0.0, read)
        read -= cached
    # Some APIs count a model's reasoning only in the total, and bill it as output.
    rest = 0.0 if total is None else total - read - cached - stored
    if total is not None and rest < (written or 0.0):  # So its input does include the cache.
        read = max(0.0, total - (written or 0.0) - cached - stored)
    return Usage(read, max(written or 0.0, rest), cached, stored)


def _first(usage: dict[str, Any], names: tuple[str, ...]) -> float | None:
    return next((n for name in names if (n := as_amount(usage.get(name))) is not None), None)


def read_tokens_used(document: dict[str, Any]) -> float | None:
    usage = document.get("usage") or document.get("usageMetadata")
    if not isinstance(usage, dict):
        return as_amount(dig(document.get("extensions"), "cost", "actualQueryCost"))
    for key in _TOTALS:
        if (total := as_amount(usage.get(key))) is not None:
            return total
    parts = [part for key in _PARTS if (part := as_amount(usage.get(key))) is not None]
    return sum(parts) if parts else None


def read_cost_bucket(document: dict[str, Any]) -> Quota | None:
    status = dig(document.get("extensions"), "cost", "throttleStatus")
    if not isinstance(status, dict):
        return None
    size = as_amount(status.get("maximumAvailable"))
    available = as_amount(status.get("currentlyAvailable"))
    per_second = as_amount(status.get("restoreRate"))
    if not size or available is None or per_second is None or per_second < 1e-6:
        return None
    return Quota(
        "cost",
        "tokens",
        limit=size,
        remaining=available,
        reset_s=max(0.0, size - available) / per_second,
        window_s=size / per_second,
        refills=True,
    )


def read_shortfall_wait_s(document: Any) -> float | None:
    """How long until the bucket holds enough for the query that it refused."""
    cost = dig(document, "extensions", "cost")
    needed = as_amount(dig(cost, "requestedQueryCost"))
    available = as_amount(dig(cost, "throttleStatus", "currentlyAvailable"))
    per_second = as_amount(dig(cost, "throttleStatus", "restoreRate"))
    if needed is None or available is None or not per_second or needed <= available:
        return None
    return (needed - available) / per_second
