"""The v2 API's routes for threads."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tiebreak.llm.reported_usage import DETAIL_GROUPS
from tiebreak.server import clock
from tiebreak.server.access import Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, api_router
from tiebreak.server.traces import replies, threads
from tiebreak.server.traces.routes.v2_runs import Accept, PageSize, Selects, V2Filters, page_reply
from tiebreak.server.traces.runs import RunQuery
from tiebreak.server.traces.store import run_store
from tiebreak.server.traces.store.records import RunStats

router = api_router("threads")

_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400}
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


@router.post("/v2/threads/query")
def query_threads(server: CurrentServer, who: Reader, wanted: ThreadsQuery, accept: Accept = "") -> Response:
    which = (wanted.project_id, wanted.as_query(), wanted.thread_filter)
    with server.db.read() as conn:
        found, cursor = run_store(conn, who.workspace_id).find_threads(*which, wanted.page_size, wanted.cursor)
        return page_reply(threads.thread_summaries(conn, who.workspace_id, wanted.project_id, found), cursor, accept)


@router.post("/v2/threads/stats")
def read_stats_of_threads(server: CurrentServer, who: Reader, wanted: ThreadStatsQuery) -> Response:
    which = (wanted.project_id, wanted.as_query(), wanted.thread_filter)
    stride = wanted.stride.value * _SECONDS[wanted.stride.unit] * 10**6 if wanted.stride else None
    with server.db.read() as conn:
        figures = run_store(conn, who.workspace_id).thread_stats(*which, stride)
    if stride is None:
        return JsonReply(_selected({"thread_count": 0} | figures[0], wanted.select))
    starts = sorted(figures)
    buckets = [{"bucket_start_time": clock.from_micros(at)} | _selected(figures[at], wanted.select) for at in starts]
    return JsonReply({"buckets": buckets})


@router.get("/v2/threads/{thread_id:path}/traces")
def list_thread_traces(
    server: CurrentServer,
    who: Reader,
    thread_id: str,
    project_id: UUID,
    filter: str | None = None,
    trace_filter: str | None = None,
    tree_filter: str | None = None,
    selects: Annotated[Selects, Query()] = [],  # noqa: B006
    page_size: PageSize = 20,
    cursor: str | None = None,
) -> Response:
    query = _turns(project_id, thread_id, filter=filter, trace_filter=trace_filter, tree_filter=tree_filter)
    with server.db.read() as conn:
        page = run_store(conn, who.workspace_id).find_runs(query, page_size, cursor, replies.needs_bodies(selects))
        items = replies.v2_runs(server, conn, page.runs, ["trace_id", *selects])
        numbers = threads.turn_numbers(run_store(conn, who.workspace_id), project_id, thread_id)
    for run, item in zip(page.runs, items, strict=True):
        more = {"latency": run.latency, "turn_number": numbers[run.key]}
        item.update({name: value for name, value in more.items() if name in selects})
    return page_reply(items, page.next_cursor)


@router.get("/v2/threads/{thread_id:path}/stats")
def read_thread_stats(
    server: CurrentServer,
    who: Reader,
    thread_id: str,
    session_id: UUID,
    selects: Annotated[Selects, Query()],
    filter: str | None = None,
) -> Response:
    with server.db.read() as conn:
        figures = run_store(conn, who.workspace_id).run_stats(_turns(session_id, thread_id, filter=filter))
        figures["feedback_stats"] |= threads.own_feedback(conn, who.workspace_id, session_id, [thread_id])[thread_id]
    return JsonReply(_selected(figures | {group: {"raw": figures[group]} for group in DETAIL_GROUPS}, selects))


def _turns(project_id: UUID, thread_id: str, **filters: Any) -> RunQuery:
    return RunQuery(project_ids=[project_id], thread_ids=[thread_id], is_root=True, oldest_first=True, **filters)


def _selected(figures: RunStats, names: Sequence[str]) -> dict[str, Any]:
    return {
        f"{name}_seconds" if name.endswith(("_p50", "_p99")) else name: figures.get(_OUR_NAMES.get(name, name))
        for name in names
    }
