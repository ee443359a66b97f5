"""Routes for members, invitations and the caller's own account."""

from uuid import UUID

from fastapi import Response
from pydantic import BaseModel

from tiebreak.server.access import accounts, credentials, invitations, members
from tiebreak.server.access.accounts import Email
from tiebreak.server.access.callers import Identified, Owner, Reader
from tiebreak.server.access.passwords import Password
from tiebreak.server.access.roles import Role
from tiebreak.server.access.routes import Named
from tiebreak.server.access.sign_in import Address
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, api_router
from tiebreak.server.http.stale_edits import Seen

router = api_router("access")


class RoleChange(BaseModel):
    role: Role


class Invitation(RoleChange):
    email: Email


class PasswordChange(BaseModel):
    password: Password
    current: Password | None = None
    email: Email | None = None
    """Only for the first owner, who starts without one."""


@router.get("/members")
def list_members(server: CurrentServer, who: Reader) -> Response:
    with server.db.read() as conn:
        return JsonReply(members.list_members(conn, who.workspace_id))


@router.patch("/members/{user_id}")
def change_role(server: CurrentServer, who: Owner, seen: Seen, user_id: UUID, change: RoleChange) -> Response:
    with server.db.write() as tx:
        members.lock_members(tx, who.workspace_id)
        seen.check([each["role"] for each in members.list_members(tx.conn, who.workspace_id)])
        members.change_role(tx, who, user_id, change.role)
    return JsonReply({})


@router.delete("/members/{user_id}")
def remove_member(server: CurrentServer, who: Owner, user_id: UUID) -> Response:
    with server.db.write() as tx:
        members.remove_member(tx, who, user_id)
    return JsonReply({})


@router.post("/members/{user_id}/reset-link")
def create_reset_link(server: CurrentServer, who: Owner, user_id: UUID) -> Response:
    with server.db.write() as tx:
        return JsonReply(invitations.create_reset_link(server, tx, who, user_id))


@router.post("/invitations")
def invite_member(server: CurrentServer, who: Owner, invitation: Invitation) -> Response:
    """The link in the reply is not shown again."""
    with server.db.write() as tx:
        return JsonReply(invitations.invite(server, tx, who, invitation.email, invitation.role))


@router.get("/invitations")
def list_member_invitations(server: CurrentServer, who: Owner) -> Response:
    with server.db.read() as conn:
        return JsonReply([each._asdict() for each in invitations.pending(conn, workspace_id=who.workspace_id)])


@router.delete("/invitations/{invitation_id}")
def withdraw_member_invitation(server: CurrentServer, who: Owner, invitation_id: UUID) -> Response:
    with server.db.write() as tx:
        invitations.withdraw(tx, who, invitation_id)
    return JsonReply({})


@router.patch("/account")
def rename_account(server: CurrentServer, who: Identified, seen: Seen, change: Named) -> Response:
    with server.db.write() as tx:
        tx.lock("account name", who.user_id)
        seen.check(accounts.get_user(tx.conn, who.user_id).name)
        accounts.rename(tx, who, change.name)
    return JsonReply({})


@router.post("/account/password")
def change_password(server: CurrentServer, who: Identified, change: PasswordChange, address: Address) -> Response:
    accounts.change_password(server.db, who, change.password, change.current, change.email, address)
    return JsonReply({})


@router.delete("/account/sessions")
def sign_out_elsewhere(server: CurrentServer, who: Identified) -> Response:
    who.require_in_person("sign browsers out")
    with server.db.write() as tx:
        credentials.end_sessions(tx, who.user_id, but=who.credential_id)
    return JsonReply({})
