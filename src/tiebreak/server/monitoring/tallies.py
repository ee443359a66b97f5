"""The figures of a set of traces, as whole numbers that add and subtract exactly."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

Counts = dict[str, int]
"""Beside the totals, `l12` counts a bin of latencies, and `n:KEY` and `s:KEY` are a score's count and sum."""

_UNITS = 10**9
_BIN_RATIO = 1.04  # so a percentile is within 2% of the true one
_SHORTEST_SECONDS = 1e-4


def units(amount: float) -> int:
    return round(amount * _UNITS)


def counts_of(
    is_error: bool, latency: float, tokens: int, cost: float, scores: Mapping[str, list[int]], is_unpriced: bool
) -> Counts:
    latency_bin = round(math.log(max(latency, _SHORTEST_SECONDS), _BIN_RATIO))
    counts = {"traces": 1, "errors": int(is_error), "tokens": tokens, "cost": units(cost), f"l{latency_bin}": 1}
    if is_unpriced:
        counts["unpriced"] = 1
    for key, (count, total) in scores.items():
        counts[f"n:{key}"], counts[f"s:{key}"] = count, total
    return counts


def add(total: Counts, more: Counts, sign: int = 1) -> None:
    for name, count in more.items():
        total[name] = total.get(name, 0) + sign * count


@dataclass(frozen=True)
class Score:
    count: int
    mean: float


@dataclass(frozen=True)
class Figures:
    traces: int
    errors: int
    error_rate: float | None
    latency_p50: float | None
    latency_p95: float | None
    latency_p99: float | None
    tokens: int
    cost: float | None
    """Of the calls that have a price. None if there were others, and nothing else to add up."""
    unpriced_traces: int
    """Those in which a call used tokens at no known price."""
    scores: dict[str, Score]


def summed(parts: Iterable[Counts]) -> Counts:
    total: Counts = {}
    for part in parts:
        add(total, part)
    return total


def figures_of(counts: Counts) -> Figures:
    traces, errors = counts.get("traces", 0), counts.get("errors", 0)
    cost, unpriced = counts.get("cost", 0), counts.get("unpriced", 0)
    bins = sorted((int(name[1:]), count) for name, count in counts.items() if name[0] == "l")
    scored = sorted((name[2:], count) for name, count in counts.items() if name[0] == "n" and count)
    return Figures(
        traces=traces,
        errors=errors,
        error_rate=errors / traces if traces else None,
        latency_p50=_latency(bins, traces * 0.5),
        latency_p95=_latency(bins, traces * 0.95),
        latency_p99=_latency(bins, traces * 0.99),
        tokens=counts.get("tokens", 0),
        cost=cost / _UNITS if cost or not unpriced else None,
        unpriced_traces=unpriced,
        scores={key: Score(count, counts.get(f"s:{key}", 0) / (count * _UNITS)) for key, count in scored},
    )


def without_scores(counts: Counts) -> Counts:
    return {name: count for name, count in counts.items() if not name.startswith(("n:", "s:"))}


def mean_of(count_and_total: list[int]) -> float:
    return count_and_total[1] / (count_and_total[0] * _UNITS)


def _latency(bins: list[tuple[int, int]], rank: float) -> float | None:
    for latency_bin, count in bins:
        if (rank := rank - count) <= 0:
            return _BIN_RATIO**latency_bin
    return None
