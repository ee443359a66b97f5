"""Routes for reading and deleting runs, in the classic API and in v2, which the SDKs' generated clients call."""

from dataclasses import replace
from typing import Annotated
from uuid import UUID

import sqlalchemy as sa
from fastapi import Query, Response

from tiebreak.server.access import PUBLIC, Editor, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.http.downloads import file_reply
from tiebreak.server.http.router import JsonReply, UtcTime, V2Page, api_router, replies_with
from tiebreak.server.traces import attachments, deletion, projects
from tiebreak.server.traces.records import Run, RunPage, RunQuery
from tiebreak.server.traces.schemas import runs as schemas
from tiebreak.server.traces.schemas.runs import Accept, PageSize, Selects, V2Run, needs_bodies, v2_page, v2_runs
from tiebreak.server.traces.store import run_store
from tiebreak.server.traces.store.interface import RunStats

router = api_router("runs")


@router.post("/runs/query")
def query_runs(
    server: CurrentServer, who: Reader, wanted: schemas.ClassicRunsQuery
) -> JsonReply[schemas.ClassicRunPage]:
    fields, limit = wanted.select or None, min(wanted.limit or 100, schemas.LARGEST_PAGE)
    with server.db.read() as conn:
        store = run_store(conn, who.workspace_id)
        page = store.find_runs(wanted.as_query(), limit, wanted.cursor, needs_bodies(fields))
        found = schemas.classic_runs(server, conn, page.runs, fields)
    return JsonReply({"runs": found, "cursors": {"next": page.next_cursor}})


@router.get("/runs/{run_id:uuid}")
def read_run(server: CurrentServer, who: Reader, run_id: UUID) -> JsonReply[schemas.ClassicRun]:
    with server.db.read() as conn:
        return JsonReply(schemas.classic_runs(server, conn, [run_store(conn, who.workspace_id).get_run(run_id)])[0])


@router.post("/runs/stats")
def read_run_stats(server: CurrentServer, who: Reader, selectors: schemas.ClassicRunFilters) -> JsonReply[RunStats]:
    with server.db.read() as conn:
        return JsonReply(run_store(conn, who.workspace_id).run_stats(selectors.as_query()))


@router.post("/runs/delete")
def delete_traces(server: CurrentServer, who: Editor, target: schemas.TracesToDelete) -> JsonReply[schemas.RunsDeleted]:
    with server.db.write() as tx:
        project = projects.get_project(tx.conn, who.workspace_id, target.session_id)
        return JsonReply({"deleted": deletion.delete_traces(tx, who, project, target.trace_ids)})


@router.get("/run-attachments/{file_id:uuid}", dependencies=PUBLIC, responses=replies_with("*/*"))
def download_attachment(server: CurrentServer, file_id: UUID, token: str) -> Response:
    with server.db.read() as conn:
        file = attachments.follow_link(server, conn, file_id, token)
    return file_reply(file.data, file.mime_type)


@router.post("/v2/runs/query", responses=replies_with("text/event-stream"))
def query_runs_v2(
    server: CurrentServer, who: Reader, wanted: schemas.V2RunsQuery, accept: Accept = ""
) -> JsonReply[V2Page[V2Run]] | Response:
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
        with_bodies = needs_bodies(wanted.selects)
        page = run_store(conn, who.workspace_id).find_runs(query, wanted.page_size, wanted.cursor, with_bodies)
        shown = page.runs if wanted.include_subtree_usage else [run.without_descendants() for run in page.runs]
        return v2_page(v2_runs(server, conn, shown, wanted.selects), page.next_cursor, accept)


@router.get("/v2/runs/{run_id:uuid}")
def read_run_v2(
    server: CurrentServer,
    who: Reader,
    run_id: UUID,
    project_id: UUID | None = None,
    selects: Annotated[Selects, Query()] = [],  # noqa: B006
) -> JsonReply[V2Run]:
    with server.db.read() as conn:
        return JsonReply(v2_runs(server, conn, [_run(conn, who.workspace_id, run_id, project_id)], selects)[0])


@router.get("/v2/runs/{run_id:uuid}/url")
def read_run_url(
    server: CurrentServer, who: Reader, run_id: UUID, project_id: UUID | None = None
) -> JsonReply[schemas.RunUrl]:
    with server.db.read() as conn:
        return JsonReply({"url": server.settings.public_url + _run(conn, who.workspace_id, run_id, project_id).path})


@router.post("/v2/traces/query", responses=replies_with("text/event-stream"))
def query_traces(
    server: CurrentServer, who: Reader, wanted: schemas.TracesQuery, accept: Accept = ""
) -> JsonReply[V2Page[schemas.V2Trace]] | Response:
    query = wanted.as_query(project_ids=[wanted.project_id], trace_ids=wanted.trace_ids, is_root=True)
    with server.db.read() as conn:
        with_bodies = needs_bodies(wanted.selects)
        page = run_store(conn, who.workspace_id).find_runs(query, wanted.page_size, wanted.cursor, with_bodies)
        roots = v2_runs(server, conn, page.runs, wanted.selects)
    return v2_page([schemas.v2_trace(root) for root in roots], page.next_cursor, accept)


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
) -> JsonReply[V2Page[V2Run]]:
    # The upper bound is inclusive on this route alone.
    bounded = f'lte(start_time, "{max_start_time.isoformat()}")' if max_start_time else None
    query = RunQuery(
        project_ids=[project_id],
        trace_ids=[trace_id],
        filter=f"({filter}) AND {bounded}" if filter and bounded else filter or bounded,
        started_from=min_start_time,
        oldest_first=True,
    )
    with_bodies = needs_bodies(selects)
    with server.db.read() as conn:
        store = run_store(conn, who.workspace_id)
        if page_size or cursor:
            page = store.find_runs(query, page_size or 20, cursor, with_bodies)
        else:
            page = RunPage(list(store.iter_runs(query, with_bodies)), None)
        return JsonReply({"items": v2_runs(server, conn, page.runs, selects), "next_cursor": page.next_cursor})


def _run(conn: sa.Connection, workspace_id: UUID, run_id: UUID, project_id: UUID | None) -> Run:
    run = run_store(conn, workspace_id).get_run(run_id)
    if project_id not in (None, run.project.id):
        raise NotFound(f"The run {run_id} is not in the project {project_id}.")
    return run
