"""Threads: the traces of one conversation, grouped by the thread ID of their roots."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core.filter_language import parse_filter
from tiebreak.server.feedback.stats import stats_by_thread, stats_by_thread_group
from tiebreak.server.traces import queries, stats
from tiebreak.server.traces.filters import columns
from tiebreak.server.traces.filters.columns import NUMBER, TEXT, TIME, micros
from tiebreak.server.traces.filters.compiler import IS_ERROR
from tiebreak.server.traces.replies import preview
from tiebreak.server.traces.selection import FEW, RunQuery, Selection, between, select_runs
from tiebreak.server.traces.tables import runs

_LAST_START = sa.func.max(runs.c.start_time)
_SUMMARY_FIELDS: columns.Fields = {
    "thread_id": (runs.c.thread_id, TEXT),
    **dict.fromkeys(("count", "turn_count"), (sa.func.count(), NUMBER)),
    "num_errored_turns": (sa.func.count().filter(runs.c.status == IS_ERROR), NUMBER),
    "min_start_time": (sa.func.min(runs.c.start_time), TIME),
    "max_start_time": (_LAST_START, TIME),
    **{name: (sa.func.sum(runs.c[name]), NUMBER) for name in stats.USAGE_FIELDS},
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
    """Return a page of summaries of the threads in which a root matches, latest first, and the next cursor.

    The order is that at the time of the first page, so a thread that gets a new turn meanwhile is not skipped.
    """
    *after, newest_key = queries.read_cursor(cursor, 3) if cursor else [conn.scalar(sa.func.max(runs.c.key)) or 0]
    later = runs.alias()
    superseded = columns.has_row(
        runs,
        later.c.project_key == runs.c.project_key,
        later.c.thread_id == runs.c.thread_id,
        later.c.start_time >= runs.c.start_time,
        (later.c.start_time > runs.c.start_time) | (later.c.key > runs.c.key),
        columns.negated(later.c.parent_run_id.is_not(None)),  # spelled so that the index of roots is not chosen
        later.c.key + 0 <= newest_key,
        *between(later.c.start_time, None, query.started_before),
    )
    last_turns = _turns(conn, workspace_id, project_id, query, thread_filter)
    listing = last_turns.where(runs.c.key + 0 <= newest_key, ~superseded).ordered(False, after or None)
    found = conn.execute(listing.add_columns(micros(runs.c.start_time), runs.c.thread_id).limit(limit + 1)).all()
    thread_ids = [thread_id for *_, thread_id in found[:limit]]
    turns = select_runs(conn, workspace_id, replace(window_of(project_id, query), thread_ids=thread_ids))
    figures = stats.grouped_stats(conn, workspace_id, turns, runs.c.thread_id, whole_traces=True)
    ends = _ends(conn, workspace_id, turns)
    whole = own_feedback(conn, workspace_id, project_id, thread_ids)
    summaries = [_summary(each, figures[each], whole[each], *ends[each]) for each in thread_ids]
    if len(found) <= limit:
        return summaries, None
    key, start_time, _ = found[limit - 1]
    return summaries, f"{start_time}_{key}_{newest_key}"


def threads_stats(
    conn: sa.Connection,
    workspace_id: UUID,
    project_id: UUID,
    query: RunQuery,
    thread_filter: str | None = None,
    stride_micros: int | None = None,
) -> dict[int, stats.Stats]:
    """Return statistics by the start of the stride in which a thread was last active; with no stride, under 0."""
    last_start = micros(_LAST_START)
    bucket = last_start - last_start % stride_micros if stride_micros else last_start * 0
    matching = _turns(conn, workspace_id, project_id, query, thread_filter)
    threads = matching.select(bucket.label("bucket"), runs.c.thread_id).group_by(runs.c.thread_id).subquery()
    source = runs.join(threads, threads.c.thread_id == runs.c.thread_id)
    turns = replace(select_runs(conn, workspace_id, window_of(project_id, query)), source=source)
    figures = stats.grouped_stats(conn, workspace_id, turns, threads.c.bucket, whole_traces=True)
    whole = stats_by_thread_group(conn, workspace_id, project_id, sa.select(threads.c.bucket, threads.c.thread_id))
    for start, count in conn.execute(sa.select(threads.c.bucket, sa.func.count()).group_by(threads.c.bucket)):
        figures[start] |= {"thread_count": count, "thread_feedback_stats": whole.get(start, {})}
    return figures


def own_feedback(
    conn: sa.Connection, workspace_id: UUID, project_id: UUID, thread_ids: Sequence[str]
) -> dict[str, stats.Stats]:
    """Return statistics of the feedback given to each thread as a whole."""
    found = stats_by_thread(conn, workspace_id, project_id, thread_ids)
    mark = {"contains_thread_feedback": True}
    return {thread: {key: each | mark for key, each in found.get(thread, {}).items()} for thread in thread_ids}


def turn_numbers(conn: sa.Connection, workspace_id: UUID, project_id: UUID, thread_id: str) -> dict[int, int]:
    """Return each root's place in the thread, from 1, by its key."""
    turns = select_runs(conn, workspace_id, RunQuery(project_ids=[project_id], thread_ids=[thread_id], is_root=True))
    return {key: number for number, key in enumerate(conn.scalars(turns.ordered(oldest_first=True)), 1)}


