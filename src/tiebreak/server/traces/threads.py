"""Threads as the API and the pages show them: the traces of one conversation, by the thread ID of their roots."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.feedback import feedback_stats_by_thread
from tiebreak.server.traces.replies import preview_text
from tiebreak.server.traces.runs import RunQuery
from tiebreak.server.traces.store import RunStore
from tiebreak.server.traces.store.records import RunStats, Thread


def thread_summaries(
    conn: sa.Connection, workspace_id: UUID, project_id: UUID, threads: Sequence[Thread]
) -> list[dict[str, Any]]:
    whole = own_feedback(conn, workspace_id, project_id, [thread.id for thread in threads])
    return [_summary(thread, whole[thread.id]) for thread in threads]


def own_feedback(
    conn: sa.Connection, workspace_id: UUID, project_id: UUID, thread_ids: Sequence[str]
) -> dict[str, RunStats]:
    """Return statistics of the feedback given to each thread as a whole."""
    found = feedback_stats_by_thread(conn, workspace_id, project_id, thread_ids)
    mark = {"contains_thread_feedback": True}
    return {thread: {key: each | mark for key, each in found.get(thread, {}).items()} for thread in thread_ids}


def turn_numbers(store: RunStore, project_id: UUID, thread_id: str) -> dict[int, int]:
    """Return each root's place in the thread, from 1, by its key."""
    turns = RunQuery(project_ids=[project_id], thread_ids=[thread_id], is_root=True, oldest_first=True)
    return {key: number for number, key in enumerate(store.list_keys(turns), 1)}


def _summary(thread: Thread, whole: RunStats) -> dict[str, Any]:
    figures, first, last, failed = thread.stats, thread.first_turn, thread.last_turn, thread.last_failed_turn
    return {name: figures[name] for name in ("latency_p50", "latency_p99", "total_tokens", "total_cost")} | {
        "thread_id": thread.id,
        "count": figures["run_count"],
        "num_errored_turns": figures["error_count"],
        "start_time": last.start_time,
        "min_start_time": first.start_time,
        "max_start_time": last.start_time,
        "last_end_time": figures["last_run_end_time"],
        "trace_id": last.trace_id,
        "first_trace_id": first.trace_id,
        "last_trace_id": last.trace_id,
        "first_inputs": preview_text(first.inputs),
        "last_outputs": preview_text(last.outputs),
        "last_error": failed and preview_text(failed.error),
        "total_token_details": Counter(figures["prompt_token_details"]) + Counter(figures["completion_token_details"]),
        "total_cost_details": Counter(figures["prompt_cost_details"]) + Counter(figures["completion_cost_details"]),
        "feedback_stats": figures["feedback_stats"] | whole,
    }
