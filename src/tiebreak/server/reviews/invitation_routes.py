"""Routes for inviting a guest to one queue."""

from uuid import UUID

from fastapi import Request, Response
from pydantic import BaseModel

from tiebreak.server.access import sign_in
from tiebreak.server.access.callers import PUBLIC, SESSION_COOKIE, Editor
from tiebreak.server.core.context import CurrentServer
from tiebreak.server.core.http import JsonReply, Name, api_router
from tiebreak.server.core.web.page import BasePage
from tiebreak.server.reviews import invitations

router = api_router("review")

_INVITATIONS = "/annotation-queues/{queue_id}/invitations"


class Guest(BaseModel):
    name: Name
    email: Name | None = None
    """Where reminders go."""


@router.post(_INVITATIONS)
def invite(server: CurrentServer, who: Editor, queue_id: UUID, guest: Guest) -> Response:
    """The link in the reply is not shown again."""
    with server.db.write() as tx:
        return JsonReply(invitations.invite(server, tx, who, queue_id, guest.name, guest.email))


@router.get(_INVITATIONS)
def list_invitations(server: CurrentServer, who: Editor, queue_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(invitations.list_invitations(conn, who.workspace_id, queue_id))


@router.delete(_INVITATIONS + "/{invitation_id}")
def withdraw_invitation(server: CurrentServer, who: Editor, queue_id: UUID, invitation_id: UUID) -> Response:
    with server.db.write() as tx:
        invitations.withdraw(tx, who, queue_id, invitation_id)
    return JsonReply({})


@router.get("/review-invitations/{invitation_id}/{token}", dependencies=PUBLIC)
def accept_invitation(server: CurrentServer, request: Request, invitation_id: UUID, token: str) -> Response:
    with server.db.write() as tx:
        guest, queue_id, ends = invitations.accept(
            server, tx, invitation_id, token, request.cookies.get(SESSION_COOKIE)
        )
        page = BasePage(request, guest)
        return sign_in.start_session(
            server, tx, guest, page.redirect(page.url("queues", queue_id, "review")), ends=ends
        )
