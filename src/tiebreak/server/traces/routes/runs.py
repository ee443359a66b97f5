"""The classic API's routes for reading runs."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from tiebreak.server.access import PUBLIC, Editor, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.downloads import file_reply
from tiebreak.server.http.router import JsonReply, UtcTime, api_router
from tiebreak.server.traces import attachments, deletion, projects, replies
from tiebreak.server.traces.runs import RunQuery
from tiebreak.server.traces.store import run_store

LARGEST_PAGE = 1000

Ids = Annotated[list[UUID], Field(max_length=10_000)]

router = api_router("runs")


class ClassicRunFilters(BaseModel):
    session: Ids | None = None
    session_id: UUID | None = None
    id: Ids | None = None
    trace: UUID | None = None
    parent_run: UUID | None = None
    reference_example: Ids | None = None
    is_root: bool | None = None
    execution_order: int | None = None
    """The JavaScript SDK asks for roots with 1."""
    run_type: str | None = None
    error: bool | None = None
    start_time: UtcTime | None = None
    end_time: UtcTime | None = None
    query: str | None = None
    filter: str | None = None
    trace_filter: str | None = None
    tree_filter: str | None = None
    order: Literal["asc", "desc"] | None = None

    def as_query(self) -> RunQuery:
        return RunQuery(
            project_ids=self.session or ([self.session_id] if self.session_id else None),
            ids=self.id,
            trace_ids=[self.trace] if self.trace else None,
            parent_run_id=self.parent_run,
            reference_example_ids=self.reference_example,
            is_root=True if self.execution_order == 1 else self.is_root,
            run_type=self.run_type,
            has_error=self.error,
            started_from=self.start_time,
            started_before=self.end_time,
            text=self.query,
            filter=self.filter,
            trace_filter=self.trace_filter,
            tree_filter=self.tree_filter,
            oldest_first=self.order == "asc",
        )


class ClassicRunsQuery(ClassicRunFilters):
    select: list[str] | None = None
    limit: Annotated[int, Field(ge=1)] | None = None
    cursor: str | None = None


@router.post("/runs/query")
def query_runs(server: CurrentServer, who: Reader, wanted: ClassicRunsQuery) -> Response:
    fields, limit = wanted.select or None, min(wanted.limit or 100, LARGEST_PAGE)
    with server.db.read() as conn:
        page = run_store(conn, who.workspace_id).find_runs(
            wanted.as_query(), limit, wanted.cursor, replies.needs_bodies(fields)
        )
        found = replies.classic_runs(server, conn, page.runs, fields)
    return JsonReply({"runs": found, "cursors": {"next": page.next_cursor}})


@router.get("/runs/{run_id:uuid}")
def read_run(server: CurrentServer, who: Reader, run_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(replies.classic_runs(server, conn, [run_store(conn, who.workspace_id).get_run(run_id)])[0])


@router.post("/runs/stats")
def read_run_stats(server: CurrentServer, who: Reader, selectors: ClassicRunFilters) -> Response:
    with server.db.read() as conn:
        return JsonReply(run_store(conn, who.workspace_id).run_stats(selectors.as_query()))


class TracesToDelete(BaseModel):
    model_config = ConfigDict(extra="forbid")  # an ignored condition would delete too much

    session_id: UUID
    trace_ids: Ids


@router.post("/runs/delete")
def delete_traces(server: CurrentServer, who: Editor, target: TracesToDelete) -> Response:
    with server.db.write() as tx:
        project = projects.get_project(tx.conn, who.workspace_id, target.session_id)
        return JsonReply({"deleted": deletion.delete_traces(tx, who, project, target.trace_ids)})


@router.get("/run-attachments/{file_id:uuid}", dependencies=PUBLIC)
def download_attachment(server: CurrentServer, file_id: UUID, token: str) -> Response:
    with server.db.read() as conn:
        file = attachments.follow_link(server, conn, file_id, token)
    return file_reply(file.data, file.mime_type)
