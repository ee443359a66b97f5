"""Statistics over runs: counts, percentiles, tokens, cost and feedback, for any grouping."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.llm import reported_usage
from tiebreak.server.feedback import stats as feedback_stats
from tiebreak.server.traces.filters.compiler import IS_ERROR
from tiebreak.server.traces.projects import Project
from tiebreak.server.traces.selection import RunQuery, Selection, select_runs
from tiebreak.server.traces.tables import runs

Stats = dict[str, Any]

USAGE_FIELDS = reported_usage.Usage._fields[:-1]
_START, _END, _FIRST_TOKEN = (
    sa.type_coerce(column, sa.BigInteger) for column in runs.c["start_time", "end_time", "first_token_time"]
)
LATENCY_MICROS = _END - _START


def run_stats(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> Stats:
    """Roots stand for their whole traces. Any other selection sums what each run itself used."""
    selection = select_runs(conn, workspace_id, query)
    return grouped_stats(conn, workspace_id, selection, runs.c.workspace_id, bool(query.is_root))[workspace_id]


def project_stats(
    conn: sa.Connection, workspace_id: UUID, projects: Sequence[Project], query: RunQuery | None = None
) -> dict[UUID, Stats]:
    """Statistics over each project's traces, or those whose root matches the query."""
    ids = [project.id for project in projects]
    roots = select_runs(conn, workspace_id, replace(query or RunQuery(), project_ids=ids, is_root=True))
    by_key = grouped_stats(conn, workspace_id, roots, runs.c.project_key, whole_traces=True)
    summaries = feedback_stats.summary_stats(conn, workspace_id, ids)
    return {each.id: by_key[each.key] | {"session_feedback_stats": summaries.get(each.id, {})} for each in projects}


def grouped_stats(
    conn: sa.Connection, workspace_id: UUID, selection: Selection, group: sa.ColumnElement[Any], whole_traces: bool
) -> dict[Any, Stats]:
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
    stats: dict[Any, Stats] = defaultdict(lambda: _completed(nothing, dict.fromkeys(spreads)))
    for value, *row in conn.execute(selection.select(group, *figures.values(), *lists).group_by(group)):
        counted, listed = row[: len(figures)], row[len(figures) :]
        stats[value] = _completed(dict(zip(figures, counted, strict=True)), dict(zip(spreads, listed, strict=True)))
    details, reported = runs.c[f"{prefix}usage_details"], defaultdict(list)
    for value, one in conn.execute(selection.select(group, details).where(details.is_not(None))):
        reported[value].append(one)
    for value, several in reported.items():
        stats[value] |= reported_usage.add_details(several)
    for value, pooled in feedback_stats.stats_by_group(conn, workspace_id, selection.select(group, runs.c.id)).items():
        stats[value]["feedback_stats"] = pooled
    return stats


def _sum(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.cast(sa.func.sum(column), column.type)  # PostgreSQL sums integers to decimals


def _completed(figures: Stats, spreads: dict[str, str | None]) -> Stats:
    count = figures["run_count"]
    stats: Stats = figures | {group: {} for group in (*reported_usage.DETAIL_GROUPS, "feedback_stats")}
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
