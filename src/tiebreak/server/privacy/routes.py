"""Routes for privacy settings, trying the masks out, and erasure."""

from typing import Annotated, Any, cast
from uuid import UUID

from fastapi import Body

from tiebreak.server.access import Owner, Principal, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict
from tiebreak.server.http.router import JsonObject, JsonReply, api_router
from tiebreak.server.http.stale_edits import Seen, SeenState
from tiebreak.server.privacy import erasure, schemas, settings
from tiebreak.server.privacy.schemas import ProjectPrivacyReply, WorkspacePrivacyReply

router = api_router("privacy")

Changes = Annotated[JsonObject, Body()]
Text = Annotated[str, Body(embed=True)]


@router.get("/privacy")
def read_settings(server: CurrentServer, who: Owner) -> JsonReply[schemas.PrivacySettings]:
    with server.db.read() as conn:
        return JsonReply(schemas.settings_json(conn, who.workspace_id))


@router.patch("/privacy")
def change_settings(
    server: CurrentServer, who: Owner, changes: Changes, seen: Seen
) -> JsonReply[WorkspacePrivacyReply]:
    """Takes any of the fields that GET returns but `projects`. `patterns` adds to those stored; null removes one."""
    with server.db.write() as tx:
        _check_seen(tx, who, seen)
        return _change_workspace(tx, who, changes)


@router.patch("/privacy/projects/{project_id}")
def change_project_settings(
    server: CurrentServer, who: Owner, project_id: UUID, changes: Changes, seen: Seen
) -> JsonReply[ProjectPrivacyReply]:
    """Takes `mask_traces`, `base_days` and `extended_days`. Null follows the workspace."""
    changes.pop("project_id", None)
    with server.db.write() as tx:
        _check_seen(tx, who, seen)
        return JsonReply(cast(ProjectPrivacyReply, vars(settings.change_project(tx, who, project_id, changes))))


@router.put("/privacy/patterns/{name}")
def save_pattern(server: CurrentServer, who: Owner, name: str, pattern: Text) -> JsonReply[WorkspacePrivacyReply]:
    return change_settings(server, who, {"patterns": {name: pattern}}, SeenState())


@router.post("/privacy/patterns/{name}")
def add_pattern(server: CurrentServer, who: Owner, name: str, pattern: Text) -> JsonReply[WorkspacePrivacyReply]:
    """Refuses a name that is in use, since replacing its pattern would let through what that masks."""
    with server.db.write() as tx:
        if settings.lock_settings(tx, who).patterns.get(name, pattern) != pattern:
            raise Conflict(f"There is already a pattern named {name!r}. Choose another name, or remove that one.")
        return _change_workspace(tx, who, {"patterns": {name: pattern}})


@router.post("/privacy/erasures")
def erase(server: CurrentServer, who: Owner, asked: schemas.ErasureRequest) -> JsonReply[schemas.ErasureReply]:
    """Erases a user or a thread for good, and returns how much that was."""
    return JsonReply(erasure.erase(server, who, asked))


@router.post("/privacy/preview")
def preview_masking(
    server: CurrentServer, who: Reader, sample: schemas.MaskingSample
) -> JsonReply[schemas.MaskedSample]:
    """Masks a text or JSON value as the workspace would, and stores nothing."""
    with server.db.read() as conn:
        masker = settings.masker_for(conn, who.workspace_id)
    return JsonReply({"value": masker.value(sample.value), "masked": dict(masker.found)})


def _change_workspace(tx: Transaction, who: Principal, changes: dict[str, Any]) -> JsonReply[WorkspacePrivacyReply]:
    return JsonReply(cast(WorkspacePrivacyReply, vars(settings.change_workspace(tx, who, changes))))


def _check_seen(tx: Transaction, who: Principal, seen: SeenState) -> None:
    settings.lock_settings(tx, who)
    seen.check(schemas.settings_json(tx.conn, who.workspace_id))
