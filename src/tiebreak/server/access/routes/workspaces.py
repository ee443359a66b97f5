"""Routes for workspaces, and their keys, audit log, members and invitations."""

from datetime import timedelta
from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from tiebreak.server import clock
from tiebreak.server.access import audit, keys, members, schemas, workspaces
from tiebreak.server.access.callers import Identified, Owner, Reader
from tiebreak.server.access.roles import Role
from tiebreak.server.access.sign_in import invitations
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import Done, JsonReply, api_router, replies_with
from tiebreak.server.http.stale_edits import Seen

router = api_router("access")


@router.get("/settings")
def read_workspace(server: CurrentServer, who: Identified) -> JsonReply[schemas.WorkspaceSettings]:
    with server.db.read() as conn:
        workspace = workspaces.get_workspace(conn, who.workspace_id)
    return JsonReply(
        {"id": workspace.id, "display_name": workspace.name, "created_at": workspace.created_at, "tenant_handle": None}
    )


@router.patch("/settings")
def rename_workspace(server: CurrentServer, who: Owner, seen: Seen, change: schemas.NameRequest) -> JsonReply[Done]:
    with server.db.write() as tx:
        tx.lock("workspace name", who.workspace_id)
        seen.check(workspaces.get_workspace(tx.conn, who.workspace_id).name)
        workspaces.rename_workspace(tx, who, change.name)
    return JsonReply({})


@router.get("/workspaces")
def list_workspaces(server: CurrentServer, who: Identified) -> JsonReply[list[schemas.WorkspaceMembership]]:
    with server.db.read() as conn:
        return JsonReply(workspaces.workspaces_of(conn, who))


@router.post("/workspaces")
def create_workspace(
    server: CurrentServer, who: Owner, new: schemas.NewWorkspace
) -> JsonReply[schemas.CreatedWorkspace]:
    with server.db.write() as tx:
        owner = workspaces.create_workspace(tx, new.name, who)
        key = keys.create_key(tx, owner, owner.name, Role.OWNER, None).key if new.with_key else None
    return JsonReply({"id": owner.workspace_id, "name": new.name, "key": key})


@router.get("/whoami")
async def read_caller(who: Identified) -> JsonReply[schemas.CallerIdentity]:
    return JsonReply({"workspace_id": who.workspace_id, "user_id": who.user_id, "name": who.name, "role": who.role})


@router.post("/keys")
def create_key(server: CurrentServer, who: Reader, key: schemas.NewKey) -> JsonReply[schemas.CreatedApiKey]:
    """An owner makes any key. Other people, signed in, make their own."""
    expires_at = clock.now() + timedelta(key.days) if key.days else key.expires_at
    with server.db.write() as tx:
        return JsonReply(keys.create_key(tx, who, key.name, key.role, expires_at))


@router.get("/keys")
def list_keys(server: CurrentServer, who: Reader) -> JsonReply[list[schemas.ApiKey]]:
    with server.db.read() as conn:
        return JsonReply(keys.keys_managed_by(conn, who))


@router.post("/keys/{key_id}/rotate")
def rotate_key(
    server: CurrentServer, who: Reader, key_id: UUID, rotation: schemas.KeyRotation
) -> JsonReply[schemas.CreatedApiKey]:
    with server.db.write() as tx:
        return JsonReply(keys.rotate_key(tx, who, key_id, timedelta(hours=rotation.grace_hours)))


@router.delete("/keys/{key_id}")
def revoke_key(server: CurrentServer, who: Reader, key_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        keys.revoke_key(tx, who, key_id)
    return JsonReply({})


@router.get("/audit")
def list_audit_entries(
    server: CurrentServer, who: Owner, asked: Annotated[schemas.AuditPageQuery, Query()]
) -> JsonReply[list[schemas.AuditEntry]]:
    with server.db.read() as conn:
        return JsonReply(audit.newest_entries(conn, who.workspace_id, asked, asked.limit))


@router.get("/audit/export", responses=replies_with("text/csv", "application/x-ndjson"))
def export_audit_log(
    server: CurrentServer, who: Owner, asked: Annotated[schemas.AuditExportQuery, Query()]
) -> Response:
    return StreamingResponse(
        audit.export_entries(server.db, who.workspace_id, asked, asked.format),
        media_type="text/csv" if asked.format == "csv" else "application/x-ndjson",
        headers={"content-disposition": f'attachment; filename="audit.{asked.format}"'},
    )


@router.get("/members")
def list_members(server: CurrentServer, who: Reader) -> JsonReply[list[schemas.Member]]:
    with server.db.read() as conn:
        return JsonReply(members.list_members(conn, who.workspace_id))


@router.patch("/members/{user_id}")
def change_role(
    server: CurrentServer, who: Owner, seen: Seen, user_id: UUID, change: schemas.RoleChange
) -> JsonReply[Done]:
    with server.db.write() as tx:
        members.lock_members(tx, who.workspace_id)
        seen.check([each.role for each in members.list_members(tx.conn, who.workspace_id)])
        members.change_role(tx, who, user_id, change.role)
    return JsonReply({})


@router.delete("/members/{user_id}")
def remove_member(server: CurrentServer, who: Owner, user_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        members.remove_member(tx, who, user_id)
    return JsonReply({})


@router.post("/members/{user_id}/reset-link")
def create_reset_link(server: CurrentServer, who: Owner, user_id: UUID) -> JsonReply[schemas.CreatedAccountLink]:
    with server.db.write() as tx:
        return JsonReply(invitations.create_reset_link(server, tx, who, user_id))


@router.post("/invitations")
def invite_member(
    server: CurrentServer, who: Owner, invitation: schemas.NewMemberInvitation
) -> JsonReply[schemas.CreatedAccountLink]:
    """The link in the reply is not shown again."""
    with server.db.write() as tx:
        return JsonReply(invitations.invite(server, tx, who, invitation.email, invitation.role))


@router.get("/invitations")
def list_member_invitations(server: CurrentServer, who: Owner) -> JsonReply[list[schemas.PendingInvitation]]:
    with server.db.read() as conn:
        return JsonReply(invitations.pending(conn, workspace_id=who.workspace_id))


@router.delete("/invitations/{invitation_id}")
def withdraw_member_invitation(server: CurrentServer, who: Owner, invitation_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        invitations.withdraw(tx, who, invitation_id)
    return JsonReply({})
