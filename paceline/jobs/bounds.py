"""The most that a call to a language model can use, read from its request.

A token is at least one byte, so a request's size bounds what the model reads. Its `max_tokens`, or
the like, bounds what the model writes.
"""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from paceline.jobs import payloads
from paceline.jobs.rules import JobRules, TargetRules
from paceline.jobs.spending import Spend, Unit
from paceline.replies.paths import exact_json

_OUTPUT_LIMITS: Final = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "num_predict"),
    *("maxTokens", "maxOutputTokens", "maxTokenCount", "max_gen_len"),
)
_REPEATS: Final = ("n", "best_of", "candidateCount", "candidate_count", "num_return_sequences")
_PROMPTS: Final = ("messages", "prompt", "contents")
_SETTINGS: Final = (
    *("generationConfig", "generation_config", "inferenceConfig", "textGenerationConfig"),
    *("options", "parameters", "params", "body"),
)
"""Where APIs, and the items of their batches, nest the settings of a request."""
_UNSEEN_INPUT: Final = re.compile(
    rb'(?<!\\)"(image_url|file_id|file_url|file_?[uU]ri|previous_response_id|conversation'
    rb'|cached_?[cC]ontent|web_search_options|google_?[sS]earch|mcp_servers)"\s*:\s*(?!null)'
    rb'|(?<!\\)"type"\s*:\s*"(url|web_search\w*|web_fetch\w*|file_search|code_\w+|mcp)"'
)
"""Matches what has a model read more than the request's own text."""
_MODEL_FIELD: Final = re.compile(f'"({"|".join((*_OUTPUT_LIMITS, *_PROMPTS, "model"))})"'.encode())
NO_PRICE: Final = "a budget in money needs a `price` on the target {}"
_ADVICE: Final = "or set max_tokens_per_call on the target"


class Unbounded(Exception):
    """No budget could cover this call. The message says why."""


class Size(NamedTuple):
    read: int
    """The request's bytes."""
    written: int | None
    """The most tokens that it asks for, or None if it sets no limit."""
    for_model: bool
    """It looks like a request to a language model."""
    unseen: str | None
    """The setting, if any, by which the model reads what is not in the request."""
    envelope: int | None = None
    """For an item of a batch, the bytes that surround the items."""


class Most(NamedTuple):
    """The most that a job's call can cost."""

    own: Spend = Spend()
    shared: Spend = Spend()
    """The part that a batch pays once, however many jobs it carries."""


def size_of(
    rules: JobRules, target: TargetRules, payload: bytes, key: str, whole: bytes = b""
) -> Size:
    """Measures a job's request. `whole` is the job's own payload, where `payload` is a step's."""
    body = target.action.check(payloads.decode_stored(payload), key) or b""
    batching = rules.batching.get(target.name)
    sent = (whole or payload) if target.action.sends_payload else body
    return measure(sent, target, batching.envelope(key) if batching else None)


def may_be_for_model(rules: JobRules, target: TargetRules, payload: bytes) -> bool:
    """A quick look, which spares building and parsing the request of an ordinary record."""
    is_request = target.action.sends_payload and target.name not in rules.batching
    return not is_request or bool(_MODEL_FIELD.search(payload))


def pays_itself(target: TargetRules) -> bool:
    """Whether a budget on this target's run can be meant for no other target's calls."""
    return not (target.steps or target.on_success)


def measure(body: bytes, target: TargetRules, envelope: bytes | None = None) -> Size:
    tables = [table for text in (body, envelope) if text for table in _tables(exact_json(text), 2)]
    limits = [number for table in tables for number in _numbers(table, _OUTPUT_LIMITS)]
    models = [str(table["model"]) for table in tables if "model" in table]
    prompts = [table[name] for table in tables for name in _PROMPTS if name in table]
    inputs = models and any("input" in table for table in tables)
    written = None
    if limits:
        repeats = [number for table in tables for number in _numbers(table, _REPEATS)]
        listed = [len(t["prompt"]) for t in tables if isinstance(t.get("prompt"), list)]
        written = max(limits) * max(repeats, default=1) * max([1, *listed])
    elif (target.price and target.price.output == 0) or any("embed" in m.lower() for m in models):
        written = 0
    unseen = _UNSEEN_INPUT.search(body + (envelope or b""))
    for_model = bool(limits or prompts or inputs)
    setting = unseen and (unseen[1] or unseen[2]).decode()
    return Size(len(body), written, for_model, setting, None if envelope is None else len(envelope))


def most_spend(
    size: Size, target: TargetRules, unit: Unit, billed: bool, margin: float = 0.0
) -> Most:
    """The most that a call can cost. Raises Unbounded.

    `billed` says that the call is known to cost something. Otherwise it is free, unless its target
    or its request shows that it is not. `margin` is a number of tokens to add.
    """
    most = _most_alone(size, target, unit, billed, margin)
    if size.envelope is None:
        return Most(most)
    if target.max_tokens_per_call:
        whole = _most_alone(size, target, unit, billed, 0.0)
        return Most(most - whole, whole)
    fee = Spend(money=target.price.call if target.price else 0.0)
    return Most(most - fee, fee)


def _most_alone(size: Size, target: TargetRules, unit: Unit, billed: bool, margin: float) -> Spend:
    price, stated = target.price, target.max_tokens_per_call
    by_token = bool(stated or margin or size.for_model or (price and price.dearest_token))
    if price is None and unit == "money" and (billed or by_token):
        raise Unbounded(NO_PRICE.format(target.name))
    if price and not price.dearest_token and (unit == "money" or not (billed or by_token)):
        return Spend(money=price.call)
    if not (billed or by_token):
        return Spend()
    if stated:
        return Spend(stated + margin, price.at_most(0, 0, stated + margin) if price else 0.0)
    if size.written is None:
        raise Unbounded(
            f"a budget needs a bound on the output of {target.name}: "
            f"put max_tokens in its request, {_ADVICE}"
        )
    if size.unseen:
        raise Unbounded(
            f"a budget needs a bound on the input of {target.name}: "
            f"take {size.unseen} out of its request, {_ADVICE}"
        )
    read = size.read + (size.envelope or 0)  # A model may read the envelope with each item.
    money = price.at_most(read, size.written, margin) if price else 0.0
    return Spend(read + size.written + margin, money)


def _tables(value: Any, depth: int) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        for name in _SETTINGS if depth else ():
            if name in value:
                yield from _tables(value[name], depth - 1)


def _numbers(table: dict[str, Any], names: tuple[str, ...]) -> list[int]:
    """A table's cell gives text. Zero and -1, which mean no limit to some APIs, are left out."""
    texts = (str(table[name]).strip().removesuffix(".0") for name in names if name in table)
    return [int(text) for text in texts if text.isdecimal() and len(text) < 10 and int(text)]
