"""The v2 API's routes for projects, where they differ from the classic ones."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tiebreak.llm.reported_usage import dig
from tiebreak.server.access import Editor, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.errors import ApiError, Invalid, NotFound, NotSupported
from tiebreak.server.http.router import JsonReply, Offset, UtcTime, api_router
from tiebreak.server.traces import deletion, projects
from tiebreak.server.traces.routes.projects import ProjectChanges, metadata_wanted, project_replies, project_reply
from tiebreak.server.traces.routes.v2_runs import PageSize, page_reply
from tiebreak.server.traces.runs import RunQuery

router = api_router("projects")


class ProjectsQuery(BaseModel):
    id: list[UUID] = []
    name: str | None = None
    name_contains: str | None = None
    reference_dataset_id: list[UUID] = []
    dataset_version: UtcTime | None = None
    metadata: str | None = None
    type: list[Literal["PROJECT", "AGENT", "EXPERIMENT"]] = []
    filter: str | None = None
    include_stats: bool = False
    stats_filter: str | None = None
    stats_start_time: UtcTime | None = None
    sort_by: Literal[
        "NAME", "START_TIME", "LAST_RUN_START_TIME", "ERROR_RATE", "LATENCY_P50", "LATENCY_P99", "FEEDBACK"
    ] = "START_TIME"
    sort_by_feedback_key: str = ""
    sort_by_feedback_source: Literal["RUN", "SESSION"] = "RUN"
    sort_order: Literal["asc", "desc"] = "desc"
    page_size: PageSize = 100
    cursor: Offset = 0

    def sort_key(self, reply: dict[str, Any]) -> tuple[bool, Any]:
        scores = "feedback_stats" if self.sort_by_feedback_source == "RUN" else "session_feedback_stats"
        path = (scores, self.sort_by_feedback_key, "avg") if self.sort_by == "FEEDBACK" else (self.sort_by.lower(),)
        value = dig(reply, *path)
        return (value is None) == (self.sort_order == "asc"), value or 0  # those without a value come last


@router.get("/v2/sessions")
def list_projects(server: CurrentServer, who: Reader, wanted: Annotated[ProjectsQuery, Query()]) -> Response:
    stats_over = RunQuery(filter=wanted.stats_filter, started_from=wanted.stats_start_time)
    with server.db.read() as conn:
        found = projects.list_projects(
            conn,
            who.workspace_id,
            ids=wanted.id or None,
            name=wanted.name,
            name_contains=wanted.name_contains,
            reference_dataset_ids=wanted.reference_dataset_id or None,
            metadata=metadata_wanted(wanted.metadata),
            dataset_version=wanted.dataset_version,
            filter=wanted.filter,
        )
        by_id = {project.id: project for project in found}
        everything = project_replies(conn, [*by_id.values()], wanted.sort_by not in ("NAME", "START_TIME"), stats_over)
        listed = [each for each in everything if not wanted.type or each["type"] in wanted.type]
        listed.sort(key=wanted.sort_key, reverse=wanted.sort_order == "desc")
        end = wanted.cursor + wanted.page_size
        page = [by_id[each["id"]] for each in listed[wanted.cursor : end]]
        items = project_replies(conn, page, wanted.include_stats, stats_over)
    return page_reply(items, str(end) if end < len(listed) else None)


@router.patch("/v2/sessions/{project_id:uuid}")
def update_project(server: CurrentServer, who: Editor, project_id: UUID, changes: ProjectChanges) -> Response:
    nulls = [name for name in changes.model_fields_set if getattr(changes, name) is None and name != "name"]
    with server.db.write() as tx:
        return JsonReply(project_reply(projects.update_project(tx, who, project_id, **vars(changes), clear=nulls)))


@router.delete("/v2/sessions")
def delete_projects(
    server: CurrentServer, who: Editor, session_ids: Annotated[list[UUID], Query(), Field(max_length=100)]
) -> Response:
    statuses = []
    for project_id in session_ids:
        status = {"id": str(project_id), "status": "DELETED"}
        try:
            with server.db.write() as tx:
                deletion.delete_project(tx, who, project_id)
        except NotFound:
            pass
        except ApiError as veto:
            status |= {"status": "FAILED", "description": str(veto)}
        statuses.append(status)
    return JsonReply({"statuses": statuses})


@router.get("/sessions/resolutions")
def resolve_address(
    server: CurrentServer, who: Reader, kind: Literal["AGENT", "EXPERIMENT", "EVALUATOR"], id: str = ""
) -> Response:
    if kind == "AGENT":
        raise NotSupported("hosted agents and deployments")
    with server.db.read() as conn:
        if kind == "EVALUATOR":
            found = projects.list_projects(conn, who.workspace_id, name="evaluators")
        else:
            found = projects.list_projects(conn, who.workspace_id, ids=[_uuid(id)], is_experiment=True)
    if not found:
        raise NotFound("No project has this address.")
    return JsonReply({"session_id": found[0].id})


def _uuid(text: str) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        raise Invalid("id: must be a UUID") from None
