"""What a model call costs, in US dollars, from genai-prices' bundled list or from a user's own prices."""

from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


class TokenCounts(Struct, frozen=True):
    input_tokens: int = 0
    """Every input token, including those read from and written to the provider's cache."""
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Cost(Struct, frozen=True):
    input: float
    output: float

    @property
    def total(self) -> float:
        return self.input + self.output


class Prices(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars per million tokens. A cache price that is not given is the input price."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def cost(self, usage: TokenCounts) -> Cost:
        # Some tracers report input tokens without the cached ones, which must not make a negative cost.
        fresh = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
        paid_for_input = (
            fresh * self.input
            + usage.cached_tokens * (self.input if self.cached is None else self.cached)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
        )
        return Cost(paid_for_input / 1e6, usage.output_tokens * self.output / 1e6)


def price_for(model: str, own: Mapping[str, Prices]) -> Prices | None:
    """The exact name wins, then the longest pattern."""
    name = model.lower()
    if name in own:
        return own[name]
    matching = [pattern for pattern in own if "*" in pattern and fnmatchcase(name, pattern)]
    return own[max(matching, key=len)] if matching else None


def cost_of(model: str, usage: TokenCounts, provider: str | None = None, at: datetime | None = None) -> Cost | None:
    """Return the listed cost at the aware time `at` (default: now), or None for a model with no listed price."""
    if (listed := _find(model, provider)) is None:
        return None
    listed_prices = listed.get_prices(at or datetime.now(UTC))
    rates = []
    for key in ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok"):
        rate = vars(listed_prices).get(key)
        if tiers := getattr(rate, "tiers", None):  # a long input moves every token of the call to a dearer tier
            rate = next((tier.price for tier in reversed(tiers) if usage.input_tokens > tier.start), rate)
        rates.append(None if rate is None else float(getattr(rate, "base", rate)))
    return Prices(rates[0] or 0.0, rates[1] or 0.0, rates[2], rates[3]).cost(usage)


@lru_cache(maxsize=4096)
def _find(model: str, provider: str | None) -> "ModelInfo | None":
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    # A snapshot remembers every name that it is asked about; a fresh one keeps our memory bounded.
    snapshot = DataSnapshot(providers, from_auto_update=False)
    prefix, _, rest = model.partition("/")
    # Tracers name the client ("openai") rather than the host, and gateways write "anthropic/claude-…".
    for name, host in [(model, provider), (model, None), *([(rest, prefix), (rest, None)] if rest else [])]:
        try:
            return snapshot.find_provider_model(name, None, host or None, None)[1]
        except LookupError:
            continue
    return None
