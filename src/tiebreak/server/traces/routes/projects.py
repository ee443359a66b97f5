"""The classic API's routes for projects and experiments, which it calls sessions."""

from collections.abc import Sequence
from typing import Annotated, Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Query, Request, Response
from pydantic import BaseModel

from tiebreak.server import clock
from tiebreak.server.access import Editor, Permission, Principal, Reader, TraceWriter
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Invalid
from tiebreak.server.feedback import feedback_stats_by_project
from tiebreak.server.http.bodies import parse_json
from tiebreak.server.http.router import JsonObject, JsonReply, Name, Offset, UtcTime, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.traces import deletion, projects
from tiebreak.server.traces.projects import Project, lock_runs
from tiebreak.server.traces.runs import RunQuery
from tiebreak.server.traces.store import run_store

router = api_router("projects")


class ProjectChanges(BaseModel):
    name: Name | None = None
    description: str | None = None
    extra: JsonObject | None = None
    end_time: UtcTime | None = None


class NewProject(ProjectChanges):
    name: Name
    id: UUID | None = None
    reference_dataset_id: UUID | None = None
    start_time: UtcTime | None = None
    metadata: JsonObject | None = None
    num_examples: int | None = None
    num_repetitions: int | None = None
    evaluator_keys: list[str] | None = None


def project_replies(
    conn: sa.Connection, found: Sequence[Project], include_stats: bool = False, stats_over: RunQuery | None = None
) -> list[dict[str, Any]]:
    replies = [project_reply(project) for project in found]
    if found and include_stats:
        stats = run_store(conn, found[0].workspace_id).project_stats(found, stats_over or RunQuery())
        summaries = feedback_stats_by_project(conn, found[0].workspace_id, list(stats))
        for project, reply in zip(found, replies, strict=True):
            reply |= stats[project.id] | {"session_feedback_stats": summaries.get(project.id, {})}
    return replies


def project_reply(project: Project) -> dict[str, Any]:
    shown = ("id", "name", "description", "extra", "reference_dataset_id", "start_time", "end_time")
    kind = "EXPERIMENT" if project.is_experiment else "PROJECT"
    return {name: getattr(project, name) for name in shown} | {"tenant_id": project.workspace_id, "type": kind}


def metadata_wanted(text: str | None) -> dict[str, Any] | None:
    wanted = parse_json(text, "metadata") if text else None
    if not isinstance(wanted, dict | None):
        raise Invalid("metadata: must be a JSON object")
    return wanted


@router.post("/sessions")
@router.post("/v2/sessions")
def create_project(server: CurrentServer, who: TraceWriter, new: NewProject, upsert: bool = False) -> Response:
    planned = new.model_dump(include={"num_examples", "num_repetitions", "evaluator_keys"}, exclude_none=True)
    content: dict[str, Any] = {
        "description": new.description,
        "extra": (new.extra or {}) | planned,
        "metadata": new.metadata,
    }
    with server.db.write() as tx:
        lock_runs(tx, who.workspace_id)
        project = projects.find_project(tx.conn, who.workspace_id, new.name) if upsert else None
        if project is None:
            fixed: dict[str, Any] = new.model_dump(include={"id", "reference_dataset_id", "start_time"})
            project = projects.create_project(tx, who, new.name, **fixed, **content)
        elif any(content.values()) or project.is_experiment:
            who.require(Permission.EDIT)
            project = projects.update_project(tx, who, project.id, **content)
        if new.end_time and who.can(Permission.EDIT):
            project = projects.update_project(tx, who, project.id, end_time=new.end_time)
    unread = {} if who.can(Permission.READ) else {"description": new.description, "extra": new.extra}
    return JsonReply(project_reply(project) | unread)


@router.get("/sessions")
def list_projects(
    request: Request,
    server: CurrentServer,
    who: Reader,
    id: Annotated[list[UUID] | None, Query()] = None,
    name: str | None = None,
    name_contains: str | None = None,
    reference_dataset: Annotated[list[UUID] | None, Query()] = None,
    reference_free: bool | None = None,
    dataset_version: UtcTime | None = None,
    metadata: str | None = None,
    include_stats: bool = False,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    if request.url.query == "limit=1":
        return _tenant_reply(server, who.workspace_id)
    with server.db.read() as conn:
        found = projects.list_projects(
            conn,
            who.workspace_id,
            ids=id,
            name=name,
            name_contains=name_contains,
            reference_dataset_ids=reference_dataset,
            is_experiment=None if reference_free is None else not reference_free,
            metadata=metadata_wanted(metadata),
            dataset_version=dataset_version,
            offset=offset,
            limit=limit,
        )
        return JsonReply(project_replies(conn, found, include_stats))


@router.get("/sessions/{project_id:uuid}")
@router.get("/v2/sessions/{project_id:uuid}")
def read_project(
    server: CurrentServer,
    who: Reader,
    project_id: UUID,
    include_stats: bool = False,
    stats_start_time: UtcTime | None = None,
) -> Response:
    with server.db.read() as conn:
        project = projects.get_project(conn, who.workspace_id, project_id)
        return JsonReply(project_replies(conn, [project], include_stats, RunQuery(started_from=stats_start_time))[0])


@router.patch("/sessions/{project_id:uuid}")
def update_project(
    server: CurrentServer, who: Editor, seen: Seen, project_id: UUID, changes: ProjectChanges
) -> Response:
    with server.db.write() as tx:
        before = _locked(tx, who, project_id)
        seen.check([before.name, before.description])
        return JsonReply(project_reply(projects.update_project(tx, who, project_id, **vars(changes))))


@router.delete("/sessions/{project_id:uuid}")
@router.delete("/v2/sessions/{project_id:uuid}")
def delete_project(server: CurrentServer, who: Editor, seen: Seen, project_id: UUID) -> Response:
    with server.db.write() as tx:
        seen.check(_locked(tx, who, project_id).name)
        deletion.delete_project(tx, who, project_id)
    return JsonReply({})


def _locked(tx: Transaction, who: Principal, project_id: UUID) -> Project:
    lock_runs(tx, who.workspace_id)
    return projects.get_project(tx.conn, who.workspace_id, project_id)


def _tenant_reply(server: Server, workspace_id: UUID) -> Response:
    """The SDK learns the workspace's ID this way. Told of no project, it asks again for every example that it lists."""
    with server.db.read() as conn:
        found = project_replies(conn, projects.list_projects(conn, workspace_id, limit=1))
    stand_in = {"id": workspace_id, "tenant_id": workspace_id, "name": "default", "start_time": clock.now()}
    return JsonReply(found or [stand_in | {"reference_dataset_id": None}])