def last_turns(
    conn: sa.Connection, workspace_id: UUID, project_id: UUID, query: RunQuery, thread_filter: str | None = None
) -> dict[str, int]:
    """Return the key of the last finished turn to arrive, for each thread in which a root matches."""
    turns = _turns(conn, workspace_id, project_id, query, thread_filter).where(runs.c.end_time.is_not(None))
    found = conn.execute(turns.select(runs.c.thread_id, sa.func.max(runs.c.key)).group_by(runs.c.thread_id))
    return dict(found.all())


def window_of(project_id: UUID, query: RunQuery) -> RunQuery:
    return RunQuery(
        project_ids=[project_id], is_root=True, started_from=query.started_from, started_before=query.started_before
    )


def _turns(
    conn: sa.Connection, workspace_id: UUID, project_id: UUID, query: RunQuery, thread_filter: str | None
) -> Selection:
    """Select every turn, within the query's times, of the threads that match."""
    window = window_of(project_id, query)
    every_turn = turns = select_runs(conn, workspace_id, window).where(runs.c.thread_id.is_not(None))
    if (narrowed := replace(query, project_ids=window.project_ids, is_root=True)) != window:
        hits = select_runs(conn, workspace_id, narrowed).select(runs.c.thread_id)
        hits = hits.where(runs.c.thread_id.is_not(None))
        if len(few := conn.scalars(hits.limit(FEW + 1)).all()) <= FEW:
            every_turn = turns = select_runs(conn, workspace_id, replace(window, thread_ids=list(set(few))))
        else:
            # With so many, walking the turns in order beats starting from each thread, which `+ ""` rules out.
            turns = turns.where((runs.c.thread_id + "").in_(hits.correlate(None)))
    if thread_filter:
        holds = columns.combine(parse_filter(thread_filter), lambda each: columns.compare(conn, _SUMMARY_FIELDS, each))
        hits = every_turn.select(runs.c.thread_id).group_by(runs.c.thread_id).having(holds)
        turns = turns.where(runs.c.thread_id.in_(hits.correlate(None)))
    return turns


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
    whole: stats.Stats,
    first: queries.Run,
    last: queries.Run,
    failed: queries.Run | None,
) -> dict[str, Any]:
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
        "total_token_details": Counter(figures["prompt_token_details"]) + Counter(figures["completion_token_details"]),
        "total_cost_details": Counter(figures["prompt_cost_details"]) + Counter(figures["completion_cost_details"]),
        "feedback_stats": figures["feedback_stats"] | whole,
    }
