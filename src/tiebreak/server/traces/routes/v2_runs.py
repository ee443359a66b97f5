"""The v2 API's routes for runs and traces, which the SDKs' generated clients call."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Header, Query, Response
from pydantic import AfterValidator, BaseModel, Field

from tiebreak import jsoncodec
from tiebreak.server import clock
from tiebreak.server.access import Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.http.router import JsonReply, UtcTime, api_router
from tiebreak.server.traces import projects, replies
from tiebreak.server.traces.routes.runs import LARGEST_PAGE, Ids
from tiebreak.server.traces.runs import Run, RunPage, RunQuery
from tiebreak.server.traces.store import run_store

router = api_router("runs")

Selects = Annotated[list[Annotated[str, AfterValidator(str.lower)]], Field(max_length=200)]
Accept = Annotated[str, Header()]
PageSize = Annotated[int, Field(ge=1, le=LARGEST_PAGE)]


def _refuse_semantic_search(text: str | None) -> None:
    if text:
        raise ValueError('is not supported; use a filter such as search("words")')


class V2Filters(BaseModel):
    """What the v2 queries share."""

    min_start_time: UtcTime | None = None
    max_start_time: UtcTime | None = None
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None
    min_feedback_modified_at: UtcTime | None = None
    max_feedback_modified_at: UtcTime | None = None
    ai_search: Annotated[str | None, AfterValidator(_refuse_semantic_search)] = None
    sem_filter: Annotated[str | None, AfterValidator(_refuse_semantic_search)] = None
    cursor: str | None = None

    def as_query(self, **more: Any) -> RunQuery:
        query = RunQuery(
            started_from=self.min_start_time or clock.now() - timedelta(days=1),
            started_before=self.max_start_time,
            filter=self.filter,
            trace_filter=self.trace_filter,
            tree_filter=self.tree_filter,
            feedback_from=self.min_feedback_modified_at,
            feedback_before=self.max_feedback_modified_at,
        )
        return replace(query, **more)


class V2RunsQuery(V2Filters):
    project_ids: Ids | None = None
    reference_dataset_id: UUID | None = None
    ids: Ids | None = None
    trace_id: UUID | None = None
    reference_examples: Ids | None = None
    is_root: bool | None = None
    has_error: bool | None = None
    run_type: str | None = None
    include_subtree_usage: bool = False
    selects: Selects = []
    page_size: PageSize = 100


class TracesQuery(V2Filters):
    project_id: UUID
    trace_ids: Ids | None = None
    selects: Selects = []
    page_size: PageSize = 20


@router.post("/v2/runs/query")
def query_runs(server: CurrentServer, who: Reader, wanted: V2RunsQuery, accept: Accept = "") -> Response:
    if bool(wanted.project_ids) == bool(wanted.reference_dataset_id):
        raise Invalid("Give either project_ids or reference_dataset_id.")
    query = wanted.as_query(
        project_ids=wanted.project_ids,
        ids=wanted.ids,
        trace_ids=[wanted.trace_id] if wanted.trace_id else None,
        reference_example_ids=wanted.reference_examples,
        is_root=wanted.is_root,
        has_error=wanted.has_error,
        run_type=wanted.run_type,
    )
    with server.db.read() as conn:
        if wanted.reference_dataset_id:
            found = projects.list_projects(conn, who.workspace_id, reference_dataset_ids=[wanted.reference_dataset_id])
            query = replace(query, project_ids=[each.id for each in found], started_from=wanted.min_start_time)
        with_bodies = replies.needs_bodies(wanted.selects)
        page = run_store(conn, who.workspace_id).find_runs(query, wanted.page_size, wanted.cursor, with_bodies)
        shown = page.runs if wanted.include_subtree_usage else [run.without_descendants() for run in page.runs]
        return page_reply(replies.v2_runs(server, conn, shown, wanted.selects), page.next_cursor, accept)


@router.get("/v2/runs/{run_id:uuid}")
def read_run(
    server: CurrentServer,
    who: Reader,
    run_id: UUID,
    project_id: UUID | None = None,
    selects: Annotated[Selects, Query()] = [],  # noqa: B006
) -> Response:
    with server.db.read() as conn:
        return JsonReply(replies.v2_runs(server, conn, [_run(conn, who.workspace_id, run_id, project_id)], selects)[0])


@router.get("/v2/runs/{run_id:uuid}/url")
def read_run_url(server: CurrentServer, who: Reader, run_id: UUID, project_id: UUID | None = None) -> Response:
    with server.db.read() as conn:
        return JsonReply({"url": server.settings.public_url + _run(conn, who.workspace_id, run_id, project_id).path})


@router.post("/v2/traces/query")
def query_traces(server: CurrentServer, who: Reader, wanted: TracesQuery, accept: Accept = "") -> Response:
    query = wanted.as_query(project_ids=[wanted.project_id], trace_ids=wanted.trace_ids, is_root=True)
    with server.db.read() as conn:
        with_bodies = replies.needs_bodies(wanted.selects)
        page = run_store(conn, who.workspace_id).find_runs(query, wanted.page_size, wanted.cursor, with_bodies)
        roots = replies.v2_runs(server, conn, page.runs, wanted.selects)
    return page_reply([_trace(root) for root in roots], page.next_cursor, accept)


@router.get("/v2/traces/{trace_id:uuid}/runs")
def list_trace_runs(
    server: CurrentServer,
    who: Reader,
    trace_id: UUID,
    project_id: UUID,
    filter: str | None = None,
    min_start_time: UtcTime | None = None,
    max_start_time: UtcTime | None = None,
    selects: Annotated[Selects, Query()] = [],  # noqa: B006
    page_size: PageSize | None = None,
    cursor: str | None = None,
) -> Response:
    # The upper bound is inclusive on this route alone.
    bounded = f'lte(start_time, "{max_start_time.isoformat()}")' if max_start_time else None
    query = RunQuery(
        project_ids=[project_id],
        trace_ids=[trace_id],
        filter=f"({filter}) AND {bounded}" if filter and bounded else filter or bounded,
        started_from=min_start_time,
        oldest_first=True,
    )
    with_bodies = replies.needs_bodies(selects)
    with server.db.read() as conn:
        if page_size or cursor:
            page = run_store(conn, who.workspace_id).find_runs(query, page_size or 20, cursor, with_bodies)
        else:
            page = RunPage(list(run_store(conn, who.workspace_id).iter_runs(query, with_bodies)), None)
        return page_reply(replies.v2_runs(server, conn, page.runs, selects), page.next_cursor)


def page_reply(items: Sequence[Any], next_cursor: str | None, accept: str = "") -> Response:
    """The streaming resources take events of JSON Patch, and get the whole page as one."""
    page = {"items": items, "next_cursor": next_cursor}
    if "text/event-stream" not in accept:
        return JsonReply(page)
    patch = jsoncodec.dumps([{"op": "add", "path": "", "value": page}])
    return Response(b"event: data\ndata: %s\n\nevent: end\ndata: []\n\n" % patch, media_type="text/event-stream")


def _run(conn: sa.Connection, workspace_id: UUID, run_id: UUID, project_id: UUID | None) -> Run:
    run = run_store(conn, workspace_id).get_run(run_id)
    if project_id not in (None, run.project.id):
        raise NotFound(f"The run {run_id} is not in the project {project_id}.")
    return run


def _trace(root: dict[str, Any]) -> dict[str, Any]:
    totals = {name: root.pop(name) for name in ("total_tokens", "total_cost", "first_token_time") if name in root}
    return {"root_run": root} | ({"trace_aggregates": totals} if totals else {})
