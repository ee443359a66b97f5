"""Signing a browser in, with a password or a link that works once, and out again."""

from datetime import datetime, timedelta
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Request, Response
from pydantic import BaseModel

from tiebreak.server import clock
from tiebreak.server.access import accounts, audit, credentials, invitations, passwords
from tiebreak.server.access.accounts import Email
from tiebreak.server.access.callers import PUBLIC, SESSION_COOKIE, Identified, key_of, refuse_other_sites
from tiebreak.server.access.credentials import CredentialKind
from tiebreak.server.access.passwords import Password
from tiebreak.server.access.roles import PEOPLES_ROLES, Principal
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.db.database import Database, Transaction
from tiebreak.server.errors import Forbidden, Unauthenticated
from tiebreak.server.http.router import JsonReply, Name, api_router
from tiebreak.server.web.error_pages import RETURN_COOKIE
from tiebreak.server.web.page import BasePage

LINK_LIFETIME = timedelta(hours=24)
SESSION_LIFETIME = timedelta(days=14)

router = api_router("access")

_PUBLIC_FORM = [*PUBLIC, Depends(refuse_other_sites)]


async def _address(request: Request) -> str:
    return request.client.host if request.client else ""


Address = Annotated[str, Depends(_address)]


class PasswordSignIn(BaseModel):
    email: Email
    password: Password


class Joining(BaseModel):
    name: Name | None = None
    password: Password


def create_sign_in_link(db: Database, public_url: str, who: Principal, key_id: UUID | None = None) -> str:
    """With `key_id`, the link and its session can do no more than that key, and end with it."""
    if who.role not in PEOPLES_ROLES:
        raise Forbidden(f"A key with the role {who.role} is for programs, and cannot sign a browser in.")
    with db.write() as tx:
        ends = clock.now() + LINK_LIFETIME
        _, token = credentials.issue(tx, who, CredentialKind.SIGN_IN_LINK, who.name, who.role, ends, parent_id=key_id)
    return f"{public_url}/sign-in/{token}"


def start_session(
    server: Server,
    tx: Transaction,
    who: Principal,
    reply: Response,
    key_id: UUID | None = None,
    ends: datetime | None = None,
) -> Response:
    ends = ends or clock.now() + SESSION_LIFETIME
    _, session = credentials.issue(tx, who, CredentialKind.SESSION, who.name, who.role, ends, parent_id=key_id)
    reply.delete_cookie(RETURN_COOKIE)
    set_cookie(server, reply, SESSION_COOKIE, session, SESSION_LIFETIME)
    return reply


def set_cookie(server: Server, reply: Response, name: str, value: str, lifetime: timedelta) -> None:
    secure = server.settings.public_url.startswith("https:")
    reply.set_cookie(name, value, int(lifetime.total_seconds()), httponly=True, secure=secure, samesite="lax")
    reply.headers["cache-control"] = "no-store"


def redirect_after_sign_in(request: Request, who: Principal) -> Response:
    """Redirect to the page that the visitor asked for before signing in."""
    page, asked_for = BasePage(request, who), request.cookies.get(RETURN_COOKIE, "")
    return page.redirect(asked_for if asked_for.startswith(page.api("o") + "/") else page.api())


@router.post("/sign-in-links")
def ask_for_sign_in_link(server: CurrentServer, request: Request, who: Identified) -> Response:
    if not key_of(request):
        raise Forbidden("Sign-in links are made with a key, so that a session cannot prolong itself.")
    key_id = None if who.in_person else who.credential_id
    return JsonReply({"url": create_sign_in_link(server.db, server.settings.public_url, who, key_id)})


@router.get("/sign-in/{token}", dependencies=PUBLIC)
def sign_in_with_link(server: CurrentServer, request: Request, token: str, address: Address) -> Response:
    with server.db.write() as tx:
        tx.lock("sign-in", token)
        link = credentials.find_credential(tx.conn, token)
        if link is None or link.kind is not CredentialKind.SIGN_IN_LINK or link.expired:
            raise Unauthenticated("This sign-in link was used already or has expired. `tiebreak open` makes another.")
        credentials.remove(tx, id=link.id)
        audit.record_audit(tx, link.principal, "account.sign_in", link.principal.name, through="link", address=address)
        return start_session(
            server, tx, link.principal, redirect_after_sign_in(request, link.principal), link.parent_id
        )


@router.post("/sign-in", dependencies=_PUBLIC_FORM)
def sign_in_with_password(server: CurrentServer, form: PasswordSignIn, address: Address) -> Response:
    user = passwords.verify(server.db, form.email, form.password, address)
    with server.db.write() as tx:
        who = accounts.first_membership(tx.conn, user)
        accounts.audit_account(tx, user, "account.sign_in", through="password", address=address)
        return start_session(server, tx, who, JsonReply({"workspace_id": who.workspace_id}))


@router.post("/join/{token}", dependencies=_PUBLIC_FORM)
def redeem_link(server: CurrentServer, token: str, form: Joining, address: Address) -> Response:
    """Accept an invitation or reset a password, and sign in."""
    who = invitations.redeem(server.db, token, form.name, form.password, address)
    with server.db.write() as tx:
        return start_session(server, tx, who, JsonReply({"workspace_id": who.workspace_id}))


@router.post("/sign-out")
def sign_out(server: CurrentServer, who: Identified) -> Response:
    with server.db.write() as tx:
        credentials.remove(tx, id=who.credential_id, kind=CredentialKind.SESSION)
    reply: Response = JsonReply({})
    reply.delete_cookie(SESSION_COOKIE)
    return reply
