import json

import pytest

from paceline.base.errors import ConfigError, InputError
from paceline.config.targets import read_target
from paceline.jobs.bounds import Unbounded, measure, most_spend
from paceline.jobs.spending import Price, Spend, charge, parse_budget
from paceline.replies import read_reply
from paceline.replies.reply import Usage


def target(**settings):
    return read_target("llm", {"url": "http://127.0.0.1/", **settings})


def most(body, unit="tokens", billed=True, **settings):
    llm = target(**settings)
    return most_spend(measure(json.dumps(body).encode(), llm), llm, unit, billed).own


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        ("2M tokens", (2e6, "tokens")),
        ("1,500 Tokens", (1500, "tokens")),
        ("1.5k tokens", (1500, "tokens")),
        ("$5", (5, "money")),
        (" $.50 ", (0.5, "money")),
        ("5 USD", (5, "money")),
        ("none", None),
    ],
)
def test_budgets(text, budget):
    assert parse_budget(text) == budget


@pytest.mark.parametrize("text", ["", "5", ".50", "$0", "$-1", "$1,5", "€5", f"${'9' * 400}"])
def test_what_is_no_budget(text):
    with pytest.raises(InputError, match="--budget needs an amount"):
        parse_budget(text)


@pytest.mark.parametrize(
    ("document", "usage"),
    [
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}}, Usage(9, 3)),
        (
            {"usage": {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}}},
            Usage(5, 0, 4),
        ),
        (
            {
                "usage": {
                    "input_tokens": 9,
                    "output_tokens": 3,
                    "cache_read_input_tokens": 20,
                    "cache_creation_input_tokens": 7,
                }
            },
            Usage(9, 3, 20, 7),
        ),
        (
            {"usage": {"prompt_tokens": 29, "total_tokens": 29, "cache_read_input_tokens": 20}},
            Usage(9, 0, 20),
        ),
        (
            {
                "usageMetadata": {
                    "promptTokenCount": 9,
                    "candidatesTokenCount": 3,
                    "totalTokenCount": 50,
                }
            },
            Usage(9, 41),
        ),
        ({"usage": {"billed_units": {"input_tokens": 9, "output_tokens": 3}}}, Usage(9, 3)),
        ({"prompt_eval_count": 9, "eval_count": 3}, Usage(9, 3)),
        ({"usage": {"total_tokens": 8}}, Usage(0, 8)),
        ({"usage": {"prompt_tokens": -1, "storage": 5}}, None),
        ({"extensions": {"cost": {"actualQueryCost": 12}}}, None),
    ],
)
def test_usage_in_each_dialect(document, usage):
    assert read_reply(200, {}, json.dumps(document).encode(), 0).usage == usage


def test_each_kind_of_token_has_its_price():
    price = Price(input=1, output=10, cache_read=0.1, call=0.5)
    assert charge(Usage(1e6, 2e6, 3e6, 4e6), price) == Spend(1e7, pytest.approx(25.8))
    assert str(Spend(1200, 0.0031)) == "1,200 tokens ($0.0031)"
    assert str(Spend(0, 1234.5)) == "$1,234.50"


@pytest.mark.parametrize("price", [{}, {"input": -1}, {"inptu": 1}, 5, {"call": float("nan")}])
def test_a_bad_price_is_named(price):
    with pytest.raises(ConfigError, match=r"targets\.llm\.price"):
        target(price=price)


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ({"max_tokens": 50}, 50),
        ({"max_completion_tokens": "50", "n": 3}, 150),
        ({"prompt": ["a", "b"], "max_tokens": 50}, 100),
        ({"generationConfig": {"maxOutputTokens": 50, "candidateCount": 2}}, 100),
        ({"params": {"max_tokens": 50}, "prompt": 'about "image_url": x'}, 50),
        ({"model": "text-embedding-3-small", "input": "a"}, 0),
    ],
)
def test_the_most_is_a_token_for_each_byte_and_all_that_is_asked_for(body, written):
    size = len(json.dumps(body))
    found = most(body, price={"input": 1, "output": 4, "cache_write": 2})
    assert found == Spend(size + written, pytest.approx((2 * size + 4 * written) / 1e6))


@pytest.mark.parametrize(
    "body",
    [
        {"prompt": "a"},
        {"prompt": "a", "options": {"num_predict": -1}},
        {"prompt": "a", "max_tokens": None},
        {"messages": [{"content": [{"image_url": {"url": "u"}}]}], "max_tokens": 5},
        {"input": "a", "max_output_tokens": 5, "tools": [{"type": "web_search"}]},
    ],
)
def test_a_request_without_a_bound_needs_a_stated_one(body):
    with pytest.raises(Unbounded, match="max_tokens_per_call"):
        most(body, billed=False)
    assert most(body, max_tokens_per_call=900) == Spend(900)


def test_a_step_that_is_for_no_model_is_free():
    assert most({"name": "Ann"}, "money", billed=False) == Spend()
    with pytest.raises(Unbounded, match="needs a `price`"):
        most({"prompt": "a", "max_tokens": 5}, "money", billed=False)
