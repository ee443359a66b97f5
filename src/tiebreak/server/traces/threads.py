"""Threads: the traces of one conversation, grouped by the thread ID of their roots."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import clock
from tiebreak.server.core.errors import Invalid
from tiebreak.server.core.filter_language import And, Comparison, Filter, Not, Or, parse_filter
from tiebreak.server.feedback.stats import stats_by_thread
from tiebreak.server.traces import comparisons, queries, stats
from tiebreak.server.traces.filters import IS_ERROR
from tiebreak.server.traces.labels import value_text
from tiebreak.server.traces.replies import preview
from tiebreak.server.traces.selection import RunQuery, Selection, select_runs
from tiebreak.server.traces.tables import runs

_LAST_START = sa.func.max(runs.c.start_time)
_TURNS = (sa.cast(sa.func.count(), sa.Double), comparisons.read_number)
_SUMMARY_FIELDS: dict[str, tuple[sa.ColumnElement[Any], comparisons.Reader]] = {
    "thread_id": (runs.c.thread_id, value_text),
    "count": _TURNS,
    "turn_count": _TURNS,
    "num_errored_turns": (sa.cast(sa.func.count().filter(runs.c.status == IS_ERROR), sa.Double), _TURNS[1]),
    "min_start_time": (sa.func.min(runs.c.start_time), comparisons.read_time),
    "max_start_time": (_LAST_START, comparisons.read_time),
    **{name: (sa.cast(sa.func.sum(runs.c[name]), sa.Double), _TURNS[1]) for name in stats.USAGE_FIELDS},
}


def find_threads(
    conn: sa.Connection,
    workspace_id: UUID,
    project_id: UUID,
    query: RunQuery,
    thread_filter: str | None = None,
    limit: int = 20,
    cursor: str | None = None,
) -> tuple[list[dict[str, Any]], str | None]:
    """Return a page of summaries of the threads in which a root matches, latest first, and the next cursor."""
    window = _window(project_id, query)
    last_key = sa.func.max(runs.c.key)
    listing = _matching(conn, workspace_id, window, query, thread_filter).add_columns(_LAST_START, last_key)
    if cursor:
        start_time, key = queries.read_cursor(cursor)
        micros = sa.type_coerce(_LAST_START, sa.BigInteger)
        listing = listing.having((micros < start_time) | ((micros == start_time) & (last_key < key)))
    found = conn.execute(listing.order_by(_LAST_START.desc(), last_key.desc()).limit(limit + 1)).all()
    thread_ids = [row[0] for row in found[:limit]]
    turns = select_runs(conn, workspace_id, replace(window, thread_ids=thread_ids))
    figures = stats.grouped_stats(conn, workspace_id, turns, runs.c.thread_id, whole_traces=True)
    ends = _ends(conn, workspace_id, turns)
    whole = stats_by_thread(conn, workspace_id, project_id, thread_ids)
    summaries = [_summary(each, figures[each], whole.get(each, {}), *ends[each]) for each in thread_ids]
    if len(found) <= limit:
        return summaries, None
    _, last_start, last = found[limit - 1]
    return summaries, f"{clock.to_micros(last_start)}_{last}"


def threads_stats(
    conn: sa.Connection,
    workspace_id: UUID,
    project_id: UUID,
    query: RunQuery,
    thread_filter: str | None = None,
    stride_micros: int | None = None,
) -> dict[int, stats.Stats]:
    """Return statistics by the start of the stride in which a thread was last active; with no stride, under 0."""
    window = _window(project_id, query)
    last_start = sa.type_coerce(_LAST_START, sa.BigInteger)
    bucket = last_start - last_start % stride_micros if stride_micros else last_start * 0
    matching = _matching(conn, workspace_id, window, query, thread_filter)
    threads = matching.add_columns(bucket.label("bucket")).correlate(None).subquery()
    source = runs.join(threads, threads.c.thread_id == runs.c.thread_id)
    turns = replace(select_runs(conn, workspace_id, window), source=source)
    figures = stats.grouped_stats(conn, workspace_id, turns, threads.c.bucket, whole_traces=True)
    for start, count in conn.execute(sa.select(threads.c.bucket, sa.func.count()).group_by(threads.c.bucket)):
        figures[start]["thread_count"] = count
    return figures


def turn_numbers(conn: sa.Connection, workspace_id: UUID, project_id: UUID, thread_id: str) -> dict[int, int]:
    """Return each root's place in the thread, from 1, by its key."""
    turns = select_runs(conn, workspace_id, RunQuery(project_ids=[project_id], thread_ids=[thread_id], is_root=True))
    return {key: number for number, key in enumerate(conn.scalars(turns.ordered(oldest_first=True)), 1)}


