"""Experiments' scores for every example, and where each differs from the first, which is the source.

A run that crashed gets the worst score. Leaving it out would reward an application for crashing on the hard examples.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain
from statistics import fmean, median
from typing import Self
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.feedback import lower_is_better, worst_scores
from tiebreak.server.traces import ExampleFigures, Project

ExampleKey = bytes
"""An example's ID."""

_ROUNDING = 1e-9


@dataclass(frozen=True)
class ScoreScales:
    """What the workspace's feedback configs say of each key."""

    lower_is_better: set[str]
    worst_allowed: dict[str, float]

    @classmethod
    def read(cls, conn: sa.Connection, workspace_id: UUID) -> Self:
        return cls(lower_is_better(conn, workspace_id), worst_scores(conn, workspace_id))

    def worst(self, key: str, scores: Iterable[float]) -> float:
        """Without a bound in its config, a key is taken to run from 0 to 1, or as far as its scores do."""
        if key in self.lower_is_better:
            return max(self.worst_allowed.get(key, 1.0), max(scores, default=float("-inf")))
        return min(self.worst_allowed.get(key, 0.0), min(scores, default=float("inf")))


def crash_shares(figures: dict[ExampleKey, ExampleFigures]) -> dict[ExampleKey, float]:
    """For each example that crashed, the share of its runs that did."""
    return {example: each.errors / each.runs for example, each in figures.items() if each.errors}


def counting_crashes(
    answers: dict[str, dict[ExampleKey, float]], figures: dict[ExampleKey, ExampleFigures], scales: ScoreScales
) -> dict[str, dict[ExampleKey, float]]:
    """Given each example's mean over the runs that answered, return its mean over all of its runs."""
    crashes = crash_shares(figures)
    unanswered = [example for example, share in crashes.items() if share == 1]
    counted = {}
    for key, given in answers.items():
        worst, scores = scales.worst(key, given.values()), dict(given)
        for example in crashes.keys() & given.keys():
            scores[example] += crashes[example] * (worst - given[example])
        # A key that only a few answers have, such as people's spot checks, would be drowned by the crashes.
        if 2 * len(given) >= len(figures) - len(unanswered):
            scores |= dict.fromkeys(unanswered, worst)
        if scores:
            counted[key] = scores
    return counted


@dataclass(frozen=True)
class GridColumn:
    version: datetime | None
    figures: dict[ExampleKey, ExampleFigures]
    scores: dict[str, dict[ExampleKey, float]]
    """Each example's mean over its repetitions, in which a crash is the worst score."""
    labels: dict[str, dict[ExampleKey, set[str]]]
    held_out: frozenset[ExampleKey]
    """Those that a comparison's policy keeps out of sight."""

    def mean(self, key: str, examples: Iterable[ExampleKey] | None = None) -> float | None:
        """The one average that pages show of an experiment. Each example counts once, however often it ran."""
        values = _among(self.scores.get(key, {}), examples)
        return fmean(values) if values else None

    def commonest(self, key: str) -> list[tuple[str, int]]:
        return Counter(label for labels in self.labels.get(key, {}).values() for label in labels).most_common(3)

    @cached_property
    def examples(self) -> frozenset[ExampleKey]:
        return frozenset(self.figures)

    @cached_property
    def crashes(self) -> dict[ExampleKey, float]:
        return crash_shares(self.figures)

    @cached_property
    def totals(self) -> dict[str, float | None]:
        every = self.figures.values()
        latencies = [each.latency for each in every if each.latency is not None]
        costs = [each.cost for each in every if each.cost is not None]
        runs, total = sum(each.runs for each in every), sum((each.cost or 0) * each.priced for each in every)
        unpriced = sum(max(each.runs - each.errors - each.priced, each.unpriced) for each in every)
        return {
            "runs": runs,
            "errors": sum(each.errors for each in every),
            "latency": median(latencies) if latencies else None,
            # The mean of only the runs with a cost would be no lower bound.
            "cost": (total / runs if unpriced else fmean(costs)) if costs else None,
            "total_cost": total if costs else None,
            "unpriced": unpriced,
        }

    @property
    def always_crashed(self) -> bool:
        return bool(self.figures) and self.totals["errors"] == self.totals["runs"]


def mean_or_worst(
    key: str,
    column: GridColumn,
    columns: Iterable[GridColumn],
    scales: ScoreScales,
    examples: Iterable[ExampleKey] | None = None,
) -> float | None:
    """An experiment that answered nothing has no score of its own, so it takes the worst on the others' scale."""
    if not column.always_crashed:
        return column.mean(key, examples)
    if examples is not None and column.examples.isdisjoint(examples):
        return None
    return scales.worst(key, chain.from_iterable(each.scores.get(key, {}).values() for each in columns))


