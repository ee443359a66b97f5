from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from tiebreak.llm.prices import Prices, TokenCounts, cost_of

WHEN = datetime(2026, 9, 1, 12, tzinfo=UTC)


def test_cached_tokens_are_part_of_the_input_and_cost_less():
    cost = Prices(input=4, output=10, cached=1).cost(TokenCounts(2000, 100, cached_tokens=1500))
    assert (cost.input, cost.output, cost.total) == pytest.approx((0.0035, 0.001, 0.0045))


def test_a_missing_cache_price_is_the_input_price():
    assert Prices(4, 10).cost(TokenCounts(2000, 0, 1000, 500)).total == pytest.approx(0.008)


def test_more_cached_tokens_than_input_tokens_cost_nothing_negative():
    assert Prices(4, 10, cached=1).cost(TokenCounts(10, 0, cached_tokens=1000)).total == pytest.approx(0.001)


@pytest.mark.parametrize("usage", [TokenCounts(2000, 300, 1200, 100), TokenCounts(300_000, 300, 1200, 100)])
@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "deepseek"])
def test_costs_agree_with_genai_prices(provider, usage):
    theirs = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    models = [model.id for listed in providers if listed.id == provider for model in listed.models]
    compared = 0
    for model in models:
        try:
            expected = genai_prices.calc_price(theirs, model, provider_id=provider, genai_request_timestamp=WHEN)
        except LookupError:  # an ID that is not itself a model name
            continue
        cost = cost_of(model, usage, provider, WHEN)
        assert (cost.input, cost.output) == pytest.approx((float(expected.input_price), float(expected.output_price)))
        compared += 1
    assert compared > len(models) / 2


@pytest.mark.parametrize(
    ("model", "provider"),
    [("gpt-4o-mini-2024-07-18", None), ("gpt-4o-mini", "azure"), ("openai/gpt-4o-mini", "a-gateway")],
)
def test_a_model_is_found_under_its_usual_names(model, provider):
    assert cost_of(model, TokenCounts(1_000_000), provider).total == pytest.approx(0.15)


def test_an_unknown_model_has_no_cost():
    assert cost_of("our-own-model", TokenCounts(10, 10), "openai") is None