def _window(project_id: UUID, query: RunQuery) -> RunQuery:
    return RunQuery(
        project_ids=[project_id], is_root=True, started_from=query.started_from, started_before=query.started_before
    )


def _matching(
    conn: sa.Connection, workspace_id: UUID, window: RunQuery, query: RunQuery, thread_filter: str | None
) -> sa.Select[*tuple[Any, ...]]:
    listing = select_runs(conn, workspace_id, window).select(runs.c.thread_id)
    listing = listing.where(runs.c.thread_id.is_not(None)).group_by(runs.c.thread_id)
    if (narrowed := replace(query, project_ids=window.project_ids, is_root=True)) != window:
        hits = select_runs(conn, workspace_id, narrowed).select(runs.c.thread_id)
        listing = listing.where(runs.c.thread_id.in_(hits.correlate(None)))
    return listing.having(_on_summary(parse_filter(thread_filter))) if thread_filter else listing


def _on_summary(node: Filter) -> sa.ColumnElement[bool]:
    match node:
        case And(parts):
            return sa.and_(*map(_on_summary, parts))
        case Or(parts):
            return sa.or_(*map(_on_summary, parts))
        case Not(part):
            return comparisons.negated(_on_summary(part))
        case Comparison(field=field) if field in _SUMMARY_FIELDS:
            return comparisons.compare(_SUMMARY_FIELDS[field][0], node, _SUMMARY_FIELDS[field][1])
    raise Invalid(f"thread_filter can compare only these fields: {', '.join(_SUMMARY_FIELDS)}.")


def _ends(conn: sa.Connection, workspace_id: UUID, turns: Selection) -> dict[str, Sequence[Any]]:
    """Return each thread's first turn, its last turn and its last turn that failed, if any did."""
    keys: dict[str, list[int]] = {}
    in_order = turns.ordered(oldest_first=True).add_columns(runs.c.thread_id, runs.c.status)
    for key, thread_id, status in conn.execute(in_order):
        first, _, failed = keys.get(thread_id, (key, key, 0))
        keys[thread_id] = [first, key, key if status == "error" else failed]
    wanted = RunQuery(keys=[key for three in keys.values() for key in three])
    by_key = {run.key: run for run in queries.iter_runs(conn, workspace_id, wanted)}
    return {thread_id: [by_key.get(key) for key in three] for thread_id, three in keys.items()}


def _summary(
    thread_id: str,
    figures: stats.Stats,
    own_feedback: dict[str, dict[str, Any]],
    first: queries.Run,
    last: queries.Run,
    failed: queries.Run | None,
) -> dict[str, Any]:
    whole = {key: each | {"contains_thread_feedback": True} for key, each in own_feedback.items()}
    return {name: figures[name] for name in ("latency_p50", "latency_p99", "total_tokens", "total_cost")} | {
        "thread_id": thread_id,
        "count": figures["run_count"],
        "num_errored_turns": figures["error_count"],
        "start_time": last.start_time,
        "min_start_time": first.start_time,
        "max_start_time": last.start_time,
        "last_end_time": figures["last_run_end_time"],
        "trace_id": last.trace_id,
        "first_trace_id": first.trace_id,
        "last_trace_id": last.trace_id,
        "first_inputs": preview(first.inputs),
        "last_outputs": preview(last.outputs),
        "last_error": failed and preview(failed.error),
        "total_token_details": figures["prompt_token_details"] | figures["completion_token_details"],
        "total_cost_details": figures["prompt_cost_details"] | figures["completion_cost_details"],
        "feedback_stats": figures["feedback_stats"] | whole,
    }
