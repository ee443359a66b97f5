"""Signing a browser in with a link that works once."""

from datetime import timedelta

from fastapi import Request, Response

from tiebreak.server.access import credentials
from tiebreak.server.access.callers import PUBLIC, SESSION_COOKIE, Identified
from tiebreak.server.access.credentials import Kind
from tiebreak.server.access.roles import Principal
from tiebreak.server.core import clock
from tiebreak.server.core.context import CurrentServer, Server
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import Unauthenticated
from tiebreak.server.core.http import JsonReply, api_router
from tiebreak.server.core.web.error_pages import RETURN_COOKIE
from tiebreak.server.core.web.page import BasePage

LINK_LIFETIME = timedelta(hours=24)
SESSION_LIFETIME = timedelta(days=14)

router = api_router("access")


def create_link(server: Server, who: Principal) -> str:
    with server.db.write() as tx:
        _, token = credentials.issue(tx, who, Kind.SIGN_IN_LINK, who.name, who.role, clock.now() + LINK_LIFETIME)
    return f"{server.settings.public_url}/sign-in/{token}"


@router.post("/sign-in-links")
def create_sign_in_link(server: CurrentServer, who: Identified) -> Response:
    return JsonReply({"url": create_link(server, who)})


@router.get("/sign-in/{token}", dependencies=PUBLIC)
def sign_in(server: CurrentServer, request: Request, token: str) -> Response:
    with server.db.write() as tx:
        tx.lock("sign-in", token)
        link = credentials.find(tx.conn, token)
        if link is None or link.kind is not Kind.SIGN_IN_LINK or link.expired or not link.principal.credential_id:
            raise Unauthenticated("This sign-in link was used already or has expired. `tiebreak open` makes another.")
        who = link.principal
        credentials.revoke(tx, who, link.principal.credential_id)
        page, asked_for = BasePage(request, who), request.cookies.get(RETURN_COOKIE, "")
        reply = page.redirect(asked_for if asked_for.startswith(page.api("o") + "/") else page.api())
        return start_session(server, tx, who, reply)


def start_session(server: Server, tx: Transaction, who: Principal, reply: Response) -> Response:
    _, session = credentials.issue(tx, who, Kind.SESSION, who.name, who.role, clock.now() + SESSION_LIFETIME)
    reply.delete_cookie(RETURN_COOKIE)
    secure = server.settings.public_url.startswith("https:")
    reply.set_cookie(SESSION_COOKIE, session, int(SESSION_LIFETIME.total_seconds()), httponly=True, secure=secure)
    return reply


@router.post("/sign-out")
def sign_out(server: CurrentServer, request: Request, who: Identified) -> Response:
    with server.db.write() as tx:
        session = credentials.find(tx.conn, request.cookies.get(SESSION_COOKIE, ""))
        if session and session.kind is Kind.SESSION and session.principal.credential_id:
            credentials.revoke(tx, session.principal, session.principal.credential_id)
    reply = JsonReply({})
    reply.delete_cookie(SESSION_COOKIE)
    return reply
