"""Threads as the API and the pages show them: the traces of one conversation, by the thread ID of their roots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, Field

from tiebreak.server.feedback import FeedbackStats, feedback_stats_by_thread
from tiebreak.server.traces.records import TokensAndCost, thread_turns
from tiebreak.server.traces.schemas.runs import Selects, V2Filters, V2UsageDetails, preview_text
from tiebreak.server.traces.store import RunStore
from tiebreak.server.traces.store.interface import Thread

_OUR_NAMES = {
    "turns": "run_count",
    "trace_count": "run_count",
    "first_start_time": "first_run_start_time",
    "last_start_time": "last_run_start_time",
    "last_end_time": "last_run_end_time",
}


class ThreadsQuery(V2Filters):
    project_id: UUID
    thread_filter: str | None = None
    page_size: Annotated[int, Field(ge=1, le=100)] = 20


class Stride(BaseModel):
    unit: Literal["SECOND", "MINUTE", "HOUR", "DAY"]
    value: Annotated[int, Field(ge=1, le=100_000)] = 1


class ThreadStatsQuery(ThreadsQuery):
    select: Selects
    stride: Stride | None = None


class ThreadSummary(TypedDict):
    thread_id: str
    count: int
    num_errored_turns: int
    latency_p50: float | None
    latency_p99: float | None
    total_tokens: int | None
    total_cost: float | None
    start_time: datetime
    min_start_time: datetime
    max_start_time: datetime
    last_end_time: datetime | None
    trace_id: UUID
    first_trace_id: UUID
    last_trace_id: UUID
    first_inputs: str | None
    last_outputs: str | None
    last_error: str | None
    total_token_details: Mapping[str, float]
    total_cost_details: Mapping[str, float]
    feedback_stats: FeedbackStats


class _SelectedStats(TokensAndCost, total=False):
    turns: int
    trace_count: int
    first_start_time: datetime | None
    last_start_time: datetime | None
    last_end_time: datetime | None
    error_rate: float | None
    streaming_rate: float | None
    latency_p50_seconds: float | None
    latency_p99_seconds: float | None
    first_token_p50_seconds: float | None
    first_token_p99_seconds: float | None
    median_tokens: int | None
    feedback_stats: FeedbackStats


class ThreadStats(_SelectedStats, V2UsageDetails):
    """Has the names that were selected, which may be any of `RunStats` too. An unknown one is null."""


class StatsOfThreads(_SelectedStats, total=False):
    """Has the names that were selected, which may be any of `RunStats` too. An unknown one is null."""

    bucket_start_time: datetime
    thread_count: int
    thread_feedback_stats: FeedbackStats | None


class ThreadStatsBuckets(TypedDict):
    buckets: list[StatsOfThreads]


def thread_summaries(
    conn: sa.Connection, workspace_id: UUID, project_id: UUID, threads: Sequence[Thread]
) -> list[ThreadSummary]:
    whole = whole_thread_feedback(conn, workspace_id, project_id, [thread.id for thread in threads])
    return [_summary(thread, whole[thread.id]) for thread in threads]


def whole_thread_feedback(
    conn: sa.Connection, workspace_id: UUID, project_id: UUID, thread_ids: Sequence[str]
) -> dict[str, FeedbackStats]:
    """Return statistics of the feedback given to each thread as a whole."""
    found = feedback_stats_by_thread(conn, workspace_id, project_id, thread_ids)
    return {
        thread: {key: each | {"contains_thread_feedback": True} for key, each in found.get(thread, {}).items()}
        for thread in thread_ids
    }


def turn_numbers(store: RunStore, project_id: UUID, thread_id: str) -> dict[int, int]:
    """Return each root's place in the thread, from 1, by its key."""
    return {key: number for number, key in enumerate(store.list_keys(thread_turns(project_id, thread_id)), 1)}


def selected_stats(figures: Mapping[str, object], names: Sequence[str]) -> Any:
    return {
        f"{name}_seconds" if name.endswith(("_p50", "_p99")) else name: figures.get(_OUR_NAMES.get(name, name))
        for name in names
    }


def _summary(thread: Thread, whole: FeedbackStats) -> ThreadSummary:
    figures, first, last, failed = thread.stats, thread.first_turn, thread.last_turn, thread.last_failed_turn
    return {
        "latency_p50": figures["latency_p50"],
        "latency_p99": figures["latency_p99"],
        "total_tokens": figures["total_tokens"],
        "total_cost": figures["total_cost"],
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
        "last_error": preview_text(failed.error) if failed else None,
        "total_token_details": Counter(figures["prompt_token_details"]) + Counter(figures["completion_token_details"]),
        "total_cost_details": Counter(figures["prompt_cost_details"]) + Counter(figures["completion_cost_details"]),
        "feedback_stats": figures["feedback_stats"] | whole,
    }
