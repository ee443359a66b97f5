"""Experiments' scores for every example, and where each differs from the first, which is the source."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from statistics import fmean, median
from uuid import UUID

from tiebreak.server.traces.example_stats import Figures
from tiebreak.server.traces.projects import Project

Key = bytes
"""An example's ID."""
Facets = dict[Key, dict[str, list[str]]]
"""Each example's metadata as text. A list, such as its splits, puts it in several groups."""

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Column:
    version: datetime | None
    figures: dict[Key, Figures]
    scores: dict[str, dict[Key, float]]
    labels: dict[str, dict[Key, set[str]]]
    held_out: frozenset[Key]
    """Those that a comparison's policy keeps out of sight."""

    def mean(self, key: str, examples: Iterable[Key] | None = None) -> float | None:
        values = _among(self.scores.get(key, {}), examples)
        return fmean(values) if values else None

    def commonest(self, key: str) -> list[tuple[str, int]]:
        return Counter(label for labels in self.labels.get(key, {}).values() for label in labels).most_common(3)

    @cached_property
    def totals(self) -> dict[str, float | None]:
        every = self.figures.values()
        latencies = [each.latency for each in every if each.latency is not None]
        costs = [each.cost for each in every if each.cost is not None]
        return {
            "runs": sum(each.runs for each in every),
            "errors": sum(each.errors for each in every),
            "latency": median(latencies) if latencies else None,
            "cost": fmean(costs) if costs else None,
        }


class Grid:
    def __init__(self, experiments: Sequence[Project], columns: Sequence[Column], lower_is_better: set[str]) -> None:
        self.experiments, self.lower_is_better = experiments, lower_is_better
        self.columns = {experiment.id: column for experiment, column in zip(experiments, columns, strict=True)}
        self.source = columns[0]
        self.held_out = frozenset().union(*(column.held_out for column in columns))
        ran = dict.fromkeys(example for column in columns for example in column.figures)
        self.examples = [example for example in ran if example not in self.held_out]
        self.scored_keys = sorted({key for column in columns for key in column.scores})
        self.keys = sorted({*self.scored_keys, *(key for column in columns for key in column.labels)})
        self.gains = {
            (each.id, key): self._gains(self.columns[each.id], key) for each in experiments[1:] for key in self.keys
        }
        """By experiment and feedback key: how much better than the source each example that changed is."""

    def _gains(self, column: Column, key: str) -> dict[Key, float]:
        before, sign = self.source.scores.get(key, {}), -1 if key in self.lower_is_better else 1
        changes = ((each, score - before.get(each, score)) for each, score in column.scores.get(key, {}).items())
        return {each: sign * by for each, by in changes if abs(by) > _ROUNDING and each not in self.held_out}

    def changes(self, experiment_id: UUID, key: str, examples: Iterable[Key] | None = None) -> tuple[int, int]:
        """Count improvements and regressions."""
        gains = self.gains.get((experiment_id, key))
        values = _among(gains, examples) if gains else []
        improved = len([gain for gain in values if gain > 0])
        return improved, len(values) - improved

    def tone(self, key: str, before: float | None, after: float | None) -> str:
        if before is None or after is None or abs(after - before) <= _ROUNDING:
            return "neutral"
        return "good" if (after < before) == (key in self.lower_is_better) else "bad"

    def spread(self, key: str) -> float:
        """The range of a key's scores, which makes changes in keys of different scales comparable."""
        columns = [column.scores[key].values() for column in self.columns.values() if key in column.scores]
        return (max(map(max, columns)) - min(map(min, columns)) if columns else 0) or 1


def _among(values: dict[Key, float], examples: Iterable[Key] | None) -> list[float]:
    return [*values.values()] if examples is None else [each for each in map(values.get, examples) if each is not None]
