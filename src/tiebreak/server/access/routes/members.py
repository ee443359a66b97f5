"""Routes for members and invitations."""

from uuid import UUID

from tiebreak.server.access import members
from tiebreak.server.access.callers import Owner, Reader
from tiebreak.server.access.schemas import (
    CreatedAccountLink,
    Member,
    NewMemberInvitation,
    PendingInvitation,
    RoleChange,
)
from tiebreak.server.access.sign_in import invitations
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import Done, JsonReply, api_router
from tiebreak.server.http.stale_edits import Seen

router = api_router("access")


@router.get("/members")
def list_members(server: CurrentServer, who: Reader) -> JsonReply[list[Member]]:
    with server.db.read() as conn:
        return JsonReply(members.list_members(conn, who.workspace_id))


@router.patch("/members/{user_id}")
def change_role(server: CurrentServer, who: Owner, seen: Seen, user_id: UUID, change: RoleChange) -> JsonReply[Done]:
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
def create_reset_link(server: CurrentServer, who: Owner, user_id: UUID) -> JsonReply[CreatedAccountLink]:
    with server.db.write() as tx:
        return JsonReply(invitations.create_reset_link(server, tx, who, user_id))


@router.post("/invitations")
def invite_member(server: CurrentServer, who: Owner, invitation: NewMemberInvitation) -> JsonReply[CreatedAccountLink]:
    """The link in the reply is not shown again."""
    with server.db.write() as tx:
        return JsonReply(invitations.invite(server, tx, who, invitation.email, invitation.role))


@router.get("/invitations")
def list_member_invitations(server: CurrentServer, who: Owner) -> JsonReply[list[PendingInvitation]]:
    with server.db.read() as conn:
        return JsonReply(invitations.pending(conn, workspace_id=who.workspace_id))


@router.delete("/invitations/{invitation_id}")
def withdraw_member_invitation(server: CurrentServer, who: Owner, invitation_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        invitations.withdraw(tx, who, invitation_id)
    return JsonReply({})
