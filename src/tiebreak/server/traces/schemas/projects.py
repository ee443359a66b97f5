"""Projects as the API takes and returns them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel

from tiebreak.llm.reported_usage import dig
from tiebreak.server import clock
from tiebreak.server.errors import Invalid
from tiebreak.server.feedback import FeedbackStats, feedback_stats_by_project
from tiebreak.server.http.bodies import parse_json
from tiebreak.server.http.router import JsonObject, Name, Offset, UtcTime
from tiebreak.server.traces.records import Project, RunQuery
from tiebreak.server.traces.schemas.runs import PageSize
from tiebreak.server.traces.store import run_store
from tiebreak.server.traces.store.interface import RunStats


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

    def sort_key(self, reply: "ProjectReply") -> tuple[bool, Any]:
        scores = "feedback_stats" if self.sort_by_feedback_source == "RUN" else "session_feedback_stats"
        path = (scores, self.sort_by_feedback_key, "avg") if self.sort_by == "FEEDBACK" else (self.sort_by.lower(),)
        value = dig(reply, *path)
        return (value is None) == (self.sort_order == "asc"), value or 0  # those without a value come last


class ProjectReply(RunStats):
    """Has statistics where they were asked for."""

    id: UUID
    tenant_id: UUID
    name: str
    start_time: datetime
    reference_dataset_id: UUID | None
    description: NotRequired[str | None]
    extra: NotRequired[dict[str, Any] | None]
    end_time: NotRequired[datetime | None]
    type: NotRequired[Literal["PROJECT", "EXPERIMENT"]]
    session_feedback_stats: NotRequired[FeedbackStats]


class ProjectDeletion(TypedDict):
    id: UUID
    status: Literal["DELETED", "FAILED"]
    description: NotRequired[str]


class ProjectDeletions(TypedDict):
    statuses: list[ProjectDeletion]


class ResolvedProject(TypedDict):
    session_id: UUID


def project_replies(
    conn: sa.Connection, found: Sequence[Project], include_stats: bool = False, stats_over: RunQuery | None = None
) -> list[ProjectReply]:
    if not (found and include_stats):
        return [project_reply(project) for project in found]
    stats = run_store(conn, found[0].workspace_id).project_stats(found, stats_over or RunQuery())
    own = feedback_stats_by_project(conn, found[0].workspace_id, list(stats))
    return [{**project_reply(each), **stats[each.id], "session_feedback_stats": own.get(each.id, {})} for each in found]


def project_reply(project: Project) -> ProjectReply:
    return {
        "id": project.id,
        "name": project.name,
        "description": project.description,
        "extra": project.extra,
        "reference_dataset_id": project.reference_dataset_id,
        "start_time": project.start_time,
        "end_time": project.end_time,
        "tenant_id": project.workspace_id,
        "type": "EXPERIMENT" if project.is_experiment else "PROJECT",
    }


def stand_in_project(workspace_id: UUID) -> ProjectReply:
    """The SDK learns the workspace's ID from any project. Told of none, it asks again for every example it lists."""
    return ProjectReply(
        id=workspace_id, tenant_id=workspace_id, name="default", start_time=clock.now(), reference_dataset_id=None
    )


def metadata_wanted(text: str | None) -> dict[str, Any] | None:
    wanted = parse_json(text, "metadata") if text else None
    if not isinstance(wanted, dict | None):
        raise Invalid("metadata: must be a JSON object")
    return wanted
