"""Experiments' scores for every example, and where each differs from the first, which is the source."""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from statistics import fmean, median
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.server.access import withholding
from tiebreak.server.core.bulk import in_batches
from tiebreak.server.core.context import Server
from tiebreak.server.core.memo import Kept, Memo
from tiebreak.server.datasets.catalog import Dataset
from tiebreak.server.datasets.examples import Example, ids_in_split
from tiebreak.server.experiments.results import as_they_ran, roots, version_of
from tiebreak.server.feedback.configs import lower_is_better
from tiebreak.server.traces.example_stats import Figures, feedback_by_example, figures_by_example
from tiebreak.server.traces.projects import Project

Key = bytes
"""An example's ID."""
Facets = dict[Key, dict[str, list[str]]]
"""Each example's metadata as text. A list, such as its splits, puts it in several groups."""

_LARGE = 1000
_SECONDS_KEPT = 15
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
        scores = self.scores.get(key, {})
        values = list(scores.values()) if examples is None else [scores[each] for each in examples if each in scores]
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
        gains = self.gains.get((experiment_id, key), {})
        values = list(gains.values()) if examples is None else [gains[each] for each in examples if each in gains]
        improved = sum(gain > 0 for gain in values)
        return improved, len(values) - improved

    def tone(self, key: str, before: float | None, after: float | None) -> str:
        if before is None or after is None or abs(after - before) <= _ROUNDING:
            return "neutral"
        return "good" if (after < before) == (key in self.lower_is_better) else "bad"

    def spread(self, key: str) -> float:
        """The range of a key's scores, which makes changes in keys of different scales comparable."""
        columns = [column.scores[key].values() for column in self.columns.values() if key in column.scores]
        return (max(map(max, columns)) - min(map(min, columns)) if columns else 0) or 1


class Grids:
    """Get the server's one with `server.service(Grids)`. A large experiment is read again only every few seconds."""

    def __init__(self, server: Server) -> None:
        self._columns, self._grids, self._facets = Memo[Column](size=16), Memo[Grid](size=4), Memo[Facets](size=4)

    def grid(self, conn: sa.Connection, dataset: Dataset, experiments: Sequence[Project]) -> Grid:
        columns = [self._column(conn, dataset, each) for each in experiments]
        reversed_keys = lower_is_better(conn, dataset.workspace_id)

        def will_do(kept: Kept[Grid]) -> bool:
            same_scores = all(map(operator.is_, kept.value.columns.values(), columns))
            return same_scores and (kept.value.experiments, kept.value.lower_is_better) == (experiments, reversed_keys)

        key = tuple(each.key for each in experiments)
        return self._grids.get(key, lambda: Grid(experiments, columns, reversed_keys), will_do)

    def _column(self, conn: sa.Connection, dataset: Dataset, experiment: Project) -> Column:
        def read() -> Column:
            query, version = roots(experiment, None), version_of(conn, dataset, experiment)
            split = experiment.metadata.get("held_out_split")
            held_out = ids_in_split(conn, dataset.id, version, split) if split and version else ()
            return Column(
                version,
                figures_by_example(conn, dataset.workspace_id, query),
                *feedback_by_example(conn, dataset.workspace_id, query),
                frozenset(each.bytes for each in held_out),
            )

        def will_do(kept: Kept[Column]) -> bool:
            return len(kept.value.figures) > _LARGE and kept.age < _SECONDS_KEPT

        return self._columns.get((experiment.key, experiment.end_time, withholding.current()), read, will_do)

    def facets(self, conn: sa.Connection, dataset: Dataset, grid: Grid) -> Facets:
        def read() -> Facets:
            covered = [(each, {UUID(bytes=key) for key in grid.columns[each.id].figures}) for each in grid.experiments]
            found: Facets = {key: {} for key in grid.examples}
            for batch in in_batches([UUID(bytes=key) for key in grid.examples]):
                examples = as_they_ran(conn, dataset, covered, batch).values()
                found |= {example.id.bytes: facets_of(example) for example in examples}
            return found

        versions = tuple((each.key, grid.columns[each.id].version) for each in grid.experiments)
        return self._facets.get(versions, read, lambda kept: kept.value.keys() >= set(grid.examples))


def facets_of(example: Example) -> dict[str, list[str]]:
    def text(value: Any) -> str:
        return (value if isinstance(value, str) else jsoncodec.dumps(value).decode())[:200]

    return {
        name: list(dict.fromkeys(map(text, value if isinstance(value, list) else [value])))
        for name, value in example.metadata_with_splits.items()
    }
