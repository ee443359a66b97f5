"""Routes for privacy settings, trying the masks out, and erasure."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import Body, Response
from pydantic import BaseModel

from tiebreak.server.access.callers import Owner, Reader
from tiebreak.server.core.context import CurrentServer
from tiebreak.server.core.http import JsonObject, JsonReply, api_router
from tiebreak.server.privacy import erasure, settings

router = api_router("privacy")

Changes = Annotated[JsonObject, Body()]


class Sample(BaseModel):
    value: Any


@router.get("/privacy")
def read_settings(server: CurrentServer, who: Owner) -> Response:
    with server.db.read() as conn:
        projects = {str(id): vars(each) for id, each in settings.of_projects(conn, who.workspace_id).items()}
        return JsonReply(vars(settings.of_workspace(conn, who.workspace_id)) | {"projects": projects})


@router.patch("/privacy")
def change_settings(server: CurrentServer, who: Owner, changes: Changes) -> Response:
    """Takes any of the fields that GET returns but `projects`. `patterns` adds to those stored; null removes one."""
    with server.db.write() as tx:
        return JsonReply(vars(settings.change_workspace(tx, who, changes)))


@router.patch("/privacy/projects/{project_id}")
def change_project_settings(server: CurrentServer, who: Owner, project_id: UUID, changes: Changes) -> Response:
    """Takes `mask_traces`, `base_days` and `extended_days`. Null follows the workspace."""
    changes.pop("project_id", None)
    with server.db.write() as tx:
        return JsonReply(vars(settings.change_project(tx, who, project_id, changes)))


@router.put("/privacy/patterns/{name}")
def save_pattern(server: CurrentServer, who: Owner, name: str, pattern: Annotated[str, Body(embed=True)]) -> Response:
    return change_settings(server, who, {"patterns": {name: pattern}})


@router.post("/privacy/erasures")
def erase(server: CurrentServer, who: Owner, asked: erasure.ErasureRequest) -> Response:
    """Erases a user or a thread for good, and returns how much that was."""
    return JsonReply(erasure.erase(server, who, asked))


@router.post("/privacy/preview")
def preview_masking(server: CurrentServer, who: Reader, sample: Sample) -> Response:
    """Masks a text or JSON value as the workspace would, and stores nothing."""
    with server.db.read() as conn:
        masker = settings.masker_for(conn, who.workspace_id)
    return JsonReply({"value": masker.value(sample.value), "masked": dict(masker.found)})
