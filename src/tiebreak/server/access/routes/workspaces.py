"""Routes for workspaces, keys and the audit log."""

from datetime import timedelta
from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from tiebreak.server import clock
from tiebreak.server.access import audit, keys, workspaces
from tiebreak.server.access.callers import Identified, Owner, Reader
from tiebreak.server.access.roles import Role
from tiebreak.server.access.schemas import (
    ApiKey,
    AuditEntry,
    AuditExportQuery,
    AuditPageQuery,
    CallerIdentity,
    CreatedApiKey,
    CreatedWorkspace,
    KeyRotation,
    NameRequest,
    NewKey,
    NewWorkspace,
    WorkspaceMembership,
    WorkspaceSettings,
)
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import Done, JsonReply, api_router, replies_with
from tiebreak.server.http.stale_edits import Seen

router = api_router("access")


@router.get("/settings")
def read_workspace(server: CurrentServer, who: Identified) -> JsonReply[WorkspaceSettings]:
    with server.db.read() as conn:
        workspace = workspaces.get_workspace(conn, who.workspace_id)
    return JsonReply(
        {"id": workspace.id, "display_name": workspace.name, "created_at": workspace.created_at, "tenant_handle": None}
    )


@router.patch("/settings")
def rename_workspace(server: CurrentServer, who: Owner, seen: Seen, change: NameRequest) -> JsonReply[Done]:
    with server.db.write() as tx:
        tx.lock("workspace name", who.workspace_id)
        seen.check(workspaces.get_workspace(tx.conn, who.workspace_id).name)
        workspaces.rename_workspace(tx, who, change.name)
    return JsonReply({})


@router.get("/workspaces")
def list_workspaces(server: CurrentServer, who: Identified) -> JsonReply[list[WorkspaceMembership]]:
    with server.db.read() as conn:
        return JsonReply(workspaces.workspaces_of(conn, who))


@router.post("/workspaces")
def create_workspace(server: CurrentServer, who: Owner, new: NewWorkspace) -> JsonReply[CreatedWorkspace]:
    with server.db.write() as tx:
        owner = workspaces.create_workspace(tx, new.name, who)
        key = keys.create_key(tx, owner, owner.name, Role.OWNER, None).key if new.with_key else None
    return JsonReply({"id": owner.workspace_id, "name": new.name, "key": key})


@router.get("/whoami")
async def read_caller(who: Identified) -> JsonReply[CallerIdentity]:
    return JsonReply({"workspace_id": who.workspace_id, "user_id": who.user_id, "name": who.name, "role": who.role})


@router.post("/keys")
def create_key(server: CurrentServer, who: Reader, key: NewKey) -> JsonReply[CreatedApiKey]:
    """An owner makes any key. Other people, signed in, make their own."""
    expires_at = clock.now() + timedelta(key.days) if key.days else key.expires_at
    with server.db.write() as tx:
        return JsonReply(keys.create_key(tx, who, key.name, key.role, expires_at))


@router.get("/keys")
def list_keys(server: CurrentServer, who: Reader) -> JsonReply[list[ApiKey]]:
    with server.db.read() as conn:
        return JsonReply(keys.keys_managed_by(conn, who))


@router.post("/keys/{key_id}/rotate")
def rotate_key(server: CurrentServer, who: Reader, key_id: UUID, rotation: KeyRotation) -> JsonReply[CreatedApiKey]:
    with server.db.write() as tx:
        return JsonReply(keys.rotate_key(tx, who, key_id, timedelta(hours=rotation.grace_hours)))


@router.delete("/keys/{key_id}")
def revoke_key(server: CurrentServer, who: Reader, key_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        keys.revoke_key(tx, who, key_id)
    return JsonReply({})


@router.get("/audit")
def list_audit_entries(
    server: CurrentServer, who: Owner, asked: Annotated[AuditPageQuery, Query()]
) -> JsonReply[list[AuditEntry]]:
    with server.db.read() as conn:
        return JsonReply(audit.newest_entries(conn, who.workspace_id, asked, asked.limit))


@router.get("/audit/export", responses=replies_with("text/csv", "application/x-ndjson"))
def export_audit_log(server: CurrentServer, who: Owner, asked: Annotated[AuditExportQuery, Query()]) -> Response:
    return StreamingResponse(
        audit.export_entries(server.db, who.workspace_id, asked, asked.format),
        media_type="text/csv" if asked.format == "csv" else "application/x-ndjson",
        headers={"content-disposition": f'attachment; filename="audit.{asked.format}"'},
    )
