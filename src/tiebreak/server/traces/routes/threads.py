"""The v2 API's routes for threads."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response

from tiebreak.llm.reported_usage import DETAIL_GROUPS
from tiebreak.server import clock
from tiebreak.server.access import Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, V2Page, api_router, replies_with
from tiebreak.server.traces.records import thread_turns
from tiebreak.server.traces.schemas import threads as schemas
from tiebreak.server.traces.schemas.runs import Accept, PageSize, Selects, V2Run, needs_bodies, v2_page, v2_runs
from tiebreak.server.traces.schemas.threads import selected_stats
from tiebreak.server.traces.store import run_store

router = api_router("threads")

_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400}


@router.post("/v2/threads/query", responses=replies_with("text/event-stream"))
def query_threads(
    server: CurrentServer, who: Reader, wanted: schemas.ThreadsQuery, accept: Accept = ""
) -> JsonReply[V2Page[schemas.ThreadSummary]] | Response:
    which = (wanted.project_id, wanted.as_query(), wanted.thread_filter)
    with server.db.read() as conn:
        found, cursor = run_store(conn, who.workspace_id).find_threads(*which, wanted.page_size, wanted.cursor)
        return v2_page(schemas.thread_summaries(conn, who.workspace_id, wanted.project_id, found), cursor, accept)


@router.post("/v2/threads/stats")
def read_stats_of_threads(
    server: CurrentServer, who: Reader, wanted: schemas.ThreadStatsQuery
) -> JsonReply[schemas.StatsOfThreads | schemas.ThreadStatsBuckets]:
    which = (wanted.project_id, wanted.as_query(), wanted.thread_filter)
    stride = wanted.stride.value * _SECONDS[wanted.stride.unit] * 10**6 if wanted.stride else None
    with server.db.read() as conn:
        figures = run_store(conn, who.workspace_id).thread_stats(*which, stride)
    if stride is None:
        return JsonReply(selected_stats({"thread_count": 0, **figures[0]}, wanted.select))
    selected = {at: selected_stats(figures[at], wanted.select) for at in sorted(figures)}
    return JsonReply({"buckets": [{"bucket_start_time": clock.from_micros(at)} | selected[at] for at in selected]})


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
) -> JsonReply[V2Page[V2Run]]:
    query = thread_turns(project_id, thread_id, filter=filter, trace_filter=trace_filter, tree_filter=tree_filter)
    with server.db.read() as conn:
        store = run_store(conn, who.workspace_id)
        page = store.find_runs(query, page_size, cursor, needs_bodies(selects))
        items = v2_runs(server, conn, page.runs, ["trace_id", *selects])
        numbers = schemas.turn_numbers(store, project_id, thread_id)
    for run, item in zip(page.runs, items, strict=True):
        if "latency" in selects:
            item["latency"] = run.latency
        if "turn_number" in selects:
            item["turn_number"] = numbers[run.key]
    return JsonReply({"items": items, "next_cursor": page.next_cursor})


@router.get("/v2/threads/{thread_id:path}/stats")
def read_thread_stats(
    server: CurrentServer,
    who: Reader,
    thread_id: str,
    session_id: UUID,
    selects: Annotated[Selects, Query()],
    filter: str | None = None,
) -> JsonReply[schemas.ThreadStats]:
    with server.db.read() as conn:
        figures = run_store(conn, who.workspace_id).run_stats(thread_turns(session_id, thread_id, filter=filter))
        whole = schemas.whole_thread_feedback(conn, who.workspace_id, session_id, [thread_id])
    figures["feedback_stats"] |= whole[thread_id]
    details = {group: {"raw": figures.get(group)} for group in DETAIL_GROUPS}
    return JsonReply(selected_stats({**figures, **details}, selects))
