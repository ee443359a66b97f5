"""Routes for inviting a guest to one queue."""

from uuid import UUID

from fastapi import Depends, Request, Response

from tiebreak.server.access import (
    PUBLIC,
    SESSION_COOKIE,
    Editor,
    Principal,
    find_credential,
    refuse_other_sites,
    start_session,
)
from tiebreak.server.context import CurrentServer
from tiebreak.server.db.database import Transaction
from tiebreak.server.http.router import Done, JsonReply, api_router, replies_with
from tiebreak.server.reviews.queues import reviewers
from tiebreak.server.reviews.schemas.replies import GuestInvitation, GuestInvitationLink
from tiebreak.server.reviews.schemas.requests import NewGuest
from tiebreak.server.web.page import BasePage

router = api_router("review")

_INVITATIONS = "/annotation-queues/{queue_id}/invitations"
_LINK = "/review-invitations/{invitation_id}/{token}"


@router.post(_INVITATIONS)
def invite(server: CurrentServer, who: Editor, queue_id: UUID, guest: NewGuest) -> JsonReply[GuestInvitationLink]:
    """The link in the reply is not shown again."""
    with server.db.write() as tx:
        return JsonReply(reviewers.invite(server, tx, who, queue_id, guest.name, guest.email))


@router.get(_INVITATIONS)
def list_invitations(server: CurrentServer, who: Editor, queue_id: UUID) -> JsonReply[list[GuestInvitation]]:
    with server.db.read() as conn:
        return JsonReply(reviewers.list_invitations(conn, who.workspace_id, queue_id))


@router.delete(_INVITATIONS + "/{invitation_id}")
def withdraw_invitation(server: CurrentServer, who: Editor, queue_id: UUID, invitation_id: UUID) -> JsonReply[Done]:
    with server.db.write() as tx:
        reviewers.withdraw_invitation(tx, who, queue_id, invitation_id)
    return JsonReply({})


@router.get(_LINK, dependencies=PUBLIC, status_code=303, responses=replies_with("text/html"))
def open_invitation(server: CurrentServer, request: Request, invitation_id: UUID, token: str) -> Response:
    """Sign the guest in, unless that would sign someone else out."""
    with server.db.write() as tx:
        before = _signed_in(tx, request)
        guest, invitation = reviewers.accept_invitation(server, tx, invitation_id, token, before)
        page = BasePage(request, guest)
        screen = page.url("queues", invitation.queue_id, "review")
        if before and before.user_id != guest.user_id:
            return page.render("reviews/switch_to_guest.html", before=before, guest=guest, screen=screen)
        return start_session(server, tx, guest, page.redirect(screen), ends=invitation.expires_at)


@router.post(_LINK, dependencies=[*PUBLIC, Depends(refuse_other_sites)])
def accept_invitation(server: CurrentServer, request: Request, invitation_id: UUID, token: str) -> JsonReply[Done]:
    """Sign the guest in, in place of whoever is signed in."""
    with server.db.write() as tx:
        guest, invitation = reviewers.accept_invitation(server, tx, invitation_id, token, _signed_in(tx, request))
        reply = JsonReply[Done]({})
        start_session(server, tx, guest, reply, ends=invitation.expires_at)
    return reply


def _signed_in(tx: Transaction, request: Request) -> Principal | None:
    session = find_credential(tx.conn, cookie) if (cookie := request.cookies.get(SESSION_COOKIE)) else None
    return session.principal if session and not session.expired else None
