"""Statistics over runs: counts, percentiles, tokens, cost and feedback, for any grouping."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.llm import reported_usage
from tiebreak.server.feedback import feedback, grouped_feedback_stats
from tiebreak.server.traces.filters.columns import Condition
from tiebreak.server.traces.projects import Project
from tiebreak.server.traces.runs import Run, RunQuery
from tiebreak.server.traces.store.records import RunStats
from tiebreak.server.traces.store.sql import unpriced
from tiebreak.server.traces.store.sql.filter_compiler import IS_ERROR
from tiebreak.server.traces.store.sql.selection import RunSelection, StoreScope
from tiebreak.server.traces.store.sql.tables import runs

USAGE_FIELDS = reported_usage.RunUsage.__struct_fields__[:-1]
_START, _END, _FIRST_TOKEN = (
    sa.type_coerce(column, sa.BigInteger) for column in runs.c["start_time", "end_time", "first_token_time"]
)
LATENCY_MICROS = _END - _START


class RunStatistics(StoreScope):
    def run_stats(self, query: RunQuery) -> RunStats:
        return self.grouped_stats(self.select(query), runs.c.workspace_id, bool(query.is_root))[self.workspace_id]

    def project_stats(self, projects: Sequence[Project], query: RunQuery) -> dict[UUID, RunStats]:
        roots = self.select(replace(query, project_ids=[project.id for project in projects], is_root=True))
        by_key = self.grouped_stats(roots, runs.c.project_key, whole_traces=True)
        return {project.id: by_key[project.key] for project in projects}

    def partly_priced(self, shown: Sequence[Run]) -> set[UUID]:
        own = [run for run in shown if run.project.workspace_id == self.workspace_id]
        return unpriced.partial_runs(self.conn, self.workspace_id, own)

    def grouped_stats(
        self, selection: RunSelection, group: sa.ColumnElement[Any], whole_traces: bool
    ) -> dict[Any, RunStats]:
        """Return statistics for each value of `group`. Looking up any other value gives those of no runs."""
        prefix = "" if whole_traces else "own_"
        figures = {
            "run_count": sa.func.count(),
            "error_count": sa.func.count().filter(runs.c.status == IS_ERROR),
            "streamed_count": sa.func.count(runs.c.first_token_time),
            "first_run_start_time": sa.func.min(runs.c.start_time),
            "last_run_start_time": sa.func.max(runs.c.start_time),
            "last_run_end_time": sa.func.max(runs.c.end_time),
        } | {name: _sum(runs.c[prefix + name]) for name in USAGE_FIELDS}
        spreads = {
            "latency": LATENCY_MICROS,
            "first_token": _FIRST_TOKEN - _START,
            "tokens": runs.c[f"{prefix}total_tokens"],
        }
        lists = [sa.func.aggregate_strings(sa.cast(value, sa.Text), ",") for value in spreads.values()]
        nothing = dict.fromkeys(figures) | {"run_count": 0, "error_count": 0, "streamed_count": 0}
        stats: dict[Any, RunStats] = defaultdict(lambda: _completed(nothing, dict.fromkeys(spreads)))
        for value, *row in self.conn.execute(selection.select(group, *figures.values(), *lists).group_by(group)):
            counted, listed = row[: len(figures)], row[len(figures) :]
            stats[value] = _completed(dict(zip(figures, counted, strict=True)), dict(zip(spreads, listed, strict=True)))
        details, reported = runs.c[f"{prefix}usage_details"], defaultdict(list)
        for value, one in self.conn.execute(selection.select(group, details).where(details.is_not(None))):
            reported[value].append(one)
        for value, several in reported.items():
            stats[value] |= reported_usage.add_details(several)
        for value, pooled in self.feedback_over(selection.select(group, runs.c.id), feedback.c.run_id).items():
            stats[value]["feedback_stats"] = pooled
        return stats

    def feedback_over(
        self, members: sa.Select[Any, Any], about: sa.ColumnElement[Any], *only: Condition
    ) -> dict[Any, RunStats]:
        """Pool feedback by the first column of `members`. The second holds what feedback names in `about`."""
        group, subject = (listed := members.subquery()).c
        source, condition = listed.join(feedback, about == subject), sa.and_(sa.true(), *only)
        return grouped_feedback_stats(self.conn, self.workspace_id, group, source, condition, self.visibility.blinding)


def _sum(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.cast(sa.func.sum(column), column.type)  # PostgreSQL sums integers to decimals


def _completed(figures: RunStats, spreads: dict[str, str | None]) -> RunStats:
    count = figures["run_count"]
    stats: RunStats = figures | {group: {} for group in (*reported_usage.DETAIL_GROUPS, "feedback_stats")}
    stats["error_rate"] = figures["error_count"] / count if count else None
    stats["streaming_rate"] = stats.pop("streamed_count") / count if count else None
    ordered = {name: sorted(map(int, text.split(","))) if text else [] for name, text in spreads.items()}
    for name in ("latency", "first_token"):
        for percent in (50, 99):
            stats[f"{name}_p{percent}"] = _percentile(ordered[name], percent) / 1e6 if ordered[name] else None
    stats["median_tokens"] = round(_percentile(ordered["tokens"], 50)) if ordered["tokens"] else None
    return stats


def _percentile(ordered: Sequence[int], percent: int) -> float:
    place = (len(ordered) - 1) * percent / 100
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)
