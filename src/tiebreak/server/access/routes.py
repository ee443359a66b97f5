"""Routes for the workspace, its keys and its audit log."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel

from tiebreak.server.access import audit, credentials
from tiebreak.server.access.callers import Identified, Owner
from tiebreak.server.access.roles import Role
from tiebreak.server.access.tables import workspaces
from tiebreak.server.core.context import CurrentServer
from tiebreak.server.core.http import JsonReply, Name, UtcTime, api_router

router = api_router("access")


class NewKey(BaseModel):
    name: Name
    role: Role
    expires_at: UtcTime | None = None


@router.get("/settings")
def read_workspace(server: CurrentServer, who: Identified) -> Response:
    with server.db.read() as conn:
        workspace = conn.execute(workspaces.select().filter_by(id=who.workspace_id)).one()
    return JsonReply(
        {"id": workspace.id, "display_name": workspace.name, "created_at": workspace.created_at, "tenant_handle": None}
    )


@router.get("/whoami")
async def read_caller(who: Identified) -> Response:
    return JsonReply({"workspace_id": who.workspace_id, "name": who.name, "role": who.role})


@router.post("/keys")
def create_key(server: CurrentServer, who: Owner, key: NewKey) -> Response:
    with server.db.write() as tx:
        key_id, secret = credentials.issue(tx, who, credentials.Kind.API_KEY, key.name, key.role, key.expires_at)
    return JsonReply({"id": key_id, "key": secret} | key.model_dump())


@router.get("/keys")
def list_keys(server: CurrentServer, who: Owner) -> Response:
    with server.db.read() as conn:
        return JsonReply(credentials.list_keys(conn, who.workspace_id))


@router.delete("/keys/{key_id}")
def revoke_key(server: CurrentServer, who: Owner, key_id: UUID) -> Response:
    with server.db.write() as tx:
        credentials.revoke(tx, who, key_id)
    return JsonReply({})


@router.get("/audit")
def list_audit_entries(
    server: CurrentServer,
    who: Owner,
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    with server.db.read() as conn:
        return JsonReply(audit.newest_entries(conn, who.workspace_id, before, limit))