def comparable_scores(key: str, columns: Sequence[GridColumn], scales: ScoreScales) -> list[dict[ExampleKey, float]]:
    """Return each one's scores, for comparing them: a crash is no better than the worst score that any of them has."""
    every = [column.scores.get(key, {}) for column in columns]
    crashed = [[each for each, share in column.crashes.items() if share == 1] for column in columns]
    if not any(crashed):
        return every
    worst = scales.worst(key, chain.from_iterable(scores.values() for scores in every))
    return [
        scores | {each: worst for each in examples if any(each in other for other in every)}
        for scores, examples in zip(every, crashed, strict=True)
    ]


@dataclass(frozen=True)
class ScoreChange:
    """From the source, over the examples that both experiments have a score for."""

    by: float | None
    shared: int
    is_partial: bool
    """Either has a score for other examples too."""
    improved: int
    regressed: int


class Grid:
    def __init__(self, experiments: Sequence[Project], columns: Sequence[GridColumn], scales: ScoreScales) -> None:
        self.experiments, self.scales, self.lower_is_better = experiments, scales, scales.lower_is_better
        self.columns = {experiment.id: column for experiment, column in zip(experiments, columns, strict=True)}
        self.source = columns[0]
        self.held_out = frozenset().union(*(column.held_out for column in columns))
        ran = dict.fromkeys(example for column in columns for example in column.figures)
        self.examples = [example for example in ran if example not in self.held_out]
        self.scored_keys = sorted({key for column in columns for key in column.scores})
        self.keys = sorted({*self.scored_keys, *(key for column in columns for key in column.labels)})
        others = {each.id: self.columns[each.id] for each in experiments[1:]}
        self.differences = {
            (each, key): self._differences(column, key) for each, column in others.items() for key in self.scored_keys
        }
        """By experiment and feedback key: each shared example's score, less the source's."""
        self.gains = {
            (each, key): self._visible_changes(differences, self._sign(key))
            for (each, key), differences in self.differences.items()
        }
        """Likewise: how much better than the source each example that changed is."""
        self.crash_gains = {each: self._crash_gains(column) for each, column in others.items()}
        """By experiment: how much less often than the source it crashed on each example, where that changed."""
        self.other_examples = {
            each: len(column.examples & self.source.examples)
            for each, column in others.items()
            if column.examples != self.source.examples
        }
        """For each experiment that did not run exactly the source's examples: how many they share."""

    def mean(self, experiment_id: UUID, key: str, examples: Sequence[ExampleKey] | None = None) -> float | None:
        return mean_or_worst(key, self.columns[experiment_id], self.columns.values(), self.scales, examples)

    def _sign(self, key: str) -> int:
        return -1 if key in self.lower_is_better else 1

    def _differences(self, column: GridColumn, key: str) -> dict[ExampleKey, float]:
        before, after = comparable_scores(key, (self.source, column), self.scales)
        return {each: score - before[each] for each, score in after.items() if each in before}

    def _crash_gains(self, column: GridColumn) -> dict[ExampleKey, float]:
        before, after = self.source.crashes, column.crashes
        shared = (each for each in before | after if each in column.figures and each in self.source.figures)
        return self._visible_changes({each: after.get(each, 0) - before.get(each, 0) for each in shared}, -1)

    def _visible_changes(self, differences: dict[ExampleKey, float], sign: int) -> dict[ExampleKey, float]:
        return {
            each: sign * by for each, by in differences.items() if abs(by) > _ROUNDING and each not in self.held_out
        }

    def change(self, experiment_id: UUID, key: str, examples: Sequence[ExampleKey] | None = None) -> ScoreChange:
        differences = self.differences.get((experiment_id, key), {})
        shared = _among(differences, examples)
        sides = (column.scores.get(key, {}) for column in (self.source, self.columns[experiment_id]))
        is_partial = any(len(each) > len(differences) and len(_among(each, examples)) > len(shared) for each in sides)
        counts = _count(_among(self.gains.get((experiment_id, key), {}), examples))
        return ScoreChange(fmean(shared) if shared else None, len(shared), is_partial, *counts)

    def crash_changes(self, experiment_id: UUID) -> tuple[int, int]:
        """Count the examples that crash less often than in the source, and those that crash more."""
        return _count([*self.crash_gains.get(experiment_id, {}).values()])

    def tone(self, key: str, difference: float | None) -> str:
        if difference is None or abs(difference) <= _ROUNDING:
            return "neutral"
        return "good" if difference * self._sign(key) > 0 else "bad"

    def spread(self, key: str) -> float:
        """The range of a key's scores, which makes changes in keys of different scales comparable."""
        columns = [column.scores[key].values() for column in self.columns.values() if key in column.scores]
        return (max(map(max, columns)) - min(map(min, columns)) if columns else 0) or 1


def _count(gains: Sequence[float]) -> tuple[int, int]:
    improved = len([gain for gain in gains if gain > 0])
    return improved, len(gains) - improved


def _among(values: dict[ExampleKey, float], examples: Iterable[ExampleKey] | None) -> list[float]:
    return [*values.values()] if examples is None else [each for each in map(values.get, examples) if each is not None]
